//! Local response normalisation across channels.

use std::ops::Range;

use tensorferry_ops_api::prelude::*;

use crate::differentiable::{apply_alike, differentiable, leading};
use crate::numbers::{cast, compute, dims_of, expect_shape};

pub(crate) fn register(registry: &mut Registry) {
    differentiable(registry, "LRN", shapes::like::<0>, normalise, |b, cx| {
        let inputs = [cx.dy(b, 0)?, cx.inputs[0], cx.outputs[0]];
        leading(cx, &apply_alike(b, cx, "LRNGrad", &inputs)?)
    });
    registry.pure("LRNGrad", shapes::like::<1>, gradient);
}

struct Lrn {
    channels: usize,
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

impl Lrn {
    fn of(cx: &Cpu) -> Result<Self> {
        let ([.., channels], radius) = (dims_of::<4>(cx.input(0), "the input")?, cx.attr("depth_radius")?);
        Ok(Self { channels, radius, bias: cx.attr("bias")?, alpha: cx.attr("alpha")?, beta: cx.attr("beta")? })
    }

    fn around(&self, channel: usize) -> Range<usize> {
        channel.saturating_sub(self.radius)..self.channels.min(channel + self.radius + 1)
    }

    fn norm(&self, pixel: &[f32], channel: usize) -> f32 {
        self.bias + self.alpha * pixel[self.around(channel)].iter().map(|x| x * x).sum::<f32>()
    }

    /// `norm` to the power of `-beta`, by square roots for the two exponents that networks use.
    fn scale(&self, norm: f32) -> f32 {
        match self.beta {
            0.5 => norm.sqrt().recip(),
            0.75 => (norm.sqrt() * norm.sqrt().sqrt()).recip(),
            beta => norm.powf(-beta),
        }
    }
}

fn normalise(cx: &mut Cpu) -> Result<Outputs> {
    let (lrn, input) = (Lrn::of(cx)?, cast::<f32>(cx.input(0))?);
    one(compute::<f32>(cx.input(0).dtype(), input.shape(), |out| {
        let input = input.as_slice::<f32>()?;
        cx.pool().for_each_chunk(out, lrn.channels, 30 * lrn.channels, |i, out| {
            let pixel = &input[i * lrn.channels..];
            out.iter_mut().enumerate().for_each(|(c, y)| *y = pixel[c] * lrn.scale(lrn.norm(pixel, c)));
        });
        Ok(())
    })?)
}

fn gradient(cx: &mut Cpu) -> Result<Outputs> {
    let (lrn, [gradient, input, output]) = (Lrn::of(cx)?, cx.args());
    expect_shape(input, "input_image", gradient.shape())?;
    expect_shape(output, "output_image", gradient.shape())?;
    one(compute::<f32>(input.dtype(), input.shape(), |out| {
        let tensors = [cast::<f32>(gradient)?, cast::<f32>(input)?, cast::<f32>(output)?];
        let values: [&[f32]; 3] = [tensors[0].as_slice()?, tensors[1].as_slice()?, tensors[2].as_slice()?];
        cx.pool().for_each_chunk(out, lrn.channels, 50 * lrn.channels, |i, out| {
            let [gradient, x, y] = values.map(|values| &values[i * lrn.channels..]);
            for c in 0..lrn.channels {
                let norm = lrn.norm(x, c);
                let through_norm = -2.0 * lrn.alpha * lrn.beta * y[c] / norm * gradient[c];
                lrn.around(c).for_each(|k| out[k] += through_norm * x[k]);
                out[c] += lrn.scale(norm) * gradient[c];
            }
        });
        Ok(())
    })?)
}
