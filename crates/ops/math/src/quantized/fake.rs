//! Rounding floats as quantization would, for training a model that is to be quantized.

use num_traits::Float;
use tensorferry_ops_api::prelude::*;

use super::ensure_one_range;
use crate::cast::{cast, widened};

pub(super) fn register(r: &mut Registry) {
    let mut add = |name, gradient| r.add(name, move |_| Ok(FakeQuant { gradient }));
    add("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxArgsGradient");
    add("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsGradient");
    add("FakeQuantWithMinMaxVarsPerChannel", "FakeQuantWithMinMaxVarsPerChannelGradient");
    r.pure(
        "FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient",
        |cx| (1..cx.inputs().len()).try_for_each(|input| cx.set_shape(input - 1, cx.input(input).shape.clone())),
        fake_quant_gradient,
    );
    r.add("QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3", |_| Ok(RoundTrip));
}

/// Evenly spaced values, shifted so that zero is one of them.
#[derive(Clone, Copy)]
struct Grid {
    min: f32,
    max: f32,
    step: f32,
}

/// The grid of each channel of input `x`, from the inputs after it or else from the attributes. A range that is
/// still zero to zero, as before training, has none.
fn grids(cx: &Cpu, x: usize) -> Result<Vec<Option<Grid>>> {
    let bits: i64 = cx.attr("num_bits")?;
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, but is {bits}");
    let (lowest, highest) = (f32::from(cx.attr::<bool>("narrow_range")?), ((1 << bits) - 1) as f32);
    let grid = |(&min, &max): (&f32, &f32)| {
        let step = (max - min) / (highest - lowest);
        let zero = (lowest - min / step).max(lowest).min(highest).round();
        (min != 0.0 || max != 0.0).then_some(Grid { min: (lowest - zero) * step, max: (highest - zero) * step, step })
    };
    let [x, mins, maxes] = &cx.inputs()[x..] else {
        let (min, max): (f32, f32) = (cx.attr("min")?, cx.attr("max")?);
        ensure!(min < max, "min must be below max, but they are {min} and {max}");
        return Ok(vec![grid((&min, &max))]);
    };
    let channels = if cx.node.op().contains("PerChannel") { x.shape().last().copied() } else { Some(1) };
    let fits = Some(mins.len()) == channels && Some(maxes.len()) == channels;
    ensure!(fits, "ranges of shapes {} and {} do not fit shape {}", mins.shape(), maxes.shape(), x.shape());
    Ok(mins.as_slice()?.iter().zip(maxes.as_slice()?).map(grid).collect())
}

struct FakeQuant {
    gradient: &'static str,
}

impl Op for FakeQuant {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let inputs = [&[cx.dy(b, 0)?], cx.inputs].concat();
        let attrs =
            ["min", "max", "num_bits", "narrow_range"].map(|name| Some((name, cx.node.raw_attr(name)?.clone())));
        let grads = b.apply(self.gradient, &inputs, &attrs.into_iter().flatten().collect::<Vec<_>>())?;
        Ok(grads.into_iter().map(Grad::from).collect())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        // A fixed range multiplies by the step's inverse, which can round a tie the other way.
        let (grids, is_fixed, mut x) = (grids(cx, 0)?, cx.inputs().len() == 1, cx.take(0));
        for (value, grid) in x.as_slice_mut::<f32>()?.iter_mut().zip(grids.iter().cycle()) {
            *value = grid.map_or(0.0, |Grid { min, max, step }| {
                let above = if value.is_nan() { *value } else { value.min(max).max(min) - min };
                (if is_fixed { above * step.recip() } else { above / step } + 0.5).floor() * step + min
            });
        }
        one(x)
    }
}

/// The gradient passes through values inside the range, and goes to the nearer end otherwise.
fn fake_quant_gradient(cx: &mut Cpu) -> Result<Outputs> {
    crate::validate::same_shapes(&cx.inputs()[..2])?;
    let (grids, mut passed) = (grids(cx, 1)?, cx.take(0));
    let mut ends = [vec![0.0; grids.len()], vec![0.0; grids.len()]];
    let pairs = passed.as_slice_mut::<f32>()?.iter_mut().zip(cx.input(1).as_slice::<f32>()?);
    for ((gradient, &value), (channel, grid)) in pairs.zip(grids.iter().enumerate().cycle()) {
        if let Some(grid) = grid.filter(|grid| value < grid.min || value > grid.max) {
            ends[usize::from(value > grid.max)][channel] += f64::from(std::mem::take(gradient));
        }
    }
    let ends = cx.inputs()[2..].iter().zip(ends).map(|(end, sums)| Tensor::from_f64s(DType::F32, end.shape(), &sums));
    [Ok(passed)].into_iter().chain(ends).collect()
}

/// Scales to integers without a shift, rounds, and scales back.
struct RoundTrip;

impl RoundTrip {
    fn run<T: Element + Float>(cx: &Cpu, values: &mut [T]) -> Result<()> {
        let number = |value: f64| T::from(value).unwrap_or(T::nan());
        let (signed, given) = (cx.attr::<bool>("signed_input")?, cx.attr::<bool>("range_given")?);
        let bits = cx.inputs().get(3).map_or_else(|| cx.attr("num_bits"), Tensor::to_i64)?;
        ensure!(bits > 0 && bits < 63 - i64::from(signed), "num_bits is out of range: {bits}");
        let highest = (1i64 << (bits - i64::from(signed))) - 1;
        let narrow = cx.node.optional_attr("narrow_range")?.unwrap_or(false);
        let codes = [if signed { i64::from(narrow) - highest - 1 } else { 0 }, highest].map(|code| number(code as f64));

        let end = |index: usize, attr| {
            cx.inputs().get(index).map_or_else(|| cx.attr::<f32>(attr).map(f64::from), Tensor::to_f64)
        };
        let ends = match given {
            true => [number(end(1, "input_min")?), number(end(2, "input_max")?)],
            false => values.iter().fold([T::infinity(), T::neg_infinity()], |[min, max], &x| [min.min(x), max.max(x)]),
        };
        ensure!(!given || ends[0] <= ends[1], "the range must rise, but is {ends:?}");
        // The end that allows the smaller scale decides it, and the other end moves out to match.
        let scales = [0, 1].map(|i| if codes[i] * ends[i] > T::zero() { codes[i] / ends[i] } else { T::max_value() });
        let tight = usize::from(scales[0] >= scales[1]);
        let (scale, step) = (scales[tight], ends[tight] / codes[tight]);
        let [min, max] = [0, 1].map(|i| if i == tight { ends[i] } else { codes[i] * step });

        let half_up = cx.node.optional_attr::<String>("round_mode")?.is_some_and(|mode| mode == "HALF_UP");
        for value in values {
            let inside = if given && !value.is_nan() { value.min(max).max(min) } else { *value };
            let scaled = (inside * scale).to_f64().unwrap_or(f64::NAN);
            *value = if half_up { number(scaled + 0.5).floor() } else { number(scaled.round_ties_even()) } * step;
        }
        Ok(())
    }
}

impl Op for RoundTrip {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok((0..cx.inputs.len()).map(|input| if input == 0 { cx.grads[0] } else { Grad::None }).collect())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        ensure_one_range(cx)?;
        let mut x = widened(cx.input(0))?;
        dispatch!(x.dtype(), T in [float] => Self::run::<T>(cx, x.as_slice_mut()?))?;
        one(cast(x, cx.input(0).dtype())?)
    }
}
