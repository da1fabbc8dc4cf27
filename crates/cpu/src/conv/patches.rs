//! The patches of an image as the rows of a matrix, read in place.

use std::ops::Range;

use super::Conv;
use crate::gemm::{Lhs, Segment, TILE_ROWS, Tiles};
use crate::window::Positions;

/// A batch of volumes, and the channels of it that a product reads.
pub(super) struct Source<'a> {
    pub data: &'a [f32],
    pub batch: usize,
    pub extent: [usize; 3],
    pub all_channels: usize,
    pub channels: Range<usize>,
}

/// The positions at which patches are taken, and where the result for each goes.
pub(super) struct Grid {
    pub extent: [usize; 3],
    /// The distance in the source between neighbouring positions.
    pub stride: [usize; 3],
    pub out_start: usize,
    /// The distance in the output between neighbours in (image, depth, height, width).
    pub out_strides: [usize; 4],
}

/// Values that are adjacent in the source and in a row of the matrix.
struct Run {
    offset: isize,
    depth: Range<usize>,
}

pub(super) struct Patches<'a> {
    source: Source<'a>,
    grid: Grid,
    /// Each tap's displacement from its position, and the same as an offset into the data.
    taps: Vec<([isize; 3], isize)>,
    /// The positions, in the source, at which all taps are inside.
    interior: [Range<isize>; 3],
    /// The taps merged, for interior positions.
    runs: Vec<Run>,
    /// What a tap outside the source reads.
    zeros: Vec<f32>,
}

/// The distances between neighbours in (image, depth, height, width).
pub(super) fn strides([depth, height, width]: [usize; 3], channels: usize) -> [usize; 4] {
    [depth * height * width * channels, height * width * channels, width * channels, channels]
}

impl<'a> Patches<'a> {
    pub(super) fn forward(conv: &Conv, input: &'a [f32], group: usize) -> Self {
        let window = conv.window;
        let source = Source {
            data: input,
            batch: window.batch,
            extent: window.input,
            all_channels: conv.in_channels,
            channels: conv.input_channels_of(group),
        };
        let out_strides = strides(window.output, conv.out_channels);
        let displace = |tap: [usize; 4]| {
            std::array::from_fn(|i| (tap[i + 1] * window.dilation[i]) as isize - window.padding[i] as isize)
        };
        let taps: Vec<_> = Positions::new(window.size, 0).take(window.taps()).map(displace).collect();
        Self::new(source, Grid { extent: window.output, stride: window.stride, out_start: 0, out_strides }, &taps)
    }

    pub(super) fn new(source: Source<'a>, grid: Grid, displacements: &[[isize; 3]]) -> Self {
        let steps = strides(source.extent, source.all_channels);
        assert!(source.data.len() == source.batch * steps[0] && source.channels.end <= source.all_channels);
        assert!((0..3).all(|i| grid.out_strides[i] > (grid.extent[i] - 1) * grid.out_strides[i + 1]));
        let offset =
            |tap: &[isize; 3]| (0..3).fold(0, |sum, i| tap[i].wrapping_mul(steps[i + 1] as isize).wrapping_add(sum));
        let taps: Vec<_> = displacements.iter().map(|tap| (*tap, offset(tap))).collect();
        let interior = std::array::from_fn(|axis| {
            let along = || displacements.iter().map(|tap| tap[axis]);
            -along().min().unwrap_or(0)..source.extent[axis] as isize - along().max().unwrap_or(0)
        });
        let (channels, mut runs) = (source.channels.len(), Vec::<Run>::new());
        for (i, &(_, offset)) in taps.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if run.offset.wrapping_add_unsigned(run.depth.len()) == offset => run.depth.end += channels,
                _ => runs.push(Run { offset, depth: i * channels..(i + 1) * channels }),
            }
        }
        Self { source, grid, taps, interior, runs, zeros: vec![0.0; channels] }
    }
}

