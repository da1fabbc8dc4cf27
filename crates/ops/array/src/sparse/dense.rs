//! Ops between a sparse tensor and a dense one.

use tensorferry_ops_api::prelude::*;

use super::{Indices, Sparse, pick, values_of};
use crate::combine::{Combine, Number};
use crate::inputs::flat_index;
use crate::transpose::{conjugate, transpose};
use crate::view::filled;

pub(super) fn register(r: &mut Registry) {
    r.pure("SparseToDense", shapes::given_by::<1>, to_dense);
    r.pure("SparseTensorDenseAdd", shapes::like::<3>, add);
    r.pure(
        "SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv",
        |cx| cx.set_shape(0, values_of(cx.input(0))),
        elementwise,
    );
    r.pure("SparseTensorDenseMatMul", infer_matmul, matmul);
}

/// Merges each entry into its place in `dense`, which has the same shape.
pub(super) fn scatter(x: &Sparse, combine: Combine, mut dense: Tensor) -> Result<Outputs> {
    x.check_bounds()?;
    let positions: Vec<usize> = x.indices.iter().filter_map(|index| flat_index(index, dense.shape())).collect();
    combine.scatter(&mut dense, &positions, &x.values)?;
    one(dense)
}

fn to_dense(cx: &mut Cpu) -> Result<Outputs> {
    let [indices, shape, values, default] = cx.args();
    ensure!(default.rank() == 0, "default_value must be a scalar, but has shape {}", default.shape());
    let indices = if indices.rank() < 2 { indices.clone().reshape([indices.len(), 1])? } else { indices.clone() };
    let values = if values.rank() == 0 { filled(values, [indices.shape()[0]])? } else { values.clone() };
    let shape = shape.to_shape()?;
    let x = Sparse::new(&indices, &values, &Tensor::vector(shape.to_signed()))?;
    if cx.attr("validate_indices")? {
        x.check_bounds()?;
        x.check_order()?;
    }
    scatter(&x, Combine::Assign, filled(default, shape)?)
}

fn add(cx: &mut Cpu) -> Result<Outputs> {
    let (x, dense) = (Sparse::at(cx, 0)?, cx.take(3));
    ensure!(x.shape == dense.shape().to_signed(), "cannot add shapes {:?} and {}", x.shape, dense.shape());
    scatter(&x, Combine::Add, dense)
}

/// Only the entries that exist take part, and only the dense side is broadcast.
fn elementwise(cx: &mut Cpu) -> Result<Outputs> {
    let (x, dense) = (Sparse::at(cx, 0)?, cx.input(3));
    let sizes = dense.shape().to_signed();
    let fits = sizes.iter().rev().zip(x.shape.iter().rev()).all(|(&theirs, &ours)| theirs == 1 || theirs == ours);
    ensure!(fits && sizes.len() <= x.rank(), "cannot broadcast shape {sizes:?} to the sparse shape {:?}", x.shape);
    x.check_bounds()?;
    let position = |index: &[i64]| {
        let along = index[x.rank() - sizes.len()..].iter().zip(&sizes);
        along.fold(0, |flat, (&at, &size)| flat * size + if size == 1 { 0 } else { at }) as usize
    };
    let others = pick(&dense.clone().reshape([dense.len()])?, &x.indices.iter().map(position).collect::<Vec<_>>())?;
    let mut values = x.values;
    Combine::named_by(cx.node.op()).scatter(&mut values, &[0], &others)?;
    one(values)
}

fn infer_matmul(cx: &mut Infer) -> Result<()> {
    let ours = cx.input(2).as_shape().filter(|sizes| sizes.len() == 2);
    let (adjoint_a, adjoint_b): (bool, bool) = (cx.attr("adjoint_a")?, cx.attr("adjoint_b")?);
    let rows = ours.map_or_else(Dim::unknown, |sizes| sizes[usize::from(adjoint_a)].clone());
    cx.set_shape(0, vec![rows, cx.input(3).dims_of_rank::<2>()[usize::from(!adjoint_b)].clone()])
}

fn matmul(cx: &mut Cpu) -> Result<Outputs> {
    let (mut a, mut b) = (Sparse::at(cx, 0)?, cx.input(3).clone());
    ensure!(a.rank() == 2 && b.rank() == 2, "expected matrices, but got shapes {:?} and {}", a.shape, b.shape());
    a.check_bounds()?;
    if cx.attr("adjoint_a")? {
        a.indices.flat.chunks_exact_mut(2).for_each(<[i64]>::reverse);
        a.shape.reverse();
        a.values = conjugate(a.values)?;
    }
    if cx.attr("adjoint_b")? {
        b = conjugate(transpose(&b, &[1, 0], cx.pool())?)?;
    }
    let [depth, columns] = b.dims()?;
    ensure!(a.shape[1] == depth as i64, "cannot multiply shapes {:?} and {}", a.shape, b.shape());
    let mut product = Tensor::zeros(b.dtype(), [a.shape[0] as usize, columns])?;
    dispatch!(b.dtype(), T in [float, half, complex, i32, i64] => {
        accumulate::<T>(&a.indices, a.values.as_slice()?, b.as_slice()?, columns, product.as_slice_mut()?);
        Ok(())
    })?;
    one(product)
}

fn accumulate<T: Number>(indices: &Indices, values: &[T], b: &[T], columns: usize, product: &mut [T]) {
    for (index, &value) in indices.iter().zip(values) {
        let row = &mut product[index[0] as usize * columns..][..columns];
        for (sum, &factor) in row.iter_mut().zip(&b[index[1] as usize * columns..][..columns]) {
            *sum = sum.plus(value.times(factor));
        }
    }
}
