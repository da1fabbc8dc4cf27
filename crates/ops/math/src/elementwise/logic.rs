//! Comparisons, tests of floats, and logical and bitwise ops.

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;

use super::{Kernel, Spec, StringRule, kernels};

pub(super) fn register(r: &mut Registry) {
    let equal = Spec::new(kernels!([float, i32, i64, u64, Complex64] | x, y | u8::from(x == y)));
    Spec { strings: Some(StringRule::Compare(|x, y| x == y)), on_mismatch: Some(false), ..equal }.add(r, "Equal");
    let unequal = Spec::new(kernels!([float, i32, i64, u64, Complex64] | x, y | u8::from(x != y)));
    Spec { strings: Some(StringRule::Compare(|x, y| x != y)), on_mismatch: Some(true), ..unequal }.add(r, "NotEqual");
    Spec::new(kernels!([float, i32, i64, u64] | x, y | u8::from(x < y))).add(r, "Less");
    Spec::new(kernels!([float, i32, i64, u64] | x, y | u8::from(x <= y))).add(r, "LessEqual");
    Spec::new(kernels!([float, i32, i64, u64] | x, y | u8::from(x > y))).add(r, "Greater");
    Spec::new(kernels!([float, i32, i64, u64] | x, y | u8::from(x >= y))).add(r, "GreaterEqual");
    Spec::by_node(Arc::new(|node, dtype| {
        let tolerance: f32 = node.attr("tolerance")?;
        Kernel::choose(&kernels!([float] | x, y | u8::from((x - y).abs() <= tolerance as T)), dtype)
    }))
    .same_shapes()
    .add(r, "ApproximateEqual");

    Spec::new(kernels!(converting[float] | x | u8::from(x.is_nan()))).add(r, "IsNan");
    Spec::new(kernels!(converting[float] | x | u8::from(x.is_infinite()))).add(r, "IsInf");
    Spec::new(kernels!(converting[float] | x | u8::from(x.is_finite()))).add(r, "IsFinite");

    Spec::new(kernels!(converting[u8] | x | x ^ 1)).add(r, "LogicalNot");
    Spec::new(kernels!([u8, i32, i64, u64] | x, y | x & y)).add(r, "LogicalAnd BitwiseAnd");
    Spec::new(kernels!([u8, i32, i64, u64] | x, y | x | y)).add(r, "LogicalOr BitwiseOr");
    Spec::new(kernels!([i64, u64] | x, y | x ^ y)).add(r, "BitwiseXor");
    Spec::new(kernels!([i64, u64] | x | !x)).add(r, "Invert");
    Spec::new(kernels!(converting[int] | x | x.count_ones() as u8)).add(r, "PopulationCount");
    // The distance is clamped to the width of the type.
    Spec::new(kernels!([int] | x, y | x << y.clamp(0, T::BITS as T - 1))).add(r, "LeftShift");
    Spec::new(kernels!([int] | x, y | x >> y.clamp(0, T::BITS as T - 1))).add(r, "RightShift");

    r.pure("CompareAndBitpack", bitpack_shape, compare_and_bitpack);
    r.add("CheckNumerics CheckNumericsV2", |node| Ok(CheckNumerics { message: node.attr("message")? }));
}

fn bitpack_shape(cx: &mut Infer) -> Result<()> {
    let split = cx.input(0).dims().and_then(<[Dim]>::split_last);
    cx.set_shape(0, split.map(|(last, rest)| [rest, &[last.map(|size| Some(size / 8))]].concat()))
}

/// One bit for each element, set if it is above the threshold. The first element is the highest bit.
fn compare_and_bitpack(cx: &mut Cpu) -> Result<Outputs> {
    let (x, threshold) = (cx.input(0), crate::validate::scalar(cx, 1)?);
    let mut shape = x.shape().clone();
    let last = shape.last_mut().filter(|size| size.is_multiple_of(8));
    *last.ok_or_else(|| error!("the last size of shape {} is not a multiple of 8", x.shape()))? /= 8;
    let kernel = Kernel::choose(&kernels!([f64, i64] | x, y | u8::from(x > y)), x.dtype())?;
    let above = kernel.run(cx.pool(), smallvec![x.clone(), threshold.clone()], DType::U8, 1)?;
    let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | bit);
    one(Tensor::from_vec(shape, above.as_slice::<u8>()?.chunks(8).map(byte).collect())?)
}

struct CheckNumerics {
    message: String,
}

impl Op for CheckNumerics {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, message) = (cx.dy(b, 0)?, format!("the gradient of: {}", self.message));
        Ok(vec![b.op_with("CheckNumerics", &[dy], &[("message", message.into())])?.into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.take(0);
        let (infinite, nan) = dispatch!(x.dtype(), T in [float, half] => {
            let values = x.as_slice::<T>()?.iter();
            Ok(values.fold((false, false), |seen, value| (seen.0 | value.is_infinite(), seen.1 | value.is_nan())))
        })?;
        let found = match (infinite, nan) {
            (false, false) => return one(x),
            (true, false) => "Inf",
            (false, true) => "NaN",
            (true, true) => "Inf and NaN",
        };
        bail!("{} : Tensor had {found} values", self.message)
    }
}
