//! The square root, logarithm and exponential of a matrix.

use nalgebra::DMatrix;
use tensorferry_ops_api::prelude::*;

use crate::batch::{Matrices, batched, square};
use crate::precision::Scalar;
use crate::spectral::{is_finite, max_sweeps};

type Complex = DMatrix<Complex64>;

pub(crate) fn register(r: &mut Registry) {
    batched!(r, "MatrixSquareRoot", 1, square, |_, x| as_complex(&x[0], |x| through_schur(x, triangular_root)));
    batched!(r, "MatrixLogarithm", 1, square, |_, x| as_complex(&x[0], |x| through_schur(x, triangular_logarithm)));
    batched!(r, "MatrixExponential", 1, square, |_, x| as_complex(&x[0], |x| Ok(exponential(x))));
}

/// A real matrix whose result is not real gives NaN, and so does any matrix that is not finite.
fn as_complex<F: Scalar>(x: &DMatrix<F>, f: fn(Complex) -> Result<Complex>) -> Result<Matrices<F>> {
    let nan = || vec![x.map(|_| F::from_real(f64::NAN))];
    if !is_finite(x) {
        return Ok(nan());
    }
    let result = f(x.map(F::to_complex))?;
    let kept = result.map(F::from_complex);
    Ok(if (kept.map(F::to_complex) - &result).norm() > 1e-6 * result.norm() { nan() } else { vec![kept] })
}

/// Applies a function of upper triangular matrices to a general one.
fn through_schur(x: Complex, f: fn(Complex) -> Complex) -> Result<Complex> {
    if x == x.upper_triangle() {
        return Ok(f(x));
    }
    // Plain shifts stall on a few very regular matrices, such as cyclic permutations, but not in another basis.
    let size = x.nrows();
    let [skewed, _] =
        crate::factor::qr(Complex::from_fn(size, size, |i, j| Complex64::cis(((i + 1) * (j + 2)).pow(2) as f64)), size);
    let attempt = |basis: Complex| {
        let (q, t) = (basis.adjoint() * &x * &basis).try_schur(f64::EPSILON, max_sweeps(&x))?.unpack();
        Some((basis * q, t))
    };
    let found = attempt(Complex::identity(size, size)).or_else(|| attempt(skewed));
    let (q, t) = found.ok_or_else(|| error!("the Schur decomposition did not converge"))?;
    Ok(&q * f(t.upper_triangle()) * q.adjoint())
}

/// Björck and Hammarling (1983).
fn triangular_root(mut t: Complex) -> Complex {
    for j in 0..t.ncols() {
        t[(j, j)] = t[(j, j)].sqrt();
        for i in (0..j).rev() {
            let rest = t[(i, j)] - (i + 1..j).map(|k| t[(i, k)] * t[(k, j)]).sum::<Complex64>();
            t[(i, j)] = if rest == Complex64::ZERO { rest } else { rest / (t[(i, i)] + t[(j, j)]) };
        }
    }
    t
}

/// Enough terms of either series for a matrix whose norm is at most [`SMALL`].
const TERMS: u32 = 18;
const SMALL: f64 = 0.125;

/// Takes roots until the series of `log(1 + x)` converges fast.
fn triangular_logarithm(mut t: Complex) -> Complex {
    let (identity, mut scale) = (Complex::identity(t.nrows(), t.ncols()), 1f64);
    while (&t - &identity).norm() > SMALL && scale.is_finite() {
        (t, scale) = (triangular_root(t), scale * 2.0);
    }
    let x = t - &identity;
    let term = |k: u32| &identity * Complex64::from(f64::from(k).recip());
    &x * (1..TERMS).rev().fold(term(TERMS), |sum, k| term(k) - &x * sum) * Complex64::from(scale)
}

/// Halves the matrix until its Taylor series converges fast, and squares the sum as often.
fn exponential(x: Complex) -> Complex {
    let identity = Complex::identity(x.nrows(), x.ncols());
    let halvings = (x.norm() / SMALL).log2().ceil().clamp(0.0, f64::MAX_EXP.into());
    let x = x * Complex64::from((-halvings).exp2());
    let sum =
        (1..TERMS).rev().fold(identity.clone(), |sum, k| &identity + &x * sum * Complex64::from(f64::from(k).recip()));
    (0..halvings as u32).fold(sum, |power, _| &power * &power)
}
