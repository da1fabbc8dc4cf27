//! The micro-kernel: six rows by sixteen columns of sums, which fill twelve of AVX2's sixteen registers.

use std::ops::Range;

use super::PANEL;
use crate::simd::{LANES, Simd, prefetch, vectorised};

pub(crate) const TILE_ROWS: usize = 6;

/// Steps of the inner loop between two prefetches.
pub(super) const UNROLL: usize = 4;

/// A run of evenly spaced values in each row of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub starts: [*const f32; TILE_ROWS],
    /// The row of the right-hand block that the first value multiplies.
    pub depth: usize,
    pub len: usize,
}

/// Up to six rows of a product over some columns and one block of the depth.
pub(super) struct Strip<'a> {
    pub rows: usize,
    pub columns: usize,
    pub segments: &'a [Segment],
    /// The distance between the values of a segment.
    pub step: usize,
    pub rhs: *const f32,
    pub rhs_row_stride: usize,
    pub rhs_panel_stride: usize,
    /// Where to start prefetching, relative to each panel.
    pub ahead: isize,
    pub out: *mut f32,
    /// Where each row starts, in `out` and in `residual`.
    pub offsets: [usize; TILE_ROWS],
    /// Whether `out` holds the sums of earlier blocks.
    pub accumulate: bool,
    pub scale: Option<*const f32>,
    pub bias: Option<*const f32>,
    pub residual: Option<*const f32>,
    pub bounds: Option<[f32; 2]>,
}

impl Strip<'_> {
    /// # Safety
    /// The first `rows` starts of each segment, and the matching rows of `rhs` up to the next multiple of eight
    /// columns, must be readable. `columns` values must be readable at `scale`, `bias` and each offset from
    /// `residual`, and be this thread's to write at each offset from `out`.
    pub(super) unsafe fn run(&self) {
        match self.rows {
            1 => self.run_rows::<1>(),
            2 => self.run_rows::<2>(),
            3 => self.run_rows::<3>(),
            4 => self.run_rows::<4>(),
            5 => self.run_rows::<5>(),
            _ => self.run_rows::<TILE_ROWS>(),
        }
    }

    fn run_rows<const ROWS: usize>(&self) {
        let wide = (self.columns + LANES - 1) / PANEL;
        tiles::<ROWS, 2>(self, 0..wide);
        if wide * PANEL < self.columns {
            tiles::<ROWS, 1>(self, wide..wide + 1);
        }
    }

    /// Stores the last columns of a row, when they do not fill the vectors.
    #[inline(never)]
    fn store_partial(&self, sums: &[f32], row: usize, first_column: usize) {
        for (column, &sum) in (first_column..self.columns).zip(sums) {
            let at = self.offsets[row] + column;
            // SAFETY: the column is in range, so `run`'s conditions cover it.
            unsafe {
                let mut value = if self.accumulate { sum + *self.out.add(at) } else { sum };
                value *= self.scale.map_or(1.0, |scale| *scale.add(column));
                value += self.bias.map_or(0.0, |bias| *bias.add(column));
                value += self.residual.map_or(0.0, |residual| *residual.add(at));
                *self.out.add(at) = self.bounds.map_or(value, |[low, high]| value.clamp(low, high));
            }
        }
    }
}

/// Evaluates `$body` for each vector of a tile, with loops that unroll so that the sums stay in registers.
macro_rules! each {
    (|$row:ident, $vector:ident| $body:expr) => {
        for $row in 0..ROWS {
            for $vector in 0..VECTORS {
                $body;
            }
        }
    };
}

/// Adds the outer product of one column of the left side and one row of the right.
#[inline(always)]
unsafe fn add_outer_product<V: Simd, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    starts: &[*const f32; TILE_ROWS],
    at: usize,
    rhs: *const f32,
) {
    let mut right = [V::zero(); VECTORS];
    for (i, vector) in right.iter_mut().enumerate() {
        // SAFETY: the caller passes a row of the panel.
        *vector = unsafe { V::read(rhs.add(i * LANES)) };
    }
    for (sums, start) in sums.iter_mut().zip(starts) {
        // SAFETY: the caller passes a position within the segment.
        let left = V::splat(unsafe { *start.add(at) });
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = left.fma(right, *sum);
        }
    }
}

vectorised! {
    #[allow(clippy::needless_range_loop)]
    fn tiles<const ROWS: usize, const VECTORS: usize>(strip: &Strip, panels: Range<usize>) {
        let (step, stride) = (strip.step, strip.rhs_row_stride);
        for panel in panels {
            let (first_column, panel) = (panel * PANEL, strip.rhs.wrapping_add(panel * strip.rhs_panel_stride));
            let mut ahead = panel.wrapping_offset(strip.ahead);
            let mut sums = [[V::zero(); VECTORS]; ROWS];
            // SAFETY: only `Strip::run` leads here, and every access is within what its caller promises.
            unsafe {
                for &Segment { starts, depth, len } in strip.segments {
                    let (mut rhs, mut at) = (panel.wrapping_add(depth * stride), 0);
                    let mut left = len;
                    if (step, stride) == (1, PANEL) {
                        while left >= UNROLL {
                            prefetch(ahead);
                            for i in 0..UNROLL {
                                add_outer_product(&mut sums, &starts, at + i, rhs.add(i * PANEL));
                            }
                            (rhs, at, left) = (rhs.add(UNROLL * PANEL), at + UNROLL, left - UNROLL);
                            ahead = ahead.wrapping_add(PANEL);
                        }
                    }
                    while left >= 2 {
                        add_outer_product(&mut sums, &starts, at, rhs);
                        add_outer_product(&mut sums, &starts, at + step, rhs.add(stride));
                        (rhs, at, left) = (rhs.wrapping_add(2 * stride), at + 2 * step, left - 2);
                    }
                    if left > 0 {
                        add_outer_product(&mut sums, &starts, at, rhs);
                    }
                }
                if first_column + VECTORS * LANES > strip.columns {
                    let mut spilled = [[0.0; PANEL]; ROWS];
                    each!(|r, v| sums[r][v].store(&mut spilled[r][v * LANES..]));
                    spilled.iter().enumerate().for_each(|(row, sums)| strip.store_partial(sums, row, first_column));
                    continue;
                }
                let at = |row: usize, vector: usize| strip.offsets[row] + first_column + vector * LANES;
                if strip.accumulate {
                    each!(|r, v| sums[r][v] = sums[r][v] + V::read(strip.out.add(at(r, v))));
                }
                if let Some(scale) = strip.scale {
                    each!(|r, v| sums[r][v] = sums[r][v] * V::read(scale.add(first_column + v * LANES)));
                }
                if let Some(bias) = strip.bias {
                    each!(|r, v| sums[r][v] = sums[r][v] + V::read(bias.add(first_column + v * LANES)));
                }
                if let Some(residual) = strip.residual {
                    each!(|r, v| sums[r][v] = sums[r][v] + V::read(residual.add(at(r, v))));
                }
                if let Some([low, high]) = strip.bounds {
                    each!(|r, v| sums[r][v] = sums[r][v].at_least(V::splat(low)).at_most(V::splat(high)));
                }
                let (out, offsets) = (strip.out.add(first_column), strip.offsets);
                each!(|r, v| sums[r][v].write(out.add(offsets[r] + v * LANES)));
            }
        }
    }
}
