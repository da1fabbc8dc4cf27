//! The input's gradient. At each position, the channels that are not zero add up their weights for a row of the window.

#![allow(clippy::needless_range_loop, reason = "the loops unroll, so that the sums stay in registers")]

use std::ops::Range;

use super::{applies, blocks, is_sparse, nonzero_bits};
use crate::gemm::Line;
use crate::pool::{Disjoint, share};
use crate::simd::{LINE, Vector, has_avx512, widest};
use crate::{Conv, Pool};

/// The positions that one row of weights serves while it is in the first-level cache.
const BAND: usize = 256;
/// Starting on a position takes as long as this many terms.
const POSITION_COST: usize = 3;

struct Job<'a> {
    conv: &'a Conv,
    gradient: &'a [f32],
    /// The input channels in a slice: two vectors.
    width: usize,
    /// Indexed by slice, row of the window, output channel, column of the window, and channel within the slice.
    weights: &'a [Line],
    out: Disjoint<'a, f32>,
}

/// The filter must be finite. Returns false, with `out` untouched, if another method suits better.
pub(crate) fn input_gradient(pool: &Pool, conv: &Conv, gradient: &[f32], filter: &[f32], out: &mut [f32]) -> bool {
    let visits = || conv.window.output_pixels() * blocks(conv).count();
    if !(applies(conv) && is_sparse(gradient, POSITION_COST * visits())) {
        return false;
    }
    let width = if has_avx512() && conv.in_channels.is_multiple_of(2 * LINE) { 2 * LINE } else { LINE };
    let (batch, size, slices) = (conv.window.batch, conv.window.size[2], conv.in_channels / width);
    let mut weights = vec![Line::ZERO; filter.len() / LINE];
    for (row, values) in filter.chunks(conv.out_channels).enumerate() {
        let (tap, input) = (row / conv.in_channels, row % conv.in_channels);
        let first =
            ((input / width * size + tap / size) * conv.out_channels * size + tap % size) * width + input % width;
        let lines = weights[first / LINE..].iter_mut().step_by(size * width / LINE);
        lines.zip(values).for_each(|(line, &value)| line.0[first % LINE] = value);
    }
    pool.for_each_rows(out, LINE, LINE, |_, out| out.fill(0.0));
    let job = Job { conv, gradient, width, weights: &weights, out: Disjoint::new(out) };
    let (parts, kernel) =
        (pool.threads().div_ceil(batch).min(slices), if size == 3 { scatter::<3> } else { scatter::<5> });
    pool.for_each(batch * parts, |task| kernel(&job, task / parts, share(slices, parts, task % parts)));
    true
}

/// The sum, over the set `bits`, of that one of `values` times its row of `weights`.
#[inline(always)]
fn weigh<V: Vector, const SIZE: usize>(mut bits: u64, values: &[f32], weights: &[Line]) -> [[V; 2]; SIZE] {
    let (mut sums, row_len) = ([[V::zero(); 2]; SIZE], SIZE * 2 * V::WIDTH);
    assert!(
        (u64::BITS - bits.leading_zeros()) as usize <= values.len() && values.len() * row_len <= weights.len() * LINE
    );
    while bits != 0 {
        let index = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        // SAFETY: both bounds are asserted above.
        unsafe {
            let (value, row) =
                (V::splat(*values.get_unchecked(index)), weights.as_ptr().cast::<f32>().add(index * row_len));
            for tap in 0..SIZE {
                for half in 0..2 {
                    sums[tap][half] = V::read(row.add((2 * tap + half) * V::WIDTH)).fma(value, sums[tap][half]);
                }
            }
        }
    }
    sums
}

widest! {
    /// Adds to the output the gradient of some slices of one image.
    fn scatter<const SIZE: usize>(job: &Job, image: usize, slices: Range<usize>) if (job.width == 2 * LINE) {
        let Conv { window, in_channels, out_channels, .. } = *job.conv;
        let ([_, height, width], [_, in_height, in_width]) = (window.output, window.input);
        assert!(job.width == 2 * V::WIDTH && slices.end * job.width <= in_channels);
        assert!((image + 1) * in_height * in_width * in_channels <= job.out.len());
        let (band, row_lines, mut masks) = ((BAND / width).max(1), SIZE * job.width / LINE, Vec::new());
        for top in (0..height).step_by(band) {
            let (rows, row_len) = (band.min(height - top), width * out_channels);
            let gradient = &job.gradient[(image * height + top) * row_len..][..rows * row_len];
            for channels in blocks(job.conv) {
                masks.clear();
                for values in gradient.chunks(out_channels) {
                    masks.push(nonzero_bits::<V>(&values[channels.clone()]));
                }
                for (slice, tap_y) in slices.clone().flat_map(|slice| (0..SIZE).map(move |tap_y| (slice, tap_y))) {
                    let weights = &job.weights[((slice * SIZE + tap_y) * out_channels + channels.start) * row_lines..];
                    for (row, masks) in masks.chunks(width).enumerate() {
                        let y = (top + row + tap_y).wrapping_sub(window.padding[1]);
                        if y >= in_height {
                            continue;
                        }
                        let line = (image * in_height + y) * in_width * in_channels + slice * job.width;
                        for (column, &bits) in masks.iter().enumerate() {
                            let values = &gradient[(row * width + column) * out_channels..][channels.clone()];
                            let sums = weigh::<V, SIZE>(bits, values, weights);
                            for tap in 0..SIZE {
                                let x = (column + tap).wrapping_sub(window.padding[2]);
                                for half in 0..2 {
                                    if x < in_width {
                                        // SAFETY: the bounds are asserted above, and each task has its own slices.
                                        unsafe {
                                            let at = job.out.as_ptr().add(line + x * in_channels + half * V::WIDTH);
                                            (V::read(at) + sums[tap][half]).write(at);
                                        }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
