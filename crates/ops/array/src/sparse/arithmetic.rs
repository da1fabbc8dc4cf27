//! Sums, extremes and softmax over sparse tensors.

use std::cmp::Ordering;

use tensorferry_ops_api::prelude::*;

use super::{Indices, Sparse, dense, infer_any, infer_same_rank, pick, values_of};
use crate::combine::Combine;
use crate::elements::unknown_dims;

pub(super) fn register(r: &mut Registry) {
    r.pure("SparseAdd", infer_same_rank, add);
    r.pure("SparseAddGrad", infer_add_grad, add_grad);
    r.pure("SparseSparseMaximum", infer_same_rank, |cx| union(cx, Combine::Max)?.0.entries());
    r.pure("SparseSparseMinimum", infer_same_rank, |cx| union(cx, Combine::Min)?.0.entries());
    r.pure("SparseReduceSum", infer_reduce, |cx| reduce_to_dense(cx, Combine::Add));
    r.pure("SparseReduceMax", infer_reduce, |cx| reduce_to_dense(cx, Combine::Max));
    r.pure("SparseReduceSumSparse", infer_any, |cx| reduce(cx, Combine::Add)?.outputs());
    r.pure("SparseReduceMaxSparse", infer_any, |cx| reduce(cx, Combine::Max)?.outputs());
    r.pure("SparseSoftmax", |cx| cx.set_shape(0, values_of(cx.input(0))), softmax);
}

/// Walks two sorted lists of indices together, giving the entry that each has at an index, if any.
fn merge<'a>(a: &'a Indices, b: &'a Indices) -> impl Iterator<Item = (&'a [i64], [Option<usize>; 2])> {
    let (mut i, mut j) = (0, 0);
    std::iter::from_fn(move || {
        let order = match (i < a.count, j < b.count) {
            (true, true) => a.get(i).cmp(b.get(j)),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
            (false, false) => return None,
        };
        let found =
            (if order.is_le() { a.get(i) } else { b.get(j) }, [order.is_le().then_some(i), order.is_ge().then_some(j)]);
        i += usize::from(order.is_le());
        j += usize::from(order.is_ge());
        Some(found)
    })
}

/// A vector that is zero except where `sources` names one of `values`.
fn spread(values: &Tensor, sources: &[Option<usize>]) -> Result<Tensor> {
    let (targets, found): (Vec<_>, Vec<_>) =
        sources.iter().enumerate().filter_map(|(target, &source)| Some((target, source?))).unzip();
    let mut result = Tensor::zeros(values.dtype(), [sources.len()])?;
    Combine::Assign.scatter(&mut result, &targets, &pick(values, &found)?)?;
    Ok(result)
}

/// Combines two sparse inputs wherever either has an entry. Also says where both have one.
fn union(cx: &Cpu, combine: Combine) -> Result<(Sparse, Vec<bool>)> {
    let (a, b) = (Sparse::at(cx, 0)?, Sparse::at(cx, 3)?);
    ensure!(a.shape == b.shape, "the sparse tensors have different shapes: {:?} and {:?}", a.shape, b.shape);
    let (mut indices, mut ours, mut theirs) = (Indices::empty(a.rank()), Vec::new(), Vec::new());
    for (index, [i, j]) in merge(&a.indices, &b.indices) {
        indices.push(index.iter().copied());
        ours.push(i);
        theirs.push(j);
    }
    let mut values = spread(&a.values, &ours)?;
    combine.scatter(&mut values, &[0], &spread(&b.values, &theirs)?)?;
    let shared = ours.iter().zip(&theirs).map(|(i, j)| i.is_some() && j.is_some()).collect();
    Ok((Sparse { indices, values, shape: a.shape }, shared))
}

/// The threshold drops small sums, but never an entry that only one operand has.
fn add(cx: &mut Cpu) -> Result<Outputs> {
    let ((sum, shared), threshold) = (union(cx, Combine::Add)?, cx.input(6).to_f64()?);
    let sizes: Vec<f64> = match sum.values.dtype() {
        DType::C64 => sum.values.as_slice::<Complex32>()?.iter().map(|value| value.norm().into()).collect(),
        DType::C128 => sum.values.as_slice::<Complex64>()?.iter().map(|value| value.norm()).collect(),
        _ => sum.values.to_f64s()?.into_iter().map(f64::abs).collect(),
    };
    let kept: Vec<usize> = (0..sizes.len()).filter(|&entry| !shared[entry] || threshold <= sizes[entry]).collect();
    sum.pick(&kept)?.outputs()
}

