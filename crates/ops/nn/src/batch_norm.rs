//! Batch normalisation, fused and in its oldest form, with the gradients.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::differentiable::{apply_alike, differentiable, leading};
use crate::layout::Layout;
use crate::numbers::{Real, cast, dims_of, expect_shape, in_precision, update};

pub(crate) fn register(registry: &mut Registry) {
    differentiable(registry, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", infer_fused, fused, derive_fused);
    registry.pure("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", infer_fused_grad, fused_grad);
    differentiable(registry, "BatchNormWithGlobalNormalization", shapes::like::<0>, global, derive_global);
    registry.pure("BatchNormWithGlobalNormalizationGrad", |cx| infer_channels(cx, 0, 1, 4), global_grad);
}

/// The first output is like input `data`, and the next `vectors` are like input `vector`, one value a channel.
fn infer_channels(cx: &mut Infer, data: usize, vector: usize, vectors: usize) -> Result<()> {
    let (mut shape, [mut channels]) = (cx.input(data).shape.clone(), cx.input(vector).dims_of_rank());
    if let Some(dims) = shape.as_mut().filter(|dims| dims.len() >= 4) {
        let axis = Layout::of(cx.node)?.channel_axis(dims.len());
        channels = dims[axis].merge(&channels);
        dims[axis] = channels.clone();
    }
    (1..=vectors).try_for_each(|output| cx.set_shape(output, vec![channels.clone()]))?;
    cx.set_shape(0, shape)
}

fn infer_fused(cx: &mut Infer) -> Result<()> {
    infer_channels(cx, 0, 1, 4)
}

fn infer_fused_grad(cx: &mut Infer) -> Result<()> {
    infer_channels(cx, 1, 2, 2)
}

fn derive_fused(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let statistics = if cx.node.attr("is_training")? { &cx.outputs[3..5] } else { &cx.inputs[3..5] };
    let inputs = [&[cx.dy(b, 0)?, cx.inputs[0], cx.inputs[1]], statistics, &cx.outputs[5..]].concat();
    leading(cx, &apply_alike(b, cx, &cx.node.op().replace("Norm", "NormGrad"), &inputs)?[..3])
}

fn derive_global(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let inputs = [cx.inputs[0], cx.inputs[1], cx.inputs[2], cx.inputs[4], cx.dy(b, 0)?];
    leading(cx, &apply_alike(b, cx, "BatchNormWithGlobalNormalizationGrad", &inputs)?)
}

/// Data with its channels last. What there is one of for each channel is computed in double precision.
struct Batch<'a> {
    pool: &'a Pool,
    x: Tensor,
    channels: usize,
}

fn narrow<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

impl<'a> Batch<'a> {
    fn take(cx: &mut Cpu<'a>, index: usize, layout: Layout) -> Result<Self> {
        let x = layout.to_last(cx.take(index))?;
        ensure!(matches!(x.rank(), 4 | 5), "the input must have rank 4 or 5, but has shape {}", x.shape());
        Ok(Self { pool: cx.pool(), channels: x.shape()[x.rank() - 1], x })
    }

    fn vector(&self, tensor: &Tensor, name: &str) -> Result<Vec<f64>> {
        expect_shape(tensor, name, &[self.channels])?;
        tensor.to_f64s()
    }

