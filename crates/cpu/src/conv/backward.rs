//! The gradients of a convolution, as matrix products that read their operands in place.

use std::ops::Range;

use super::patches::{Grid, Patches, Source, strides};
use super::winograd::{self, Winograd};
use super::{Conv, depthwise, is_finite, plain, sparse};
use crate::gemm::{Lhs, Segment, TILE_ROWS, Target, Tenure, Tiles, multiply};
use crate::pool::{Disjoint, add_parts, share};
use crate::simd::LANES;
use crate::window::Positions;
use crate::{Epilogue, Matrix, Packed, Pool, Window, matmul};

/// The gradient of a filter of at most this many weights is summed in parts of the batch, each of about so many
/// positions or more.
const SMALL_FILTER: usize = 1 << 13;
const PART_PIXELS: usize = 2048;
const MAX_PARTS: usize = 32;

/// The gradient of the input, which is also the transposed convolution of `gradient`.
///
/// Input positions that are equal modulo the stride are reached by the same taps. Each such phase is an
/// ordinary convolution of `gradient` with those taps, so no work goes into inserted zeros.
pub(crate) fn input_gradient(pool: &Pool, conv: &Conv, gradient: &[f32], filter: &[f32], out: &mut [f32]) {
    if conv.is_empty(out.len(), filter.len(), gradient.len()) {
        return out.fill(0.0);
    }
    if conv.is_depthwise() {
        return depthwise::input_gradient(pool, conv, gradient, filter, out);
    }
    let (window, epilogue) = (conv.window, Epilogue::default());
    if conv.is_pointwise() && conv.groups == 1 {
        let gradient = Matrix::new(gradient, window.output_pixels(), conv.out_channels);
        return matmul(pool, gradient, conv.group_filter(filter, 0).transposed().into(), &epilogue, out);
    }
    // The faster methods multiply weights by zeros that are no part of the gradient, or skip some that are.
    match (is_finite(filter), conv.groups) {
        (false, 2..) => return plain::input_gradient(pool, conv, gradient, filter, out),
        (finite, 1) if !finite || conv.in_channels < LANES => return spread(pool, conv, gradient, filter, out),
        _ => {}
    }
    if sparse::input_gradient(pool, conv, gradient, filter, out) {
        return;
    }
    // The filter is transformed for this call alone, which only pays over many positions.
    if window.input_pixels() >= 1024
        && let Some(reverse) = reversed(conv)
        && let Some(side) = winograd::fastest_side(&reverse)
    {
        let taps = filter.chunks(conv.in_channels * conv.out_channels).rev();
        let mut flipped = Vec::with_capacity(filter.len());
        for (tap, output) in taps.flat_map(|tap| (0..conv.out_channels).map(move |output| (tap, output))) {
            flipped.extend(tap.chunks(conv.out_channels).map(|row| row[output]));
        }
        if Winograd::new(pool, &reverse, &flipped, side, Tenure::OneCall).run(pool, &reverse, gradient, &epilogue, out)
        {
            return;
        }
    }
    let (out, steps) = (Disjoint::new(out), strides(window.input, conv.in_channels));
    let phases: [usize; 3] = std::array::from_fn(|i| window.stride[i].min(window.input[i]));
    for [_, phase @ ..] in Positions::new(phases, 0).take(phases.iter().product()) {
        let (taps, displacements) = taps_of_phase(&window, phase);
        for group in 0..conv.groups {
            let (inputs, outputs) = (conv.group_inputs(), conv.group_outputs());
            let mut weights = Packed::zeros(1, [taps.len() * outputs, inputs], Tenure::OneCall);
            for (i, tap) in taps.iter().enumerate() {
                let block = conv.group_filter(filter, group).block(tap * inputs..(tap + 1) * inputs, 0..outputs);
                weights.fill(pool, 0, i * outputs, block.transposed());
            }
            let source = Source {
                data: gradient,
                batch: window.batch,
                extent: window.output,
                all_channels: conv.out_channels,
                channels: conv.output_channels_of(group),
            };
            let grid = Grid {
                extent: std::array::from_fn(|i| (window.input[i] - phase[i]).div_ceil(window.stride[i])),
                stride: [1; 3],
                out_start: (0..3).map(|i| phase[i] * steps[i + 1]).sum(),
                out_strides: std::array::from_fn(|i| if i == 0 { steps[0] } else { steps[i] * phases[i - 1] }),
            };
            let target = Target { out: &out, first_column: group * inputs, epilogue: &epilogue };
            multiply(pool, &Patches::new(source, grid, &displacements), (&weights).into(), &target);
        }
    }
}

