//! Triangular factorisations, and the determinants that follow from them.
//!
//! LU and QR are not unique, and the library's choices of pivots and signs are not TensorFlow's, so they are
//! computed here.

use nalgebra::{DMatrix, DVector};
use tensorferry_ops_api::prelude::*;

use crate::batch::{Matrices, agree, batched, order, smaller, square};
use crate::precision::Scalar;

pub(crate) fn register(r: &mut Registry) {
    batched!(r, "Cholesky BatchCholesky", 1, square, |_, mut x| Ok(vec![cholesky(x.remove(0))?]));
    batched!(
        r,
        "CholeskyGrad BatchCholeskyGrad",
        2,
        |_, x| Ok(vec![Some(vec![agree(&order(&x[0])?, &order(&x[1])?, "the matrices must have one size")?; 2])]),
        cholesky_gradient
    );
    batched!(r, "Lu", 1, lu_sizes, lu);
    batched!(r, "MatrixDeterminant BatchMatrixDeterminant", 1, |_, x| scalars(&x[0], 1), determinant);
    batched!(r, "LogMatrixDeterminant", 1, |_, x| scalars(&x[0], 2), log_determinant);
    batched!(r, "Qr", 1, qr_sizes, |cx, mut x| {
        let x = x.remove(0);
        let width = if cx.attr("full_matrices")? { x.nrows() } else { x.nrows().min(x.ncols()) };
        Ok(qr(x, width).into())
    });
}

fn scalars(sizes: &[Dim; 2], count: usize) -> Result<Vec<Option<Vec<Dim>>>> {
    order(sizes).map(|_| vec![Some(Vec::new()); count])
}

fn lu_sizes(_: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    let order = order(&inputs[0])?;
    Ok(vec![Some(vec![order.clone(); 2]), Some(vec![order])])
}

fn qr_sizes(node: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    let [rows, columns] = inputs[0].clone();
    let inner = if node.attr("full_matrices")? { rows.clone() } else { smaller(&inputs[0]) };
    Ok(vec![Some(vec![rows, inner.clone()]), Some(vec![inner, columns])])
}

/// Reads the lower triangle only.
pub(crate) fn cholesky<F: Scalar>(mut x: DMatrix<F>) -> Result<DMatrix<F>> {
    x.set_diagonal(&x.diagonal().map(|value| F::from_real(value.real())));
    // The library takes the complex root of a negative pivot without complaint.
    let lower = x.cholesky().map(|factors| factors.unpack());
    let lower = lower.filter(|lower| lower.diagonal().iter().all(|root| root.real() > root.imaginary().abs()));
    lower.ok_or_else(|| error!("the Cholesky decomposition failed: the matrix is not positive definite"))
}

/// Murray (2016), made symmetric.
fn cholesky_gradient<F: Scalar>(_: &Cpu, x: Matrices<F>) -> Result<Matrices<F>> {
    let (upper, half) = (x[0].lower_triangle().adjoint(), F::from_real(0.5));
    let mut middle = (&upper * x[1].lower_triangle()).lower_triangle();
    middle.set_diagonal(&(middle.diagonal() * half));
    let solve = |right: DMatrix<F>| upper.solve_upper_triangular(&right).ok_or_else(singular);
    let whole = solve(solve(middle)?.adjoint())?;
    Ok(vec![(whole.adjoint() + whole) * half])
}

pub(crate) fn singular() -> Error {
    error!("the matrix is not invertible")
}

/// Gaussian elimination that pivots on the first largest element of each column.
pub(crate) struct Lu<F: Scalar> {
    /// The upper factor, over the lower one without its diagonal of ones.
    factors: DMatrix<F>,
    /// The row of the matrix that each row of the product is.
    rows: Vec<usize>,
    is_odd: bool,
}

impl<F: Scalar> Lu<F> {
    pub(crate) fn new(mut factors: DMatrix<F>) -> Self {
        let size = factors.nrows();
        let (mut rows, mut is_odd): (Vec<_>, _) = ((0..size).collect(), false);
        for step in 0..size {
            let weight = |row: usize| factors[(row, step)].modulus();
            let best = (step..size).fold(step, |best, row| if weight(row) > weight(best) { row } else { best });
            factors.swap_rows(step, best);
            rows.swap(step, best);
            is_odd ^= best != step;
            let pivot = factors[(step, step)];
            if !pivot.is_zero() {
                let (done, rest) = factors.as_mut_slice().split_at_mut((step + 1) * size);
                let multipliers = &mut done[step * size + step + 1..];
                multipliers.iter_mut().for_each(|value| *value /= pivot);
                for column in rest.chunks_mut(size) {
                    let above = column[step];
                    column[step + 1..].iter_mut().zip(&*multipliers).for_each(|(value, &m)| *value -= m * above);
                }
            }
        }
        Self { factors, rows, is_odd }
    }

