//! Ops that read a tensor's shape, or compute with shapes.

use tensorferry_ops_api::prelude::*;

use crate::inputs::vector;

pub(crate) fn register(r: &mut Registry) {
    r.add("Shape ShapeN", |node| Ok(ShapeOf { dtype: node.attr("out_type")? }));
    r.pure("Size", infer_size, |cx| one(Tensor::from_i64s(cx.attr("out_type")?, [], &[cx.input(0).len() as i64])?));
    r.pure("Rank", infer_rank, |cx| one(Tensor::scalar(cx.input(0).rank() as i32)));
    r.pure("BroadcastArgs", infer_broadcast_args, broadcast_args);
    r.pure("BroadcastGradientArgs", infer_vectors, broadcast_gradient_args);
    r.pure("UnravelIndex", infer_unravel_index, unravel_index);
}

struct ShapeOf {
    dtype: DType,
}

impl Op for ShapeOf {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.inputs().iter().enumerate().try_for_each(|(index, input)| match input.dims() {
            Some(dims) => cx.set_elements(index, [dims.len()], dims.to_vec()),
            None => cx.set_shape(index, vec![Dim::unknown()]),
        })
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        cx.inputs().iter().map(|x| Tensor::from_i64s(self.dtype, [x.rank()], &x.shape().to_signed())).collect()
    }
}

fn infer_size(cx: &mut Infer) -> Result<()> {
    cx.set_elements(0, [], vec![cx.input(0).dims().map_or_else(Dim::unknown, Dim::product)])
}

fn infer_rank(cx: &mut Infer) -> Result<()> {
    cx.set_elements(0, [], vec![cx.input(0).rank().into()])
}

fn infer_vectors(cx: &mut Infer) -> Result<()> {
    (0..cx.outputs().len()).try_for_each(|output| cx.set_shape(output, vec![Dim::unknown()]))
}

fn infer_broadcast_args(cx: &mut Infer) -> Result<()> {
    let Some((a, b)) = cx.input(0).as_shape().zip(cx.input(1).as_shape()) else { return infer_vectors(cx) };
    let dims = shapes::broadcast_dims(&a, &b);
    cx.set_elements(0, [dims.len()], dims)
}

fn broadcast_args(cx: &mut Cpu) -> Result<Outputs> {
    let [a, b] = cx.args();
    let joint = a.to_shape()?.broadcast(&b.to_shape()?)?;
    one(Tensor::from_i64s(a.dtype(), [joint.rank()], &joint.to_signed())?)
}

/// The axes to sum for each operand. Unless the shapes are equal, axes of size 1 in both count too.
fn broadcast_gradient_args(cx: &mut Cpu) -> Result<Outputs> {
    let (a, b) = (cx.input(0).to_shape()?, cx.input(1).to_shape()?);
    let rank = a.broadcast(&b)?.rank();
    let axes = |shape: &Shape| {
        let missing = rank - shape.rank();
        let summed = |&axis: &usize| a != b && (axis < missing || shape[axis - missing] == 1);
        let axes: Vec<i64> = (0..rank).filter(summed).map(|axis| axis as i64).collect();
        Tensor::from_i64s(cx.input(0).dtype(), [axes.len()], &axes)
    };
    Ok(smallvec![axes(&a)?, axes(&b)?])
}

fn infer_unravel_index(cx: &mut Infer) -> Result<()> {
    let rank = cx.input(1).dims_of_rank::<1>();
    cx.set_shape(0, cx.input(0).dims().map(|dims| [&rank, dims].concat()))
}

fn unravel_index(cx: &mut Cpu) -> Result<Outputs> {
    let [indices, dims] = cx.args();
    let dims = dims.to_shape()?;
    let flat = vector(indices, "indices")?;
    if let Some(outside) = flat.iter().find(|&&index| index as u64 >= dims.elements() as u64) {
        bail!("index {outside} is outside shape {dims}");
    }
    let mut values = vec_with_capacity(dims.rank() * flat.len())?;
    for (&size, &stride) in dims.iter().zip(dims.strides().iter()) {
        values.extend(flat.iter().map(|index| index / stride as i64 % size as i64));
    }
    let mut shape = indices.shape().clone();
    shape.insert(0, dims.rank());
    one(Tensor::from_i64s(indices.dtype(), shape, &values)?)
}
