//! Ragged tensors: dense values, cut into rows of any length by nested vectors of splits.

use std::ops::Range;
use std::sync::Arc;

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::combine::{Combine, Number};
use crate::concat::concat;
use crate::elements::unknown_dims;
use crate::inputs::{coordinates, flat_index, indices, vector};
use crate::sparse::{Indices, Sparse, set_sparse};
use crate::view::{broadcast_to, take_along};

pub(crate) fn register(r: &mut Registry) {
    r.pure("RaggedRange", |cx| set_ragged(cx, Some(&[])), range);
    r.pure("RaggedGather", infer_gather, gather);
    r.pure("RaggedTensorToSparse", infer_to_sparse, to_sparse);
    r.pure("RaggedTensorToTensor", |cx| cx.set_shape(0, cx.input(0).as_shape()), to_dense);
    r.pure("RaggedTensorToVariant", infer_to_variant, to_variant);
    r.pure("RaggedTensorFromVariant", |cx| set_ragged(cx, None), from_variant);
}

/// Row `i` of a level holds the rows `splits[i]..splits[i + 1]` of the next, or of the values.
#[derive(Clone)]
struct Ragged {
    levels: Vec<Vec<usize>>,
    values: Tensor,
}

fn splits_of(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut splits = vec![0];
    lengths.into_iter().for_each(|length| splits.push(length.saturating_add(splits[splits.len() - 1])));
    splits
}

fn lengths(splits: &[usize]) -> impl Iterator<Item = usize> {
    splits.windows(2).map(|pair| pair[1] - pair[0])
}

fn read_splits(splits: &Tensor) -> Result<Vec<usize>> {
    let splits = vector(splits, "splits")?;
    ensure!(splits.first() == Some(&0) && splits.is_sorted(), "splits {splits:?} must start at 0 and never fall");
    Ok(splits.into_iter().map(|split| split as usize).collect())
}

impl Ragged {
    fn new(levels: Vec<Vec<usize>>, values: Tensor) -> Result<Self> {
        let ragged = Self { levels, values };
        ensure!(ragged.levels.is_empty() || ragged.values.rank() > 0, "the values of a ragged tensor need rows");
        for (level, splits) in ragged.levels.iter().enumerate() {
            let (end, rows) = (splits[splits.len() - 1], ragged.rows(level + 1));
            ensure!(end <= rows, "the splits of level {level} end at {end}, but only {rows} rows follow");
        }
        Ok(ragged)
    }

    /// From the inputs that end with the values at `last`.
    fn from_inputs(cx: &Cpu, last: usize) -> Result<Self> {
        Self::new(cx.inputs()[..last].iter().map(read_splits).collect::<Result<_>>()?, cx.input(last).clone())
    }

    fn rows(&self, level: usize) -> usize {
        self.levels
            .get(level)
            .map_or_else(|| self.values.shape().first().map_or(0, |&rows| rows), |splits| splits.len() - 1)
    }

    /// The rows `kept` of level `first`, without the levels above it.
    fn select(&self, first: usize, mut kept: Vec<usize>) -> Result<Self> {
        let mut levels = Vec::new();
        for splits in &self.levels[first..] {
            let ours = splits_of(kept.iter().map(|&row| splits[row + 1] - splits[row]));
            let mut inner = vec_with_capacity(ours[kept.len()])?;
            inner.extend(kept.iter().flat_map(|&row| splits[row]..splits[row + 1]));
            levels.push(ours);
            kept = inner;
        }
        Ok(Self { levels, values: take_along(&self.values, 0, &kept, Pool::serial())? })
    }

    /// Groups the outermost rows, whose count `shape` holds, into evenly cut levels.
    fn grouped(mut self, shape: &[usize]) -> Result<Self> {
        for axis in (1..shape.len()).rev() {
            self.levels.insert(0, splits_of(filled_vec(shape[..axis].iter().product(), shape[axis])?));
        }
        Ok(self)
    }

    /// Calls `visit` with the index of each innermost row, and with the rows of the values that it holds.
    fn walk(&self, mut visit: impl FnMut(&[i64], Range<usize>)) {
        let mut rows = Indices::empty(1);
        (0..self.rows(0) as i64).for_each(|row| rows.push([row]));
        for (level, splits) in self.levels.iter().enumerate() {
            let mut inner = Indices::empty(level + 2);
            for (index, pair) in rows.iter().zip(splits.windows(2)) {
                if level + 1 == self.levels.len() {
                    visit(index, pair[0]..pair[1]);
                } else {
                    (0..(pair[1] - pair[0]) as i64).for_each(|at| inner.push(index.iter().copied().chain([at])));
                }
            }
            rows = inner;
        }
    }

    fn outputs(self, cx: &Cpu) -> Result<Outputs> {
        let (dtype, wanted) = (cx.attr("Tsplits")?, cx.node.output_ports()?.len() - 1);
        ensure!(self.levels.len() == wanted, "the result has ragged rank {}, not {wanted}", self.levels.len());
        let splits = |splits: Vec<usize>| Tensor::from_i64s(dtype, [splits.len()], &Shape::from(splits).to_signed());
        self.levels.into_iter().map(splits).chain([Ok(self.values)]).collect()
    }
}

