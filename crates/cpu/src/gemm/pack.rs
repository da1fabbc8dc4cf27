//! The layout in which the micro-kernel reads a right-hand side.

use std::ops::Range;

use super::lines::{Lines, Tenure};
use super::{Layout, Matrix, Rhs};
use crate::Pool;
use crate::simd::{LANES, LINE, Simd, Vector, prefetch, vectorised};

/// Columns in a panel.
pub(crate) const PANEL: usize = LINE;

/// One row of a panel, which is one cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; PANEL]);

impl Line {
    pub(crate) const ZERO: Self = Self([0.0; PANEL]);

    pub(crate) fn flatten_mut(lines: &mut [Self]) -> &mut [f32] {
        // SAFETY: a line is sixteen floats and nothing else.
        unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), lines.len() * PANEL) }
    }
}

/// A right-hand side rearranged once for many products.
pub struct Packed {
    /// Indexed by matrix, panel and row. Columns past the last are zero.
    lines: Lines,
    rows: usize,
    columns: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    pub lines: &'a [Line],
    pub rows: usize,
    pub columns: usize,
}

impl Packed {
    pub fn new(pool: &Pool, matrix: Matrix) -> Self {
        Self::of(pool, matrix, Tenure::OneCall)
    }

    /// Like [`Packed::new`], for weights that are kept: slower to make, and no larger than they must be.
    pub fn lasting(pool: &Pool, matrix: Matrix) -> Self {
        Self::of(pool, matrix, Tenure::ManyRuns)
    }

    fn of(pool: &Pool, matrix: Matrix, tenure: Tenure) -> Self {
        let mut packed = Self::zeros(1, [matrix.rows, matrix.columns], tenure);
        packed.fill(pool, 0, 0, matrix);
        packed
    }

    /// Room for `count` matrices in one allocation, so that prefetching runs on from each into the next.
    pub(crate) fn zeros(count: usize, [rows, columns]: [usize; 2], tenure: Tenure) -> Self {
        Self { lines: Lines::zeros(count * rows * columns.div_ceil(PANEL), tenure), rows, columns }
    }

    /// Copies `source` into the rows from `first_row` on of the matrix numbered `index`.
    pub(crate) fn fill(&mut self, pool: &Pool, index: usize, first_row: usize, source: Matrix) {
        assert!(first_row + source.rows <= self.rows && source.columns == self.columns);
        let (rows, span) = (self.rows, self.span(index));
        pool.for_each_rows(&mut self.lines[span], rows, source.rows * PANEL, |first, lines| {
            let columns = first * PANEL..source.columns.min((first + lines.len() / rows) * PANEL);
            pack(source.block(0..source.rows, columns), &mut lines[first_row..], rows);
        });
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        Line::flatten_mut(&mut self.lines)
    }

    pub(crate) fn matrix(&self, index: usize) -> Rhs<'_> {
        Rhs(Layout::Packed(Panels { lines: &self.lines[self.span(index)], rows: self.rows, columns: self.columns }))
    }

    fn span(&self, index: usize) -> Range<usize> {
        let len = self.rows * self.columns.div_ceil(PANEL);
        index * len..(index + 1) * len
    }
}

/// Writes row `k` of the `p`th panel of `source` to `lines[p * panel_stride + k]`.
pub(super) fn pack(source: Matrix, lines: &mut [Line], panel_stride: usize) {
    let Matrix { rows, columns, .. } = source;
    let (fast_rows, fast_columns) = match (source.row_stride, source.column_stride) {
        (_, 1) => return copy_rows(source, lines, panel_stride),
        (1, _) => (rows - rows % LANES, columns - columns % PANEL),
        _ => (0, 0),
    };
    transpose_columns(source.block(0..fast_rows, 0..fast_columns), lines, panel_stride);
    for first in (0..columns).step_by(PANEL) {
        let done = if first < fast_columns { fast_rows } else { 0 };
        for row in done..rows {
            let line = &mut lines[first / PANEL * panel_stride + row];
            *line = Line::ZERO;
            line.0.iter_mut().zip(first..columns).for_each(|(to, column)| *to = *source.get(row, column));
        }
    }
}

vectorised! {
    fn copy_rows(source: Matrix, lines: &mut [Line], panel_stride: usize) {
        // A few rows at a time keep both the reads and the writes in few streams.
        for first in (0..source.rows).step_by(LANES) {
            for panel in 0..source.columns / PANEL {
                for row in first..source.rows.min(first + LANES) {
                    let from = &source.data[row * source.row_stride + panel * PANEL..][..PANEL];
                    prefetch(from.as_ptr().wrapping_add(LANES * source.row_stride));
                    lines[panel * panel_stride + row].0.copy_from_slice(from);
                }
            }
        }
        let (panel, rest) = (source.columns / PANEL, source.columns % PANEL);
        for row in (0..source.rows).filter(|_| rest > 0) {
            let line = &mut lines[panel * panel_stride + row];
            *line = Line::ZERO;
            line.0[..rest].copy_from_slice(&source.data[row * source.row_stride + panel * PANEL..][..rest]);
        }
    }

    fn transpose_columns(source: Matrix, lines: &mut [Line], panel_stride: usize) {
        let Matrix { data, rows, columns, row_stride, column_stride } = source;
        assert!(rows % LANES == 0 && columns % LANES == 0 && (row_stride == 1 || rows == 0));
        for column in (0..columns).step_by(LANES) {
            let lines = lines[column / PANEL * panel_stride..][..rows].as_chunks_mut::<LANES>().0;
            for (lines, row) in lines.iter_mut().zip((0..).step_by(LANES)) {
                let mut block = [V::zero(); LANES];
                for (i, vector) in block.iter_mut().enumerate() {
                    let from = data.as_ptr().wrapping_add((column + i) * column_stride + row);
                    prefetch(from.wrapping_add(LANES * column_stride));
                    // SAFETY: these are eight adjacent rows of a column, and `Matrix` checks its bounds when made.
                    *vector = unsafe { V::read(from) };
                }
                for (line, vector) in lines.iter_mut().zip(V::transpose(block)) {
                    vector.store(&mut line.0[column % PANEL..]);
                }
            }
        }
    }
}
