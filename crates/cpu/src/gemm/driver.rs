//! Splits a product among threads and into blocks that fit the caches.
//!
//! The order of the sums depends on the depth alone, so packing and threads change no bit of the result.

use std::cell::RefCell;
use std::ops::Range;

use super::kernel::{Ahead, Block, Earlier, TILE_ROWS, UNROLL, tile_columns};
use super::left::{Lhs, Tiles};
use super::pack::{Line, PANEL, Panels, pack};
use super::{Dense, Layout, Matrix, Rhs};
use crate::pool::{Disjoint, share};
use crate::simd::has_avx512;
use crate::{Activation, Epilogue, Pool};

/// The most depth in a block: six such rows of the left side stay in the first-level cache.
pub(crate) const BLOCK_DEPTH: usize = 512;
/// The most tiles that pass over one block before the next is taken.
const BLOCK_TILES: usize = 50;
/// A right side of at most this many values is read in place: it stays in the first-level cache.
const MAX_IN_PLACE: usize = 6 << 10;
/// Packing reads at least this many panels of each row at a time, so that the processor sees a stream, unless
/// that makes more lines than the second-level cache holds.
const PACKED_PANELS: usize = 16;
const PACKED_LINES: usize = 6144;
/// A thread that can have this many rows keeps to them, as it does in the ops before and after, and reads all the
/// weights: a layer's results then seldom move between cores. Half as many do if there are at most so many weights.
const OWN_ROWS: usize = 48;
const CACHED_WEIGHTS: usize = 5 << 16;
/// With at most this many rows on the left, packing would cost as much as the product.
pub(crate) const FEW_ROWS: usize = 2 * TILE_ROWS;
/// Such a product reads this many rows of the right side abreast, and at most this many columns.
const STREAMS: [usize; 2] = [16, 1024];

/// Where a product goes: to the columns from `first_column` on of the rows that its `Lhs` names.
pub(crate) struct Target<'a> {
    pub out: &'a Disjoint<'a, f32>,
    pub first_column: usize,
    pub epilogue: &'a Epilogue<'a>,
}

#[derive(Default)]
struct Scratch {
    tiles: Tiles,
    lines: Vec<Line>,
    sums: Vec<f32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// The most lines in a block of the right side: it and the next stay in the second-level cache, which has 1 MiB or more
/// beside AVX-512.
fn block_lines() -> usize {
    if has_avx512() { 3072 } else { 1536 }
}

fn depth_blocks(depth: usize) -> impl Iterator<Item = Range<usize>> {
    let count = depth.div_ceil(BLOCK_DEPTH).max(1);
    (0..count).map(move |index| share(depth, count, index))
}

/// The most depth, up to `known`, after which a product can pause and later go on with the same sums. Its output
/// has room for the sums of the finished blocks or for those of an unfinished one, but not for both.
pub(super) fn pause_within(depth: usize, known: usize) -> usize {
    depth_blocks(depth).map(|block| block.end).take_while(|&end| end <= known).last().unwrap_or(known)
}

/// Nearly equal ranges that cover `columns`, in whole tiles: one, or as many as fit in `panels` panels.
fn column_blocks(columns: Range<usize>, panels: usize) -> impl Iterator<Item = Range<usize>> {
    let (unit, all) = (tile_columns(), columns.len().div_ceil(tile_columns()));
    let count = all.div_ceil((panels * PANEL / unit).max(1));
    (0..count).map(move |index| in_units(share(all, count, index), unit, &columns))
}

/// The part of `whole` that some of its units make up.
fn in_units(units: Range<usize>, unit: usize, whole: &Range<usize>) -> Range<usize> {
    whole.start + units.start * unit..whole.end.min(whole.start + units.end * unit)
}

fn cost(rows: usize, depth: usize, columns: usize) -> usize {
    (rows + 8).saturating_mul(columns).saturating_mul(depth + 8) / 8
}

pub(crate) fn multiply(pool: &Pool, lhs: &dyn Lhs, rhs: Rhs, target: &Target) {
    assert_eq!(lhs.shape()[1], rhs.shape()[0]);
    multiply_from(pool, lhs, rhs, 0, target);
}

/// Goes on from the sums that the output holds of the depth before `start`, as far as `lhs` reaches.
pub(super) fn multiply_from(pool: &Pool, lhs: &dyn Lhs, rhs: Rhs, start: usize, target: &Target) {
    let ([rows, end], [rhs_rows, columns]) = (lhs.shape(), rhs.shape());
    let (depth, Epilogue { scale, bias, residual, .. }) = (end - start, target.epilogue);
    assert!(end <= rhs_rows && columns <= lhs.out_spacing());
    assert!([scale, bias].into_iter().flatten().all(|vector| target.first_column + columns <= vector.len()));
    assert!(residual.is_none_or(|residual| residual.len() == target.out.len()));
    assert!(!target.epilogue.adds_output || (start == 0 && rhs_rows <= BLOCK_DEPTH));
    if rows == 0 || columns == 0 {
        return;
    }
    let (tiles, panels) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(PANEL));
    let wanted = pool.tasks_for(cost(rows, depth, columns)).min(2 * pool.threads());
    let enough_rows = if depth * columns <= CACHED_WEIGHTS { OWN_ROWS / 2 } else { OWN_ROWS };
    let by_rows =
        wanted >= pool.threads().max(2) && matches!(rhs.0, Layout::Packed(_)) && rows >= enough_rows * pool.threads();
    let [row_parts, column_parts] = split(pool, wanted, by_rows, [tiles, panels]);
    pool.for_each(row_parts * column_parts, |task| {
        // A thread takes neighbouring tasks.
        let (down, across) = match by_rows || rows >= columns {
            true => (task / column_parts, task % column_parts),
            false => (task % row_parts, task / row_parts),
        };
        let rows = share(rows, row_parts, down);
        let columns = in_units(share(panels, column_parts, across), PANEL, &(0..columns));
        SCRATCH.with_borrow_mut(|scratch| part(lhs, rhs, target, [rows, start..end, columns], scratch));
    });
}