/// The outputs are vectors of splits, and values whose rows have the shape `inner`.
fn set_ragged(cx: &mut Infer, inner: Option<&[Dim]>) -> Result<()> {
    let last = cx.outputs().len() - 1;
    (0..last).try_for_each(|output| cx.set_shape(output, unknown_dims(1)))?;
    cx.set_shape(last, inner.map(|inner| [&unknown_dims(1), inner].concat()))
}

fn range(cx: &mut Cpu) -> Result<Outputs> {
    let shapes = cx.args::<3>().map(Tensor::shape);
    let rows = shapes.iter().find_map(|shape| shape.first().copied()).unwrap_or(1);
    let fit = shapes.iter().all(|shape| shape.is_empty() || **shape == [rows]);
    ensure!(fit, "starts, limits and deltas must be scalars or vectors of one length, but have shapes {shapes:?}");
    let [starts, limits, deltas] = cx.args().map(|input| broadcast_to(input, &[rows].into(), cx.pool()));
    let (starts, limits, deltas) = (starts?, limits?, deltas?);
    ensure!(!deltas.to_f64s()?.contains(&0.0), "a delta is 0");
    let lengths: Vec<usize> = if starts.dtype().is_integer() {
        let (starts, limits) = (starts.to_i64s()?, limits.to_i64s()?);
        let length = |(row, delta): (usize, i64)| match (starts[row] < limits[row]) == (delta > 0) {
            true => starts[row].abs_diff(limits[row]).div_ceil(delta.unsigned_abs()) as usize,
            false => 0,
        };
        deltas.to_i64s()?.into_iter().enumerate().map(length).collect()
    } else {
        // In the precision of the inputs, which decides whether a last value just fits.
        let mut steps = limits;
        Combine::Sub.scatter(&mut steps, &[0], &starts)?;
        Combine::Div.scatter(&mut steps, &[0], &deltas)?;
        steps.to_f64s()?.into_iter().map(|steps| steps.ceil() as usize).collect()
    };
    let splits = splits_of(lengths);
    let values = dispatch!(starts.dtype(), T in [float, bf16, i32, i64] => count_up::<T>(&splits, &starts, &deltas))?;
    Ragged { levels: vec![splits], values }.outputs(cx)
}

fn count_up<T: Number>(splits: &[usize], starts: &Tensor, deltas: &Tensor) -> Result<Tensor> {
    let mut values = vec_with_capacity(splits[splits.len() - 1])?;
    for ((length, &start), &delta) in lengths(splits).zip(starts.as_slice::<T>()?).zip(deltas.as_slice()?) {
        values.extend(std::iter::successors(Some(start), |value| Some(value.plus(delta))).take(length));
    }
    Ok(Tensor::vector(values))
}

fn infer_gather(cx: &mut Infer) -> Result<()> {
    set_ragged(cx, cx.input(cx.inputs().len() - 2).dims().and_then(|dims| dims.get(1..)))
}

fn gather(cx: &mut Cpu) -> Result<Outputs> {
    let last = cx.inputs().len() - 1;
    let (params, at) = (Ragged::from_inputs(cx, last - 1)?, cx.input(last));
    ensure!(!params.levels.is_empty(), "params must have a ragged axis");
    let mut picked = params.select(0, indices(at, "indices", params.rows(0))?)?;
    if at.rank() == 0 {
        picked.levels.remove(0);
    }
    picked.grouped(at.shape())?.outputs(cx)
}

fn infer_to_sparse(cx: &mut Infer) -> Result<()> {
    let levels = cx.inputs().len() - 1;
    set_sparse(cx, Dim::unknown(), cx.input(levels).rank().map(|rank| rank + levels).into())
}

/// The sizes of the smallest dense tensor that holds all of it.
fn bounding_shape(x: &Ragged) -> Result<Shape> {
    ensure!(!x.levels.is_empty(), "the input must have a ragged axis");
    let widths = x.levels.iter().map(|splits| lengths(splits).max().unwrap_or(0));
    Ok([x.rows(0)].into_iter().chain(widths).chain(x.values.shape()[1..].iter().copied()).collect())
}

fn to_sparse(cx: &mut Cpu) -> Result<Outputs> {
    let x = Ragged::from_inputs(cx, cx.inputs().len() - 1)?;
    let shape = bounding_shape(&x)?.to_signed();
    let (mut indices, mut held) = (Indices::empty(shape.len()), 0);
    x.walk(|index, rows| {
        let mut line = x.values.shape().clone();
        (line[0], held) = (rows.len(), rows.end);
        for position in 0..line.elements() {
            indices.push(index.iter().copied().chain(coordinates(position, &line).to_signed()));
        }
    });
    ensure!(held == x.values.shape()[0], "the splits cover {held} rows of values of shape {}", x.values.shape());
    Sparse { indices, values: x.values.clone().reshape([x.values.len()])?, shape }.outputs()
}

