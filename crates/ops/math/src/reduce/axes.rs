//! `Sum` and its relatives.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use super::fold::{Fold, Number, dispatch_number};
use crate::cast::{cast, widened};
use crate::formula::{Expr, Formula};

pub(super) fn register(r: &mut Registry) {
    for (names, kind) in [
        ("Sum", Kind::Plain(Fold::Sum)),
        ("Prod", Kind::Plain(Fold::Prod)),
        ("Max Any", Kind::Plain(Fold::Max)),
        ("Min All", Kind::Plain(Fold::Min)),
        ("Mean", Kind::Mean),
        ("EuclideanNorm", Kind::Norm),
    ] {
        r.add(names, move |node| Ok(Reduce { kind, keep_dims: node.attr("keep_dims")? }));
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Plain(Fold),
    Mean,
    Norm,
}

struct Reduce {
    kind: Kind,
    keep_dims: bool,
}

/// Which axes are reduced. An axis may be listed twice.
fn mask(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut reduced = vec![false; rank];
    for &axis in axes {
        reduced[normalize_axis(axis, rank)?] = true;
    }
    Ok(reduced)
}

impl Reduce {
    fn output_sizes<D: Clone>(&self, sizes: &[D], reduced: &[bool], unit: D) -> Vec<D> {
        let size =
            |(size, &reduced): (&D, _)| if reduced { self.keep_dims.then(|| unit.clone()) } else { Some(size.clone()) };
        sizes.iter().zip(reduced).filter_map(size).collect()
    }

    /// The result of reducing all of a short integer tensor, such as a shape.
    fn total(&self, x: &Fact) -> Option<Dim> {
        let elements = x.elements().filter(|_| matches!(x.dtype, DType::I32 | DType::I64))?;
        match self.kind {
            Kind::Plain(Fold::Prod) => Some(Dim::product(&elements)),
            Kind::Plain(Fold::Sum) => Some(elements.iter().fold(Dim::from(0i64), |sum, element| sum.plus(element))),
            Kind::Plain(_) => elements.first().filter(|&first| elements.iter().all(|other| other == first)).cloned(),
            _ => None,
        }
    }
}

impl Op for Reduce {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (x, axes) = (cx.input(0), cx.input(1));
        let Some(dims) = x.dims() else { return Ok(()) };
        let Some(axes) = axes.ints() else {
            let rank = match axes.known_shape().map(|shape| shape.elements()) {
                _ if self.keep_dims => Some(dims.len()),
                Some(count @ (0 | 1)) => dims.len().checked_sub(count),
                _ => None,
            };
            return cx.set_shape(0, rank.map(|rank| (0..rank).map(|_| Dim::unknown()).collect()));
        };
        let reduced = mask(&axes, dims.len())?;
        let shape = self.output_sizes(dims, &reduced, Dim::from(1i64));
        match self.total(x).filter(|_| !reduced.contains(&false)) {
            Some(total) => cx.set_elements(0, vec![1; shape.len()], vec![total]),
            None => cx.set_shape(0, shape),
        }
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        let formula = Formula::new(b);
        let [x, axes, y, dy] = [cx.inputs[0], cx.inputs[1], cx.outputs[0], dy].map(|value| formula.of(value));
        let dtype = x.dtype();
        if !dtype.is_float() && !dtype.is_complex() {
            return formula.finish(&[], 2);
        }
        let shape = x.apply("Shape");
        let kept = (!self.keep_dims).then(|| kept_shape(shape, x.apply("Rank"), axes));
        let [y, dy] = [y, dy].map(|reduced| kept.map_or(reduced, |kept| reduced.with("Reshape", kept)));
        let along = |op, values| Expr::call(values, op, &[axes], &[("keep_dims", true.into())]);
        let dx = match self.kind {
            Kind::Plain(Fold::Sum) => dy.with("BroadcastTo", shape),
            Kind::Mean => {
                let [all, left] = [x, y].map(|tensor| tensor.apply("Size"));
                let count = all.with("FloorDiv", left.with("Maximum", left.number(1.0)));
                (dy / count.cast(dtype)).with("BroadcastTo", shape)
            }
            Kind::Plain(Fold::Max | Fold::Min) => {
                let chosen = x.with("Equal", y).cast(dtype);
                chosen / along("Sum", chosen) * dy
            }
            Kind::Plain(Fold::Prod) => {
                // The product of the others: zero if a zero is among them, else without dividing by zero.
                let is_zero = x.with("Equal", x.number(0.0));
                let (zeros, safe) = (is_zero.cast(DType::I32), is_zero.select(x.number(1.0), x));
                dy * (along("Prod", safe) / safe).only_if(along("Sum", zeros).with("Equal", zeros)).conj()
            }
            Kind::Norm => x / y * dy,
        };
        formula.finish(&[Some(dx)], 2)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [x, axes] = cx.args();
        let reduced = mask(&axes.to_i64s()?, x.rank())?;
        let shape = Shape::from(self.output_sizes(x.shape(), &reduced, 1));
        let total = |fold, values: Tensor| dispatch_number!(values.dtype(), T => reduce::<T>(cx.pool(), fold, &values, x.dtype(), &reduced, &shape));
        let result = match self.kind {
            Kind::Plain(fold) => total(fold, widened(x)?)?,
            Kind::Mean => divided(total(Fold::Sum, widened(x)?)?, x.len() / shape.elements().max(1))?,
            Kind::Norm => {
                let mut sums = cast(total(Fold::Sum, squared_sizes(widened(x)?)?)?, DType::F64)?;
                sums.as_slice_mut::<f64>()?.iter_mut().for_each(|sum| *sum = sum.sqrt());
                sums
            }
        };
        one(cast(result, x.dtype())?)
    }
}

