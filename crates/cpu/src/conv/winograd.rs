//! 3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) or F(2x2, 3x3).
//!
//! A tile of `SIDE` x `SIDE` inputs and the filter are both evaluated at `SIDE` points in each direction,
//! multiplied point by point (a matrix product over the channels), and interpolated back to `SIDE - 2` outputs
//! a side. That takes a quarter, or four ninths, of the multiplications of the direct method.
//!
//! The larger tile also gives F(2x2, 5x5), which input gradients use.

#![allow(clippy::needless_range_loop, reason = "the transforms index tiles by row and by column")]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Conv;
use crate::gemm::{PANEL, TILE_ROWS, Tenure};
use crate::pool::{Disjoint, share};
use crate::simd::{LANES, Vector, vectorised, widest};
use crate::{Epilogue, Matrix, Packed, Pool, matmul};

/// The points of the larger tile are 0, ±A, ±B and infinity. These round several times better than ±1 and ±2.
const A: f32 = 0.625;
const B: f32 = 1.5;

/// With fewer channels the transforms cost more than the products save.
const MIN_CHANNELS: usize = 32;

/// The method rounds about five times worse than the direct one, which is only worth it for a convolution that
/// takes a millisecond: one of at least this many multiplications.
const MIN_WORK: usize = 1 << 25;

/// Weights that the larger tile would spread over more values than this (32 MiB) take it only if it
/// saves a third of the time.
const MAX_CHEAP_WEIGHTS: usize = 1 << 23;

pub(super) struct Winograd {
    pub side: usize,
    channels: [usize; 2],
    /// A matrix for each of the `side * side` points.
    weights: Packed,
}

