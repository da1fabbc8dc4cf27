//! Transcendental functions on `f32` slices, in place, within three units in the last place.
//!
//! NaN passes through, and results too small to be normal become zero, as they do in TensorFlow. The
//! polynomials are minimax fits, highest power first.

use std::f32::consts::LOG2_E;

use crate::simd::{Elementwise, LANES, Simd, Vector, vectorised, widest};

/// Replaces each vector `$x` of a slice with `$value`.
macro_rules! map_lanes {
    ($values:expr, |$x:ident| $value:expr) => {{
        let (whole, rest) = $values.as_chunks_mut::<{ V::WIDTH }>();
        for chunk in whole {
            let $x = V::load(chunk);
            $value.store(chunk);
        }
        if !rest.is_empty() {
            // SAFETY: the rest is shorter than a vector.
            let $x = unsafe { V::read_part(rest.as_ptr(), rest.len()) };
            $value.store_some(rest);
        }
    }};
}
pub(crate) use map_lanes;

/// Writes to `$to` a long `$function` of the `$len` values at `$from`.
macro_rules! map_abreast {
    ($function:ident, $from:ident, $to:ident, $len:ident) => {{
        type Many<V> = $crate::simd::Abreast<V>;
        let mut at = 0;
        while at + Many::<V>::WIDTH <= $len {
            $function(Many::<V>::read($from.add(at))).write($to.add(at));
            at += Many::<V>::WIDTH;
        }
        while at + V::WIDTH <= $len {
            $function(V::read($from.add(at))).write($to.add(at));
            at += V::WIDTH;
        }
        if at < $len {
            $function(V::read_part($from.add(at), $len - at)).write_part($to.add(at), $len - at);
        }
    }};
}
pub(crate) use map_abreast;

#[inline(always)]
fn polynomial<V: Elementwise, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.fma(x, V::splat(coefficient));
    }
    sum
}

const LN_SMALLEST_NORMAL: f32 = -87.336_54;
/// Adding this rounds to an integer and leaves it, plus the exponent bias, in the low bits.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

/// The exponential as a factor near 1 and a power of two, plus [`ROUNDER`].
#[inline(always)]
fn exp_parts<V: Elementwise>(x: V) -> (V, V) {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let biased = x.fma(V::splat(LOG2_E), V::splat(ROUNDER));
    let n = biased - V::splat(ROUNDER);
    let r = n.fma(V::splat(-LN_2[1]), n.fma(V::splat(-LN_2[0]), x));
    let curve = polynomial(r, [0.001_395_052_2, 0.008_368_908, 0.041_666_206, 0.166_665_18, 0.5]);
    (curve.fma(r * r, r) + V::splat(1.0), biased)
}

/// For results that are known to be normal numbers.
#[inline(always)]
fn exp_in_range<V: Elementwise>(x: V) -> V {
    let (mantissa, biased) = exp_parts(x);
    mantissa * biased.bits_to_exponent()
}

/// For results that cannot overflow.
#[inline(always)]
fn exp_not_large<V: Elementwise>(x: V) -> V {
    x.if_below(V::splat(LN_SMALLEST_NORMAL), V::zero(), exp_in_range(x))
}

#[inline(always)]
pub(crate) fn exp_lanes<V: Elementwise>(x: V) -> V {
    let floor = V::splat(LN_SMALLEST_NORMAL);
    let (mantissa, biased) = exp_parts(x.at_least(floor).at_most(V::splat(89.0)));
    // 2^128 is not a float, so the last doubling is a factor of its own.
    let capped = biased.at_most(V::splat(ROUNDER + 127.0));
    x.if_below(floor, V::zero(), mantissa.fma(biased - capped, mantissa) * capped.bits_to_exponent())
}

#[inline(always)]
pub(crate) fn sigmoid_lanes<V: Elementwise>(x: V) -> V {
    let one = V::splat(1.0);
    let decay = exp_not_large(V::zero() - x.abs());
    x.if_below(V::zero(), decay, one) / (one + decay)
}

#[inline(always)]
pub(crate) fn tanh_lanes<V: Elementwise>(x: V) -> V {
    let (size, square, one) = (x.abs(), x * x, V::splat(1.0));
    let curve = polynomial(square, [-0.005_717_037, 0.020_650_579, -0.053_743_497, 0.133_314_91, -0.333_332_84]);
    let far = one - V::splat(2.0) / (exp_in_range((size + size).at_most(V::splat(40.0))) + one);
    size.if_below(V::splat(0.625), (curve * square).fma(size, size), far).times_sign(x)
}

