//! Ops that move the entries of a sparse tensor.

use tensorferry_ops_api::prelude::*;

use super::{Indices, Sparse, infer_same_rank, pick, rank_of, set_sparse, values_of};
use crate::combine::Combine;
use crate::concat::concat;
use crate::inputs::{indices, vector};
use crate::reshape::resolve_shape;

pub(super) fn register(r: &mut Registry) {
    r.pure("SparseReorder", infer_reorder, |cx| Sparse::at(cx, 0)?.sorted()?.entries());
    r.pure("SparseReshape", infer_reshape, reshape);
    r.pure("SparseFillEmptyRows", infer_fill_empty_rows, fill_empty_rows);
    r.pure("SparseFillEmptyRowsGrad", infer_fill_empty_rows_grad, fill_empty_rows_grad);
    r.pure("SparseConcat", infer_same_rank, sparse_concat);
    r.pure("SparseSplit", infer_split, split);
    r.pure("SparseSlice", infer_same_rank, slice);
    r.pure("SparseSliceGrad", |cx| cx.set_shape(0, values_of(cx.input(1))), slice_grad);
}

fn infer_reorder(cx: &mut Infer) -> Result<()> {
    let [count, rank] = cx.input(0).dims_of_rank();
    set_sparse(cx, count, rank)
}

fn infer_reshape(cx: &mut Infer) -> Result<()> {
    let rank = cx.input(2).dims_of_rank::<1>().to_vec();
    cx.set_shape(0, [values_of(cx.input(0)), rank.clone()].concat())?;
    match cx.input(2).as_shape() {
        Some(sizes) => cx.set_elements(1, [sizes.len()], sizes),
        None => cx.set_shape(1, rank),
    }
}

fn reshape(cx: &mut Cpu) -> Result<Outputs> {
    let (old, from) = (Indices::new(cx.input(0))?, cx.input(1).to_shape()?);
    ensure!(old.rank == from.rank(), "indices of shape {} do not fit shape {from}", cx.input(0).shape());
    let sizes = vector(cx.input(2), "new_shape")?;
    ensure!(!(sizes.contains(&-1) && sizes.contains(&0)), "the -1 of the empty shape {sizes:?} could be any size");
    let to = resolve_shape(&from, sizes)?;
    ensure!(to.elements() == from.elements(), "cannot reshape a sparse tensor of shape {from} to {to}");
    let shape = Tensor::vector(to.to_signed());
    if to == from {
        return Ok(smallvec![cx.take(0), shape]);
    }
    ensure!(old.count == 0 || to.elements() > 0, "a sparse tensor of the empty shape {from} has entries");
    let (old_strides, new_strides) = (from.strides().to_signed(), to.strides().to_signed());
    let mut new = Indices::empty(to.rank());
    for index in old.iter() {
        let offsets = index.iter().zip(&old_strides).map(|(at, &stride)| at.wrapping_mul(stride));
        let mut rest = offsets.fold(0, i64::wrapping_add);
        new.push(new_strides.iter().map(|stride| {
            let at = rest / stride;
            rest %= stride;
            at
        }));
    }
    Ok(smallvec![new.into_tensor()?, shape])
}

fn infer_fill_empty_rows(cx: &mut Infer) -> Result<()> {
    infer_same_rank(cx)?;
    let rows = cx.input(2).as_shape().and_then(|shape| shape.into_iter().next());
    cx.set_shape(2, vec![rows.unwrap_or_else(Dim::unknown)])?;
    cx.set_shape(3, values_of(cx.input(0)))
}

/// Groups the entries by row, and gives each row without any the default at its first position.
fn fill_empty_rows(cx: &mut Cpu) -> Result<Outputs> {
    let (x, default) = (Sparse::at(cx, 0)?, cx.input(3));
    ensure!(default.rank() == 0, "default_value must be a scalar, but has shape {}", default.shape());
    let Some(&rows) = x.shape.first() else { bail!("a sparse scalar has no rows") };
    if let Some(outside) = x.indices.iter().find(|index| !(0..rows).contains(&index[0])) {
        bail!("index {outside:?} is outside the {rows} rows");
    }
    let count = x.indices.count;
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&entry| x.indices.get(entry)[0]);
    let mut order = order.into_iter().peekable();
    let (mut filled, mut sources) = (Indices::empty(x.rank()), vec_with_capacity(count + rows as usize)?);
    let (mut empty, mut moved_to) = (vec_with_capacity(rows as usize)?, vec![0i64; count]);
    for row in 0..rows {
        let before = filled.count;
        while let Some(entry) = order.next_if(|&entry| x.indices.get(entry)[0] == row) {
            moved_to[entry] = filled.count as i64;
            filled.push(x.indices.get(entry).iter().copied());
            sources.push(entry);
        }
        empty.push(filled.count == before);
        if filled.count == before {
            filled.push((0..x.rank()).map(|axis| if axis == 0 { row } else { 0 }));
            sources.push(count);
        }
    }
    let values = pick(&concat(&[x.values, default.clone().reshape([1])?], 0, cx.pool())?, &sources)?;
    Ok(smallvec![filled.into_tensor()?, values, Tensor::vector(empty), Tensor::vector(moved_to)])
}

fn infer_fill_empty_rows_grad(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.input(0).dims_of_rank::<1>().to_vec())?;
    cx.set_shape(1, Vec::new())
}

