//! Applying a function of matrices to each entry of a batch.

use nalgebra::DMatrix;
use tensorferry_ops_api::prelude::*;

use crate::precision::{Scalar, read, write};

pub(crate) type Matrices<F> = Vec<DMatrix<F>>;

/// From one matrix of each input, gives one of each output that is not left out, with its elements in row-major
/// order. It is called only if there is something to compute.
pub(crate) type Compute<F> = fn(&Cpu, Matrices<F>) -> Result<Matrices<F>>;

/// From the sizes of the inputs' matrices, gives each output's shape for one entry. `None` leaves it out.
pub(crate) type Sizes = fn(&Node, &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>>;

#[derive(Clone, Copy)]
pub(crate) struct Batched {
    /// The count of leading inputs that are batches of matrices.
    pub(crate) inputs: usize,
    pub(crate) sizes: Sizes,
    pub(crate) real: Compute<f64>,
    pub(crate) complex: Compute<Complex64>,
}

/// `batched!(r, "MatrixInverse", 1, square, inverse)`: the names, the count of inputs, their [`Sizes`] and a
/// generic [`Compute`].
macro_rules! batched {
    ($r:expr, $names:expr, $inputs:expr, $sizes:expr, $compute:expr) => {
        $r.add($names, |_| {
            Ok($crate::batch::Batched { inputs: $inputs, sizes: $sizes, real: $compute, complex: $compute })
        })
    };
}
pub(crate) use batched;

/// The better known of two sizes, unless they are known to differ.
pub(crate) fn agree(a: &Dim, b: &Dim, what: &str) -> Result<Dim> {
    ensure!(a == b || a.value().is_none() || b.value().is_none(), "{what}, but the sizes are {a:?} and {b:?}");
    Ok(a.merge(b))
}

pub(crate) fn order([rows, columns]: &[Dim; 2]) -> Result<Dim> {
    agree(rows, columns, "the matrix must be square")
}

pub(crate) fn smaller([rows, columns]: &[Dim; 2]) -> Dim {
    if rows == columns { rows.clone() } else { rows.map(|rows| Some(rows.min(columns.size()?))) }
}

/// A square matrix from a square one.
pub(crate) fn square(_: &Node, inputs: &[[Dim; 2]]) -> Result<Vec<Option<Vec<Dim>>>> {
    Ok(vec![Some(vec![order(&inputs[0])?; 2])])
}

impl Batched {
    fn run<F: Scalar>(&self, cx: &Cpu, compute: Compute<F>) -> Result<Outputs> {
        let inputs = &cx.inputs()[..self.inputs];
        let split = inputs.iter().map(|x| {
            x.shape().split_last_chunk::<2>().ok_or_else(|| error!("shape {} is not a batch of matrices", x.shape()))
        });
        let (batches, sizes): (Vec<&[usize]>, Vec<&[usize; 2]>) = split.collect::<Result<_>>()?;
        if let Some(odd) = batches.iter().find(|batch| **batch != batches[0]) {
            bail!("the inputs must have one batch shape, but have {:?} and {odd:?}", batches[0]);
        }
        let dims: Vec<_> = sizes.iter().map(|size| size.map(Dim::from)).collect();
        let whole = |entry: Vec<Dim>| batches[0].iter().copied().chain(entry.iter().filter_map(Dim::size)).collect();
        let shapes: Vec<Option<Shape>> =
            (self.sizes)(cx.node, &dims)?.into_iter().map(|entry| entry.map(whole)).collect();
        let room = |shape: &Shape| vec_with_capacity::<F>(shape.checked_elements()?);
        let mut results = shapes.iter().flatten().map(room).collect::<Result<Vec<_>>>()?;

        let values = inputs.iter().map(read::<F>).collect::<Result<Vec<_>>>()?;
        let has_work = shapes.iter().flatten().any(|shape| shape.elements() > 0);
        for entry in (0..batches[0].iter().product()).take_while(|_| has_work) {
            cx.host.interrupt().check()?;
            let matrix = |(values, &&[rows, columns]): (&Vec<F>, &&[usize; 2])| {
                DMatrix::from_row_slice(rows, columns, &values[entry * rows * columns..][..rows * columns])
            };
            let computed = compute(cx, values.iter().zip(&sizes).map(matrix).collect());
            let computed = if batches[0].is_empty() {
                computed
            } else {
                computed.context(|| format!("matrix {entry} of the batch"))
            };
            for (result, matrix) in results.iter_mut().zip(computed?) {
                result.extend(matrix.transpose().iter());
            }
        }
        let mut results = results.into_iter();
        let ports = cx.node.output_ports()?;
        let output = |(shape, dtype)| match shape {
            Some(shape) => write(dtype, shape, &results.next().unwrap_or_default()),
            None => Tensor::zeros(dtype, []),
        };
        shapes.into_iter().zip(ports.iter().map(|port| port.dtype)).map(output).collect()
    }
}

impl Op for Batched {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let split = cx.inputs()[..self.inputs].iter().map(|x| x.dims()?.split_last_chunk::<2>());
        let Some(split) = split.collect::<Option<Vec<_>>>() else { return Ok(()) };
        let sizes: Vec<_> = split.iter().map(|(_, sizes)| (*sizes).clone()).collect();
        for (output, entry) in (self.sizes)(cx.node, &sizes)?.into_iter().enumerate() {
            cx.set_shape(output, entry.map(|entry| [split[0].0, &entry].concat()))?;
        }
        Ok(())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        if cx.input(0).dtype().is_complex() { self.run(cx, self.complex) } else { self.run(cx, self.real) }
    }
}
