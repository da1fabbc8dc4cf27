//! Depthwise convolution, vectorised across channels.
//!
//! A channel multiplier is handled by repeating the input's channels, which leaves one input for each output.

use std::borrow::Cow;
use std::ops::Range;

use super::Conv;
use crate::pool::{add_parts, share};
use crate::simd::{LANES, LINE, Simd, Vector, prefetch, vectorised, widest};
use crate::window::Positions;
use crate::{Epilogue, Pool, Window};

/// Neighbouring outputs that share each load of a weight.
const PIXELS: usize = 4;
/// The most lines of input, and pixels of each, that a sliding kernel reads at a time.
const MAX_LINES: usize = 5;
const MAX_SPAN: usize = 19;

fn repeat_channels<'a>(conv: &Conv, input: &'a [f32]) -> Cow<'a, [f32]> {
    match conv.group_outputs() {
        1 => Cow::Borrowed(input),
        times => input.iter().flat_map(|&x| std::iter::repeat_n(x, times)).collect(),
    }
}

/// One row of output.
struct Row<'a> {
    input: &'a [f32],
    filter: &'a [f32],
    channels: usize,
    /// The distance in the input between the windows of neighbouring outputs.
    step: usize,
    scale: Option<&'a [f32]>,
    bias: Option<&'a [f32]>,
    residual: Option<&'a [f32]>,
    bounds: [f32; 2],
}

type Slide = fn(&Row, &Window, &[[usize; 2]], &[f32], &mut [f32]);

/// A kernel that loads each input once for all the neighbouring outputs that read it, if there is one for this window.
fn sliding_kernel(window: &Window, channels: usize) -> Option<Slide> {
    if channels < LANES || window.dilation[2] != 1 || window.size[0] * window.size[1] > MAX_LINES {
        return None;
    }
    let wastes_less_by_seven = window.output[2].next_multiple_of(7) < window.output[2].next_multiple_of(8);
    let [by_eight, by_seven]: [Slide; 2] = match (window.size[2], window.stride[2]) {
        (3, 1) => [slide::<3, 1, 8>, slide::<3, 1, 7>],
        (3, 2) => [slide::<3, 2, 8>, slide::<3, 2, 7>],
        (5, 1) => [slide::<5, 1, 8>, slide::<5, 1, 7>],
        (5, 2) => [slide::<5, 2, 8>, slide::<5, 2, 7>],
        _ => return None,
    };
    Some(if wastes_less_by_seven { by_seven } else { by_eight })
}

pub(super) fn forward(pool: &Pool, conv: &Conv, input: &[f32], filter: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
    let (window, channels, input) = (conv.window, conv.out_channels, repeat_channels(conv, input));
    let [planes, height, width] = window.output;
    let whole = window.whole_columns();
    let (row_len, (bounds, afterwards)) = (width * channels, epilogue.activation.split());
    let (slide, zeros) = (sliding_kernel(&window, channels), vec![0.0; channels]);
    let (one_column, line_len) = (window.one_column(), window.input[2] * channels);
    pool.for_each_rows(out, row_len, row_len * window.taps() / 4, |first, out| {
        let mut taps = Vec::with_capacity(window.taps().min(64));
        let rows = out.chunks_mut(row_len).zip(Positions::new([planes, height, 1], first));
        for (i, (out, [image, z, y, _])) in rows.enumerate() {
            let residual = epilogue.residual.map(|residual| &residual[(first + i) * row_len..][..row_len]);
            let step = window.stride[2] * channels;
            let Epilogue { scale, bias, .. } = *epilogue;
            let row = Row { input: &input, filter, channels, step, scale, bias, residual, bounds };
            let mut x = 0;
            if let Some(slide) = slide {
                taps.clear();
                one_column.for_each_tap([image, z, y, 0], |tap, line| {
                    taps.push([line * line_len, tap * window.size[2] * channels])
                });
                slide(&row, &window, &taps, &zeros, out);
                x = width;
            }
            while x < width {
                let end = if x == whole.start { whole.end } else { x + 1 };
                taps.clear();
                window.for_each_tap([image, z, y, x], |tap, pixel| taps.push([pixel * channels, tap * channels]));
                span(&row, &taps, x..end, out);
                x = end;
            }
            afterwards.apply(out);
        }
    });
}

