//! Convolution by its definition: the double-precision path, and the reference for the others.

use num_traits::Float;

use super::{Conv, is_finite};
use crate::Pool;

/// Calls `visit(input_index, filter_row, output_channels)` for the products that make one output pixel.
#[inline(always)]
fn for_each_product(conv: &Conv, position: [usize; 4], mut visit: impl FnMut(usize, usize, std::ops::Range<usize>)) {
    let inputs = conv.group_inputs();
    conv.window.for_each_tap(position, |tap, pixel| {
        for group in 0..conv.groups {
            for (i, channel) in conv.input_channels_of(group).enumerate() {
                let row = (tap * inputs + i) * conv.out_channels;
                visit(pixel * conv.in_channels + channel, row, conv.output_channels_of(group));
            }
        }
    });
}

fn add_scaled<T: Float>(sums: &mut [T], values: &[T], scale: T) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = *sum + value * scale);
}

pub(crate) fn forward<T: Float + Send + Sync>(pool: &Pool, conv: &Conv, input: &[T], filter: &[T], out: &mut [T]) {
    out.fill(T::zero());
    if conv.is_empty(input.len(), filter.len(), out.len()) {
        return;
    }
    pool.for_each_rows(out, conv.out_channels, filter.len(), |first, out| {
        for (out, position) in out.chunks_mut(conv.out_channels).zip(conv.window.positions(first)) {
            for_each_product(conv, position, |at, row, channels| {
                add_scaled(&mut out[channels.clone()], &filter[row..][channels], input[at]);
            });
        }
    });
    multiply_padding(conv, filter, out);
}

/// Kernels may skip the padding. This makes up for it where that matters: zero times an infinity or a NaN is NaN.
pub(super) fn multiply_padding<T: Float>(conv: &Conv, filter: &[T], out: &mut [T]) {
    if !conv.window.is_padded() || is_finite(filter) {
        return;
    }
    // For each tap and output channel, zero or NaN.
    let (channels, taps) = (conv.out_channels, conv.window.taps());
    let mut products = vec![T::zero(); taps * channels];
    for (products, weights) in products.chunks_mut(channels).zip(filter.chunks(filter.len() / taps)) {
        weights.chunks(channels).for_each(|weights| add_scaled(products, weights, T::zero()));
    }
    let mut is_padding = vec![true; taps];
    for (out, position) in out.chunks_mut(channels).zip(conv.window.positions(0)) {
        is_padding.fill(true);
        conv.window.for_each_tap(position, |tap, _| is_padding[tap] = false);
        for (products, _) in products.chunks(channels).zip(&is_padding).filter(|&(_, &is_padding)| is_padding) {
            add_scaled(out, products, T::one());
        }
    }
}

pub(crate) fn input_gradient<T>(pool: &Pool, conv: &Conv, gradient: &[T], filter: &[T], out: &mut [T])
where
    T: Float + Send + Sync,
{
    out.fill(T::zero());
    if conv.is_empty(out.len(), filter.len(), gradient.len()) {
        return;
    }
    let one = Conv { window: conv.window.one_image(), ..*conv };
    pool.for_each_chunk(out, one.input_len(), one.window.output_pixels() * filter.len(), |image, out| {
        let pixels = gradient[image * one.output_len()..].chunks(conv.out_channels);
        for (gradient, position) in pixels.zip(one.window.positions(0)) {
            for_each_product(&one, position, |at, row, channels| {
                let products = gradient[channels.clone()].iter().zip(&filter[row..][channels]);
                out[at] = products.fold(out[at], |sum, (&a, &b)| sum + a * b);
            });
        }
    });
}

pub(crate) fn filter_gradient<T: Float>(_: &Pool, conv: &Conv, input: &[T], gradient: &[T], out: &mut [T]) {
    out.fill(T::zero());
    if conv.is_empty(input.len(), out.len(), gradient.len()) {
        return;
    }
    for (gradient, position) in gradient.chunks(conv.out_channels).zip(conv.window.positions(0)) {
        for_each_product(conv, position, |at, row, channels| {
            add_scaled(&mut out[row..][channels.clone()], &gradient[channels], input[at]);
        });
    }
}
