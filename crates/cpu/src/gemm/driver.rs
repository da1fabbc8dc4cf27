//! Splits a product among threads and into blocks that fit the caches.

use std::cell::RefCell;
use std::ops::Range;

use super::kernel::{Segment, Strip, TILE_ROWS, UNROLL};
use super::pack::{Line, PANEL, pack};
use super::{Layout, Rhs};
use crate::pool::{Disjoint, share};
use crate::simd::LANES;
use crate::{Activation, Epilogue, Pool};

/// The most depth in a block: six such rows of the left side stay in the first-level cache.
const BLOCK_DEPTH: usize = 384;
/// The most lines in a block of the right side (128 KiB): it and the next stay in the second-level cache.
const BLOCK_LINES: usize = 2048;
/// The most tiles that pass over one block before the next is taken.
const BLOCK_TILES: usize = 40;

/// The left side of a product, whose rows are runs of values that may lie anywhere.
///
/// # Safety
/// The segments must be readable while `self` lives and lie within the depth asked for, and the output offsets
/// of any two rows must be at least `out_spacing` apart.
pub(crate) unsafe trait Lhs: Sync {
    fn shape(&self) -> [usize; 2];
    /// The distance between the values of a segment.
    fn step(&self) -> usize;
    fn out_spacing(&self) -> usize;
    /// Appends the segments of up to six `rows` over `depth`, and returns where their results go. Runs of zeros
    /// may be left out.
    fn locate(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Vec<Segment>) -> [usize; TILE_ROWS];
}

/// Where a product goes: to the columns from `first_column` on of the rows that its `Lhs` names.
pub(crate) struct Target<'a> {
    pub out: &'a Disjoint<'a, f32>,
    pub first_column: usize,
    pub epilogue: &'a Epilogue<'a>,
}

#[derive(Default)]
struct Scratch {
    segments: Vec<Segment>,
    lines: Vec<Line>,
    lhs: Vec<[f32; TILE_ROWS]>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// How the kernel gets at the right side.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Packed,
    PackEachBlock,
    InPlace,
}

struct Product<'a> {
    lhs: &'a dyn Lhs,
    rhs: Rhs<'a>,
    target: &'a Target<'a>,
    access: Access,
    depth_blocks: usize,
    block_panels: usize,
}

pub(crate) fn multiply(pool: &Pool, lhs: &dyn Lhs, rhs: Rhs, target: &Target) {
    let ([rows, depth], [rhs_rows, columns]) = (lhs.shape(), rhs.shape());
    let Epilogue { scale, bias, residual, .. } = target.epilogue;
    assert!(depth == rhs_rows && columns <= lhs.out_spacing());
    assert!([scale, bias].into_iter().flatten().all(|vector| target.first_column + columns <= vector.len()));
    assert!(residual.is_none_or(|residual| residual.len() == target.out.len()));
    if rows == 0 || columns == 0 {
        return;
    }
    let (tiles, panels) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(PANEL));
    let is_small = tiles <= 2 && depth * columns <= BLOCK_LINES * PANEL;
    let access = match rhs.0 {
        Layout::Packed(_) => Access::Packed,
        Layout::Plain(m) if m.column_stride == 1 && columns % LANES == 0 && is_small => Access::InPlace,
        Layout::Plain(_) => Access::PackEachBlock,
    };
    // The order of the sums depends on the depth alone, so packing and threads change no bit of the result.
    let depth_blocks = depth.div_ceil(BLOCK_DEPTH).max(1);
    let block_panels = BLOCK_LINES / depth.div_ceil(depth_blocks).max(1);
    let product = Product { lhs, rhs, target, access, depth_blocks, block_panels };

    let cost = (rows + 8).saturating_mul(columns).saturating_mul(depth + 8) / 8;
    let [row_parts, column_parts] = split(pool, cost, tiles, panels);
    pool.for_each(row_parts * column_parts, |task| {
        let (tiles, panels) =
            (share(tiles, row_parts, task / column_parts), share(panels, column_parts, task % column_parts));
        let rows = tiles.start * TILE_ROWS..rows.min(tiles.end * TILE_ROWS);
        let columns = panels.start * PANEL..columns.min(panels.end * PANEL);
        SCRATCH.with_borrow_mut(|scratch| product.part(rows, columns, scratch));
    });
}

/// How many parts to make of the rows and of the columns. Each halving takes the longer side, so that the
/// parts share as little of their operands as they can.
fn split(pool: &Pool, cost: usize, tiles: usize, panels: usize) -> [usize; 2] {
    let wanted = pool.tasks_for(cost).min(2 * pool.threads());
    let mut parts = [tiles.div_ceil(BLOCK_TILES), 1];
    while parts[0] * parts[1] * 2 <= wanted.next_power_of_two() || (parts[0] * parts[1] == 3 && wanted > 1) {
        let (own_tiles, own_panels) = (tiles / parts[0], panels / parts[1]);
        if own_panels > 1 && (own_tiles < 2 || own_panels * PANEL >= own_tiles * TILE_ROWS) {
            parts[1] *= 2;
        } else if own_tiles > 1 {
            parts[0] *= 2;
        } else {
            break;
        }
    }
    parts
}

