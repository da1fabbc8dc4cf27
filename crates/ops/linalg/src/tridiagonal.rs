//! Matrices given by three diagonals. The last element of the upper one and the first of the lower one are unused.

use nalgebra::DMatrix;
use tensorferry_ops_api::prelude::*;

use crate::batch::{Matrices, agree, batched};
use crate::factor::singular;
use crate::precision::Scalar;

pub(crate) fn register(r: &mut Registry) {
    batched!(r, "TridiagonalMatMul", 4, |_, x| sizes(x, 1), multiply);
    batched!(r, "TridiagonalSolve", 2, |_, x| sizes(x, 3), solve);
}

/// The last input is the right-hand side, and each of the others holds `count` diagonals.
fn sizes(inputs: &[[Dim; 2]], count: usize) -> Result<Vec<Option<Vec<Dim>>>> {
    let right = &inputs[inputs.len() - 1];
    for [rows, length] in &inputs[..inputs.len() - 1] {
        agree(rows, &count.into(), "the count of diagonals is fixed")?;
        agree(length, &right[0], "a diagonal must be as long as the right-hand side")?;
    }
    Ok(vec![Some(right.to_vec())])
}

fn multiply<F: Scalar>(_: &Cpu, x: Matrices<F>) -> Result<Matrices<F>> {
    let [upper, main, lower, right] = [&x[0], &x[1], &x[2], &x[3]];
    Ok(vec![DMatrix::from_fn(right.nrows(), right.ncols(), |i, j| {
        let before = if i > 0 { lower[i] * right[(i - 1, j)] } else { F::zero() };
        let after = if i + 1 < right.nrows() { upper[i] * right[(i + 1, j)] } else { F::zero() };
        before + main[i] * right[(i, j)] + after
    })])
}

/// Gaussian elimination. Swapping rows fills in a second upper diagonal.
fn solve<F: Scalar>(cx: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    ensure!(!cx.attr::<bool>("perturb_singular")?, Unimplemented, "perturb_singular is unsupported");
    let (mut right, pivoting) = (x.remove(1), cx.attr::<bool>("partial_pivoting")?);
    let (diagonals, size) = (&x[0], right.nrows());
    let upper = |i: usize| if i + 1 < size { diagonals[(0, i)] } else { F::zero() };
    // Each row, from its diagonal element on.
    let mut rows = vec![[diagonals[(1, 0)], upper(0), F::zero()]];
    for i in 1..size {
        let mut next = [diagonals[(2, i)], diagonals[(1, i)], upper(i)];
        if pivoting && next[0].modulus() > rows[i - 1][0].modulus() {
            std::mem::swap(&mut next, &mut rows[i - 1]);
            right.swap_rows(i - 1, i);
        }
        let (pivot, factor) = (rows[i - 1], next[0] / rows[i - 1][0]);
        rows.push([next[1] - factor * pivot[1], next[2] - factor * pivot[2], F::zero()]);
        for column in right.as_mut_slice().chunks_mut(size) {
            column[i] -= factor * column[i - 1];
        }
    }
    if rows.iter().any(|row| row[0].is_zero()) {
        return Err(singular());
    }
    for column in right.as_mut_slice().chunks_mut(size) {
        for (i, row) in rows.iter().enumerate().rev() {
            let known = row[1..].iter().zip(&column[i + 1..]).fold(F::zero(), |sum, (&a, &b)| sum + a * b);
            column[i] = (column[i] - known) / row[0];
        }
    }
    Ok(vec![right])
}
