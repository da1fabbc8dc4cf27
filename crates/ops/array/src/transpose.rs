//! Permuting axes.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, dims_or_rank, length, unknown_dims};
use crate::inputs::{first_only, indices, per_axis};
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("Transpose", |_| Ok(Transpose { conjugate: false }));
    r.add("ConjugateTranspose", |_| Ok(Transpose { conjugate: true }));
    r.pure("InvertPermutation", shapes::like::<0>, invert_permutation);
}

/// `order` is a permutation of the axes.
pub(crate) fn transpose(x: &Tensor, order: &[usize], pool: &Pool) -> Result<Tensor> {
    let view = View::of(x.shape()).permute(order);
    view.read(x, view.shape(), pool)
}

/// Changes nothing unless the tensor is complex.
pub(crate) fn conjugate(mut x: Tensor) -> Result<Tensor> {
    if x.dtype().is_complex() {
        dispatch!(x.dtype(), T in [complex] => {
            x.as_slice_mut::<T>().map(|values| values.iter_mut().for_each(|value| *value = value.conj()))
        })?;
    }
    Ok(x)
}

fn permutation(values: &[i64]) -> Result<Shape> {
    let order: Option<Shape> = values.iter().map(|&axis| normalize_axis(axis, values.len()).ok()).collect();
    let order = order.filter(|order| (0..order.rank()).all(|axis| order.contains(&axis)));
    order.ok_or_else(|| error!("{values:?} is not a permutation of {} axes", values.len()))
}

struct Transpose {
    conjugate: bool,
}

impl Op for Transpose {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(dims) = dims_or_rank(cx.input(0), length(cx.input(1))) else { return Ok(()) };
        let shape = match cx.input(1).ints().filter(|order| order.len() == dims.len()) {
            Some(order) => permutation(&order)?.iter().map(|&axis| dims[axis].clone()).collect(),
            None => unknown_dims(dims.len()),
        };
        cx.set_shape(0, shape)?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, order) = (cx.dy(b, 0)?, cx.inputs[1]);
        let dtype = b.fact(order).dtype;
        let rank = b.op_with("Size", &[order], &[("out_type", dtype.into())])?;
        let order = b.op("FloorMod", [order, rank])?;
        let inverse = b.op("InvertPermutation", [order])?;
        first_only(cx, b.op(cx.node.op(), [dy, inverse])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [x, order] = cx.args();
        let result = transpose(x, &permutation(&per_axis(order, "perm", x)?)?, cx.pool())?;
        one(if self.conjugate { conjugate(result)? } else { result })
    }
}

fn invert_permutation(cx: &mut Cpu) -> Result<Outputs> {
    let x = cx.input(0);
    let [count] = x.dims()?;
    let mut inverse = vec![-1; count];
    for (position, target) in indices(x, "x", count)?.into_iter().enumerate() {
        ensure!(inverse[target] < 0, "{target} occurs twice in the permutation");
        inverse[target] = position as i64;
    }
    one(Tensor::from_i64s(x.dtype(), [count], &inverse)?)
}
