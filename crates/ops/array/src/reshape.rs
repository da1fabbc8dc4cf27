//! Ops that keep a tensor's bytes and change how they are read.

use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, known_axis, merged, quotient, unknown_dims};
use crate::inputs::{first_only, reshape_like, vector};

pub(crate) fn register(r: &mut Registry) {
    r.add("Reshape", |_| Ok(Reshape));
    r.add("ExpandDims", |_| Ok(ExpandDims));
    r.add("Squeeze", |node| Ok(Squeeze { axes: node.attr("squeeze_dims")? }));
    r.add("EnsureShape", |node| Ok(EnsureShape { shape: node.attr("shape")? }));
    r.pure("Bitcast", infer_bitcast, bitcast);
}

fn reshape_back(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let dy = cx.dy(b, 0)?;
    first_only(cx, reshape_like(b, dy, cx.inputs[0])?)
}

/// Gives the output the input's elements in the shape `dims`.
fn set_reshaped(cx: &mut Infer, dims: Vec<Dim>) -> Result<()> {
    let shape: Option<Shape> = dims.iter().map(Dim::size).collect();
    match shape.zip(cx.input(0).elements()) {
        Some((shape, elements)) if shape.elements() == elements.len() => cx.set_elements(0, shape, elements),
        _ => cx.set_shape(0, dims),
    }
}

struct Reshape;

impl Op for Reshape {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(1).elements() else { return Ok(()) };
        let total = cx.input(0).dims().map_or_else(Dim::unknown, Dim::product);
        let left_for = |axis: usize| quotient(&total, &Dim::product(dims[..axis].iter().chain(&dims[axis + 1..])));
        let open: Vec<usize> = (0..dims.len()).filter(|&axis| dims[axis].size().is_none()).collect();
        let wild: Vec<usize> = open.iter().copied().filter(|&axis| dims[axis].value().is_some()).collect();
        match (&wild[..], &open[..]) {
            (&[axis], _) => dims[axis] = left_for(axis),
            ([], &[axis]) => dims[axis] = dims[axis].merge(&left_for(axis)),
            _ => wild.iter().for_each(|&axis| dims[axis] = Dim::unknown()),
        }
        set_reshaped(cx, dims)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        reshape_back(b, cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let shape = resolve_shape(cx.input(0).shape(), vector(cx.input(1), "shape")?)?;
        one(cx.take(0).reshape(shape)?)
    }
}

/// The shape that `sizes` asks of a tensor, with its -1 filled in.
pub(crate) fn resolve_shape(from: &Shape, mut sizes: Vec<i64>) -> Result<Shape> {
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        let others: Vec<i64> = [&sizes[..open], &sizes[open + 1..]].concat();
        ensure!(!others.contains(&-1), "only one size of {sizes:?} may be -1");
        let others = Shape::from_signed(&others)?;
        // Empty axes cancel each other.
        let count = |shape: &Shape| shape.iter().filter(|&&size| size != 0 || !others.contains(&0)).product::<usize>();
        let (total, rest) = (count(from), count(&others));
        ensure!(total % rest == 0 || from.contains(&0), "cannot reshape a tensor of shape {from} to {sizes:?}");
        sizes[open] = (total / rest) as i64;
    }
    Shape::from_signed(&sizes)
}

struct ExpandDims;

impl Op for ExpandDims {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
        let rank = dims.len() + 1;
        let Some(axis) = known_axis(cx.input(1), rank) else { return cx.set_shape(0, unknown_dims(rank)) };
        dims.insert(axis, 1i64.into());
        set_reshaped(cx, dims)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        reshape_back(b, cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let mut shape = cx.input(0).shape().clone();
        shape.insert(normalize_axis(cx.input(1).to_i64()?, shape.rank() + 1)?, 1);
        one(cx.take(0).reshape(shape)?)
    }
}

struct Squeeze {
    /// Empty for every axis of size 1.
    axes: Vec<i64>,
}

impl Squeeze {
    fn named_axes(&self, rank: usize) -> Result<Shape> {
        self.axes.iter().map(|&axis| normalize_axis(axis, rank)).collect()
    }
}

impl Op for Squeeze {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(dims) = cx.input(0).dims() else { return Ok(()) };
        let named = self.named_axes(dims.len())?;
        // A size that is not known may be 1.
        if named.is_empty() && dims.iter().any(|dim| dim.value().is_none()) {
            return Ok(());
        }
        let kept = |axis: &usize| if named.is_empty() { !dims[*axis].is(1) } else { !named.contains(axis) };
        set_reshaped(cx, (0..dims.len()).filter(kept).map(|axis| dims[axis].clone()).collect())
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        reshape_back(b, cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let from = cx.input(0).shape();
        let named = self.named_axes(from.rank())?;
        if let Some(axis) = named.iter().find(|&&axis| from[axis] != 1) {
            bail!("cannot squeeze axis {axis} of shape {from}: its size is not 1");
        }
        let kept = |axis: &usize| if named.is_empty() { from[*axis] != 1 } else { !named.contains(axis) };
        let shape: Shape = (0..from.rank()).filter(kept).map(|axis| from[axis]).collect();
        one(cx.take(0).reshape(shape)?)
    }
}

struct EnsureShape {
    shape: PartialShape,
}

impl Op for EnsureShape {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let input = cx.input(0);
        cx.set_shape(0, merged([input, &Fact::declared(input.dtype, &self.shape)]))?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok(cx.grads.to_vec())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let shape = cx.input(0).shape();
        ensure!(self.shape.admits(shape), "shape {shape} is not the expected {}", self.shape);
        one(cx.take(0))
    }
}

fn element_sizes(from: DType, to: DType) -> Result<(usize, usize)> {
    let sizes = from.size().zip(to.size()).filter(|_| to != DType::Bool);
    sizes.ok_or_else(|| error!(Unimplemented, "a bitcast from {from} to {to} is unsupported"))
}

fn infer_bitcast(cx: &mut Infer) -> Result<()> {
    let (from, to) = element_sizes(cx.input(0).dtype, cx.attr("type")?)?;
    let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
    if from > to {
        dims.push((from / to).into());
    } else if from < to {
        dims.pop();
    }
    cx.set_shape(0, dims)
}

/// An element becomes a last axis of narrower ones, or the other way round.
fn bitcast(cx: &mut Cpu) -> Result<Outputs> {
    let (x, dtype) = (cx.take(0), cx.attr("type")?);
    let (from, to) = element_sizes(x.dtype(), dtype)?;
    let mut shape = x.shape().clone();
    if from == to {
        return one(x.reinterpret(dtype)?);
    } else if from > to {
        shape.push(from / to);
    } else {
        let parts = to / from;
        ensure!(shape.last() == Some(&parts), "to make {dtype} of {}, shape {shape} must end in {parts}", x.dtype());
        shape.remove(shape.rank() - 1);
    }
    let mut result = Tensor::zeros(dtype, shape)?;
    result.as_bytes_mut()?.copy_from_slice(x.as_bytes()?);
    one(result)
}