fn infer_add_grad(cx: &mut Infer) -> Result<()> {
    (0..2).try_for_each(|output| cx.set_shape(output, values_of(cx.input(output + 1))))
}

fn add_grad(cx: &mut Cpu) -> Result<Outputs> {
    let (grads, sum) = (cx.input(0), Indices::new(cx.input(3))?);
    ensure!(*grads.shape() == [sum.count], "gradients of shape {} do not fit {} indices", grads.shape(), sum.count);
    let share = |operand: &Tensor| {
        let operand = Indices::new(operand)?;
        ensure!(operand.rank == sum.rank, "indices of rank {} and {} do not fit", operand.rank, sum.rank);
        let sources = merge(&operand, &sum).filter_map(|(_, [ours, theirs])| ours.map(|_| theirs));
        spread(grads, &sources.collect::<Vec<_>>())
    };
    cx.inputs()[1..3].iter().map(share).collect()
}

fn reduced_axes(axes: &[i64], rank: usize) -> Result<Shape> {
    axes.iter().map(|&axis| normalize_axis(axis, rank)).collect()
}

/// What remains of a shape or an index. `kept` stands in for each reduced axis, if those stay.
fn remaining<T: Clone>(entries: &[T], axes: &[usize], kept: Option<T>) -> Vec<T> {
    let entry = |axis: usize| if axes.contains(&axis) { kept.clone() } else { Some(entries[axis].clone()) };
    (0..entries.len()).filter_map(entry).collect()
}

fn infer_reduce(cx: &mut Infer) -> Result<()> {
    let (Some(dims), keep) = (cx.input(2).as_shape(), cx.attr::<bool>("keep_dims")?) else { return Ok(()) };
    match cx.input(3).ints() {
        Some(axes) => cx.set_shape(0, remaining(&dims, &reduced_axes(&axes, dims.len())?, keep.then(|| 1i64.into()))),
        None => cx.set_shape(0, keep.then(|| unknown_dims(dims.len()))),
    }
}

/// Only the entries that exist take part: the maximum of negative ones is negative.
fn reduce(cx: &Cpu, combine: Combine) -> Result<Sparse> {
    let (x, keep) = (Sparse::at(cx, 0)?.sorted()?, cx.attr::<bool>("keep_dims")?);
    let axes = reduced_axes(&cx.input(3).to_i64s()?, x.rank())?;
    let shape = remaining(&x.shape, &axes, keep.then_some(1));
    let mut groups = Indices::empty(shape.len());
    x.indices.iter().for_each(|index| groups.push(remaining(index, &axes, keep.then_some(0))));
    let (mut firsts, mut others, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for group in groups.order().chunk_by(|&a, &b| groups.get(a) == groups.get(b)) {
        others.extend(&group[1..]);
        targets.resize(others.len(), firsts.len());
        firsts.push(group[0]);
    }
    let mut values = pick(&x.values, &firsts)?;
    combine.scatter(&mut values, &targets, &pick(&x.values, &others)?)?;
    Ok(Sparse { indices: groups.pick(&firsts), values, shape })
}

fn reduce_to_dense(cx: &Cpu, combine: Combine) -> Result<Outputs> {
    let reduced = reduce(cx, combine)?;
    let zeros = Tensor::zeros(reduced.values.dtype(), Shape::from_signed(&reduced.shape)?)?;
    dense::scatter(&reduced, Combine::Assign, zeros)
}

/// Over the entries that exist in each line of the last axis. The result is in row-major order.
fn softmax(cx: &mut Cpu) -> Result<Outputs> {
    let x = Sparse::at(cx, 0)?.sorted()?;
    ensure!(x.rank() >= 2, "the sparse tensor must have rank 2 or more, but has shape {:?}", x.shape);
    let lines: Vec<&[i64]> = x.indices.iter().map(|index| &index[..x.rank() - 1]).collect();
    let mut values = x.values.to_f64s()?;
    let mut start = 0;
    for line in lines.chunk_by(|a, b| a == b) {
        let values = &mut values[start..][..line.len()];
        let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        values.iter_mut().for_each(|value| *value = (*value - largest).exp());
        let sum: f64 = values.iter().sum();
        values.iter_mut().for_each(|value| *value /= sum);
        start += line.len();
    }
    one(Tensor::from_f64s(x.values.dtype(), [values.len()], &values)?)
}