/// `shape` with ones at `axes`, all known only at run time.
fn kept_shape<'a>(shape: Expr<'a>, rank: Expr<'a>, axes: Expr<'a>) -> Expr<'a> {
    let (zero, unit) = (rank.number(0.0), rank.number(1.0));
    let column = rank.number(-1.0).call("Pack", &[unit], &[]);
    let listed = axes.cast(DType::I32).with("Reshape", column).with("FloorMod", rank.with("Maximum", unit));
    listed.with("Equal", zero.call("Range", &[rank, unit], &[])).with("Any", zero).select(unit, shape)
}

/// Reduces each run of neighbouring axes in turn, the innermost first.
fn reduce<T: Number>(
    pool: &Pool,
    fold: Fold,
    x: &Tensor,
    dtype: DType,
    reduced: &[bool],
    shape: &Shape,
) -> Result<Tensor> {
    let loops = fold.loops::<T>(dtype)?;
    if x.is_empty() {
        return Tensor::full(shape, loops.identity);
    }
    let axes: Vec<_> = x.shape().iter().zip(reduced).filter(|(size, _)| **size != 1).collect();
    let (values, mut totals, mut inner) = (x.as_slice::<T>()?, None::<Vec<T>>, 1);
    for run in axes.chunk_by(|a, b| a.1 == b.1).rev() {
        let length: usize = run.iter().map(|(size, _)| **size).product();
        if *run[0].1 {
            totals = Some(loops.reduce(pool, totals.as_deref().unwrap_or(values), length, inner));
        } else {
            inner *= length;
        }
    }
    totals.map_or_else(|| x.clone().reshape(shape), |totals| Tensor::from_vec(shape, totals))
}

/// The mean of nothing is NaN, or zero for integers.
fn divided(mut sums: Tensor, count: usize) -> Result<Tensor> {
    match sums.dtype() {
        DType::C128 => sums.as_slice_mut::<Complex64>()?.iter_mut().for_each(|sum| *sum /= count as f64),
        dtype if dtype.is_integer() && count == 0 => {}
        dtype => dispatch!(dtype, T in [float, i32, i64, u64] => {
            sums.as_slice_mut::<T>().map(|sums| sums.iter_mut().for_each(|sum| *sum /= count as T))
        })?,
    }
    Ok(sums)
}

fn squared_sizes(mut x: Tensor) -> Result<Tensor> {
    if x.dtype().is_complex() {
        return Tensor::from_vec(x.shape(), x.as_slice::<Complex64>()?.iter().map(Complex64::norm_sqr).collect());
    }
    dispatch_number!(x.dtype(), T => {
        x.as_slice_mut::<T>().map(|values| values.iter_mut().for_each(|value| *value = value.times(*value)))
    })?;
    Ok(x)
}
