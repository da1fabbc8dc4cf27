//! Small products of a depth of one to four, such as the gradient through a layer with one output. A tile of sums
//! would take longer to set up than to compute. The sums are a tile's, bit for bit.

use super::Matrix;
use super::pack::{Line, PANEL, pack};
use crate::simd::{Vector, widest};

const MAX_DEPTH: usize = 4;
/// A result of at most this many values is still in the nearest cache for the epilogue.
const MAX_RESULT: usize = 8 << 10;

pub(super) fn suits(lhs: &Matrix, rhs: &Matrix) -> bool {
    (1..=MAX_DEPTH).contains(&rhs.rows) && rhs.columns >= PANEL && lhs.rows * rhs.columns <= MAX_RESULT
}

pub(super) fn multiply(lhs: Matrix, rhs: Matrix, out: &mut [f32]) {
    let mut lines = vec![Line::ZERO; rhs.columns.div_ceil(PANEL) * rhs.rows];
    pack(rhs, &mut lines, rhs.rows);
    let kernels: [_; MAX_DEPTH] = [rows::<1>, rows::<2>, rows::<3>, rows::<4>];
    kernels[rhs.rows - 1](lhs, &lines, rhs.columns, out);
}

/// The vector of sums from `column` on within a panel.
#[inline(always)]
fn sums<V: Vector, const DEPTH: usize>(left: &[V; DEPTH], panel: &[Line; DEPTH], column: usize) -> V {
    let mut sums = V::zero();
    for (left, Line(right)) in left.iter().zip(panel) {
        sums = left.fma(V::load(&right[column..]), sums);
    }
    sums
}

widest! {
    fn rows<const DEPTH: usize>(lhs: Matrix, lines: &[Line], columns: usize, out: &mut [f32]) {
        let panels = lines.as_chunks::<DEPTH>().0;
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            let mut left = [V::zero(); DEPTH];
            for (column, left) in left.iter_mut().enumerate() {
                *left = V::splat(*lhs.get(row, column));
            }
            let (whole, rest) = out.as_chunks_mut::<PANEL>();
            for (out, panel) in whole.iter_mut().zip(panels) {
                for column in (0..PANEL).step_by(V::WIDTH) {
                    sums(&left, panel, column).store(&mut out[column..]);
                }
            }
            if let Some(panel) = panels.get(whole.len()) {
                for (index, out) in rest.chunks_mut(V::WIDTH).enumerate() {
                    sums(&left, panel, index * V::WIDTH).store_some(out);
                }
            }
        }
    }
}
