//! Singular values and eigenvalues. The vectors are unique only up to sign or phase.

use nalgebra::DMatrix;
use tensorferry_ops_api::prelude::*;

use crate::batch::{Matrices, batched, order, smaller};
use crate::factor::qr;
use crate::precision::Scalar;

pub(crate) fn register(r: &mut Registry) {
    batched!(r, "Svd BatchSvd", 1, svd_sizes, svd);
    batched!(
        r,
        "SelfAdjointEigV2 BatchSelfAdjointEigV2",
        1,
        |node, x| {
            let order = order(&x[0])?;
            Ok(vec![Some(vec![order.clone()]), node.attr::<bool>("compute_v")?.then(|| vec![order; 2])])
        },
        |_, mut x| Ok(eigen(x.remove(0))?.into())
    );
    // The first version stacks the values on the matrix of vectors.
    batched!(
        r,
        "SelfAdjointEig BatchSelfAdjointEig",
        1,
        |_, x| order(&x[0]).map(|order| vec![Some(vec![order.map(|size| size.checked_add(1)), order])]),
        |_, mut x| {
            let [values, vectors] = eigen(x.remove(0))?;
            let size = values.len();
            let element = |row, column| if row == 0 { values[column] } else { vectors[(row - 1, column)] };
            Ok(vec![DMatrix::from_fn(size + 1, size, element)])
        }
    );
}

/// Far more sweeps than the iterations need, which is a few for each value.
pub(crate) fn max_sweeps<F>(x: &DMatrix<F>) -> usize {
    1000 + 100 * x.nrows().min(x.ncols())
}

pub(crate) fn is_finite<F: Scalar>(x: &DMatrix<F>) -> bool {
    x.iter().all(|value| value.is_finite())
}

fn row_of<F: Scalar>(values: &[f64]) -> DMatrix<F> {
    DMatrix::from_fn(1, values.len(), |_, index| F::from_real(values[index]))
}

/// The thin decomposition, with falling values. Without finite elements, all of it is NaN.
pub(crate) struct Svd<F: Scalar> {
    pub(crate) values: Vec<f64>,
    pub(crate) u: DMatrix<F>,
    pub(crate) v: DMatrix<F>,
}

impl<F: Scalar> Svd<F> {
    pub(crate) fn new(x: DMatrix<F>, with_vectors: bool) -> Result<Self> {
        let (rank, sweeps) = (x.nrows().min(x.ncols()), max_sweeps(&x));
        let unknown = |rows| DMatrix::from_element(rows, rank, F::from_real(f64::NAN));
        if rank == 0 || !is_finite(&x) {
            return Ok(Self { values: vec![f64::NAN; rank], u: unknown(x.nrows()), v: unknown(x.ncols()) });
        }
        let parts = x.try_svd(with_vectors, with_vectors, 5.0 * f64::EPSILON, sweeps);
        let parts = parts.ok_or_else(|| error!("the singular value decomposition did not converge"))?;
        Ok(Self {
            values: parts.singular_values.as_slice().to_vec(),
            u: parts.u.unwrap_or_else(|| unknown(0)),
            v: parts.v_t.map_or_else(|| unknown(0), |rows| rows.adjoint()),
        })
    }
}

fn svd_sizes(node: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    let (rank, full, wanted) = (smaller(&inputs[0]), node.attr("full_matrices")?, node.attr::<bool>("compute_uv")?);
    let [u, v] =
        inputs[0].clone().map(|size| wanted.then(|| vec![size.clone(), if full { size } else { rank.clone() }]));
    Ok(vec![Some(vec![rank]), u, v])
}

fn svd<F: Scalar>(cx: &Cpu, mut x: Matrices<F>) -> Result<Matrices<F>> {
    let Svd { values, u, v } = Svd::new(x.remove(0), cx.attr("compute_uv")?)?;
    let [u, v] = if cx.attr("full_matrices")? && cx.attr("compute_uv")? { [u, v].map(completed) } else { [u, v] };
    Ok(vec![row_of(&values), u, v])
}

/// Orthonormal columns, followed by more until they are a basis.
fn completed<F: Scalar>(columns: DMatrix<F>) -> DMatrix<F> {
    let [mut basis, _] = qr(columns.clone(), columns.nrows());
    basis.as_mut_slice()[..columns.len()].copy_from_slice(columns.as_slice());
    basis
}

/// The rising eigenvalues of a self-adjoint matrix, of which the lower triangle is read, and their vectors.
fn eigen<F: Scalar>(x: DMatrix<F>) -> Result<[DMatrix<F>; 2]> {
    let (x, sweeps) = (x.lower_triangle(), max_sweeps(&x));
    ensure!(is_finite(&x), "the matrix has elements that are not finite");
    let parts =
        x.try_symmetric_eigen(f64::EPSILON, sweeps).ok_or_else(|| error!("the eigenvalues did not converge"))?;
    let mut pairs: Vec<_> = parts.eigenvalues.iter().copied().enumerate().collect();
    pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (columns, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    Ok([row_of(&values), parts.eigenvectors.select_columns(&columns)])
}