thread_local! {
    static SCRATCH: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// The outputs along a side of a tile.
fn span(conv: &Conv, side: usize) -> usize {
    side + 1 - conv.window.size[2]
}

fn tile_grid(conv: &Conv, side: usize) -> [usize; 2] {
    [1, 2].map(|axis| conv.window.output[axis].div_ceil(span(conv, side)))
}

fn tile_count(conv: &Conv, side: usize) -> usize {
    conv.window.batch * tile_grid(conv, side).iter().product::<usize>()
}

fn applies(conv: &Conv) -> bool {
    conv.is_plain_square() && [conv.in_channels, conv.out_channels].iter().all(|&n| n >= MIN_CHANNELS && n % LANES == 0)
}

/// The side of tile for a forward convolution, if any. A 5x5 one stays direct: such networks often see blank
/// backgrounds, where a result of exactly zero decides whether a ReLU passes a gradient.
pub(super) fn best_side(conv: &Conv) -> Option<usize> {
    fastest_side(conv).filter(|_| conv.window.size[2] == 3)
}

/// The side of tile that makes this convolution faster, if any.
pub(super) fn fastest_side(conv: &Conv) -> Option<usize> {
    if !applies(conv) || conv.window.output_pixels().saturating_mul(conv.filter_len()) < MIN_WORK {
        return None;
    }
    // Costs are in multiplications for each pair of channels. Fetching a weight from memory is worth ten.
    let cost = |side: usize| side * side * (tile_count(conv, side) + 10);
    let is_bulky = 6 * 6 * conv.in_channels * conv.out_channels > MAX_CHEAP_WEIGHTS;
    let is_larger_better = || if is_bulky { cost(6) * 3 < cost(4) * 2 } else { cost(6) < cost(4) };
    let side = if conv.window.size[2] == 5 || is_larger_better() { 6 } else { 4 };
    (cost(side) * 3 <= conv.window.taps() * conv.window.output_pixels() * 2).then_some(side)
}

impl Winograd {
    pub(super) fn new(pool: &Pool, conv: &Conv, filter: &[f32], side: usize, tenure: Tenure) -> Self {
        let channels = [conv.in_channels, conv.out_channels];
        let mut weights = Packed::zeros(side * side, channels, tenure);
        let values = Disjoint::new(weights.values_mut());
        let transform = match (side, conv.window.size[2]) {
            (_, 5) => filters::<6, 5>,
            (6, _) => filters::<6, 3>,
            _ => filters::<4, 3>,
        };
        pool.for_each_range(channels[1].div_ceil(PANEL), channels[0] * PANEL * side * side, |panels| {
            transform(filter, channels, panels, &values);
        });
        Self { side, channels, weights }
    }

    /// Returns false if the result must be computed directly: the transforms would spread one infinity or NaN
    /// over a whole tile.
    pub(super) fn run(&self, pool: &Pool, conv: &Conv, input: &[f32], epilogue: &Epilogue, out: &mut [f32]) -> bool {
        assert!(applies(conv) && self.channels == [conv.in_channels, conv.out_channels]);
        let tiles = tile_count(conv, self.side);
        // Small blocks stay in the cache between the three stages, but each block reads all the weights.
        let weights = self.side * self.side * conv.in_channels * conv.out_channels;
        let block_rows = if weights <= 1 << 18 { 4 } else { 10 };
        let groups = tiles.div_ceil(TILE_ROWS);
        let blocks = groups.div_ceil(block_rows);
        let job = Job { conv, input, epilogue, out: Disjoint::new(out), finite: AtomicBool::new(true) };
        let block = |pool: &Pool, blocks: usize, index: usize| {
            let own = share(groups, blocks, index);
            self.block(pool, &job, own.start * TILE_ROWS..tiles.min(own.end * TILE_ROWS));
        };
        if blocks >= 2 * pool.threads() {
            let blocks = blocks.next_multiple_of(pool.threads()).min(groups);
            pool.for_each(blocks, |index| block(Pool::serial(), blocks, index));
        } else {
            (0..blocks).for_each(|index| block(pool, blocks, index));
        }
        job.finite.into_inner()
    }

    fn block(&self, pool: &Pool, job: &Job, tiles: Range<usize>) {
        let (points, [inputs, outputs]) = (self.side * self.side, self.channels);
        // An odd number of cache lines between the planes spreads a tile's points over the cache's sets.
        let [in_plane, out_plane] = self.channels.map(|n| ((tiles.len() * n).div_ceil(PANEL) | 1) * PANEL);
        let mut scratch = SCRATCH.take();
        scratch.resize(scratch.len().max(points * (in_plane + out_plane) + PANEL), 0.0);
        let skip = scratch.as_ptr().align_offset(PANEL * size_of::<f32>()).min(PANEL);
        let (evaluated, products) = scratch[skip..].split_at_mut(points * in_plane);

        let (planes, evaluate) = (Disjoint::new(evaluated), if self.side == 6 { evaluate::<6> } else { evaluate::<4> });
        pool.for_each_range(tiles.len(), points * inputs, |own| {
            own.for_each(|i| evaluate(job, tiles.start + i, &planes, [i * inputs, in_plane]));
        });
        let products = &mut products[..points * out_plane];
        pool.for_each_chunk(products, out_plane, tiles.len() * inputs * outputs / 8, |point, out| {
            let lhs = Matrix::new(&evaluated[point * in_plane..], tiles.len(), inputs);
            let out = &mut out[..tiles.len() * outputs];
            matmul(Pool::serial(), lhs, self.weights.matrix(point), &Epilogue::default(), out);
        });
        let interpolate = match (self.side, span(job.conv, self.side)) {
            (6, 4) => interpolate::<6, 4>,
            (6, _) => interpolate::<6, 2>,
            _ => interpolate::<4, 2>,
        };
        pool.for_each_range(tiles.len(), points * outputs, |own| {
            own.for_each(|i| interpolate(job, tiles.start + i, &products[i * outputs..], out_plane));
        });
        SCRATCH.set(scratch);
    }
}

struct Job<'a> {
    conv: &'a Conv,
    input: &'a [f32],
    epilogue: &'a Epilogue<'a>,
    out: Disjoint<'a, f32>,
    finite: AtomicBool,
}

impl Job<'_> {
    /// The image, and the first output row and column, of a tile.
    fn origin(&self, side: usize, tile: usize) -> [usize; 3] {
        let ([rows, columns], span) = (tile_grid(self.conv, side), span(self.conv, side));
        [tile / columns / rows, tile / columns % rows * span, tile % columns * span]
    }
}