fn fill_empty_rows_grad(cx: &mut Cpu) -> Result<Outputs> {
    let [moved_to, grads] = cx.args();
    let ([_], [count]) = (moved_to.dims()?, grads.dims()?);
    let moved_to = indices(moved_to, "reverse_index_map", count)?;
    let mut is_default = vec![true; count];
    moved_to.iter().for_each(|&entry| is_default[entry] = false);
    let defaults: Vec<usize> = (0..count).filter(|&entry| is_default[entry]).collect();
    let mut sum = Tensor::zeros(grads.dtype(), [])?;
    Combine::Add.scatter(&mut sum, &vec![0; defaults.len()], &pick(grads, &defaults)?)?;
    Ok(smallvec![pick(grads, &moved_to)?, sum])
}

fn sparse_concat(cx: &mut Cpu) -> Result<Outputs> {
    let (indices, values, shapes) = (cx.list("indices")?, cx.list("values")?, cx.list("shapes")?);
    let Some(first) = shapes.first() else { bail!("there are no tensors to join") };
    let mut shape = first.to_i64s()?;
    let axis = normalize_axis(cx.attr("concat_dim")?, shape.len())?;
    shape[axis] = 0;
    let mut joined = Indices::empty(shape.len());
    for at in 0..shapes.len() {
        let part = Sparse::new(&indices[at], &values[at], &shapes[at])?;
        let alike = part.rank() == shape.len() && (0..shape.len()).all(|at| at == axis || part.shape[at] == shape[at]);
        ensure!(alike, "cannot join shapes {:?} and {:?} along axis {axis}", first.to_i64s()?, part.shape);
        let offset = |at: usize| if at == axis { shape[axis] } else { 0 };
        for index in part.indices.iter() {
            joined.push(index.iter().enumerate().map(|(at, index)| index.wrapping_add(offset(at))));
        }
        shape[axis] = shape[axis].checked_add(part.shape[axis]).ok_or_else(|| error!("axis {axis} grows too long"))?;
    }
    Sparse { indices: joined, values: concat(values, 0, cx.pool())?, shape }.sorted()?.outputs()
}

/// The entries in a box, counted from its corner. A box that sticks out is cut off.
fn cut(x: &Sparse, start: &[i64], size: &[i64]) -> Result<Sparse> {
    let shape: Vec<i64> = (0..x.rank()).map(|axis| size[axis].min(x.shape[axis] - start[axis]).max(0)).collect();
    let (mut indices, mut kept) = (Indices::empty(x.rank()), Vec::new());
    for (entry, index) in x.indices.iter().enumerate() {
        let local = index.iter().zip(start).map(|(at, &start)| at.saturating_sub(start));
        if local.clone().zip(size).all(|(at, &size)| (0..size).contains(&at)) {
            indices.push(local);
            kept.push(entry);
        }
    }
    Ok(Sparse { indices, values: pick(&x.values, &kept)?, shape })
}

fn infer_split(cx: &mut Infer) -> Result<()> {
    let (parts, rank) = (cx.outputs().len() / 3, rank_of(cx.input(1)));
    (0..parts).try_for_each(|part| {
        let count = Dim::unknown();
        cx.set_shape(part, vec![count.clone(), rank.clone()])?;
        cx.set_shape(parts + part, vec![count])?;
        cx.set_shape(2 * parts + part, vec![rank.clone()])
    })
}

/// If the axis does not divide evenly, the first parts are longer by one.
fn split(cx: &mut Cpu) -> Result<Outputs> {
    let (x, count) = (Sparse::at(cx, 1)?, cx.attr::<i64>("num_split")?);
    let axis = normalize_axis(cx.input(0).to_i64()?, x.rank())?;
    let total = x.shape[axis];
    ensure!((1..=total).contains(&count), "cannot split axis {axis} of shape {:?} into {count} parts", x.shape);
    x.check_bounds()?;
    let (mut start, mut size, mut parts) = (vec![0; x.rank()], x.shape.clone(), Vec::new());
    for part in 0..count {
        size[axis] = total / count + i64::from(part < total % count);
        parts.push(cut(&x, &start, &size)?.parts()?);
        start[axis] += size[axis];
    }
    Ok((0..3).flat_map(|kind| parts.iter().map(move |part| part[kind].clone())).collect())
}

fn slice(cx: &mut Cpu) -> Result<Outputs> {
    let (x, start, size) = (Sparse::at(cx, 0)?, vector(cx.input(3), "start")?, vector(cx.input(4), "size")?);
    let fit = [&start, &size].iter().all(|bounds| bounds.len() == x.rank() && bounds.iter().all(|&at| at >= 0));
    ensure!(fit, "start {start:?} and size {size:?} do not make a slice of shape {:?}", x.shape);
    cut(&x, &start, &size)?.outputs()
}

fn slice_grad(cx: &mut Cpu) -> Result<Outputs> {
    let [grads, whole, start, part] = cx.args();
    let (whole, start, part) = (Indices::new(whole)?, vector(start, "input_start")?, Indices::new(part)?);
    ensure!(whole.rank == part.rank && whole.rank == start.len(), "the indices and start {start:?} differ in rank");
    ensure!(*grads.shape() == [part.count], "gradients of shape {} do not fit {} indices", grads.shape(), part.count);
    let mut entries = 0..whole.count;
    let source = |index: &[i64]| {
        let shifted = || index.iter().zip(&start).map(|(at, &start)| at.wrapping_add(start));
        let entry = entries.find(|&entry| shifted().eq(whole.get(entry).iter().copied()));
        entry.ok_or_else(|| error!("index {index:?} of the slice is not among those of the input"))
    };
    let sources = part.iter().map(source).collect::<Result<Vec<_>>>()?;
    let mut result = Tensor::zeros(grads.dtype(), [whole.count])?;
    Combine::Assign.scatter(&mut result, &sources, grads)?;
    one(result)
}
