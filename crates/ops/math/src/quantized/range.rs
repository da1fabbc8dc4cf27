//! How codes stand for floats.

use tensorferry_ops_api::prelude::*;

use crate::cast::cast;

/// The codes of `dtype`, spread evenly from `min` to `max` and shifted a little so that one of them is zero.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub(super) min: f32,
    pub(super) max: f32,
    pub(super) dtype: DType,
    pub(super) lowest: i64,
    pub(super) highest: i64,
}

impl Range {
    pub(super) fn new(dtype: DType, min: f32, max: f32) -> Result<Self> {
        let Some(size) = dtype.size().filter(|_| dtype.is_quantized()) else {
            bail!(Unimplemented, "dtype {dtype} is unsupported for this op: it is not quantized");
        };
        let count = 1i64 << (8 * size);
        let lowest = if dtype.representation().is_unsigned() { 0 } else { -count / 2 };
        Ok(Self { min, max, dtype, lowest, highest: lowest + count - 1 })
    }

    /// From `-max` to `max`, in 32 bits.
    pub(super) fn wide(max: f32) -> Result<Self> {
        Self::new(DType::QI32, -max, max)
    }

    /// Of the input `codes`, whose ends are the input `min` and the next.
    pub(super) fn of(cx: &Cpu, codes: usize, min: usize) -> Result<Self> {
        Self::new(cx.input(codes).dtype(), cx.input(min).item()?, cx.input(min + 1).item()?)
    }

    /// Of 32-bit products of codes that were shifted to make zero zero.
    pub(super) fn of_product(a: Self, b: Self) -> Result<Self> {
        let step = |range: Self| (range.max - range.min) / range.steps() as f32;
        Self::wide(step(a) * step(b) * i32::MAX as f32)
    }

    pub(super) fn steps(self) -> f64 {
        (self.highest - self.lowest) as f64
    }

    /// The largest size of a value.
    pub(super) fn reach(self) -> f32 {
        self.min.abs().max(self.max.abs())
    }

    fn width(self) -> f64 {
        (self.max - self.min).into()
    }

    /// The code of a value, even if the dtype cannot hold it.
    pub(super) fn unclamped(self, value: f32) -> i64 {
        let scale = if self.min == self.max { 0.0 } else { self.steps() / self.width() };
        ((f64::from(value) * scale).round() - (f64::from(self.min) * scale).round() + self.lowest as f64) as i64
    }

    pub(super) fn code(self, value: f32) -> i32 {
        self.unclamped(value).clamp(self.lowest, self.highest) as i32
    }

    pub(super) fn value(self, code: i32) -> f32 {
        if self.min == self.max {
            return self.min;
        }
        let step = self.width() / self.steps();
        let start = (f64::from(self.min / step as f32).round() * f64::from(step as f32)) as f32;
        (f64::from(start) + (i64::from(code) - self.lowest) as f64 * step) as f32
    }

    /// [`Range::code`] in single precision, as it is done for whole tensors.
    pub(super) fn encoder(self) -> impl Fn(f32) -> i32 {
        /// The largest `f32` that an `i32` holds.
        const LARGEST: f32 = 2_147_483_520.0;
        let scale = if self.min == self.max { 0.0 } else { (self.steps() / self.width()) as f32 };
        let (lowest, highest) = (self.lowest as f32, LARGEST.min(self.highest as f32));
        let shift = (self.min * scale).round() - lowest;
        move |value| ((value * scale).round() - shift).clamp(lowest, highest) as i32
    }

    /// [`Range::value`] in single precision, as it is done for whole tensors.
    pub(super) fn decoder(self) -> impl Fn(i32) -> f32 {
        let step = (self.width() / self.steps()) as f32;
        let start = if self.min == self.max { self.min } else { (self.min / step).round() * step };
        let zero = start - self.lowest as f32 * step;
        move |code| zero + code as f32 * step
    }

    /// The three outputs of a quantized op, from codes of any numeric dtype.
    pub(super) fn outputs(self, codes: Tensor) -> Result<Outputs> {
        Ok(smallvec![cast(codes, self.dtype)?, Tensor::scalar(self.min), Tensor::scalar(self.max)])
    }
}

/// Applies `f` to each element read as an `S`.
pub(super) fn map<S: Element + Copy, D: Element>(x: &Tensor, f: impl Fn(S) -> D) -> Result<Tensor> {
    Tensor::from_vec(x.shape(), cast(x.clone(), S::DTYPE)?.as_slice::<S>()?.iter().map(|&value| f(value)).collect())
}