/// Computes the gradient of each whole patch, and adds the patches up. That suits an input whose channels do not fill
/// a vector, such as an image.
fn spread(pool: &Pool, conv: &Conv, gradient: &[f32], filter: &[f32], out: &mut [f32]) {
    /// Patches at a time.
    const BATCH: usize = 96;
    let one = Conv { window: conv.window.one_image(), ..*conv };
    let (window, channels, patch_len) = (one.window, one.in_channels, one.window.taps() * one.in_channels);
    let weights = Packed::new(pool, conv.group_filter(filter, 0).transposed());
    pool.for_each_chunk(out, one.input_len(), one.output_len().saturating_mul(patch_len) / 4, |image, out| {
        out.fill(0.0);
        let (mut patches, mut positions) =
            (vec![0.0; BATCH.min(window.output_pixels()) * patch_len], window.positions(0));
        for rows in gradient[image * one.output_len()..][..one.output_len()].chunks(BATCH * one.out_channels) {
            let rows = Matrix::new(rows, rows.len() / one.out_channels, one.out_channels);
            let patches = &mut patches[..rows.rows() * patch_len];
            matmul(Pool::serial(), rows, (&weights).into(), &Epilogue::default(), patches);
            for (patch, position) in patches.chunks(patch_len).zip(&mut positions) {
                window.for_each_tap(position, |tap, pixel| {
                    let terms = &patch[tap * channels..][..channels];
                    out[pixel * channels..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                });
            }
        }
    });
}

/// For a stride of 1, the convolution from the output back to the input, whose filter is flipped and transposed.
fn reversed(conv: &Conv) -> Option<Conv> {
    let (window, mut padding) = (conv.window, [0; 3]);
    for (axis, padding) in padding.iter_mut().enumerate() {
        *padding = ((window.size[axis] - 1) * window.dilation[axis]).checked_sub(window.padding[axis])?;
    }
    let window = Window { input: window.output, output: window.input, padding, ..window };
    (window.stride == [1; 3]).then_some(Conv {
        window,
        in_channels: conv.out_channels,
        out_channels: conv.in_channels,
        ..*conv
    })
}

/// The taps that reach the input positions of a phase, and from how far away in the output, in increasing order.
fn taps_of_phase(window: &Window, phase: [usize; 3]) -> (Vec<usize>, Vec<[isize; 3]>) {
    let taps: Vec<_> = Positions::new(window.size, 0).take(window.taps()).collect();
    let reaching = taps.iter().enumerate().rev().filter_map(|(index, tap)| {
        let distance = |i: usize| (phase[i] + window.padding[i]) as isize - (tap[i + 1] * window.dilation[i]) as isize;
        let lands = (0..3).all(|i| distance(i) % window.stride[i] as isize == 0);
        lands.then(|| (index, std::array::from_fn(|i| distance(i) / window.stride[i] as isize)))
    });
    reaching.unzip()
}

/// The gradient of the filter: the transposed patches times `gradient`.
pub(crate) fn filter_gradient(pool: &Pool, conv: &Conv, input: &[f32], gradient: &[f32], out: &mut [f32]) {
    if conv.is_empty(input.len(), out.len(), gradient.len()) {
        return out.fill(0.0);
    }
    if conv.is_depthwise() {
        return depthwise::filter_gradient(pool, conv, input, gradient, out);
    }
    if sparse::filter_gradient(pool, conv, input, gradient, out) {
        return;
    }
    if out.len() > SMALL_FILTER || conv.window.batch == 1 {
        return correlate(pool, conv, input, gradient, out);
    }
    // A small product has too few tiles to share out, so the batch is cut, whatever the number of threads.
    let (batch, one) = (conv.window.batch, Conv { window: conv.window.one_image(), ..*conv });
    let parts = (conv.window.output_pixels() / PART_PIXELS).clamp(1, batch.min(MAX_PARTS));
    let mut partial = vec![0.0; parts * out.len()];
    pool.for_each_chunk(&mut partial, out.len(), gradient.len() / parts * conv.window.taps(), |part, sums| {
        let images = share(batch, parts, part);
        let own = Conv { window: Window { batch: images.len(), ..conv.window }, ..*conv };
        let input = &input[images.start * one.input_len()..images.end * one.input_len()];
        correlate(pool, &own, input, &gradient[images.start * one.output_len()..][..own.output_len()], sums);
    });
    out.copy_from_slice(add_parts(&mut partial, out.len()));
}

fn correlate(pool: &Pool, conv: &Conv, input: &[f32], gradient: &[f32], out: &mut [f32]) {
    let Some((conv, input)) = conv.without_padding(input) else {
        return plain::filter_gradient(pool, conv, input, gradient, out);
    };
    let (out, pixels) = (Disjoint::new(out), conv.window.output_pixels());
    for group in 0..conv.groups {
        let rhs = Matrix::new(gradient, pixels, conv.out_channels).block(0..pixels, conv.output_channels_of(group));
        let target = Target { out: &out, first_column: group * conv.group_outputs(), epilogue: &Epilogue::default() };
        multiply(pool, &TransposedPatches::new(conv, &input, group), rhs.into(), &target);
    }
}

/// A row for each tap and channel, and a column for each output position.
struct TransposedPatches<'a> {
    conv: Conv,
    input: &'a [f32],
    /// Where each row starts within a patch.
    row_starts: Vec<usize>,
}

