//! The left side of a product, as tiles that point into it.

use std::ops::Range;

use super::kernel::{Segment, TILE_ROWS, Tile};

/// A matrix whose rows are runs of values that may lie anywhere.
///
/// # Safety
/// The segments must be readable while `self` lives and lie within the depth asked for, and the output offsets
/// of any two rows must be at least `out_spacing` apart.
pub(crate) unsafe trait Lhs: Sync {
    fn shape(&self) -> [usize; 2];
    /// The distance between the values of a segment.
    fn step(&self) -> usize;
    fn out_spacing(&self) -> usize;
    /// Describes `rows` over `depth`, by one call of [`Tiles::fill`].
    fn locate(&self, rows: Range<usize>, depth: Range<usize>, tiles: &mut Tiles);
}

#[derive(Default)]
pub(crate) struct Tiles {
    pub(super) list: Vec<Tile>,
    pub(super) segments: Vec<Segment>,
    /// The largest output offset.
    pub(super) reach: usize,
    gathered: Vec<[f32; TILE_ROWS]>,
}

impl Tiles {
    /// Cuts `rows` into tiles. For each in turn, `locate` appends its segments, of which runs of zeros may be left
    /// out, and returns where the results of its rows go.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        mut rows: Range<usize>,
        mut locate: impl FnMut(Range<usize>, &mut Vec<Segment>) -> [usize; TILE_ROWS],
    ) {
        self.list.clear();
        self.segments.clear();
        self.reach = 0;
        while !rows.is_empty() {
            // Fewer than four rows have too few sums to keep the processor busy.
            let count = match rows.len() {
                7 | 8 => 4,
                9 | 13 => 5,
                left => left.min(TILE_ROWS),
            };
            let first = self.segments.len();
            let offsets = locate(rows.start..rows.start + count, &mut self.segments);
            // A loop of constant length keeps the offsets in registers.
            for (row, offset) in offsets.into_iter().enumerate() {
                self.reach = self.reach.max(if row < count { offset } else { 0 });
            }
            self.list.push(Tile { rows: count, offsets, segments: first..self.segments.len() });
            rows.start += count;
        }
    }

    /// Interleaves each tile's strided rows in one short run, whose step is `TILE_ROWS`. Values a large power of two
    /// apart share a few cache sets, so they would be fetched again for every panel.
    pub(super) fn gather(&mut self, step: usize, depth: usize) {
        self.gathered.resize(self.gathered.len().max(self.list.len() * depth), [0.0; TILE_ROWS]);
        for (tile, gathered) in self.list.iter().zip(self.gathered.chunks_mut(depth.max(1))) {
            let segments = &self.segments[tile.segments.clone()];
            if segments.iter().map(|segment| segment.len).sum::<usize>() < depth {
                gathered.fill([0.0; TILE_ROWS]);
            }
            for &Segment { starts, depth, len } in segments {
                let starts: [_; TILE_ROWS] = std::array::from_fn(|row| starts[row.min(tile.rows - 1)]);
                let columns = gathered[depth..depth + len].iter_mut().enumerate();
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
        }
        self.segments.clear();
        for (index, tile) in self.list.iter_mut().enumerate() {
            let first = self.gathered[index * depth..].as_flattened().as_ptr();
            let starts = std::array::from_fn(|row| first.wrapping_add(row));
            self.segments.push(Segment { starts, depth: 0, len: depth });
            tile.segments = index..index + 1;
        }
    }
}
