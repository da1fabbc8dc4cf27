//! `BiasAdd` and its gradient.

use tensorferry_cpu::Real as _;
use tensorferry_ops_api::prelude::*;

use crate::differentiable::apply_alike;
use crate::layout::Layout;
use crate::numbers::{Real, cast, convert, expect_shape, in_precision, update};

pub(crate) fn register(registry: &mut Registry) {
    registry.add("BiasAdd BiasAddV1", |node| Ok(BiasAdd(Layout::of(node)?)));
    registry.add("BiasAddGrad", |node| Ok(BiasAddGrad(Layout::of(node)?)));
}

fn channels(layout: Layout, value: &Tensor) -> Result<usize> {
    ensure!(value.rank() >= 2, "the input must have rank 2 or more, but has shape {}", value.shape());
    Ok(value.shape()[layout.channel_axis(value.rank())])
}

/// Adds the rows of `from` to the rows of `to`, repeating whichever is shorter, for integers and complex numbers.
fn add_rows(to: Tensor, from: &Tensor) -> Result<Tensor> {
    fn add<T: Element + Copy>(mut to: Tensor, from: &Tensor, add: fn(T, T) -> T) -> Result<Tensor> {
        let (sums, terms) = (to.as_slice_mut::<T>()?, from.as_slice::<T>()?);
        let count = if sums.is_empty() || terms.is_empty() { 0 } else { sums.len().max(terms.len()) };
        (0..count).for_each(|i| sums[i % sums.len()] = add(sums[i % sums.len()], terms[i % terms.len()]));
        Ok(to)
    }
    match to.dtype().is_complex() {
        true => dispatch!(to.dtype(), T in [complex] => add::<T>(to, from, |a, b| a + b)),
        false => dispatch!(to.dtype(), T in [int] => add::<T>(to, from, T::wrapping_add)),
    }
}

struct BiasAdd(Layout);

impl Op for BiasAdd {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (mut shape, [bias]) = (cx.input(0).shape.clone(), cx.input(1).dims_of_rank());
        if let Some(dims) = shape.as_mut().filter(|dims| dims.len() >= 2) {
            let axis = self.0.channel_axis(dims.len());
            dims[axis] = dims[axis].merge(&bias);
        }
        cx.set_shape(0, shape)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        Ok(vec![dy.into(), apply_alike(b, cx, "BiasAddGrad", &[dy])?[0].into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (value, bias) = (cx.take(0), cx.input(1));
        expect_shape(bias, "the bias", &[channels(self.0, &value)?])?;
        if !value.dtype().is_float() {
            return one(self.0.restore(add_rows(self.0.to_last(value)?, bias)?)?);
        }
        let (_, _, plane) = value.shape().around(self.0.channel_axis(value.rank()));
        one(in_precision!(value.dtype(), T => add_float::<T>(cx, value, plane))?)
    }
}

fn add_float<T: Real>(cx: &Cpu, value: Tensor, plane: usize) -> Result<Tensor> {
    let bias = cast::<T>(cx.input(1))?;
    update::<T>(value, |values| {
        let bias = bias.as_slice()?;
        match plane {
            1 => T::add_bias(cx.pool(), values, bias),
            _ => cx.pool().for_each_chunk(values, plane, plane, |i, plane| {
                let bias = bias[i % bias.len()];
                plane.iter_mut().for_each(|x| *x += bias);
            }),
        }
        Ok(())
    })
}

struct BiasAddGrad(Layout);

impl Op for BiasAddGrad {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let channels = cx.input(0).dims().and_then(|dims| dims.get(self.0.channel_axis(dims.len())).cloned());
        cx.set_shape(0, vec![channels.unwrap_or_else(Dim::unknown)])
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let operands = [b.op("ZerosLike", [cx.inputs[0]])?, cx.dy(b, 0)?];
        Ok(vec![apply_alike(b, cx, "BiasAdd", &operands)?[0].into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let channels = channels(self.0, cx.input(0))?;
        let gradient = self.0.to_last(cx.take(0))?;
        let dtype = gradient.dtype();
        if !dtype.is_float() {
            return one(add_rows(Tensor::zeros(dtype, [channels])?, &gradient)?);
        }
        one(in_precision!(dtype, T => {
            let sums = T::channel_sums(cx.pool(), cast::<T>(&gradient)?.as_slice()?, channels);
            convert(Tensor::vector(sums.into_iter().map(T::of).collect()), dtype)
        })?)
    }
}