/// Evaluates filter taps at the points, each divided by its Lagrange denominator.
#[inline(always)]
fn filter_line<V: Vector, const SIDE: usize, const TAPS: usize>(g: [V; TAPS]) -> [V; SIDE] {
    let mut out = [g[TAPS - 1]; SIDE];
    let (first, pairs): (f32, &[(f32, f32)]) = match SIDE {
        6 => (A * A * B * B, &[(A, 2.0 * A * A * (A * A - B * B)), (B, 2.0 * B * B * (B * B - A * A))]),
        _ => (-1.0, &[(1.0, 2.0)]),
    };
    out[0] = g[0] * V::splat(first.recip());
    for (i, &(point, denominator)) in pairs.iter().enumerate() {
        let (square, scale) = (V::splat(point * point), V::splat(denominator.recip()));
        let (odd, even) = match TAPS {
            5 => (g[TAPS - 2].fma(square, g[1]), g[TAPS - 1].fma(square, g[2]).fma(square, g[0])),
            _ => (g[1], g[2].fma(square, g[0])),
        };
        out[2 * i + 1] = odd.fma(V::splat(point), even) * scale;
        out[2 * i + 2] = odd.fma(V::splat(-point), even) * scale;
    }
    out
}

#[inline(always)]
fn input_line<V: Vector, const SIDE: usize>(d: [V; SIDE]) -> [V; SIDE] {
    let mut out = d;
    if SIDE == 4 {
        (out[0], out[1], out[2], out[3]) = (d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]);
        return out;
    }
    let (product, sum) = (V::splat(A * A * B * B), V::splat(-(A * A + B * B)));
    out[0] = d[0].fma(product, d[2].fma(sum, d[4]));
    out[5] = d[1].fma(product, d[3].fma(sum, d[5]));
    for (at, point, other) in [(1, A, B), (3, B, A)] {
        let square = V::splat(-other * other);
        let (even, odd) = (d[2].fma(square, d[4]), d[1].fma(square, d[3]));
        (out[at], out[at + 1]) = (odd.fma(V::splat(point), even), odd.fma(V::splat(-point), even));
    }
    out
}

/// Interpolates products back to `SPAN` outputs, which it returns first.
#[inline(always)]
fn output_line<V: Vector, const SIDE: usize, const SPAN: usize>(m: [V; SIDE]) -> [V; 4] {
    let (sum_a, difference_a) = (m[1] + m[2], m[1] - m[2]);
    if SIDE == 4 {
        return [m[0] + sum_a, difference_a + m[3], V::zero(), V::zero()];
    }
    let (sum_b, difference_b) = (m[3] + m[4], m[3] - m[4]);
    if SPAN == 2 {
        let second = difference_a.fma(V::splat(A), difference_b.fma(V::splat(B), m[5]));
        return [m[0] + sum_a + sum_b, second, V::zero(), V::zero()];
    }
    [
        m[0] + sum_a + sum_b,
        difference_a.fma(V::splat(A), difference_b * V::splat(B)),
        sum_a.fma(V::splat(A * A), sum_b * V::splat(B * B)),
        difference_a.fma(V::splat(A * A * A), difference_b.fma(V::splat(B * B * B), m[5])),
    ]
}

/// Builds an array with a loop, since `array::from_fn` may stay a call that lacks the vector features.
macro_rules! vectors {
    ($len:expr, |$i:ident| $value:expr) => {{
        let mut vectors = [V::zero(); $len];
        for ($i, vector) in vectors.iter_mut().enumerate() {
            *vector = $value;
        }
        vectors
    }};
}

vectorised! {
    fn filters<const SIDE: usize, const TAPS: usize>(filter: &[f32], channels: [usize; 2], panels: Range<usize>, out: &Disjoint<f32>) {
        let [inputs, outputs] = channels;
        let plane = inputs * outputs.next_multiple_of(PANEL);
        for panel in panels {
            for input in 0..inputs {
                for output in (panel * PANEL..outputs.min((panel + 1) * PANEL)).step_by(LANES) {
                    let mut rows = [[V::zero(); SIDE]; TAPS];
                    for (y, row) in rows.iter_mut().enumerate() {
                        *row = filter_line(vectors!(TAPS, |x| V::load(&filter[((y * TAPS + x) * inputs + input) * outputs + output..])));
                    }
                    for x in 0..SIDE {
                        for (y, value) in filter_line::<V, SIDE, TAPS>(vectors!(TAPS, |y| rows[y][x])).into_iter().enumerate() {
                            let at = (y * SIDE + x) * plane + (panel * inputs + input) * PANEL + output % PANEL;
                            // SAFETY: each task has its own panels.
                            value.store(unsafe { out.slice(at..at + LANES) });
                        }
                    }
                }
            }
        }
    }
}