impl Row<'_> {
    /// Computes `N` vectors of channels from `channel` on, for the `P` pixels from `skip` after `first` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tile<V: Simd, const P: usize, const N: usize>(
        &self,
        taps: &[[usize; 2]],
        [first, skip, channel]: [usize; 3],
        out: &mut [f32],
    ) {
        let mut sums = [[V::zero(); N]; P];
        for &[pixel, tap] in taps {
            for v in 0..N {
                // SAFETY: `span` checks the bounds of all its taps, pixels and channels.
                let weight = unsafe { V::read(self.filter.as_ptr().add(tap + channel + v * LANES)) };
                for p in 0..P {
                    let at = pixel + (skip + p) * self.step + channel + v * LANES;
                    // SAFETY: as above.
                    sums[p][v] = unsafe { V::read(self.input.as_ptr().add(at)) }.fma(weight, sums[p][v]);
                }
            }
        }
        for v in 0..N {
            let scale = self.scale.map_or(V::splat(1.0), |scale| V::load(&scale[channel + v * LANES..]));
            let bias = self.bias.map_or(V::zero(), |bias| V::load(&bias[channel + v * LANES..]));
            for p in 0..P {
                sums[p][v] = sums[p][v].fma(scale, bias);
            }
        }
        let [low, high] = [V::splat(self.bounds[0]), V::splat(self.bounds[1])];
        for p in 0..P {
            let at = (first + skip + p) * self.channels + channel;
            let out = &mut out[at..at + N * LANES];
            for v in 0..N {
                if let Some(residual) = self.residual {
                    sums[p][v] = sums[p][v] + V::load(&residual[at + v * LANES..]);
                }
                sums[p][v].at_least(low).at_most(high).store(&mut out[v * LANES..]);
            }
        }
    }

    #[inline(always)]
    fn pixels<V: Simd, const P: usize, const N: usize>(&self, taps: &[[usize; 2]], x: [usize; 2], out: &mut [f32]) {
        let mut channel = 0;
        while channel + N * LANES <= self.channels {
            self.tile::<V, P, N>(taps, [x[0], x[1], channel], out);
            channel += N * LANES;
        }
        // The last vector may overlap the one before, and then writes the same values again.
        while channel < self.channels {
            self.tile::<V, P, 1>(taps, [x[0], x[1], channel.min(self.channels - LANES)], out);
            channel += LANES;
        }
    }

    /// The path for fewer channels than fill a vector.
    fn narrow(&self, taps: &[[usize; 2]], columns: Range<usize>, out: &mut [f32]) {
        for (skip, x) in columns.enumerate() {
            for channel in 0..self.channels {
                let (at, input) = (x * self.channels + channel, skip * self.step + channel);
                let sum: f32 =
                    taps.iter().map(|[pixel, tap]| self.input[pixel + input] * self.filter[tap + channel]).sum();
                let extra = self.bias.map_or(0.0, |bias| bias[channel]) + self.residual.map_or(0.0, |r| r[at]);
                out[at] = (sum * self.scale.map_or(1.0, |scale| scale[channel]) + extra)
                    .clamp(self.bounds[0], self.bounds[1]);
            }
        }
    }
}

widest! {
    /// Computes a row, `P` outputs at a time. `lines` holds the offsets into the input and the filter of each line of
    /// the window that is inside.
    #[allow(clippy::needless_range_loop)]
    fn slide<const SIZE: usize, const STRIDE: usize, const P: usize>(
        row: &Row,
        window: &Window,
        lines: &[[usize; 2]],
        zeros: &[f32],
        out: &mut [f32],
    ) if (row.channels >= 2 * LANES) {
        let (channels, width, span) = (row.channels, window.input[2], (P - 1) * STRIDE + SIZE);
        let fits = |&[line, taps]: &[usize; 2]| line + width * channels <= row.input.len() && taps + SIZE * channels <= row.filter.len();
        assert!(zeros.len() == channels && lines.len() <= MAX_LINES && lines.iter().all(fits));
        assert!(out.len() == window.output[2] * channels && row.residual.is_none_or(|residual| residual.len() == out.len()));
        let mut pixels = [[zeros.as_ptr(); MAX_SPAN]; MAX_LINES];
        for first in (0..window.output[2]).step_by(P) {
            let (count, left) = (P.min(window.output[2] - first), (first * STRIDE).wrapping_sub(window.padding[2]));
            for (pixels, [line, _]) in pixels.iter_mut().zip(lines) {
                for i in 0..span {
                    let x = left.wrapping_add(i);
                    pixels[i] = if x < width { row.input.as_ptr().wrapping_add(line + x * channels) } else { zeros.as_ptr() };
                }
            }
            // The last vector may overlap the one before, and then writes the same values again.
            for channel in V::starts(channels) {
                // The loads below hop between pixels, so the processor sees no stream to fetch ahead.
                for pixels in &pixels[lines.len().saturating_sub(STRIDE)..lines.len()] {
                    let next = pixels[SIZE - 1].wrapping_add(P * STRIDE * (channels + channel));
                    (0..(P * STRIDE * V::WIDTH).div_ceil(LINE)).for_each(|line| prefetch(next.wrapping_add(line * LINE)));
                }
                let next = out.as_ptr().wrapping_add((first + P) * channels + P * channel);
                (0..(P * V::WIDTH).div_ceil(LINE)).for_each(|line| prefetch(next.wrapping_add(line * LINE)));
                let mut sums = [V::zero(); P];
                // SAFETY: a pixel is `zeros` or inside its line, and all bounds are asserted above.
                unsafe {
                    for (pixels, [_, taps]) in pixels.iter().zip(lines) {
                        let mut weights = [V::zero(); SIZE];
                        for tap in 0..SIZE {
                            weights[tap] = V::read(row.filter.as_ptr().add(taps + tap * channels + channel));
                        }
                        for p in 0..P {
                            for tap in 0..SIZE {
                                sums[p] = V::read(pixels[p * STRIDE + tap].add(channel)).fma(weights[tap], sums[p]);
                            }
                        }
                    }
                    let scale = row.scale.map_or(V::splat(1.0), |scale| V::load(&scale[channel..]));
                    let bias = row.bias.map_or(V::zero(), |bias| V::load(&bias[channel..]));
                    for p in 0..P {
                        if p < count {
                            let (at, mut value) = ((first + p) * channels + channel, sums[p].fma(scale, bias));
                            if let Some(residual) = row.residual {
                                value = value + V::read(residual.as_ptr().add(at));
                            }
                            value.at_least(V::splat(row.bounds[0])).at_most(V::splat(row.bounds[1])).write(out.as_mut_ptr().add(at));
                        }
                    }
                }
            }
        }
    }
}

