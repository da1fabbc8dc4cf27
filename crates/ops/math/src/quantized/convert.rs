//! From floats to codes, back, and to narrower codes.

use tensorferry_ops_api::prelude::*;

use super::range::{Range, map};
use super::{ensure_one_range, like_input, output_dtype};
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    r.pure("QuantizeV2", like_input, quantize);
    r.pure("Dequantize", shapes::like::<0>, dequantize);
    r.pure("RequantizationRange", shapes::scalar, |cx| Ok(used_range(cx)?.map(Tensor::scalar).into_iter().collect()));
    r.pure("QuantizeDownAndShrinkRange", like_input, |cx| requantize(cx, used_range(cx)?));
    r.pure("Requantize", like_input, |cx| {
        let (min, max) = (cx.input(3).item()?, cx.input(4).item()?);
        ensure!(min <= 0.0 && min <= max, "the requested range must rise from 0 or below, but is [{min}, {max}]");
        requantize(cx, [min, max])
    });
}

enum Mode {
    /// Scales after subtracting the minimum, so zero may have no exact code.
    MinCombined,
    /// As [`Range`] describes it. The other quantized ops assume this.
    MinFirst,
    /// Only scales.
    Scaled,
}

fn mode(cx: &Cpu) -> Result<Mode> {
    ensure_one_range(cx)?;
    match cx.attr::<String>("mode")?.as_str() {
        "MIN_COMBINED" => Ok(Mode::MinCombined),
        "MIN_FIRST" => Ok(Mode::MinFirst),
        "SCALED" => Ok(Mode::Scaled),
        other => bail!("'{other}' is not a quantization mode"),
    }
}

/// The outermost codes that the scaled mode uses.
fn scaled_codes(cx: &Cpu, range: Range) -> Result<[f32; 2]> {
    Ok([(range.lowest + i64::from(cx.attr::<bool>("narrow_range")?)) as f32, range.highest as f32])
}

fn quantize(cx: &mut Cpu) -> Result<Outputs> {
    let (x, min, max) = (cx.input(0), cx.input(1).item::<f32>()?, cx.input(2).item::<f32>()?);
    ensure!(min <= max, "the range must rise, but is [{min}, {max}]");
    // The range is widened to hold zero and not to vanish.
    let least_width = min.abs().max(max.abs()).max(1.0) * cx.attr::<f32>("ensure_minimum_range")?;
    let min = min.min(0.0);
    let range = Range::new(output_dtype(cx)?, min, max.max(min + least_width).max(0.0))?;
    match mode(cx)? {
        Mode::MinFirst => range.outputs(map(x, range.encoder())?),
        Mode::MinCombined => {
            let scale = (range.steps() / f64::from(range.max - min)) as f32;
            let steps = |value: f32| (value.min(range.max).max(min) - min) * scale;
            range.outputs(match range.lowest {
                0 => map(x, |value| (steps(value) + 0.5) as i32)?,
                lowest => map(x, |value| (steps(value) + lowest as f32).round() as i32)?,
            })
        }
        Mode::Scaled => {
            let [lowest, highest] = scaled_codes(cx, range)?;
            let fit = |code: f32, end: f32| if code * end > 0.0 { code / end } else { f32::MAX };
            let scale = fit(lowest, min).min(fit(highest, range.max));
            let (min, max) = (lowest / scale, highest / scale);
            let round =
                if cx.attr::<String>("round_mode")? == "HALF_TO_EVEN" { f32::round_ties_even } else { f32::round };
            Range { min, max, ..range }.outputs(map(x, |value: f32| round(value.min(max).max(min) * scale) as i32)?)
        }
    }
}

fn dequantize(cx: &mut Cpu) -> Result<Outputs> {
    let (x, range) = (cx.input(0), Range::of(cx, 0, 1)?);
    let values = match mode(cx)? {
        Mode::MinFirst => map(x, range.decoder()),
        Mode::MinCombined => {
            let step = (range.max - range.min) / range.steps() as f32;
            map(x, |code: f32| (code - range.lowest as f32) * step + range.min)
        }
        Mode::Scaled => {
            let [lowest, highest] = scaled_codes(cx, range)?;
            let step = (range.max / highest).max(if lowest < 0.0 { range.min / lowest } else { f32::MIN });
            map(x, |code: f32| code * step)
        }
    };
    one(cast(values?, output_dtype(cx)?)?)
}

/// The range that the first input's codes use, widened downwards to zero.
fn used_range(cx: &Cpu) -> Result<[f32; 2]> {
    let (range, codes) = (Range::of(cx, 0, 1)?, cast(cx.input(0).clone(), DType::I32)?);
    let ends = |(low, high): (i32, i32), &code: &i32| (low.min(code), high.max(code));
    let (low, high) = codes.as_slice::<i32>()?.iter().fold((i32::MAX, i32::MIN), ends);
    Ok([range.value(low).min(0.0), range.value(high)])
}

/// From 32 to 8 bits, in fixed point with 16 bits of fraction.
fn requantize(cx: &Cpu, [min, max]: [f32; 2]) -> Result<Outputs> {
    const ONE: f64 = 65536.0;
    let (from, to) = (Range::of(cx, 0, 1)?, Range::new(output_dtype(cx)?, min, max)?);
    let supported = (from.dtype, to.dtype) == (DType::QI32, DType::QU8);
    ensure!(supported, Unimplemented, "requantizing {} to {} is unsupported", from.dtype, to.dtype);
    let in_codes = |value: f64| if max == min { 0.0 } else { value * 255.0 / f64::from(max - min) };
    let scale = in_codes(ONE * f64::from(from.max - from.min)) as i64;
    let centre = ((from.min + from.max) / 2.0 * in_codes(1.0) as f32 * ONE as f32) as i64;
    let offset = centre.wrapping_sub(in_codes(ONE * f64::from(min)) as i64).wrapping_add(1 << 15);
    let narrow =
        |code: i32| (((i64::from(code).wrapping_mul(scale) >> 32).wrapping_add(offset)) >> 16).clamp(0, 255) as u8;
    to.outputs(map(cx.input(0), narrow)?)
}
