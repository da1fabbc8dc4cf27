//! The gradients of a convolution whose own gradient is mostly zeros, as it is behind a maximum pooling.
//!
//! The zeros are skipped, unless they would meet an infinity or a NaN. Nothing is transformed, so a sum without
//! terms is exactly zero.

mod filter;
mod input;

use std::ops::Range;

pub(super) use filter::filter_gradient;
pub(super) use input::input_gradient;

use super::{Conv, is_finite};
use crate::simd::{LINE, Vector};

/// The most taps along a side of a window.
const MAX_SIZE: usize = 5;
/// The output channels that are taken at a time, a bit for each.
const BLOCK: usize = u64::BITS as usize;
/// Rearranging the filter only pays over this many positions.
const MIN_PIXELS: usize = 1024;
/// A term takes up to this many times as long as in a dense product.
const TERM_COST: usize = 3;

fn applies(conv: &Conv) -> bool {
    conv.is_plain_square() && conv.in_channels.is_multiple_of(LINE) && conv.window.output_pixels() >= MIN_PIXELS
}

/// Whether skipping zeros pays, with an overhead that is worth `extra` terms.
fn is_sparse(gradient: &[f32], extra: usize) -> bool {
    let mut terms = extra;
    gradient.chunks(1 << 12).all(|values| {
        terms += values.iter().map(|&value| u32::from(value != 0.0)).sum::<u32>() as usize;
        terms * TERM_COST <= gradient.len()
    })
}

/// A bit for each of up to 64 values that is not zero.
#[inline(always)]
fn nonzero_bits<V: Vector>(values: &[f32]) -> u64 {
    let (mut bits, whole) = (0, values.len() - values.len() % V::WIDTH);
    for first in (0..whole).step_by(V::WIDTH) {
        bits |= V::load(&values[first..]).nonzero_lanes() << first;
    }
    (whole..values.len()).fold(bits, |bits, i| bits | u64::from(values[i] != 0.0) << i)
}

fn blocks(conv: &Conv) -> impl Iterator<Item = Range<usize>> {
    (0..conv.out_channels).step_by(BLOCK).map(|first| first..conv.out_channels.min(first + BLOCK))
}