/// How many parts to make of the rows and of the columns. Each halving takes the longer side, so that the
/// parts share as little of their operands as they can.
fn split(pool: &Pool, wanted: usize, by_rows: bool, [tiles, panels]: [usize; 2]) -> [usize; 2] {
    let mut parts = [tiles.div_ceil(BLOCK_TILES).next_multiple_of(if by_rows { pool.threads() } else { 1 }), 1];
    while parts[0] * parts[1] * 2 <= wanted.next_power_of_two() {
        let (own_tiles, own_panels) = (tiles / parts[0], panels / parts[1]);
        if own_panels > 1 && (own_tiles < 2 || own_panels * PANEL >= own_tiles * TILE_ROWS) {
            parts[1] *= 2;
        } else if own_tiles > 1 {
            parts[0] *= 2;
        } else {
            break;
        }
    }
    if wanted > 1 && parts[1] == 1 {
        parts[0] = parts[0].next_multiple_of(pool.threads()).min(tiles);
    }
    parts
}

/// Whether `depth` rows of a right side are few, or so narrow that they are one stream as they are.
fn is_read_in_place(rhs: &Matrix, depth: usize) -> bool {
    rhs.column_stride == 1 && (depth * rhs.row_stride <= MAX_IN_PLACE || rhs.row_stride <= 2 * PANEL)
}