widest! {
    /// Evaluates one tile of the input into `planes`, at `place`: an offset and the distance between planes.
    fn evaluate<const SIDE: usize>(job: &Job, tile: usize, planes: &Disjoint<f32>, place: [usize; 2]) {
        let (window, channels, [start, plane]) = (job.conv.window, job.conv.in_channels, place);
        let ([image, top, left], [_, height, width]) = (job.origin(SIDE, tile), window.input);
        assert!(start + (SIDE * SIDE - 1) * plane + channels <= planes.len());
        let mut pixels = [[None; SIDE]; SIDE];
        for (y, row) in pixels.iter_mut().enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                let (y, x) = ((top + y).wrapping_sub(window.padding[1]), (left + x).wrapping_sub(window.padding[2]));
                if y < height && x < width {
                    *pixel = Some(&job.input[((image * height + y) * width + x) * channels..][..channels]);
                }
            }
        }
        for channel in V::starts(channels) {
            let mut rows = [[V::zero(); SIDE]; SIDE];
            for (row, pixels) in rows.iter_mut().zip(&pixels) {
                *row = input_line(vectors!(SIDE, |x| match pixels[x] {
                    // SAFETY: the pixel has `channels` values.
                    Some(pixel) => unsafe { V::read(pixel.as_ptr().add(channel)) },
                    None => V::zero(),
                }));
            }
            for x in 0..SIDE {
                for (y, value) in input_line(vectors!(SIDE, |y| rows[y][x])).into_iter().enumerate() {
                    // SAFETY: the bound is asserted above, and each tile has its own place.
                    unsafe { value.write(planes.as_ptr().add((y * SIDE + x) * plane + start + channel)) };
                }
            }
        }
    }

    fn interpolate<const SIDE: usize, const SPAN: usize>(job: &Job, tile: usize, products: &[f32], plane: usize) {
        let (channels, [_, height, width]) = (job.conv.out_channels, job.conv.window.output);
        let [image, top, left] = job.origin(SIDE, tile);
        let (rows, columns) = ((height - top).min(SPAN), (width - left).min(SPAN));
        let row_start = |y: usize| ((image * height + top + y) * width + left) * channels;
        assert!((SIDE * SIDE - 1) * plane + channels <= products.len());
        assert!(row_start(rows - 1) + columns * channels <= job.out.len());
        let (bounds, afterwards) = job.epilogue.activation.split();
        let (low, high, mut poison) = (V::splat(bounds[0]), V::splat(bounds[1]), V::zero());
        for channel in V::starts(channels) {
            let mut halves = [[V::zero(); 4]; SIDE];
            for (x, half) in halves.iter_mut().enumerate() {
                // SAFETY: the bound is asserted above.
                *half = output_line::<V, SIDE, SPAN>(vectors!(SIDE, |y| unsafe { V::read(products.as_ptr().add((y * SIDE + x) * plane + channel)) }));
            }
            let scale = job.epilogue.scale.map_or(V::splat(1.0), |scale| V::load(&scale[channel..]));
            let bias = job.epilogue.bias.map_or(V::zero(), |bias| V::load(&bias[channel..]));
            for y in 0..rows {
                let values = output_line::<V, SIDE, SPAN>(vectors!(SIDE, |x| halves[x][y]));
                poison = ((values[0] + values[1]) + (values[2] + values[3])).fma(V::zero(), poison);
                for (x, value) in values.into_iter().enumerate() {
                    if x < columns {
                        let (at, mut value) = (row_start(y) + x * channels + channel, value.fma(scale, bias));
                        if let Some(residual) = job.epilogue.residual {
                            value = value + V::load(&residual[at..]);
                        }
                        // SAFETY: the bound is asserted above, and tiles do not overlap in the output.
                        unsafe { value.at_least(low).at_most(high).write(job.out.as_ptr().add(at)) };
                    }
                }
            }
        }
        for y in 0..rows {
            // SAFETY: tiles do not overlap in the output.
            afterwards.apply(unsafe { job.out.slice(row_start(y)..row_start(y) + columns * channels) });
        }
        if poison.nonzero_lanes() != 0 {
            job.finite.store(false, Relaxed);
        }
    }
}