/// The levels that `RaggedTensorToTensor` takes: splits, or the row of each value after a count of rows.
fn read_partitions(kinds: &[String], tensors: &[Tensor]) -> Result<Vec<Vec<usize>>> {
    ensure!(kinds.len() == tensors.len(), "{kinds:?} do not describe {} partitions", tensors.len());
    let (mut levels, mut rows) = (Vec::new(), None);
    for (kind, tensor) in kinds.iter().zip(tensors) {
        let splits = match (kind.as_str(), rows) {
            ("FIRST_DIM_SIZE", None) => {
                rows = Some(Shape::from_signed(&[tensor.to_i64()?])?[0]);
                continue;
            }
            ("ROW_SPLITS", _) => read_splits(tensor)?,
            ("VALUE_ROWIDS", Some(rows)) => {
                let (owners, mut lengths) = (indices(tensor, "value_rowids", rows)?, filled_vec(rows, 0)?);
                ensure!(owners.is_sorted(), "value_rowids {owners:?} must never fall");
                owners.into_iter().for_each(|row| lengths[row] += 1);
                splits_of(lengths)
            }
            _ => bail!(Unimplemented, "the row partitions {kinds:?} are unsupported"),
        };
        rows = splits.last().copied();
        levels.push(splits);
    }
    Ok(levels)
}

/// Pads each ragged axis with the default, or cuts it off, to the size that the shape asks for.
fn to_dense(cx: &mut Cpu) -> Result<Outputs> {
    let [wanted, values, default] = cx.args();
    let levels = read_partitions(&cx.attr::<Vec<String>>("row_partition_types")?, &cx.inputs()[3..])?;
    let x = Ragged::new(levels, values.clone())?;
    let (mut shape, outer) = (bounding_shape(&x)?, x.levels.len() + 1);
    if wanted.rank() > 0 {
        let wanted = vector(wanted, "shape")?;
        let fixed = |axis: usize| axis < outer || wanted[axis] < 0 || wanted[axis] == shape[axis] as i64;
        ensure!(
            wanted.len() == shape.rank() && (0..wanted.len()).all(fixed),
            "cannot make shape {wanted:?} of {shape}"
        );
        shape.iter_mut().zip(wanted).for_each(|(size, wanted)| *size = wanted.try_into().unwrap_or(*size));
    }
    let mut result = broadcast_to(&broadcast_to(default, &shape[outer..].into(), cx.pool())?, &shape, cx.pool())?;
    let (mut sources, mut targets, width) = (Vec::new(), Vec::new(), shape[outer - 1]);
    x.walk(|index, rows| {
        if let Some(line) = flat_index(index, &shape) {
            targets.extend((0..rows.len().min(width)).map(|at| line * width + at));
            sources.extend(rows.take(width));
        }
    });
    Combine::Assign.scatter(&mut result, &targets, &take_along(values, 0, &sources, cx.pool())?)?;
    one(result)
}

fn infer_to_variant(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, unknown_dims(cx.attr::<bool>("batched_input")?.into()))
}

fn to_variant(cx: &mut Cpu) -> Result<Outputs> {
    let x = Ragged::from_inputs(cx, cx.inputs().len() - 1)?;
    if !cx.attr::<bool>("batched_input")? {
        return one(Tensor::variant(Arc::new(x)));
    }
    let Some(splits) = x.levels.first() else { bail!("a batched input must have a ragged axis") };
    let row = |pair: &[usize]| Ok(Opaque::new(Arc::new(x.select(1, (pair[0]..pair[1]).collect())?)));
    one(Tensor::vector(splits.windows(2).map(row).collect::<Result<_>>()?))
}

/// The axes of the variant tensor become the outer axes of the result.
fn from_variant(cx: &mut Cpu) -> Result<Outputs> {
    let (encoded, dtype) = (cx.input(0), cx.attr::<DType>("Tvalues")?);
    let depth = cx.attr::<usize>("output_ragged_rank")?.saturating_sub(encoded.rank());
    let mut parts = Vec::new();
    for (at, variant) in encoded.as_slice::<Opaque>()?.iter().enumerate() {
        let part = variant.get::<Ragged>().filter(|part| part.values.dtype() == dtype && part.levels.len() == depth);
        parts.push(part.ok_or_else(|| error!("variant {at} is not a {dtype} tensor of ragged rank {depth}"))?);
    }
    if encoded.rank() == 0 {
        return parts[0].clone().outputs(cx);
    }
    ensure!(parts.iter().all(|part| part.values.rank() > 0), "cannot join scalars as the rows of a ragged tensor");
    let mut levels = vec![splits_of(parts.iter().map(|part| part.rows(0)))];
    levels.extend((0..depth).map(|level| splits_of(parts.iter().flat_map(|part| lengths(&part.levels[level])))));
    let values: Vec<Tensor> = parts.iter().map(|part| part.values.clone()).collect();
    let values = if values.is_empty() { Tensor::zeros(dtype, [0])? } else { concat(&values, 0, cx.pool())? };
    Ragged { levels, values }.grouped(encoded.shape())?.outputs(cx)
}