fn part(lhs: &dyn Lhs, rhs: Rhs, target: &Target, [rows, span, columns]: [Range<usize>; 3], scratch: &mut Scratch) {
    let (Scratch { tiles, lines, .. }, total_depth) = (scratch, rhs.shape()[0]);
    for block in depth_blocks(total_depth) {
        let depth = block.start.max(span.start)..block.end.min(span.end);
        if depth.is_empty() && total_depth > 0 {
            continue;
        }
        let earlier = match depth.start {
            0 => Earlier::Overwrite,
            start if start == block.start => Earlier::Add,
            _ => Earlier::Resume,
        };
        lhs.locate(rows.clone(), depth.clone(), tiles);
        assert!(tiles.reach + target.first_column + columns.end <= target.out.len());
        let mut step = lhs.step();
        if step > PANEL && step * depth.len() > MAX_IN_PLACE && columns.len() > 2 * PANEL {
            tiles.gather(step, depth.len());
            step = TILE_ROWS;
        }
        let pass = Pass { tiles, step, target, earlier, is_last: depth.end == total_depth };
        let block_panels = block_lines() / depth.len().max(1);
        match rhs.0 {
            Layout::Packed(Panels { lines, .. }) => {
                let start = |column: usize| column / PANEL * total_depth + depth.start;
                for own in column_blocks(columns.clone(), block_panels) {
                    // The next block may have to come from main memory.
                    let next = match own.end < columns.end || pass.is_last {
                        true => start(own.end.next_multiple_of(PANEL)),
                        false => start(columns.start) + depth.len(),
                    };
                    let ahead = (next as isize - start(own.start) as isize, depth.len());
                    pass.run(lines[start(own.start)..].as_ptr().cast(), [PANEL, total_depth * PANEL], own, Some(ahead));
                }
            }
            Layout::Plain(matrix) if is_read_in_place(&matrix, depth.len()) => {
                let first = matrix.block(depth, columns.clone()).data.as_ptr();
                pass.run(first, [matrix.row_stride, PANEL], columns.clone(), None);
            }
            Layout::Plain(matrix) => {
                let streamed = PACKED_PANELS.min(PACKED_LINES / depth.len().max(1));
                let at_once = if matrix.column_stride == 1 { block_panels.max(streamed) } else { block_panels };
                for wide in column_blocks(columns.clone(), at_once) {
                    lines.resize(lines.len().max(wide.len().div_ceil(PANEL) * depth.len()), Line::ZERO);
                    pack(matrix.block(depth.clone(), wide.clone()), lines, depth.len());
                    for own in column_blocks(wide.clone(), block_panels) {
                        let first = lines[(own.start - wide.start) / PANEL * depth.len()..].as_ptr().cast();
                        pass.run(first, [PANEL, depth.len() * PANEL], own, None);
                    }
                }
            }
        }
    }
}

/// Some rows of the left side over one block of the depth.
struct Pass<'a> {
    tiles: &'a Tiles,
    step: usize,
    target: &'a Target<'a>,
    earlier: Earlier,
    is_last: bool,
}

impl Pass<'_> {
    /// Multiplies by the block at `rhs`, whose rows and panels are `strides` apart. `next` is the distance to the
    /// block after it and that block's depth, in lines: the tiles share the fetching of it.
    fn run(&self, rhs: *const f32, strides: [usize; 2], columns: Range<usize>, next: Option<(isize, usize)>) {
        let Target { out, first_column, epilogue } = *self.target;
        let (first_column, tiles) = (first_column + columns.start, &self.tiles.list);
        let epilogue = if self.is_last { *epilogue } else { Epilogue::default() };
        let (bounds, afterwards) = epilogue.activation.split();
        let block = Block {
            segments: &self.tiles.segments,
            step: self.step,
            columns: columns.len(),
            rhs,
            rhs_row_stride: strides[0],
            rhs_panel_stride: strides[1],
            out: out.as_ptr().wrapping_add(first_column),
            earlier: self.earlier,
            scale: epilogue.scale.map(|scale| scale[first_column..].as_ptr()),
            bias: epilogue.bias.map(|bias| bias[first_column..].as_ptr()),
            residual: match epilogue.adds_output {
                true => Some(out.as_ptr().wrapping_add(first_column).cast_const()),
                false => epilogue.residual.map(|residual| residual[first_column..].as_ptr()),
            },
            bounds,
        };
        let (distance, depth) = next.unwrap_or_default();
        let rhs_step = if depth == 0 { 0 } else { (UNROLL / 2 * PANEL).div_ceil(tiles.len()) };
        let mut ahead = Ahead { rhs: distance * PANEL as isize, rhs_step, out: 0 };
        for (index, tile) in tiles.iter().enumerate() {
            ahead.out = tiles.get(index + 1).map_or(0, |next| next.offsets[0].wrapping_sub(tile.offsets[0]));
            // SAFETY: `Lhs` vouches for the segments and keeps rows apart, tasks own distinct tiles, `part` passes
            // whole blocks of the right side, and it and `multiply_from` assert the other bounds.
            unsafe { block.run(tile, &ahead) };
            if (index + 1) * rhs_step < UNROLL / 2 * PANEL {
                ahead.rhs += (rhs_step * depth / (UNROLL / 2)) as isize;
            } else {
                (ahead.rhs, ahead.rhs_step) = (0, 0);
            }
            if afterwards != Activation::Identity {
                for adjacent in tile.offsets[..tile.rows].chunk_by(|row, next| row + columns.len() == *next) {
                    let start = adjacent[0] + first_column;
                    // SAFETY: these are the elements that this task has just written.
                    afterwards.apply(unsafe { out.slice(start..start + adjacent.len() * columns.len()) });
                }
            }
        }
    }
}