    fn each(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.channels).map(value).collect()
    }

    fn rows(&self) -> f64 {
        (self.x.len() / self.channels.max(1)) as f64
    }

    /// The mean and the biased variance.
    fn moments<T: Real>(&self) -> Result<[Vec<f64>; 2]> {
        let x = cast::<T>(&self.x)?;
        let x = x.as_slice::<T>()?;
        let sums = T::channel_sums(self.pool, x, self.channels);
        let mean = self.each(|c| sums[c] / self.rows());
        let centre = narrow(&mean);
        let squares = T::centred_products(self.pool, (x, &centre), (x, &centre));
        Ok([mean, self.each(|c| squares[c] / self.rows())])
    }

    /// The sums of `gradient` and of `gradient * (x - mean)`.
    fn gradient_sums<T: Real>(&self, gradient: &Tensor, mean: &[f64]) -> Result<[Vec<f64>; 2]> {
        let (x, gradient, zeros) = (cast::<T>(&self.x)?, cast::<T>(gradient)?, vec![T::zero(); self.channels]);
        let products = T::centred_products(self.pool, (gradient.as_slice()?, &zeros), (x.as_slice()?, &narrow(mean)));
        Ok([T::channel_sums(self.pool, gradient.as_slice()?, self.channels), products])
    }

    /// `(x - mean) * scale + offset`, plus another tensor times its own scale.
    fn transform(self, [mean, scale, offset]: [&[f64]; 3], plus: Option<(&Tensor, &[f64])>) -> Result<Tensor> {
        fn typed<T: Real>(batch: Batch, vectors: [&[f64]; 3], plus: Option<(&Tensor, &[f64])>) -> Result<Tensor> {
            let [mean, scale, offset] = vectors.map(narrow::<T>);
            update::<T>(batch.x, |values| {
                T::normalise(batch.pool, values, &mean, &scale, &offset);
                if let Some((other, scale)) = plus {
                    T::add_scaled(batch.pool, values, cast::<T>(other)?.as_slice()?, &narrow(scale));
                }
                Ok(())
            })
        }
        in_precision!(self.x.dtype(), T => typed::<T>(self, [mean, scale, offset], plus))
    }

    fn scaled(self, scale: &[f64]) -> Result<Tensor> {
        let zeros = vec![0.0; self.channels];
        self.transform([&zeros, scale, &zeros], None)
    }
}

/// The data output followed by per-channel ones.
fn outputs(data: Tensor, dtype: DType, vectors: &[&[f64]]) -> Result<Outputs> {
    [Ok(data)]
        .into_iter()
        .chain(vectors.iter().map(|values| Tensor::from_f64s(dtype, [values.len()], values)))
        .collect()
}

fn fused(cx: &mut Cpu) -> Result<Outputs> {
    let (layout, epsilon) = (Layout::of(cx.node)?, f64::from(cx.attr::<f32>("epsilon")?));
    let batch = Batch::take(cx, 0, layout)?;
    let (scale, offset) = (batch.vector(cx.input(1), "scale")?, batch.vector(cx.input(2), "offset")?);
    let given = || Ok::<_, Error>([batch.vector(cx.input(3), "mean")?, batch.vector(cx.input(4), "variance")?]);
    let ([mean, variance], running) = if cx.attr("is_training")? {
        let [mean, variance] = in_precision!(batch.x.dtype(), T => batch.moments::<T>())?;
        let mut running = [mean.clone(), batch.each(|c| variance[c] * batch.rows() / (batch.rows() - 1.0).max(1.0))];
        let weight = f64::from(cx.attr::<f32>("exponential_avg_factor")?);
        if weight != 1.0 {
            let old = given()?;
            running = [0, 1].map(|i| batch.each(|c| weight * running[i][c] + (1.0 - weight) * old[i][c]));
        }
        ([mean, variance], running)
    } else {
        (given()?, given()?)
    };
    let factor = batch.each(|c| scale[c] / (variance[c] + epsilon).sqrt());
    let (y, dtype) = (layout.restore(batch.transform([&mean, &factor, &offset], None)?)?, cx.input(1).dtype());
    let mut outputs = outputs(y, dtype, &[&running[0], &running[1], &mean, &variance])?;
    if cx.node.op().ends_with("V3") {
        outputs.push(Tensor::zeros(dtype, [])?);
    }
    Ok(outputs)
}

