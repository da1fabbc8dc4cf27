//! Batch and instance normalisation of quantized images.

use tensorferry_ops_api::prelude::*;

use super::range::{Range, map};
use super::{like_input, output_dtype};

pub(super) fn register(r: &mut Registry) {
    r.pure("QuantizedBatchNormWithGlobalNormalization", like_input, batch_norm);
    r.pure("QuantizedInstanceNorm", like_input, instance_norm);
}

/// In fixed point. Each of the five tensors is followed by the ends of its range.
fn batch_norm(cx: &mut Cpu) -> Result<Outputs> {
    let (channels, dtype) = (cx.input(0).dims::<4>()?[3], output_dtype(cx)?);
    ensure!(dtype == DType::QI32, Unimplemented, "a result of dtype {dtype} is unsupported");
    let vector = |index: usize| {
        let (codes, range) = (cx.input(index), Range::of(cx, index, index + 1)?);
        ensure!(*codes.shape() == [channels], "{channels} channels cannot use a vector of shape {}", codes.shape());
        Ok::<_, Error>(map(codes, |code| range.value(code))?.as_slice::<f32>()?.to_vec())
    };
    let (mean, variance, beta, gamma) = (vector(3)?, vector(6)?, vector(9)?, vector(12)?);
    let (epsilon, scaled) = (cx.attr::<f32>("variance_epsilon")?, cx.attr::<bool>("scale_after_normalization")?);
    let (from, to) = (Range::of(cx, 0, 1)?, Range::wide((1 << 20) as f32)?);
    let line = |c: usize| {
        let scale = (variance[c] + epsilon).sqrt().recip() * if scaled { gamma[c] } else { 1.0 };
        (to.code(scale), to.code(beta[c] - mean[c] * scale))
    };
    let (lines, unit): (Vec<_>, _) = ((0..channels).map(line).collect(), to.code(1.0));
    let mut output = map(cx.input(0), |code| to.code(from.value(code)))?;
    for (code, (scale, offset)) in output.as_slice_mut::<i32>()?.iter_mut().zip(lines.iter().cycle()) {
        *code = (code.wrapping_mul(*scale) / unit).wrapping_add(*offset);
    }
    to.outputs(output)
}

fn instance_norm(cx: &mut Cpu) -> Result<Outputs> {
    let ([_, height, width, channels], range) = (cx.input(0).dims()?, Range::of(cx, 0, 1)?);
    ensure!(range.min < range.max, "the range must rise, but is [{}, {}]", range.min, range.max);
    let (step, epsilon) = ((range.max - range.min) / range.steps() as f32, cx.attr::<f32>("variance_epsilon")?);
    let mut normalised = map(cx.input(0), |code: f32| code)?;
    let values = normalised.as_slice_mut::<f32>()?;
    for image in values.chunks_mut((height * width * channels).max(1)) {
        for channel in 0..channels {
            let average = |f: &dyn Fn(f32) -> f32| {
                let sum: f64 = image[channel..].iter().step_by(channels).map(|&code| f64::from(f(code))).sum();
                (sum / (height * width) as f64) as f32
            };
            let mean = average(&|code| code);
            let scale = (average(&|code| (step * (code - mean)).powi(2)) + epsilon).sqrt().recip();
            image[channel..].iter_mut().step_by(channels).for_each(|code| *code = step * (*code - mean) * scale);
        }
    }
    let (min, max): (f32, f32) = if cx.attr("output_range_given")? {
        (cx.attr("given_y_min")?, cx.attr("given_y_max")?)
    } else {
        values.iter().fold((f32::INFINITY, f32::NEG_INFINITY), |(min, max), &value| (min.min(value), max.max(value)))
    };
    let range = Range { min, max: max.max(min + cx.attr::<f32>("min_separation")?), ..range };
    range.outputs(map(&normalised, range.encoder())?)
}