vectorised! {
    /// Computes the outputs in `columns`, whose windows have the same taps inside. `taps` holds the offsets into
    /// the input and the filter for the first of them.
    fn span(row: &Row, taps: &[[usize; 2]], columns: Range<usize>, out: &mut [f32]) {
        if row.channels < LANES {
            return row.narrow(taps, columns, out);
        }
        let reach = (columns.len() - 1) * row.step + row.channels;
        assert!(taps.iter().all(|[pixel, tap]| pixel + reach <= row.input.len() && tap + row.channels <= row.filter.len()));
        let grouped = columns.len() - columns.len() % PIXELS;
        for skip in (0..grouped).step_by(PIXELS) {
            row.pixels::<V, PIXELS, 2>(taps, [columns.start, skip], out);
        }
        for skip in grouped..columns.len() {
            row.pixels::<V, 1, 4>(taps, [columns.start, skip], out);
        }
    }

    fn scatter_image(window: &Window, channels: usize, gradient: &[f32], filter: &[f32], out: &mut [f32]) {
        for (gradient, position) in gradient.chunks(channels).zip(window.positions(0)) {
            window.for_each_tap(position, |tap, pixel| {
                add_products(&mut out[pixel * channels..], gradient, &filter[tap * channels..]);
            });
        }
    }

    fn correlate(conv: &Conv, first: usize, input: &[f32], gradient: &[f32], out: &mut [f32]) {
        let channels = conv.out_channels;
        for (gradient, position) in gradient.chunks(channels).zip(conv.window.positions(first)) {
            conv.window.for_each_tap(position, |tap, pixel| {
                add_products(&mut out[tap * channels..], gradient, &input[pixel * channels..]);
            });
        }
    }
}

#[inline(always)]
fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += a * b);
}

pub(super) fn input_gradient(pool: &Pool, conv: &Conv, gradient: &[f32], filter: &[f32], out: &mut [f32]) {
    let one = Conv { window: conv.window.one_image(), ..*conv };
    pool.for_each_chunk(out, one.input_len(), one.output_len() * one.window.taps(), |image, out| {
        let gradient = &gradient[image * one.output_len()..][..one.output_len()];
        if conv.group_outputs() == 1 {
            out.fill(0.0);
            return scatter_image(&one.window, conv.out_channels, gradient, filter, out);
        }
        let mut repeated = vec![0.0; out.len() * conv.group_outputs()];
        scatter_image(&one.window, conv.out_channels, gradient, filter, &mut repeated);
        out.iter_mut().zip(repeated.chunks(conv.group_outputs())).for_each(|(sum, parts)| *sum = parts.iter().sum());
    });
}

pub(super) fn filter_gradient(pool: &Pool, conv: &Conv, input: &[f32], gradient: &[f32], out: &mut [f32]) {
    let (input, pixels, channels) = (repeat_channels(conv, input), conv.window.output_pixels(), conv.out_channels);
    // The parts do not depend on the threads, so neither does the rounding.
    let parts = pixels.div_ceil(256).min(64);
    let mut partial = vec![0.0; parts * out.len()];
    pool.for_each_chunk(&mut partial, out.len(), pixels / parts * out.len(), |part, sums| {
        let own = share(pixels, parts, part);
        correlate(conv, own.start, &input, &gradient[own.start * channels..own.end * channels], sums);
    });
    out.copy_from_slice(add_parts(&mut partial, out.len()));
}
