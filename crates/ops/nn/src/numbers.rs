//! Kernels exist in two precisions, and other dtypes are converted on the way in and out.

use tensorferry_cpu::{Epilogue, Matrix, Packed, Pool};
use tensorferry_ops_api::prelude::*;

/// Writes the product of a matrix and a fixed right side.
pub(crate) type Multiplier<'a, T> = Box<dyn Fn(Matrix<T>, &mut [T]) + 'a>;

/// An element type that the kernels compute in.
pub(crate) trait Real: tensorferry_cpu::Real + Element {
    fn of(value: f64) -> Self;

    /// Prepares to multiply many left sides by `rhs`.
    fn multiplier<'a>(pool: &'a Pool, rhs: Matrix<'a, Self>) -> Multiplier<'a, Self> {
        Box::new(move |lhs, out| Self::matmul(pool, lhs, rhs, out))
    }
}

impl Real for f32 {
    fn of(value: f64) -> Self {
        value as f32
    }

    fn multiplier<'a>(pool: &'a Pool, rhs: Matrix<'a>) -> Multiplier<'a, Self> {
        let packed = Packed::new(pool, rhs);
        Box::new(move |lhs, out| tensorferry_cpu::matmul(pool, lhs, (&packed).into(), &Epilogue::default(), out))
    }
}

impl Real for f64 {
    fn of(value: f64) -> Self {
        value
    }
}

/// Evaluates `body` with `T` as the type that computes `dtype`: `f32` for it and the halves, else `f64`.
macro_rules! in_precision {
    ($dtype:expr, $T:ident => $body:expr) => {
        if matches!($dtype, DType::F32 | DType::F16 | DType::BF16) {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(crate) use in_precision;

/// The same numbers in another real dtype, or in another complex one.
pub(crate) fn convert(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    let shape = tensor.shape();
    match (tensor.dtype(), dtype) {
        (from, to) if from == to => Ok(tensor),
        (DType::C64, DType::C128) => {
            let widen = |z: &Complex32| Complex64::new(z.re.into(), z.im.into());
            Tensor::from_vec(shape, tensor.as_slice()?.iter().map(widen).collect())
        }
        (DType::C128, DType::C64) => {
            let narrow = |z: &Complex64| Complex32::new(z.re as f32, z.im as f32);
            Tensor::from_vec(shape, tensor.as_slice()?.iter().map(narrow).collect())
        }
        (from, to) => {
            let values = tensor.to_f64s().context(|| format!("dtype {from} is unsupported here"))?;
            Tensor::from_f64s(to, shape, &values)
        }
    }
}

/// A tensor as `T`, without a copy if it is that already.
pub(crate) fn cast<T: Real>(tensor: &Tensor) -> Result<Tensor> {
    convert(tensor.clone(), T::DTYPE)
}

/// A tensor of `dtype` made by letting `fill` write to zeros of type `T`.
pub(crate) fn compute<T: Real>(
    dtype: DType,
    shape: impl Into<Shape>,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Tensor> {
    filled(Tensor::zeros(T::DTYPE, shape)?, dtype, fill)
}

/// Like [`compute`], for a `fill` that writes every element and so needs no zeros.
pub(crate) fn overwrite<T: Real>(
    dtype: DType,
    shape: impl Into<Shape>,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Tensor> {
    filled(Tensor::for_overwriting(T::DTYPE, shape)?, dtype, fill)
}

fn filled<T: Real>(mut out: Tensor, dtype: DType, fill: impl FnOnce(&mut [T]) -> Result<()>) -> Result<Tensor> {
    if !out.is_empty() {
        fill(out.as_slice_mut()?)?;
    }
    convert(out, dtype)
}

/// Lets `change` rewrite the values as `T`, in place if nothing shares them.
pub(crate) fn update<T: Real>(tensor: Tensor, change: impl FnOnce(&mut [T]) -> Result<()>) -> Result<Tensor> {
    let dtype = tensor.dtype();
    let mut values = convert(tensor, T::DTYPE)?;
    if !values.is_empty() {
        change(values.as_slice_mut()?)?;
    }
    convert(values, dtype)
}

pub(crate) fn expect_shape(tensor: &Tensor, name: &str, shape: &[usize]) -> Result<()> {
    ensure!(tensor.shape()[..] == *shape, "{name} must have shape {shape:?}, but has {}", tensor.shape());
    Ok(())
}

/// The sizes of an input that must have rank `N`.
pub(crate) fn dims_of<const N: usize>(tensor: &Tensor, name: &str) -> Result<[usize; N]> {
    tensor.dims().map_err(|_| error!("{name} must have rank {N}, but has shape {}", tensor.shape()))
}

pub(crate) fn scalar(tensor: &Tensor, name: &str) -> Result<f64> {
    expect_shape(tensor, name, &[])?;
    tensor.to_f64()
}

/// A scalar input that counts something.
pub(crate) fn count(tensor: &Tensor, name: &str) -> Result<usize> {
    expect_shape(tensor, name, &[])?;
    let value = tensor.to_i64()?;
    value.try_into().map_err(|_| error!("{name} must not be negative, but is {value}"))
}

/// The size of the last axis, which must exist.
pub(crate) fn last_size(tensor: &Tensor, name: &str) -> Result<usize> {
    tensor.shape().last().copied().ok_or_else(|| error!("{name} must have rank 1 or more, but is a scalar"))
}