#[inline(always)]
pub(crate) fn erf_lanes<V: Elementwise>(x: V) -> V {
    const NEAR: [f32; 7] =
        [7.889_119e-5, -8.020_841e-4, 0.005_189_535, -0.026_854_444, 0.112_836, -0.376_126_26, 0.128_379_17];
    const LN_ERFC_FROM_ONE: [f32; 8] = [
        -1.940_249e-5,
        2.773_860_5e-4,
        -0.001_988_319_4,
        0.010_025_147,
        -0.041_554_31,
        -0.843_108_83,
        -2.638_967_5,
        -1.849_605_6,
    ];
    let (size, one) = (x.abs().at_most(V::splat(4.0)), V::splat(1.0));
    let near = polynomial(size * size, NEAR).fma(size, size);
    let far = one - exp_in_range(polynomial(size - one, LN_ERFC_FROM_ONE));
    size.if_below(one, near, far).times_sign(x)
}

/// The largest value that is not NaN.
#[inline(always)]
pub(crate) fn largest<V: Simd>(values: &[f32]) -> f32 {
    let (mut best, (whole, rest)) = (V::splat(f32::NEG_INFINITY), values.as_chunks::<LANES>());
    for chunk in whole {
        best = best.at_least(V::load(chunk));
    }
    best.to_array().iter().chain(rest).fold(f32::NEG_INFINITY, |best, &x| if x > best { x } else { best })
}

#[inline(always)]
pub(crate) fn total<V: Simd>(values: &[f32]) -> f32 {
    let mut total = 0.0;
    for block in values.chunks(SUM_BLOCK) {
        let (mut sums, (whole, rest)) = ([V::zero(); 4], block.as_chunks::<{ 4 * LANES }>());
        for chunk in whole {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = *sum + V::load(&chunk[i * LANES..]);
            }
        }
        for chunk in rest.chunks(LANES) {
            sums[0] = sums[0] + V::load_or(chunk, 0.0);
        }
        total += ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum();
    }
    total
}

#[inline(always)]
pub(crate) fn dot_lanes<V: Simd>(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<{ 4 * LANES }>(), b.as_chunks::<{ 4 * LANES }>());
    let mut sums = [V::zero(); 4];
    for (a, b) in a.iter().zip(b) {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = V::load(&a[i * LANES..]).fma(V::load(&b[i * LANES..]), *sum);
        }
    }
    for (a, b) in a_rest.chunks(LANES).zip(b_rest.chunks(LANES)) {
        sums[0] = V::load_or(a, 0.0).fma(V::load_or(b, 0.0), sums[0]);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum()
}

/// Long sums go by blocks of this many values, which keeps their rounding error small.
const SUM_BLOCK: usize = 1024;

widest! {
    /// `e` to the power of each value.
    pub fn exp(values: &mut [f32]) {
        let (at, len) = (values.as_mut_ptr(), values.len());
        // SAFETY: the slice is read and written in place.
        unsafe { map_abreast!(exp_lanes, at, at, len) };
    }

    /// The logistic function, `1 / (1 + exp(-x))`.
    pub fn sigmoid(values: &mut [f32]) {
        let (at, len) = (values.as_mut_ptr(), values.len());
        // SAFETY: the slice is read and written in place.
        unsafe { map_abreast!(sigmoid_lanes, at, at, len) };
    }

    /// The hyperbolic tangent.
    pub fn tanh(values: &mut [f32]) {
        let (at, len) = (values.as_mut_ptr(), values.len());
        // SAFETY: the slice is read and written in place.
        unsafe { map_abreast!(tanh_lanes, at, at, len) };
    }

    /// The error function.
    pub fn erf(values: &mut [f32]) {
        let (at, len) = (values.as_mut_ptr(), values.len());
        // SAFETY: the slice is read and written in place.
        unsafe { map_abreast!(erf_lanes, at, at, len) };
    }

    /// The softmax of the whole slice.
    pub fn softmax(row: &mut [f32]) {
        let shift = largest::<Eight>(row);
        row.iter_mut().for_each(|x| *x -= shift);
        let (at, len) = (row.as_mut_ptr(), row.len());
        // SAFETY: the slice is read and written in place.
        unsafe { map_abreast!(exp_not_large, at, at, len) };
        let scale = total::<Eight>(row).recip();
        row.iter_mut().for_each(|x| *x *= scale);
    }
}

vectorised! {
    /// The logarithm of the softmax of the whole slice.
    pub fn log_softmax(row: &mut [f32]) {
        let (shift, mut total) = (largest::<V>(row), 0.0);
        for block in row.chunks(SUM_BLOCK) {
            let mut sum = V::zero();
            for chunk in block.chunks(LANES) {
                sum = sum + exp_lanes(V::load_or(chunk, f32::NEG_INFINITY) - V::splat(shift));
            }
            total += sum.sum();
        }
        let log_total = total.ln();
        row.iter_mut().for_each(|x| *x = (*x - shift) - log_total);
    }

    /// The sum of the products of two slices of one length.
    pub fn dot(a: &[f32], b: &[f32]) -> f32 {
        dot_lanes::<V>(a, b)
    }
}
