//! The position of the largest or smallest element along an axis.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use super::fold::{Fold, Number, dispatch_number};
use crate::cast::{cast, widened};
use crate::validate;

pub(super) fn register(r: &mut Registry) {
    r.pure("ArgMax", shape, |cx| kernel(cx, Fold::Max));
    r.pure("ArgMin", shape, |cx| kernel(cx, Fold::Min));
}

fn shape(cx: &mut Infer) -> Result<()> {
    let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
    match cx.input(1).int() {
        Some(axis) => drop(dims.remove(normalize_axis(axis, dims.len())?)),
        None => dims = dims.iter().skip(1).map(|_| Dim::unknown()).collect(),
    }
    cx.set_shape(0, dims)
}

fn kernel(cx: &mut Cpu, fold: Fold) -> Result<Outputs> {
    let x = widened(cx.input(0))?;
    let axis = normalize_axis(validate::scalar(cx, 1)?.to_i64()?, x.rank())?;
    let (_, length, inner) = x.shape().around(axis);
    ensure!(length > 0, "axis {axis} of shape {} is empty", x.shape());
    let mut shape = x.shape().clone();
    shape.remove(axis);
    let positions = dispatch_number!(x.dtype(), T => search::<T>(cx.pool(), fold, &x, length, inner))?;
    one(cast(Tensor::from_vec(shape, positions)?, cx.attr("output_type")?)?)
}

/// The first of equal elements wins, and NaN never does.
fn search<T: Number>(pool: &Pool, fold: Fold, x: &Tensor, length: usize, inner: usize) -> Result<Vec<i64>> {
    let (values, worst) = (x.as_slice::<T>()?, fold.identity::<T>(x.dtype())?);
    let mut positions = vec![0; values.len() / length];
    pool.for_each_rows(&mut positions, 1, length, |first, positions| {
        for (index, position) in (first..).zip(positions) {
            let line = values[index / inner * length * inner + index % inner..].iter().step_by(inner);
            let mut best = worst;
            for (at, &value) in (0..length as i64).zip(line) {
                let is_better = if fold == Fold::Max { best.below(value) } else { value.below(best) };
                if is_better {
                    (best, *position) = (value, at);
                }
            }
        }
    });
    Ok(positions)
}
