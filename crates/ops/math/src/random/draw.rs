//! From random words to numbers.

use num_traits::{Float, NumAssign};
use tensorferry_ops_api::Sampler;
use tensorferry_ops_api::prelude::*;

/// A float that can be drawn.
pub(super) trait Real: Element + Float + NumAssign + Into<f64> {
    /// How many one block of the generator makes.
    const PER_BLOCK: usize;

    fn of(value: f64) -> Self;

    fn uniform(sampler: &mut Sampler) -> Self;

    /// Two standard normal values, by the Box-Muller transform.
    fn normal_pair(sampler: &mut Sampler) -> [Self; 2] {
        let radius = (Self::of(-2.0) * Self::uniform(sampler).max(Self::of(1e-7)).ln()).sqrt();
        let (sin, cos) = Self::of(std::f64::consts::TAU * Self::uniform(sampler).into()).sin_cos();
        [sin * radius, cos * radius]
    }

    /// A whole block of uniform values.
    fn uniforms(sampler: &mut Sampler) -> Block<Self> {
        (0..Self::PER_BLOCK).map(|_| Self::uniform(sampler)).collect()
    }

    /// A whole block of normal values.
    fn normals(sampler: &mut Sampler) -> Block<Self> {
        (0..Self::PER_BLOCK / 2).flat_map(|_| Self::normal_pair(sampler)).collect()
    }
}

pub(super) type Block<T> = smallvec::SmallVec<[T; 4]>;

impl Real for f32 {
    const PER_BLOCK: usize = 4;

    fn of(value: f64) -> Self {
        value as f32
    }

    fn uniform(sampler: &mut Sampler) -> Self {
        sampler.next_f32()
    }
}

impl Real for f64 {
    const PER_BLOCK: usize = 2;

    fn of(value: f64) -> Self {
        value
    }

    fn uniform(sampler: &mut Sampler) -> Self {
        sampler.next_f64()
    }
}

/// The last value of the block, after drawing a new block if it is used up.
pub(super) fn pop<T: Real>(block: &mut Block<T>, sampler: &mut Sampler, refill: fn(&mut Sampler) -> Block<T>) -> T {
    if block.is_empty() {
        *block = refill(sampler);
    }
    block.pop().unwrap_or_default()
}

/// A number below `bound`, without the bias of a plain remainder, from draws of at most `largest`.
fn unbiased(bound: u64, largest: u64, mut draw: impl FnMut() -> u64) -> u64 {
    let rejected = if bound.is_power_of_two() { 0 } else { largest % bound + 1 };
    loop {
        let value = draw();
        if value >= rejected {
            return value % bound;
        }
    }
}

/// Below a positive bound, from single words.
pub(super) fn below_u32(sampler: &mut Sampler, bound: u32) -> u32 {
    unbiased(bound.into(), u32::MAX.into(), || sampler.next_u32().into()) as u32
}

/// Below a positive bound, from pairs of words.
pub(super) fn below_u64(sampler: &mut Sampler, bound: u64) -> u64 {
    unbiased(bound, u64::MAX, || sampler.next_u64())
}
