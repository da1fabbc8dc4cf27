//! Ops that read each line of a tensor's last axis as a set or as a sequence.

use std::collections::{BTreeMap, BTreeSet};

use tensorferry_ops_api::prelude::*;

use super::{Indices, Sparse, infer_any, pick};
use crate::concat::concat;
use crate::elements::unknown_dims;
use crate::inputs::{coordinates, flat_index};
use crate::search::identities;

pub(super) fn register(r: &mut Registry) {
    r.pure("DenseToDenseSetOperation", infer_any, |cx| combine(cx, dense(cx.input(0))?, dense(cx.input(1))?));
    r.pure("DenseToSparseSetOperation", infer_any, |cx| combine(cx, dense(cx.input(0))?, sparse(cx, 1)?));
    r.pure("SparseToSparseSetOperation", infer_any, |cx| combine(cx, sparse(cx, 0)?, sparse(cx, 3)?));
    r.pure("SetSize", infer_set_size, set_size);
    r.pure("EditDistance", infer_edit_distance, edit_distance);
}

fn dense(x: &Tensor) -> Result<Sparse> {
    let mut indices = Indices::empty(x.rank());
    (0..x.len()).for_each(|position| indices.push(coordinates(position, x.shape()).to_signed()));
    Ok(Sparse { indices, values: x.clone().reshape([x.len()])?, shape: x.shape().to_signed() })
}

fn sparse(cx: &Cpu, first: usize) -> Result<Sparse> {
    let x = Sparse::at(cx, first)?;
    x.check_bounds()?;
    if cx.attr("validate_indices")? {
        x.check_order()?;
    }
    Ok(x)
}

/// The shape without the last axis.
fn outer_shape(x: &Sparse) -> Result<&[i64]> {
    ensure!(x.rank() >= 2, "the input must have rank 2 or more, but has shape {:?}", x.shape);
    Ok(&x.shape[..x.rank() - 1])
}

/// The entries that each of two tensors has in each line, by the line's index.
fn lines(both: [&Sparse; 2]) -> BTreeMap<&[i64], [Vec<usize>; 2]> {
    let mut lines: BTreeMap<_, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, x) in both.into_iter().enumerate() {
        for (entry, index) in x.indices.iter().enumerate() {
            lines.entry(&index[..x.rank() - 1]).or_default()[side].push(entry);
        }
    }
    lines
}

/// Numbers that sort as the integers or strings in `values` do.
fn sort_keys(values: &Tensor) -> Result<Vec<i64>> {
    if values.dtype() != DType::String {
        return values.to_i64s();
    }
    let texts = values.as_slice::<ByteString>()?;
    let mut sorted: Vec<&ByteString> = texts.iter().collect();
    sorted.sort_unstable();
    Ok(texts.iter().map(|text| sorted.partition_point(|other| *other < text) as i64).collect())
}

fn combine(cx: &Cpu, a: Sparse, b: Sparse) -> Result<Outputs> {
    let operation: String = cx.attr("set_operation")?;
    let keeps: fn(bool, bool) -> bool = match operation.to_lowercase().as_str() {
        "a-b" => |a, b| a && !b,
        "b-a" => |a, b| b && !a,
        "intersection" => |a, b| a && b,
        "union" => |a, b| a || b,
        _ => bail!("set_operation cannot be '{operation}'"),
    };
    let outer = outer_shape(&a)?;
    ensure!(outer == outer_shape(&b)?, "shapes {:?} and {:?} may differ only in their last axis", a.shape, b.shape);
    let values = concat(&[a.values.clone(), b.values.clone()], 0, cx.pool())?;
    let keys = sort_keys(&values)?;
    let (mut indices, mut kept, mut longest) = (Indices::empty(a.rank()), Vec::new(), 0);
    for (line, entries) in lines([&a, &b]) {
        let mut members = BTreeMap::new();
        for (side, entries) in entries.into_iter().enumerate() {
            for entry in entries.into_iter().map(|entry| entry + side * a.indices.count) {
                members.entry(keys[entry]).or_insert((entry, [false; 2])).1[side] = true;
            }
        }
        for (column, (entry, _)) in (0..).zip(members.into_values().filter(|&(_, [a, b])| keeps(a, b))) {
            indices.push(line.iter().copied().chain([column]));
            kept.push(entry);
            longest = longest.max(column + 1);
        }
    }
    Sparse { indices, values: pick(&values, &kept)?, shape: [outer, &[longest]].concat() }.outputs()
}

fn infer_set_size(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.input(2).as_shape().and_then(|dims| Some(dims.split_last()?.1.to_vec())))
}

fn set_size(cx: &mut Cpu) -> Result<Outputs> {
    let x = sparse(cx, 0)?;
    let (shape, keys) = (Shape::from_signed(outer_shape(&x)?)?, sort_keys(&x.values)?);
    let positions = x.indices.iter().filter_map(|index| flat_index(index, &shape));
    let mut sizes = filled_vec(shape.elements(), 0i32)?;
    for (position, _) in positions.zip(keys).collect::<BTreeSet<_>>() {
        sizes[position] += 1;
    }
    one(Tensor::from_vec(shape, sizes)?)
}

fn infer_edit_distance(cx: &mut Infer) -> Result<()> {
    let Some((ours, theirs)) = cx.input(2).as_shape().zip(cx.input(5).as_shape()) else { return Ok(()) };
    let mut dims = unknown_dims(ours.len().saturating_sub(1));
    for (dim, (a, b)) in dims.iter_mut().zip(ours.iter().zip(&theirs)) {
        *dim = if a == b { a.clone() } else { a.size().zip(b.size()).map(|(a, b)| a.max(b)).into() };
    }
    cx.set_shape(0, dims)
}

fn edit_distance(cx: &mut Cpu) -> Result<Outputs> {
    let (hypothesis, truth, normalize) = (Sparse::at(cx, 0)?, Sparse::at(cx, 3)?, cx.attr::<bool>("normalize")?);
    let (ours, theirs) = (outer_shape(&hypothesis)?, outer_shape(&truth)?);
    ensure!(ours.len() == theirs.len(), "shapes {:?} and {:?} differ in rank", hypothesis.shape, truth.shape);
    let shape = Shape::from_signed(&ours.iter().zip(theirs).map(|(a, b)| *a.max(b)).collect::<Vec<_>>())?;
    let symbols = identities([&hypothesis.values, &truth.values])?;
    let mut distances = filled_vec(shape.elements(), 0f32)?;
    for (line, entries) in lines([&hypothesis, &truth]) {
        let position = flat_index(line, &shape).ok_or_else(|| error!("sequence {line:?} is outside shape {shape}"))?;
        let [said, meant] = [0, 1].map(|side| entries[side].iter().map(|&at| symbols[side][at]).collect::<Vec<_>>());
        distances[position] = levenshtein(&said, &meant) as f32 / if normalize { meant.len() as f32 } else { 1.0 };
    }
    one(Tensor::from_vec(shape, distances)?)
}

fn levenshtein(a: &[i64], b: &[i64]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, ours) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, theirs) in b.iter().enumerate() {
            let best = (diagonal + usize::from(ours != theirs)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
