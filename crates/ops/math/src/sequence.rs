//! Evenly spaced numbers.

use tensorferry_ops_api::prelude::*;

use crate::cast::{cast, widened};
use crate::validate;

pub(crate) fn register(r: &mut Registry) {
    r.pure("Range", range_shape, range);
    r.pure("LinSpace", |cx| cx.set_shape(0, vec![size_of_scalar(cx.input(2))]), lin_space);
}

/// The size that an integer scalar gives.
pub(crate) fn size_of_scalar(fact: &Fact) -> Dim {
    fact.elements().and_then(|elements| elements.into_iter().next()).unwrap_or_else(Dim::unknown)
}

fn range_shape(cx: &mut Infer) -> Result<()> {
    let constants: Option<Vec<_>> = cx.inputs().iter().map(|input| input.value.clone()).collect();
    let length = match constants {
        Some(bounds) => range_length(&bounds).ok().into(),
        None => {
            let [start, limit, delta] = [0, 1, 2].map(|index| size_of_scalar(cx.input(index)));
            limit.minus(&start).divide(&delta).unwrap_or_else(Dim::unknown)
        }
    };
    cx.set_shape(0, vec![length])
}

fn range_length(bounds: &[Tensor]) -> Result<usize> {
    let [start, limit, delta] = [bounds[0].to_f64()?, bounds[1].to_f64()?, bounds[2].to_f64()?];
    ensure!(delta != 0.0, "delta must not be 0");
    let reaches = if delta > 0.0 { start <= limit } else { start >= limit };
    ensure!(reaches, "steps of {delta} do not lead from {start} to {limit}");
    let length = match bounds[0].dtype() {
        DType::F64 => ((limit - start) / delta).ceil() as u64,
        dtype if dtype.is_float() => ((limit as f32 - start as f32) / delta as f32).ceil() as u64,
        _ => bounds[1].to_i64()?.abs_diff(bounds[0].to_i64()?).div_ceil(bounds[2].to_i64()?.unsigned_abs()),
    };
    Ok(length as usize)
}

/// Floats are added up step by step, so their rounding errors build up as in TensorFlow 1.15.
fn range(cx: &mut Cpu) -> Result<Outputs> {
    let length = range_length(cx.inputs())?;
    let (start, delta) = (widened(cx.input(0))?, widened(cx.input(2))?);
    let values = dispatch!(start.dtype(), T in [float, i32, i64] => {
        let (mut value, delta) = (start.item::<T>()?, delta.item::<T>()?);
        let mut values = vec_with_capacity(length)?;
        for _ in 0..length {
            values.push(value);
            value = crate::reduce::Number::plus(value, delta);
        }
        Ok(Tensor::vector(values))
    })?;
    one(cast(values, cx.input(0).dtype())?)
}

fn lin_space(cx: &mut Cpu) -> Result<Outputs> {
    let (start, stop) = (widened(validate::scalar(cx, 0)?)?, widened(validate::scalar(cx, 1)?)?);
    let count = validate::scalar(cx, 2)?.to_i64()?;
    ensure!(count > 0, "num must be positive, but is {count}");
    let values = dispatch!(start.dtype(), T in [float] => {
        let (start, stop) = (start.item::<T>()?, stop.item::<T>()?);
        let step = (stop - start) / (count - 1) as T;
        let mut values = vec_with_capacity(count as usize)?;
        values.push(start);
        values.extend((1..count).map(|i| if i == count - 1 { stop } else { start + step * i as T }));
        Ok(Tensor::vector(values))
    })?;
    one(cast(values, cx.input(0).dtype())?)
}
