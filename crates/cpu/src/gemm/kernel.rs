//! The micro-kernel: up to six rows of sums, as wide as the registers allow. Six by sixteen fill twelve of AVX2's
//! sixteen, and six by sixty-four fill twenty-four of AVX-512's thirty-two.

use std::ops::Range;

use super::PANEL;
use crate::simd::{Vector, has_avx512, prefetch, widest};

pub(crate) const TILE_ROWS: usize = 6;

/// The columns of the widest tile.
pub(super) fn tile_columns() -> usize {
    if has_avx512() { 4 * PANEL } else { PANEL }
}

/// Steps of the inner loop between two rounds of prefetches.
pub(super) const UNROLL: usize = 4;

/// A run of evenly spaced values in each row of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub starts: [*const f32; TILE_ROWS],
    /// The row of the right-hand block that the first value multiplies.
    pub depth: usize,
    pub len: usize,
}

/// Up to six rows of the left side.
pub(super) struct Tile {
    pub rows: usize,
    /// Where each row starts, in the output and in the residual.
    pub offsets: [usize; TILE_ROWS],
    pub segments: Range<usize>,
}

/// What becomes of the values that the output holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Earlier {
    Overwrite,
    /// They are added to the finished sums.
    Add,
    /// The sums go on from them.
    Resume,
}

/// A block of the right side, and where its products go.
pub(super) struct Block<'a> {
    pub segments: &'a [Segment],
    /// The distance between the values of a segment.
    pub step: usize,
    pub columns: usize,
    pub rhs: *const f32,
    pub rhs_row_stride: usize,
    pub rhs_panel_stride: usize,
    pub out: *mut f32,
    pub earlier: Earlier,
    pub scale: Option<*const f32>,
    pub bias: Option<*const f32>,
    pub residual: Option<*const f32>,
    pub bounds: [f32; 2],
}

/// What a tile fetches into the cache for those after it.
#[derive(Clone, Copy, Default)]
pub(super) struct Ahead {
    /// Where to start in the right side, relative to each panel, and how far to go on in each half of a round.
    pub rhs: isize,
    pub rhs_step: usize,
    /// The distance to the next tile's output.
    pub out: usize,
}

