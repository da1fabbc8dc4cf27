//! The matrix product, and the machinery that convolutions share with it.
//!
//! The right-hand side is read in panels of 16 columns, packed beforehand or on the way. The left-hand side is
//! never packed as a whole: an [`Lhs`] says where each run of a row lies, which is how a convolution reads its
//! patches in place.

mod driver;
mod kernel;
mod left;
mod lines;
mod pack;
mod shallow;

use std::ops::Range;

pub(crate) use driver::{BLOCK_DEPTH, FEW_ROWS, Target, multiply};
pub(crate) use kernel::{Segment, TILE_ROWS};
pub(crate) use left::{Lhs, Tiles};
pub(crate) use lines::Tenure;
pub use pack::Packed;
use pack::Panels;
pub(crate) use pack::{Line, PANEL};

use crate::pool::Disjoint;
use crate::simd::vectorised;
use crate::{Epilogue, Pool, math};

/// A view of a slice as a matrix with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T = f32> {
    data: &'a [T],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a, T> Matrix<'a, T> {
    /// A row-major matrix at the start of `data`.
    pub fn new(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self::strided(data, [rows, columns], [columns, 1])
    }

    /// The matrix whose element `(i, j)` is `data[i * strides[0] + j * strides[1]]`.
    pub fn strided(data: &'a [T], [rows, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        if rows > 0 && columns > 0 {
            let last = (rows - 1).saturating_mul(strides[0]).saturating_add((columns - 1).saturating_mul(strides[1]));
            assert!(last < data.len(), "{rows} x {columns} with strides {strides:?} exceeds {} values", data.len());
        }
        Self { data, rows, columns, row_stride: strides[0], column_stride: strides[1] }
    }

    pub fn transposed(self) -> Self {
        Self::strided(self.data, [self.columns, self.rows], [self.column_stride, self.row_stride])
    }

    pub fn transposed_if(self, transpose: bool) -> Self {
        if transpose { self.transposed() } else { self }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn get(&self, row: usize, column: usize) -> &'a T {
        &self.data[row * self.row_stride + column * self.column_stride]
    }

    /// A row whose values are adjacent.
    pub(crate) fn row(&self, row: usize) -> Option<&'a [T]> {
        (self.column_stride == 1).then(|| &self.data[row * self.row_stride..][..self.columns])
    }

    /// The part of the matrix in these rows and columns.
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = (rows.start * self.row_stride + columns.start * self.column_stride).min(self.data.len());
        Self { data: &self.data[start..], rows: rows.len(), columns: columns.len(), ..self }
    }
}

/// The right-hand side of a product: a [`Matrix`] or a reference to a [`Packed`] one.
#[derive(Clone, Copy)]
pub struct Rhs<'a>(Layout<'a>);

#[derive(Clone, Copy)]
enum Layout<'a> {
    Plain(Matrix<'a>),
    Packed(Panels<'a>),
}

impl Rhs<'_> {
    fn shape(&self) -> [usize; 2] {
        match self.0 {
            Layout::Plain(matrix) => [matrix.rows, matrix.columns],
            Layout::Packed(panels) => [panels.rows, panels.columns],
        }
    }
}

impl<'a> From<Matrix<'a>> for Rhs<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self(Layout::Plain(matrix))
    }
}

impl<'a> From<&'a Packed> for Rhs<'a> {
    fn from(packed: &'a Packed) -> Self {
        packed.matrix(0)
    }
}

/// A matrix on the left, whose product has rows `out_stride` apart.
pub(crate) struct Dense<'a> {
    pub matrix: Matrix<'a>,
    pub out_stride: usize,
}

// SAFETY: `Matrix` checks its bounds when made, and `multiply` checks that `out_stride` keeps rows apart.
unsafe impl Lhs for Dense<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.matrix.rows, self.matrix.columns]
    }

    fn step(&self) -> usize {
        self.matrix.column_stride
    }

    fn out_spacing(&self) -> usize {
        self.out_stride
    }

    fn locate(&self, rows: Range<usize>, depth: Range<usize>, tiles: &mut Tiles) {
        let Matrix { data, row_stride, column_stride, .. } = self.matrix;
        tiles.fill(rows, |rows, segments| {
            let first = data.as_ptr().wrapping_add(rows.start * row_stride + depth.start * column_stride);
            let starts = std::array::from_fn(|i| first.wrapping_add(i * row_stride));
            segments.push(Segment { starts, depth: 0, len: depth.len() });
            std::array::from_fn(|i| (rows.start + i) * self.out_stride)
        });
    }
}

