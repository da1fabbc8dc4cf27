//! Linear systems and least squares.

use nalgebra::DMatrix;
use tensorferry_ops_api::prelude::*;

use crate::batch::{Matrices, agree, batched, order, square};
use crate::factor::{Lu, cholesky, singular};
use crate::precision::Scalar;
use crate::spectral::Svd;

pub(crate) fn register(r: &mut Registry) {
    batched!(r, "MatrixInverse BatchMatrixInverse", 1, square, inverse);
    batched!(r, "MatrixSolve BatchMatrixSolve", 2, square_system, solve);
    batched!(r, "MatrixTriangularSolve BatchMatrixTriangularSolve", 2, square_system, solve_triangular);
    batched!(r, "MatrixSolveLs BatchMatrixSolveLs", 2, system, least_squares);
}

fn system(_: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    agree(&inputs[0][0], &inputs[1][0], "the matrix and the right-hand side must have as many rows")?;
    Ok(vec![Some(vec![inputs[0][1].clone(), inputs[1][1].clone()])])
}

fn square_system(node: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    order(&inputs[0])?;
    system(node, inputs)
}

fn oriented<F: Scalar>(cx: &Cpu, matrix: DMatrix<F>) -> Result<DMatrix<F>> {
    Ok(if cx.attr("adjoint")? { matrix.adjoint() } else { matrix })
}

fn inverse<F: Scalar>(cx: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    x.push(DMatrix::identity(x[0].nrows(), x[0].nrows()));
    solve(cx, x)
}

fn solve<F: Scalar>(cx: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    Ok(vec![Lu::new(oriented(cx, x.remove(0))?).solve(&x[0])?])
}

fn solve_triangular<F: Scalar>(cx: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    let matrix = oriented(cx, x.remove(0))?;
    let is_lower = cx.attr::<bool>("lower")? != cx.attr::<bool>("adjoint")?;
    let solution = if is_lower { matrix.solve_lower_triangular(&x[0]) } else { matrix.solve_upper_triangular(&x[0]) };
    Ok(vec![solution.ok_or_else(singular)?])
}

/// The fast way solves the regularised normal equations. The other finds the shortest solution, whatever the rank.
fn least_squares<F: Scalar>(cx: &Cpu, x: Matrices<F>) -> Result<Matrices<F>> {
    let (matrix, right, ridge) = (&x[0], &x[1], cx.input(2).to_f64()?);
    ensure!(ridge >= 0.0, "l2_regularizer must not be negative, but is {ridge}");
    if matrix.is_empty() {
        return Ok(vec![DMatrix::zeros(matrix.ncols(), right.ncols())]);
    }
    if !cx.attr::<bool>("fast")? {
        let Svd { values, u, v } = Svd::new(matrix.clone(), true)?;
        let is_double = matches!(cx.input(0).dtype(), DType::F64 | DType::C128);
        let noise = values[0] * values.len() as f64 * if is_double { f64::EPSILON } else { f32::EPSILON.into() };
        let mut inner = u.adjoint() * right;
        for (mut row, &value) in inner.row_iter_mut().zip(&values) {
            row *= F::from_real(if value <= noise { 0.0 } else { value.recip() });
        }
        return Ok(vec![v * inner]);
    }
    let normal = |gram: DMatrix<F>, right: &DMatrix<F>| {
        let lower = cholesky(DMatrix::from_diagonal_element(gram.nrows(), gram.nrows(), F::from_real(ridge)) + gram)
            .map_err(|error| error.hint("set fast=False or a larger l2_regularizer for a matrix without full rank"))?;
        lower
            .solve_lower_triangular(right)
            .and_then(|half| lower.adjoint().solve_upper_triangular(&half))
            .ok_or_else(singular)
    };
    let adjoint = matrix.adjoint();
    Ok(vec![if matrix.nrows() >= matrix.ncols() {
        normal(&adjoint * matrix, &(&adjoint * right))?
    } else {
        &adjoint * normal(matrix * &adjoint, right)?
    }])
}
