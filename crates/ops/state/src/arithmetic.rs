//! Adding to a tensor in place, for variables and gradient accumulators.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

pub(crate) fn accumulate(pool: &Pool, total: &mut Tensor, sign: Sign, change: &Tensor) -> Result<()> {
    let (dtype, shape) = (total.dtype(), total.shape());
    ensure!(dtype == change.dtype(), "cannot add {} to {dtype}", change.dtype());
    ensure!(shape == change.shape(), "the update has shape {}, but must have shape {shape}", change.shape());
    if dtype.is_integer() {
        return dispatch!(dtype, T in [int] => update(pool, total, sign, change, T::wrapping_add, T::wrapping_sub));
    }
    dispatch!(dtype, T in [float, half, complex] => update(pool, total, sign, change, |a: T, b| a + b, |a, b| a - b))
}

fn update<T: Element + Copy>(
    pool: &Pool,
    total: &mut Tensor,
    sign: Sign,
    change: &Tensor,
    add: impl Fn(T, T) -> T + Sync,
    subtract: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let change = change.as_slice::<T>()?;
    pool.for_each_rows(total.as_slice_mut::<T>()?, 1, 1, |start, part| {
        let pairs = part.iter_mut().zip(&change[start..]);
        match sign {
            Sign::Plus => pairs.for_each(|(a, &b)| *a = add(*a, b)),
            Sign::Minus => pairs.for_each(|(a, &b)| *a = subtract(*a, b)),
        }
    });
    Ok(())
}
