//! What a kernel does to its results while they are still in registers or in the nearest cache.

use crate::gemm::{BLOCK_DEPTH, FEW_ROWS};
use crate::math::{self, map_lanes};
use crate::simd::{Elementwise, Vector, widest};

/// An element-wise function that a kernel can apply as it stores. All pass NaN through.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    Relu6,
    /// `x` where it is positive, else `x` times this slope.
    LeakyRelu(f32),
    Sigmoid,
    Tanh,
}

impl Activation {
    /// Applies the function to each value.
    pub fn apply(self, values: &mut [f32]) {
        match self {
            Self::Identity => {}
            Self::Relu => clamp(values, 0.0, f32::INFINITY),
            Self::Relu6 => clamp(values, 0.0, 6.0),
            Self::LeakyRelu(slope) => leak(values, slope),
            Self::Sigmoid => math::sigmoid(values),
            Self::Tanh => math::tanh(values),
        }
    }

    /// The bounds that a kernel clamps to in registers, and what is then left to apply.
    pub(crate) fn split(self) -> ([f32; 2], Self) {
        match self {
            Self::Relu => ([0.0, f32::INFINITY], Self::Identity),
            Self::Relu6 => ([0.0, 6.0], Self::Identity),
            other => ([f32::NEG_INFINITY, f32::INFINITY], other),
        }
    }
}

/// Turns a product `y` into `activation(y * scale + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column or output channel.
    pub scale: Option<&'a [f32]>,
    /// One value for each column or output channel.
    pub bias: Option<&'a [f32]>,
    /// One value for each element of the output.
    pub residual: Option<&'a [f32]>,
    /// Whether the residual is instead what the output holds beforehand: see [`Epilogue::can_add_output`].
    pub adds_output: bool,
    pub activation: Activation,
}

impl Epilogue<'_> {
    /// Whether `adds_output` is open to a matrix product of these rows, depth and columns, and to a convolution of
    /// one tap and one group that amounts to it. The result is the same as with a separate residual.
    pub fn can_add_output([rows, depth, columns]: [usize; 3]) -> bool {
        rows > FEW_ROWS && (1..=BLOCK_DEPTH).contains(&depth) && columns > 1
    }

    pub(crate) fn check(&self, columns: usize, len: usize) {
        assert!(self.scale.is_none_or(|scale| scale.len() == columns), "the scale must have {columns} values");
        assert!(self.bias.is_none_or(|bias| bias.len() == columns), "the bias must have {columns} values");
        assert!(self.residual.is_none_or(|residual| residual.len() == len), "the residual must have {len} values");
    }

    /// Finishes a whole output in a pass of its own.
    pub(crate) fn apply(&self, out: &mut [f32]) {
        assert!(!self.adds_output);
        if let Some(scale) = self.scale {
            out.chunks_mut(scale.len().max(1)).for_each(|row| row.iter_mut().zip(scale).for_each(|(y, x)| *y *= x));
        }
        if let Some(bias) = self.bias {
            add_to_rows(out, bias);
        }
        if let Some(residual) = self.residual {
            add_to_rows(out, residual);
        }
        self.activation.apply(out);
    }
}

widest! {
    fn add_to_rows(rows: &mut [f32], terms: &[f32]) {
        for row in rows.chunks_mut(terms.len().max(1)) {
            row.iter_mut().zip(terms).for_each(|(y, x)| *y += x);
        }
    }

    fn clamp(values: &mut [f32], low: f32, high: f32) {
        map_lanes!(values, |x| x.at_least(V::splat(low)).at_most(V::splat(high)));
    }

    fn leak(values: &mut [f32], slope: f32) {
        // Shown that positive values stay as they are, the compiler uses a masked store, which is very slow on AMD.
        let one = V::splat(std::hint::black_box(1.0));
        map_lanes!(values, |x| x * V::zero().if_below(x, one, V::splat(slope)));
    }
}