impl Product<'_> {
    fn part(&self, rows: Range<usize>, columns: Range<usize>, scratch: &mut Scratch) {
        let panels = columns.len().div_ceil(PANEL);
        let blocks = panels.div_ceil(self.block_panels);
        for block in 0..blocks {
            let own = share(panels, blocks, block);
            let own = columns.start + own.start * PANEL..columns.end.min(columns.start + own.end * PANEL);
            for index in 0..self.depth_blocks {
                self.block(rows.clone(), own.clone(), index, scratch);
            }
        }
    }

    fn block(&self, rows: Range<usize>, columns: Range<usize>, index: usize, scratch: &mut Scratch) {
        let total_depth = self.rhs.shape()[0];
        let depth = share(total_depth, self.depth_blocks, index);
        let (panels, is_last) = (columns.len().div_ceil(PANEL), index + 1 == self.depth_blocks);
        // The kernel prefetches the next block of packed weights, which may have to come from main memory.
        let (rhs, rhs_row_stride, rhs_panel_stride, next_block) = match self.rhs.0 {
            Layout::Packed(packed) => {
                let first = packed.lines[columns.start / PANEL * total_depth + depth.start..].as_ptr().cast();
                let next = if is_last { panels * total_depth - depth.start } else { depth.len() };
                (first, PANEL, total_depth * PANEL, next * PANEL)
            }
            Layout::Plain(matrix) if self.access == Access::InPlace => {
                (matrix.block(depth.clone(), columns.clone()).data.as_ptr(), matrix.row_stride, PANEL, 0)
            }
            Layout::Plain(matrix) => {
                scratch.lines.resize(scratch.lines.len().max(panels * depth.len()), Line::ZERO);
                pack(matrix.block(depth.clone(), columns.clone()), &mut scratch.lines, depth.len());
                (scratch.lines.as_ptr().cast(), PANEL, depth.len() * PANEL, 0)
            }
        };
        let Target { out, first_column, epilogue } = *self.target;
        let first_column = first_column + columns.start;
        let epilogue = if is_last { *epilogue } else { Epilogue::default() };
        let (bounds, afterwards) = epilogue.activation.split();
        for (tile, first) in rows.clone().step_by(TILE_ROWS).enumerate() {
            let count = TILE_ROWS.min(rows.end - first);
            scratch.segments.clear();
            let offsets = self.lhs.locate(first..first + count, depth.clone(), &mut scratch.segments);
            assert!(offsets[..count].iter().all(|offset| offset + first_column + columns.len() <= out.len()));
            let mut step = self.lhs.step();
            if step > PANEL && panels >= 3 {
                gather(scratch, count, step, depth.len());
                step = TILE_ROWS;
            }
            let prefetches = next_block > 0 && tile < UNROLL;
            let strip = Strip {
                rows: count,
                columns: columns.len(),
                segments: &scratch.segments,
                step,
                rhs,
                rhs_row_stride,
                rhs_panel_stride,
                ahead: if prefetches { (next_block + tile * (depth.len() / UNROLL) * PANEL) as isize } else { 0 },
                out: out.as_ptr().wrapping_add(first_column),
                offsets,
                accumulate: index > 0,
                scale: epilogue.scale.map(|scale| scale[first_column..].as_ptr()),
                bias: epilogue.bias.map(|bias| bias[first_column..].as_ptr()),
                residual: epilogue.residual.map(|residual| residual[first_column..].as_ptr()),
                bounds: (afterwards != epilogue.activation).then_some(bounds),
            };
            // SAFETY: `Lhs` vouches for the segments and keeps rows apart, tasks own distinct tiles, panels are
            // padded or (in place) a multiple of eight wide, and the other bounds are asserted here and above.
            unsafe { strip.run() };
            if afterwards != Activation::Identity {
                for start in offsets[..count].iter().map(|offset| offset + first_column) {
                    // SAFETY: these are the elements that this task has just written.
                    afterwards.apply(unsafe { out.slice(start..start + columns.len()) });
                }
            }
        }
    }
}

/// Interleaves a tile's strided rows in one short run. Values a large power of two apart share a few cache sets,
/// so they would be fetched again for every panel.
fn gather(scratch: &mut Scratch, rows: usize, step: usize, depth: usize) {
    scratch.lhs.resize(BLOCK_DEPTH, [0.0; TILE_ROWS]);
    if scratch.segments.iter().map(|segment| segment.len).sum::<usize>() < depth {
        scratch.lhs.fill([0.0; TILE_ROWS]);
    }
    for Segment { starts, depth, len } in scratch.segments.drain(..) {
        let starts: [_; TILE_ROWS] = std::array::from_fn(|row| starts[row.min(rows - 1)]);
        let columns = scratch.lhs[depth..depth + len].iter_mut().enumerate();
        if (0..TILE_ROWS).all(|row| starts[row] == starts[0].wrapping_add(row)) {
            for (i, column) in columns {
                // SAFETY: `Lhs` vouches for each row of the segment, and the six are adjacent.
                *column = unsafe { starts[0].add(i * step).cast::<[f32; TILE_ROWS]>().read() };
            }
        } else {
            // SAFETY: `Lhs` vouches for each row of the segment.
            columns.for_each(|(i, column)| *column = starts.map(|start| unsafe { *start.add(i * step) }));
        }
    }
    let first = scratch.lhs.as_flattened().as_ptr();
    scratch.segments.push(Segment { starts: std::array::from_fn(|row| first.wrapping_add(row)), depth: 0, len: depth });
}
