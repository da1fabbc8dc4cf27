//! The filter's gradient. The output is cut into tiles, and each channel of a tile into a list of what is not zero. An
//! entry multiplies a whole window of sixteen input channels at once.

#![allow(clippy::needless_range_loop, reason = "the loops unroll, so that a window stays in registers")]

use std::ops::Range;

use super::{BLOCK, MAX_SIZE, applies, blocks, is_finite, is_sparse, nonzero_bits};
use crate::gemm::Line;
use crate::pool::{Disjoint, add_parts, share};
use crate::simd::{LINE, Vector, widest};
use crate::{Conv, Pool};

/// The most outputs along a side of a tile.
const TILE: usize = 16;
/// The pixels along a side of a stage, which holds sixteen channels of a tile's input in the first-level cache.
const PITCH: usize = TILE + MAX_SIZE - 1;
type Stage = [Line; PITCH * PITCH];

/// Starting on a list takes as long as this many entries.
const LIST_COST: usize = 4;
/// The most parts of a batch, and values in all of them, that are summed separately.
const MAX_PARTS: usize = 8;
const MAX_PARTIAL: usize = 1 << 20;

/// The rows and columns of each tile of an image.
fn tiles(conv: &Conv) -> impl Iterator<Item = [Range<usize>; 2]> {
    let cut = |len: usize| (0..len.div_ceil(TILE)).map(move |index| share(len, len.div_ceil(TILE), index));
    let [_, height, width] = conv.window.output;
    cut(height).flat_map(move |rows| cut(width).map(move |columns| [rows.clone(), columns]))
}