/// Whether [`stream`] suits a product.
pub(super) fn streams(lhs: &Matrix, rhs: &Matrix) -> bool {
    (1..=FEW_ROWS).contains(&lhs.rows) && rhs.column_stride == 1 && rhs.rows * rhs.columns > MAX_IN_PLACE
}

/// The product of a few rows and a row-major matrix, which is read once, in place and nearly in order.
pub(super) fn stream(pool: &Pool, lhs: Matrix, rhs: Matrix, out: &mut [f32]) {
    assert!(streams(&lhs, &rhs) && lhs.columns == rhs.rows && out.len() == lhs.rows * rhs.columns);
    let (out, panels) = (Disjoint::new(out), rhs.columns.div_ceil(PANEL));
    let parts = pool.tasks_for(cost(lhs.rows, rhs.rows, rhs.columns)).min(pool.threads()).min(panels);
    pool.for_each(parts, |part| {
        let own = in_units(share(panels, parts, part), PANEL, &(0..rhs.columns));
        SCRATCH.with_borrow_mut(|scratch| {
            for depth in depth_blocks(rhs.rows) {
                for columns in column_blocks(own.clone(), STREAMS[1] / PANEL) {
                    let rhs_block = rhs.block(depth.clone(), columns.clone());
                    for (row, sums) in
                        stream_block(lhs.block(0..lhs.rows, depth.clone()), rhs_block, scratch).enumerate()
                    {
                        let start = row * rhs.columns + columns.start;
                        // SAFETY: each task has its own columns.
                        let totals = unsafe { out.slice(start..start + columns.len()) }.iter_mut().zip(sums);
                        totals.for_each(|(total, &sum)| *total = if depth.start == 0 { sum } else { sum + *total });
                    }
                }
            }
        });
    });
}

/// The rows of the product, each with some padding after it.
fn stream_block<'a>(lhs: Matrix, rhs: Matrix, scratch: &'a mut Scratch) -> impl Iterator<Item = &'a [f32]> + use<'a> {
    // An odd number of lines spreads the rows over the cache's sets.
    let (Scratch { tiles, sums, .. }, out_stride) = (scratch, (rhs.columns.div_ceil(PANEL) | 1) * PANEL);
    sums.resize(sums.len().max(lhs.rows * out_stride), 0.0);
    for first in (0..rhs.rows).step_by(STREAMS[0]) {
        let depth = first..rhs.rows.min(first + STREAMS[0]);
        Dense { matrix: lhs, out_stride }.locate(0..lhs.rows, depth.clone(), tiles);
        let block = Block {
            segments: &tiles.segments,
            step: lhs.column_stride,
            columns: rhs.columns,
            rhs: rhs.block(depth, 0..rhs.columns).data.as_ptr(),
            rhs_row_stride: rhs.row_stride,
            rhs_panel_stride: PANEL,
            out: sums.as_mut_ptr(),
            earlier: if first == 0 { Earlier::Overwrite } else { Earlier::Resume },
            scale: None,
            bias: None,
            residual: None,
            bounds: Activation::Identity.split().0,
        };
        // SAFETY: both matrices were checked when made, and `sums` has room for every row.
        tiles.list.iter().for_each(|tile| unsafe { block.run(tile, &Ahead::default()) });
    }
    sums.chunks(out_stride).take(lhs.rows)
}
