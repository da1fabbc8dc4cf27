//! Maximum pooling that records where each maximum was.

use tensorferry_ops_api::prelude::*;

use super::{Pooling, first_maximum, for_each_window, infer_pooled};
use crate::differentiable::{apply_alike, differentiable, leading};
use crate::numbers::{compute, expect_shape};
use crate::top_k::pick;

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "MaxPoolWithArgmax", infer_pooled, pool, |b, cx| {
        let inputs = [cx.inputs[0], cx.dy(b, 0)?, cx.outputs[1]];
        leading(cx, &apply_alike(b, cx, "MaxPoolGradWithArgmax", &inputs)?)
    });
    registry.pure("MaxPoolGradWithArgmax", shapes::like::<0>, gradient);
    registry.pure("MaxPoolGradGradWithArgmax", shapes::like::<2>, second_gradient);
}

fn pool(cx: &mut Cpu) -> Result<Outputs> {
    let input = cx.input(0);
    let (window, shape) = Pooling::of(cx)?.over(input.shape())?;
    let (values, mut winners) = (input.to_f64s()?, vec_with_capacity(shape.elements())?);
    for_each_window(&window, shape[3], &mut |_, members| {
        winners.extend(first_maximum(&values, members.iter().map(|&(_, index)| index)));
    });
    let period = if cx.attr("include_batch_in_index")? { input.len() } else { input.len() / shape[0].max(1) };
    let indices: Vec<_> = winners.iter().map(|index| (index % period) as i64).collect();
    Ok(smallvec![pick(input, &winners, &shape)?, Tensor::from_i64s(cx.attr("Targmax")?, &shape, &indices)?])
}

/// The `argmax` input as indices into the whole batch.
fn winners(cx: &Cpu) -> Result<Vec<usize>> {
    let [input, _, argmax] = cx.args();
    let (_, pooled) = Pooling::of(cx)?.over(input.shape())?;
    expect_shape(argmax, "argmax", &pooled)?;
    let (images, with_batch) = (pooled[0].max(1), cx.attr("include_batch_in_index")?);
    let locate = |(at, index): (usize, i64)| {
        let (len, image) = (input.len() / images, at / (argmax.len() / images));
        let within = index.saturating_sub(if with_batch { (image * len) as i64 } else { 0 });
        ensure!(
            (0..len as i64).contains(&within),
            "argmax {index} is outside image {image} of shape {}",
            input.shape()
        );
        Ok(image * len + within as usize)
    };
    argmax.to_i64s()?.into_iter().enumerate().map(locate).collect()
}

fn gradient(cx: &mut Cpu) -> Result<Outputs> {
    let (winners, [input, gradient, argmax]) = (winners(cx)?, cx.args());
    expect_shape(gradient, "grad", argmax.shape())?;
    one(compute::<f64>(input.dtype(), input.shape(), |out| {
        winners.into_iter().zip(gradient.to_f64s()?).for_each(|(index, share)| out[index] += share);
        Ok(())
    })?)
}

fn second_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let (winners, [input, gradient, argmax]) = (winners(cx)?, cx.args());
    expect_shape(gradient, "grad", input.shape())?;
    one(pick(gradient, &winners, argmax.shape())?)
}