/// Calls `visit(place in the stage, start in the input)` for each pixel that a tile's windows cover, padding apart.
#[inline(always)]
fn for_each_input(conv: &Conv, image: usize, tile: &[Range<usize>; 2], mut visit: impl FnMut(usize, usize)) {
    let (window, [_, height, width]) = (conv.window, conv.window.input);
    let [rows, columns] = [1, 2].map(|axis| {
        let (own, padding) = (&tile[axis - 1], window.padding[axis]);
        own.start.max(padding)..(own.end + window.size[axis] - 1).min(padding + window.input[axis])
    });
    for y in rows {
        for x in columns.clone() {
            let pixel = (image * height + y - window.padding[1]) * width + x - window.padding[2];
            visit((y - tile[0].start) * PITCH + x - tile[1].start, pixel * conv.in_channels);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Where its window starts in the stage: within the first `TILE` rows and columns.
    place: u32,
    value: f32,
}

/// For each of a block of channels, what is not zero in one tile.
struct Lists {
    /// The slack spreads the lists over the cache's sets.
    entries: Vec<[Entry; TILE * TILE + 8]>,
    lens: [usize; BLOCK],
}

impl Lists {
    fn new() -> Self {
        Self { entries: vec![[Entry::default(); _]; BLOCK], lens: [0; BLOCK] }
    }

    #[inline(always)]
    fn fill<V: Vector>(
        &mut self,
        conv: &Conv,
        gradient: &[f32],
        image: usize,
        tile: &[Range<usize>; 2],
        channels: Range<usize>,
    ) {
        assert!(tile.iter().all(|side| side.len() <= TILE));
        let [_, height, width] = conv.window.output;
        self.lens.fill(0);
        for (row, y) in tile[0].clone().enumerate() {
            for (column, x) in tile[1].clone().enumerate() {
                let values = &gradient[((image * height + y) * width + x) * conv.out_channels..][channels.clone()];
                let mut left = nonzero_bits::<V>(values);
                while left != 0 {
                    let index = left.trailing_zeros() as usize;
                    self.entries[index][self.lens[index]] =
                        Entry { place: (row * PITCH + column) as u32, value: values[index] };
                    self.lens[index] += 1;
                    left &= left - 1;
                }
            }
        }
    }

    fn of(&self, index: usize) -> &[Entry] {
        &self.entries[index][..self.lens[index]]
    }
}

/// The lines that one output channel has of a rearranged filter: a window for each sixteen input channels.
fn lines_per_output(conv: &Conv) -> usize {
    conv.in_channels / LINE * conv.window.taps()
}

/// Returns false, with `out` untouched, if another method suits better.
pub(crate) fn filter_gradient(pool: &Pool, conv: &Conv, input: &[f32], gradient: &[f32], out: &mut [f32]) -> bool {
    let lists = || conv.window.batch * tiles(conv).count() * conv.out_channels;
    if !(applies(conv) && is_sparse(gradient, LIST_COST * lists()) && is_finite(input)) {
        return false;
    }
    // The parts do not depend on the threads, so neither does the rounding.
    let (batch, stride) = (conv.window.batch, lines_per_output(conv));
    let parts = (MAX_PARTIAL / out.len()).clamp(1, MAX_PARTS).min(batch);
    let (part_len, blocks) = (conv.out_channels * stride, blocks(conv).collect::<Vec<_>>());
    let mut totals = vec![Line::ZERO; parts * part_len];
    let (shared, kernel) =
        (Disjoint::new(&mut totals), if conv.window.size[2] == 3 { gather::<3> } else { gather::<5> });
    pool.for_each(parts * blocks.len(), |task| {
        let (part, channels) = (task / blocks.len(), blocks[task % blocks.len()].clone());
        let first = part * part_len + channels.start * stride;
        // SAFETY: each task has its own channels of its own part.
        let totals = unsafe { shared.slice(first..first + channels.len() * stride) };
        kernel(conv, input, gradient, share(batch, parts, part), channels, totals);
    });
    let totals = add_parts(Line::flatten_mut(&mut totals), part_len * LINE);
    for (row, out) in out.chunks_mut(conv.out_channels).enumerate() {
        let (tap, input) = (row / conv.in_channels, row % conv.in_channels);
        let first = (input / LINE * conv.window.taps() + tap) * LINE + input % LINE;
        out.iter_mut().zip(totals[first..].iter().step_by(stride * LINE)).for_each(|(weight, &total)| *weight = total);
    }
    true
}

/// Adds each entry's multiple of its window to `totals`.
#[inline(always)]
fn gather_list<V: Vector, const SIZE: usize>(list: &[Entry], stage: &Stage, totals: &mut [Line]) {
    let (vectors, totals) = (SIZE * LINE / V::WIDTH, totals[..SIZE * SIZE].as_mut_ptr());
    let rows = if SIZE * vectors < V::REGISTERS { SIZE } else { 1 };
    for top in (0..SIZE).step_by(rows) {
        let mut sums = [[V::zero(); 2 * MAX_SIZE]; SIZE];
        // SAFETY: an entry's window lies within the stage, and `totals` was cut to a window above.
        unsafe {
            for &Entry { place, value } in list {
                let (window, value) = (stage.as_ptr().add(place as usize + top * PITCH), V::splat(value));
                for r in 0..rows {
                    for v in 0..vectors {
                        sums[r][v] =
                            V::read(window.add(r * PITCH).cast::<f32>().add(v * V::WIDTH)).fma(value, sums[r][v]);
                    }
                }
            }
            for r in 0..rows {
                for v in 0..vectors {
                    let at = totals.add((top + r) * SIZE).cast::<f32>().add(v * V::WIDTH);
                    (V::read(at) + sums[r][v]).write(at);
                }
            }
        }
    }
}

widest! {
    /// Adds to `totals`, the rearranged filter of some output channels, their gradient over some images.
    fn gather<const SIZE: usize>(
        conv: &Conv,
        input: &[f32],
        gradient: &[f32],
        images: Range<usize>,
        channels: Range<usize>,
        totals: &mut [Line],
    ) {
        let (mut lists, mut stage) = (Lists::new(), [Line::ZERO; PITCH * PITCH]);
        for (image, tile) in images.flat_map(|image| tiles(conv).map(move |tile| (image, tile))) {
            lists.fill::<V>(conv, gradient, image, &tile, channels.clone());
            stage.fill(Line::ZERO);
            for (slice, first) in (0..conv.in_channels).step_by(LINE).enumerate() {
                for_each_input(conv, image, &tile, |place, start| {
                    stage[place].0.copy_from_slice(&input[start + first..][..LINE]);
                });
                for (index, totals) in totals.chunks_mut(lines_per_output(conv)).enumerate() {
                    gather_list::<V, SIZE>(lists.of(index), &stage, &mut totals[slice * SIZE * SIZE..]);
                }
            }
        }
    }
}