/// Writes `epilogue(lhs * rhs)` to the row-major `out`.
pub fn matmul(pool: &Pool, lhs: Matrix, rhs: Rhs, epilogue: &Epilogue, out: &mut [f32]) {
    let [depth, columns] = rhs.shape();
    assert_eq!((lhs.columns, lhs.rows * columns), (depth, out.len()), "the shapes of a product must agree");
    epilogue.check(columns, out.len());
    match rhs.0 {
        Layout::Plain(rhs) if (columns, lhs.column_stride, rhs.row_stride) == (1, 1, 1) && depth >= PANEL => {
            pool.for_each_rows(out, 1, depth / 2, |first, out| {
                dots(lhs.block(first..first + out.len(), 0..depth), &rhs.data[..depth], out);
            });
        }
        // One column is also one row, of the transposed product.
        Layout::Plain(rhs) if (columns, lhs.row_stride) == (1, 1) && lhs.rows > 1 => {
            matmul(pool, rhs.transposed(), lhs.transposed().into(), &Epilogue::default(), out);
        }
        Layout::Plain(rhs) if shallow::suits(&lhs, &rhs) && !epilogue.adds_output => shallow::multiply(lhs, rhs, out),
        Layout::Plain(rhs) if driver::streams(&lhs, &rhs) => driver::stream(pool, lhs, rhs, out),
        _ => {
            let target = Target { out: &Disjoint::new(out), first_column: 0, epilogue };
            return multiply(pool, &Dense { matrix: lhs, out_stride: columns }, rhs, &target);
        }
    }
    epilogue.apply(out);
}

impl Packed {
    /// How many of the first `known` columns of a left side [`Packed::begin`] can multiply before the others.
    pub fn early_depth(&self, known: usize) -> usize {
        driver::pause_within(self.matrix(0).shape()[0], known)
    }

    /// Writes to `sums` the product of the first [`Packed::early_depth`] columns of a left side.
    pub fn begin(&self, pool: &Pool, early: Matrix, sums: &mut [f32]) {
        assert!(early.columns > 0 && self.early_depth(early.columns) == early.columns);
        self.multiply_from(pool, early, 0, &Epilogue::default(), sums);
    }

    /// Turns the `sums` of the first `early_depth` columns of `lhs` into what [`matmul`] gives, bit for bit.
    pub fn finish(&self, pool: &Pool, lhs: Matrix, early_depth: usize, epilogue: &Epilogue, sums: &mut [f32]) {
        assert!(self.early_depth(early_depth) == early_depth && lhs.columns == self.matrix(0).shape()[0]);
        self.multiply_from(pool, lhs, early_depth, epilogue, sums);
    }

    fn multiply_from(&self, pool: &Pool, lhs: Matrix, start: usize, epilogue: &Epilogue, out: &mut [f32]) {
        let (rhs, columns) = (self.matrix(0), self.matrix(0).shape()[1]);
        assert_eq!(lhs.rows * columns, out.len(), "the shapes of a product must agree");
        epilogue.check(columns, out.len());
        if start == lhs.columns {
            return epilogue.apply(out);
        }
        let target = Target { out: &Disjoint::new(out), first_column: 0, epilogue };
        driver::multiply_from(pool, &Dense { matrix: lhs, out_stride: columns }, rhs, start, &target);
    }
}

vectorised! {
    fn dots(lhs: Matrix, column: &[f32], out: &mut [f32]) {
        for (row, out) in out.iter_mut().enumerate() {
            *out = math::dot_lanes::<V>(&lhs.data[row * lhs.row_stride..][..column.len()], column);
        }
    }
}

/// The product in double precision, by `matrixmultiply` on bands of rows.
pub(crate) fn matmul_f64(pool: &Pool, lhs: Matrix<f64>, rhs: Matrix<f64>, out: &mut [f64]) {
    let (depth, columns) = (rhs.rows, rhs.columns);
    assert_eq!((lhs.columns, lhs.rows * columns), (depth, out.len()), "the shapes of a product must agree");
    pool.for_each_rows(out, columns, depth * columns / 16, |first, out| {
        let lhs = lhs.block(first..first + out.len() / columns, 0..depth);
        let [a, b] = [lhs, rhs].map(|m| (m.data.as_ptr(), m.row_stride as isize, m.column_stride as isize));
        let (rows, c) = (lhs.rows, out.as_mut_ptr());
        // SAFETY: `Matrix` checks its bounds when made, and `out` holds `rows` whole rows.
        unsafe {
            matrixmultiply::dgemm(rows, depth, columns, 1.0, a.0, a.1, a.2, b.0, b.1, b.2, 0.0, c, columns as isize, 1);
        }
    });
}