impl<'a> TransposedPatches<'a> {
    fn new(conv: Conv, input: &'a [f32], group: usize) -> Self {
        let (window, steps) = (conv.window, strides(conv.window.input, conv.in_channels));
        assert!(!window.is_padded() && input.len() == conv.input_len());
        let row_starts = Positions::new(window.size, 0).take(window.taps()).flat_map(|tap| {
            let start: usize = (0..3).map(|i| tap[i + 1] * window.dilation[i] * steps[i + 1]).sum();
            conv.input_channels_of(group).map(move |channel| start + channel)
        });
        Self { conv, input, row_starts: row_starts.collect() }
    }
}

// SAFETY: `new` checks that every patch lies inside the input, and a segment stays within one output row.
unsafe impl Lhs for TransposedPatches<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.row_starts.len(), self.conv.window.output_pixels()]
    }

    fn step(&self) -> usize {
        self.conv.window.stride[2] * self.conv.in_channels
    }

    fn out_spacing(&self) -> usize {
        self.conv.out_channels
    }

    fn locate(&self, rows: Range<usize>, depth: Range<usize>, tiles: &mut Tiles) {
        let (window, steps) = (self.conv.window, strides(self.conv.window.input, self.conv.in_channels));
        let [planes, height, width] = window.output;
        let (mut runs, mut at, mut x) = (Vec::new(), depth.start, depth.start % width);
        for [image, z, y, _] in Positions::new([planes, height, 1], depth.start / width) {
            if at == depth.end {
                break;
            }
            let within: usize = [z, y, x].iter().enumerate().map(|(i, p)| p * window.stride[i] * steps[i + 1]).sum();
            let len = (width - x).min(depth.end - at);
            runs.push((self.input.as_ptr().wrapping_add(image * steps[0] + within), at - depth.start, len));
            (at, x) = (at + len, 0);
        }
        tiles.fill(rows, |rows, segments| {
            let starts: [_; TILE_ROWS] = std::array::from_fn(|i| self.row_starts[(rows.start + i).min(rows.end - 1)]);
            segments.extend(runs.iter().map(|&(patch, depth, len)| Segment {
                starts: starts.map(|start| patch.wrapping_add(start)),
                depth,
                len,
            }));
            std::array::from_fn(|i| (rows.start + i) * self.conv.out_channels)
        });
    }
}