impl Block<'_> {
    /// # Safety
    /// The first `tile.rows` starts of each of its segments, and `columns` values in the matching rows of `rhs`, must
    /// be readable. So must `columns` values at `scale`, `bias` and each offset from `residual`; and those at each
    /// offset from `out` must be this thread's to write.
    #[inline]
    pub(super) unsafe fn run(&self, tile: &Tile, ahead: &Ahead) {
        match tile.rows {
            1 => strip::<1>(self, tile, ahead),
            2 => strip::<2>(self, tile, ahead),
            3 => strip::<3>(self, tile, ahead),
            4 => strip::<4>(self, tile, ahead),
            5 => strip::<5>(self, tile, ahead),
            _ => strip::<TILE_ROWS>(self, tile, ahead),
        }
    }

    /// Computes the rows of a tile in all columns, with the widest tiles that fit.
    #[inline(always)]
    fn strip<V: Vector, const ROWS: usize>(&self, tile: &Tile, ahead: &Ahead) {
        let mut column = 0;
        macro_rules! tile {
            ($vectors:literal, $partial:literal) => {{
                self.tile::<V, ROWS, $vectors, $partial>(tile, ahead, column);
                column += $vectors * V::WIDTH;
            }};
        }
        // Tiles of three vectors would straddle the panels unless a vector is a whole one.
        let (has_four, has_three) = (4 * ROWS + 4 <= V::REGISTERS, V::WIDTH == PANEL);
        while column < self.columns {
            let left = self.columns - column;
            // One vector alone has too few sums to keep the processor busy, so five are three and two.
            match (left / V::WIDTH, left.div_ceil(V::WIDTH)) {
                (3, _) | (_, 5 | 6) if has_three => tile!(3, false),
                (4.., _) if has_four => tile!(4, false),
                (2.., _) => tile!(2, false),
                (1, 2) if has_three => tile!(2, true),
                (1, _) => tile!(1, false),
                _ => tile!(1, true),
            }
        }
    }

    /// If `PARTIAL`, the columns end within the last vector.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the loops unroll, so that the sums stay in registers")]
    fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const PARTIAL: bool>(
        &self,
        tile: &Tile,
        ahead: &Ahead,
        column: usize,
    ) {
        macro_rules! each {
            (|$row:ident, $vector:ident| $body:expr) => {
                for $row in 0..ROWS {
                    for $vector in 0..VECTORS {
                        $body;
                    }
                }
            };
        }
        macro_rules! read {
            ($vector:ident, $from:expr) => {
                if PARTIAL && $vector + 1 == VECTORS {
                    V::read_part($from, self.columns % V::WIDTH)
                } else {
                    V::read($from)
                }
            };
        }
        let (step, stride, panel_stride) = (self.step, self.rhs_row_stride, self.rhs_panel_stride);
        let within = |column: usize| column / PANEL * panel_stride + column % PANEL;
        let at = |row: usize, vector: usize| tile.offsets[row] + column + vector * V::WIDTH;
        let (first, lines) = (self.rhs.wrapping_add(within(column)), (VECTORS * V::WIDTH).div_ceil(PANEL));
        for row in 0..ROWS {
            for line in 0..lines {
                let next = at(row, 0).wrapping_add(ahead.out) + line * PANEL;
                prefetch(self.out.wrapping_add(next));
                self.residual.inspect(|residual| prefetch(residual.wrapping_add(next)));
            }
        }
        let (mut fetched, mut sums) = (first.wrapping_offset(ahead.rhs), [[V::zero(); VECTORS]; ROWS]);
        // SAFETY: only `run` leads here, and every access is within what its caller promises.
        unsafe {
            if self.earlier == Earlier::Resume {
                each!(|r, v| sums[r][v] = read!(v, self.out.add(at(r, v))));
            }
            for &Segment { starts, depth, len } in &self.segments[tile.segments.clone()] {
                let (mut rhs, mut position, mut left) = (first.wrapping_add(depth * stride), 0_usize, len);
                macro_rules! add_outer_product {
                    ($step:expr, $stride:expr) => {
                        let mut right = [V::zero(); VECTORS];
                        for v in 0..VECTORS {
                            right[v] = read!(v, rhs.add(within(v * V::WIDTH)));
                        }
                        each!(|r, v| sums[r][v] = V::splat(*starts[r].add(position)).fma(right[v], sums[r][v]));
                        (rhs, position, left) = (rhs.wrapping_add($stride), position.wrapping_add($step), left - 1);
                    };
                }
                // Unrolled with other than constant distances, the loop runs out of registers.
                if (step, stride) == (1, PANEL) {
                    while left >= UNROLL {
                        for _ in 0..2 {
                            (0..lines).for_each(|line| prefetch(fetched.wrapping_add(line * panel_stride)));
                            fetched = fetched.wrapping_add(ahead.rhs_step);
                            for _ in 0..UNROLL / 2 {
                                add_outer_product!(1, PANEL);
                            }
                        }
                    }
                }
                while left > 0 {
                    add_outer_product!(step, stride);
                }
            }
            if self.earlier == Earlier::Add {
                each!(|r, v| sums[r][v] = sums[r][v] + read!(v, self.out.add(at(r, v))));
            }
            if let Some(scale) = self.scale {
                each!(|r, v| sums[r][v] = sums[r][v] * read!(v, scale.add(column + v * V::WIDTH)));
            }
            if let Some(bias) = self.bias {
                each!(|r, v| sums[r][v] = sums[r][v] + read!(v, bias.add(column + v * V::WIDTH)));
            }
            if let Some(residual) = self.residual {
                each!(|r, v| sums[r][v] = sums[r][v] + read!(v, residual.add(at(r, v))));
            }
            let [low, high] = self.bounds;
            if low > f32::NEG_INFINITY {
                each!(|r, v| sums[r][v] = sums[r][v].at_least(V::splat(low)));
            }
            if high < f32::INFINITY {
                each!(|r, v| sums[r][v] = sums[r][v].at_most(V::splat(high)));
            }
            let (out, offsets, left) = (self.out.add(column), tile.offsets, self.columns % V::WIDTH);
            each!(|r, v| match out.add(offsets[r] + v * V::WIDTH) {
                to if PARTIAL && v + 1 == VECTORS => sums[r][v].write_part(to, left),
                to => sums[r][v].write(to),
            });
        }
    }
}

widest! {
    fn strip<const ROWS: usize>(block: &Block, tile: &Tile, ahead: &Ahead) if (block.columns >= PANEL) {
        block.strip::<V, ROWS>(tile, ahead);
    }
}