    fn ensure_invertible(&self) -> Result<()> {
        if self.factors.diagonal().iter().all(|pivot| pivot.modulus() > 0.0) { Ok(()) } else { Err(singular()) }
    }

    pub(crate) fn solve(&self, right: &DMatrix<F>) -> Result<DMatrix<F>> {
        self.ensure_invertible()?;
        let mut solution = right.select_rows(&self.rows);
        self.factors.solve_lower_triangular_with_diag_mut(&mut solution, F::one());
        self.factors.solve_upper_triangular_mut(&mut solution);
        Ok(solution)
    }

    /// The determinant's sign, and the logarithm of its size, which cannot overflow.
    fn log_determinant(&self) -> (F, f64) {
        let start = (F::from_real(if self.is_odd { -1.0 } else { 1.0 }), 0.0);
        let include =
            |(sign, log): (F, f64), &pivot: &F| (sign * pivot.unscale(pivot.modulus()), log + pivot.modulus().ln());
        match self.factors.diagonal().iter().fold(start, include) {
            (sign, log) if log.is_finite() => (sign, log),
            (_, log) => (F::zero(), if log > 0.0 { log } else { f64::NEG_INFINITY }),
        }
    }
}

fn lu<F: Scalar>(_: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    let lu = Lu::new(x.remove(0));
    lu.ensure_invertible()?;
    let rows = DMatrix::from_fn(1, lu.rows.len(), |_, index| F::from_real(lu.rows[index] as f64));
    Ok(vec![lu.factors, rows])
}

fn determinant<F: Scalar>(_: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    let (sign, log) = Lu::new(x.remove(0)).log_determinant();
    Ok(vec![DMatrix::from_element(1, 1, sign.scale(log.exp()))])
}

fn log_determinant<F: Scalar>(_: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    let (sign, log) = Lu::new(x.remove(0)).log_determinant();
    Ok([sign, F::from_real(log)].map(|value| DMatrix::from_element(1, 1, value)).into())
}

/// Multiplies the rows from `first` on by `I - weight * v * v^H`.
fn reflect<F: Scalar>(x: &mut DMatrix<F>, first: usize, v: &DVector<F>, weight: F) {
    let rows = x.nrows();
    for column in x.as_mut_slice().chunks_mut(rows) {
        let part = &mut column[first..];
        let share = weight * part.iter().zip(v.as_slice()).fold(F::zero(), |sum, (&x, v)| sum + v.conjugate() * x);
        part.iter_mut().zip(v.as_slice()).for_each(|(x, &v)| *x -= share * v);
    }
}

/// The first `width` columns of Q and rows of R, by Householder reflections with LAPACK's signs.
pub(crate) fn qr<F: Scalar>(mut x: DMatrix<F>, width: usize) -> [DMatrix<F>; 2] {
    let (rows, mut reflections) = (x.nrows(), Vec::new());
    for step in 0..rows.min(x.ncols()) {
        let mut v = DVector::from_column_slice(&x.as_slice()[step * rows..][step..rows]);
        let head = v[0];
        if head.imaginary() != 0.0 || v.iter().skip(1).any(|value| !value.is_zero()) {
            let diagonal = F::from_real(if head.real() >= 0.0 { -v.norm() } else { v.norm() });
            v /= head - diagonal;
            v[0] = F::one();
            let weight = (diagonal - head) / diagonal;
            reflect(&mut x, step, &v, weight.conjugate());
            reflections.push((step, v, weight));
        }
    }
    let mut q = DMatrix::identity(rows, width);
    reflections.iter().rev().for_each(|(step, v, weight)| reflect(&mut q, *step, v, *weight));
    [q, DMatrix::from_fn(width, x.ncols(), |row, column| if row <= column { x[(row, column)] } else { F::zero() })]
}