// SAFETY: `new` checks the length of the data; a tap is read from it only at coordinates inside the extent, and
// otherwise from `zeros`, which is as long as a tap. The output strides nest, so rows are a width stride apart.
unsafe impl Lhs for Patches<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.source.batch * self.grid.extent.iter().product::<usize>(), self.taps.len() * self.source.channels.len()]
    }

    fn step(&self) -> usize {
        1
    }

    fn out_spacing(&self) -> usize {
        self.grid.out_strides.into_iter().min().unwrap_or(0)
    }

    fn locate(&self, rows: Range<usize>, depth: Range<usize>, tiles: &mut Tiles) {
        let mut positions = Positions::new(self.grid.extent, rows.start);
        tiles.fill(rows, |rows, segments| self.locate_tile(&mut positions, rows.len(), &depth, segments));
    }
}

impl Patches<'_> {
    /// Locates the next `rows` positions.
    #[inline(always)]
    fn locate_tile(
        &self,
        positions: &mut Positions,
        rows: usize,
        depth: &Range<usize>,
        segments: &mut Vec<Segment>,
    ) -> [usize; TILE_ROWS] {
        let Self { source, grid, .. } = self;
        let (steps, channels) = (strides(source.extent, source.all_channels), source.channels.len());
        let place = |[image, at @ ..]: [usize; 4]| {
            let origin: [usize; 3] = std::array::from_fn(|axis| at[axis] * grid.stride[axis]);
            let base = (0..3).fold(image * steps[0] + source.channels.start, |sum, i| sum + origin[i] * steps[i + 1]);
            let offset = (0..3).fold(image * grid.out_strides[0], |sum, i| sum + at[i] * grid.out_strides[i + 1]);
            (origin.map(|at| at as isize), source.data.as_ptr().wrapping_add(base), grid.out_start + offset)
        };
        let is_interior = |origin: &[isize; 3]| (0..3).all(|axis| self.interior[axis].contains(&origin[axis]));
        let first = positions.next().unwrap_or_default();
        // Most tiles lie within one row of the grid, and are evenly spaced.
        let (origin, base, offset) = place(first);
        let mut origins: [_; TILE_ROWS] =
            std::array::from_fn(|i| [origin[0], origin[1], origin[2] + (i * grid.stride[2]) as isize]);
        let mut bases = std::array::from_fn(|i| base.wrapping_add(i * grid.stride[2] * steps[3]));
        let mut offsets = std::array::from_fn(|i| offset + i * grid.out_strides[3]);
        let all_inside = if first[3] + rows <= grid.extent[2] {
            positions.skip_in_row(rows - 1);
            is_interior(&origin) && is_interior(&origins[rows - 1])
        } else {
            (1..rows).zip(positions).for_each(|(row, at)| (origins[row], bases[row], offsets[row]) = place(at));
            origins[..rows].iter().all(is_interior)
        };
        let mut push = |starts: [*const f32; TILE_ROWS], span: Range<usize>| {
            let (start, end) = (span.start.max(depth.start), span.end.min(depth.end));
            if start < end {
                let starts = starts.map(|pointer| pointer.wrapping_add(start - span.start));
                segments.push(Segment { starts, depth: start - depth.start, len: end - start });
            }
        };
        if all_inside {
            self.runs
                .iter()
                .for_each(|run| push(bases.map(|base| base.wrapping_offset(run.offset)), run.depth.clone()));
            return offsets;
        }
        // A bit for each row that stays inside along an axis.
        let inside = |axis: usize, displacement: isize| {
            let is_inside = |row: usize| ((origins[row][axis] + displacement) as usize) < source.extent[axis];
            (0..TILE_ROWS).fold(0, |bits, row| bits | u32::from(is_inside(row)) << row)
        };
        let (mut line, mut in_line) = (None, 0);
        for index in depth.start / channels..depth.end.div_ceil(channels) {
            let ([z, y, x], offset) = self.taps[index];
            if line != Some([z, y]) {
                (line, in_line) = (Some([z, y]), inside(0, z) & inside(1, y) & ((1 << rows) - 1));
            }
            let bits = in_line & inside(2, x);
            if bits != 0 {
                let start = |row: usize| {
                    std::hint::select_unpredictable(
                        bits >> row & 1 == 1,
                        bases[row].wrapping_offset(offset),
                        self.zeros.as_ptr(),
                    )
                };
                push(std::array::from_fn(start), index * channels..(index + 1) * channels);
            }
        }
        offsets
    }
}
