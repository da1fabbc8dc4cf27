//! `Cast`, and the widening that lets a few compiled types serve every dtype.

use half::slice::HalfFloatSliceExt;
use tensorferry_ops_api::prelude::*;

pub(crate) fn register(r: &mut Registry) {
    r.add("Cast _HostCast", |node| Ok(Cast { to: node.attr("DstT")?, truncate: node.attr("Truncate")? }));
}

struct Cast {
    to: DType,
    /// Rounds towards zero when a float loses precision.
    truncate: bool,
}

impl Op for Cast {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let x = cx.input(0);
        match (x.known_shape(), x.elements()) {
            (Some(shape), Some(elements)) if matches!(self.to, DType::I32 | DType::I64) => {
                cx.set_elements(0, shape, elements)
            }
            _ => shapes::like::<0>(cx),
        }
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let from = b.fact(cx.inputs[0]).dtype;
        if ![from, self.to].iter().all(|dtype| dtype.is_float() || dtype.is_complex()) {
            return Ok(vec![Grad::None]);
        }
        let dy = cx.dy(b, 0)?;
        Ok(vec![b.op_with("Cast", &[dy], &[("DstT", from.into())])?.into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.take(0);
        one(cast(if self.truncate { truncated(x, self.to)? } else { x }, self.to)?)
    }
}

/// The next dtype that holds every value of this one. Integer results wrap back to the same bits.
pub(crate) fn wider(dtype: DType) -> Option<DType> {
    match dtype {
        DType::F16 | DType::BF16 => Some(DType::F32),
        DType::F32 => Some(DType::F64),
        DType::C64 => Some(DType::C128),
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => Some(DType::I32),
        DType::I32 | DType::U32 => Some(DType::I64),
        _ if dtype.is_quantized() => Some(dtype.representation()),
        _ => None,
    }
}

/// The tensor as `f32`, `f64`, `i32`, `i64`, `u64` or `Complex64`, whichever is the first to hold its values.
pub(crate) fn widened(x: &Tensor) -> Result<Tensor> {
    let mut dtype = x.dtype();
    while let Some(next) = wider(dtype).filter(|_| !matches!(dtype, DType::F32 | DType::I32)) {
        dtype = next;
    }
    cast(x.clone(), dtype)
}

/// The largest finite value of a float dtype.
pub(crate) fn largest_float(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

/// Clears the mantissa bits that `to` lacks.
fn truncated(x: Tensor, to: DType) -> Result<Tensor> {
    let digits = |dtype| match dtype {
        DType::BF16 => Some(bf16::MANTISSA_DIGITS),
        DType::F16 => Some(f16::MANTISSA_DIGITS),
        DType::F32 | DType::C64 => Some(f32::MANTISSA_DIGITS),
        DType::F64 | DType::C128 => Some(f64::MANTISSA_DIGITS),
        _ => None,
    };
    let Some((_, kept)) = digits(x.dtype()).zip(digits(to)).filter(|(from, to)| from > to) else { return Ok(x) };
    let wide = if x.dtype().is_complex() { DType::C128 } else { DType::F64 };
    let mut x = cast(x, wide)?;
    if !x.is_empty() {
        for part in bytemuck::cast_slice_mut::<u8, f64>(x.as_bytes_mut()?).iter_mut().filter(|part| !part.is_nan()) {
            *part = f64::from_bits(part.to_bits() & u64::MAX << (f64::MANTISSA_DIGITS - kept));
        }
    }
    Ok(x)
}

fn map<S: Element + Copy, D: Element>(x: &Tensor, convert: impl Fn(S) -> D) -> Result<Tensor> {
    Tensor::from_vec(x.shape(), x.as_slice::<S>()?.iter().map(|&value| convert(value)).collect())
}

/// Converts as TensorFlow does on x86, where a float that an integer cannot hold becomes the lowest `int32` or
/// `int64`, and narrower integers keep the low bits of that: 300.0 is the `uint8` 44.
#[allow(clippy::unnecessary_cast, reason = "a cast is needless for some of the dispatched types only")]
pub(crate) fn cast(x: Tensor, to: DType) -> Result<Tensor> {
    use DType::{BF16, Bool, C64, C128, F16, F32, F64, I32, I64, U8, U32, U64};
    let from = x.dtype();
    let via = |x, middle| cast(cast(x, middle)?, to);
    match (from, to) {
        _ if from == to => Ok(x),
        _ if from.size().is_none() || to.size().is_none() => {
            bail!(Unimplemented, "a cast from {from} to {to} is unsupported")
        }
        _ if from.is_quantized() => cast(x.reinterpret(from.representation())?, to),
        _ if to.is_quantized() => cast(x, to.representation())?.reinterpret(to),
        (Bool, _) => cast(x.reinterpret(U8)?, to),
        (F16, _) => cast(Tensor::from_vec(x.shape(), x.as_slice::<f16>()?.to_f32_vec())?, to),
        (BF16, _) => cast(map(&x, bf16::to_f32)?, to),
        (F32, F16) => map(&x, f16::from_f32),
        (F32, BF16) => map(&x, bf16::from_f32),
        (_, F16 | BF16) => via(x, F32),
        (C64, _) => cast(map(&x, |z: Complex32| Complex64::new(z.re.into(), z.im.into()))?, to),
        (C128, C64) => map(&x, |z: Complex64| Complex32::new(z.re as f32, z.im as f32)),
        (C128, _) => cast(map(&x, |z: Complex64| z.re)?, to),
        (F64, C128) => map(&x, |re: f64| Complex64::from(re)),
        (_, C128) => via(x, F64),
        (_, C64) => via(x, C128),
        (_, Bool) => dispatch!(from, S in [float, int] => map(&x, |value: S| value != S::default())),
        (_, F32 | F64) => dispatch!(from, S in [float, int] => dispatch!(to, D in [float] => map(&x, |v: S| v as D))),
        (F32 | F64, I32) => dispatch!(from, S in [float] => {
            map(&x, |value: S| if value < -(i32::MIN as S) { value as i32 } else { i32::MIN })
        }),
        (F32 | F64, I64) => dispatch!(from, S in [float] => {
            map(&x, |value: S| if value < -(i64::MIN as S) { value as i64 } else { i64::MIN })
        }),
        (F32 | F64, U64) => dispatch!(from, S in [float] => {
            map(&x, |value: S| if value < 0.0 { value as i64 as u64 } else { value as u64 })
        }),
        (F32 | F64, _) => via(x, if to == U32 { I64 } else { I32 }),
        (I32 | I64, _) => dispatch!(from, S in [i32, i64] => dispatch!(to, D in [int] => map(&x, |v: S| v as D))),
        (_, I32 | I64) => dispatch!(from, S in [int] => dispatch!(to, D in [i32, i64] => map(&x, |v: S| v as D))),
        _ => via(x, I64),
    }
}