fn fused_grad(cx: &mut Cpu) -> Result<Outputs> {
    let (layout, epsilon) = (Layout::of(cx.node)?, f64::from(cx.attr::<f32>("epsilon")?));
    expect_shape(cx.input(0), "y_backprop", cx.input(1).shape())?;
    let (gradient, batch) = (Batch::take(cx, 0, layout)?, Batch::take(cx, 1, layout)?);
    let (scale, mean) = (batch.vector(cx.input(2), "scale")?, batch.vector(cx.input(3), "the mean")?);
    let variance = batch.vector(cx.input(4), "the variance")?;
    let [sums, products] = in_precision!(batch.x.dtype(), T => batch.gradient_sums::<T>(&gradient.x, &mean))?;
    let factor = batch.each(|c| scale[c] / (variance[c] + epsilon).sqrt());
    let of_scale = batch.each(|c| if batch.x.is_empty() { 0.0 } else { products[c] / (variance[c] + epsilon).sqrt() });
    let of_x = if cx.attr("is_training")? {
        let through_variance = batch.each(|c| -factor[c] * products[c] / batch.rows() / (variance[c] + epsilon));
        let through_mean = batch.each(|c| -factor[c] * sums[c] / batch.rows());
        batch.transform([&mean, &through_variance, &through_mean], Some((&gradient.x, &factor)))?
    } else {
        gradient.scaled(&factor)?
    };
    let dtype = cx.input(3).dtype();
    let mut outputs = outputs(layout.restore(of_x)?, dtype, &[&of_scale, &sums])?;
    outputs.extend([Tensor::zeros(dtype, [])?, Tensor::zeros(dtype, [])?]);
    Ok(outputs)
}

/// The data, the mean, `1 / sqrt(variance + epsilon)`, and gamma (ones if it is switched off).
fn global_inputs<'a>(cx: &mut Cpu<'a>, gamma: usize) -> Result<(Batch<'a>, [Vec<f64>; 3])> {
    dims_of::<4>(cx.input(0), "the input")?;
    let (batch, epsilon) = (Batch::take(cx, 0, Layout::ChannelsLast)?, f64::from(cx.attr::<f32>("variance_epsilon")?));
    let (mean, variance) = (batch.vector(cx.input(1), "the mean")?, batch.vector(cx.input(2), "the variance")?);
    let gamma = if cx.attr("scale_after_normalization")? {
        batch.vector(cx.input(gamma), "gamma")?
    } else {
        batch.each(|_| 1.0)
    };
    let inverse = batch.each(|c| (variance[c] + epsilon).sqrt().recip());
    Ok((batch, [mean, inverse, gamma]))
}

fn global(cx: &mut Cpu) -> Result<Outputs> {
    let (batch, [mean, inverse, gamma]) = global_inputs(cx, 4)?;
    let (factor, beta) = (batch.each(|c| inverse[c] * gamma[c]), batch.vector(cx.input(3), "beta")?);
    one(batch.transform([&mean, &factor, &beta], None)?)
}

fn global_grad(cx: &mut Cpu) -> Result<Outputs> {
    expect_shape(cx.input(4), "backprop", cx.input(0).shape())?;
    let (batch, [mean, inverse, gamma]) = global_inputs(cx, 3)?;
    let (gradient, dtype) = (Batch::take(cx, 4, Layout::ChannelsLast)?, batch.x.dtype());
    let [sums, products] = in_precision!(dtype, T => batch.gradient_sums::<T>(&gradient.x, &mean))?;
    let (factor, scaled) = (batch.each(|c| inverse[c] * gamma[c]), cx.attr("scale_after_normalization")?);
    let of_mean = batch.each(|c| -sums[c] * factor[c]);
    let of_variance = batch.each(|c| -0.5 * products[c] * factor[c] * inverse[c] * inverse[c]);
    let of_gamma = batch.each(|c| if scaled { products[c] * inverse[c] } else { 0.0 });
    outputs(gradient.scaled(&factor)?, dtype, &[&of_mean, &of_variance, &sums, &of_gamma])
}
