//! Element-wise ops on codes.

use tensorferry_ops_api::prelude::*;

use super::range::{Range, map};
use super::{like_input, output_dtype, with_range};
use crate::elementwise::{Kernel, kernels};

pub(super) fn register(r: &mut Registry) {
    r.pure("QuantizedAdd", broadcast_shape, add);
    r.pure("QuantizedMul", broadcast_shape, multiply);
    r.pure("QuantizedBiasAdd", like_input, add_bias);
    r.pure("QuantizedRelu", like_input, |cx| rectify(cx, 1, None));
    r.pure("QuantizedRelu6", like_input, |cx| rectify(cx, 1, Some(6.0)));
    r.pure("QuantizedReluX", like_input, |cx| rectify(cx, 2, Some(cx.input(1).item()?)));
}

fn broadcast_shape(cx: &mut Infer) -> Result<()> {
    with_range(cx, cx.input(0).dims().zip(cx.input(1).dims()).map(|(x, y)| shapes::broadcast_dims(x, y)))
}

/// The ranges of an op that takes two tensors of codes and then their ends, and gives 32-bit codes.
pub(super) fn operand_ranges(cx: &Cpu) -> Result<[Range; 2]> {
    let dtype = output_dtype(cx)?;
    ensure!(dtype == DType::QI32, Unimplemented, "a result of dtype {dtype} is unsupported");
    Ok([Range::of(cx, 0, 2)?, Range::of(cx, 1, 4)?])
}

/// Codes shifted so that zero stands for zero.
pub(super) fn centred(x: &Tensor, range: Range) -> Result<Tensor> {
    let zero = range.unclamped(0.0) as i32;
    map(x, |code: i32| code.wrapping_sub(zero))
}

fn sum(cx: &Cpu, x: Tensor, y: Tensor) -> Result<Tensor> {
    kernels!([i32] | x, y | x.wrapping_add(y))(DType::I32)?.run(cx.pool(), smallvec![x, y], DType::I32, 1)
}

fn add(cx: &mut Cpu) -> Result<Outputs> {
    let ranges = operand_ranges(cx)?;
    let total = Range::wide(ranges[0].reach().max(ranges[1].reach()) * (1 << 14) as f32)?;
    let widen = |index: usize| {
        let (x, range) = (cx.input(index), ranges[index]);
        if x.len() == 1 {
            return map(x, |code| total.code(range.value(code)));
        }
        let [start, next] = [0, 1].map(|code| total.unclamped(range.value(code)));
        let step = i64::from(next.wrapping_sub(start) as i32);
        map(x, |code: i32| start.saturating_add(i64::from(code) * step).clamp(total.lowest, total.highest) as i32)
    };
    total.outputs(sum(cx, widen(0)?, widen(1)?)?)
}

fn add_bias(cx: &mut Cpu) -> Result<Outputs> {
    let ([x, bias], ranges) = (cx.args(), operand_ranges(cx)?);
    let fits = x.rank() >= 2 && bias.shape()[..] == x.shape()[x.rank() - 1..];
    ensure!(fits, "a bias of shape {} does not fit the last axis of {}", bias.shape(), x.shape());
    let total = Range::wide(ranges[0].reach().max(ranges[1].reach()) * (1 << 17) as f32)?;
    let widen = |codes, range: Range, extra: i32| {
        let (decode, encode) = (range.decoder(), total.encoder());
        map(codes, |code| encode(decode(code)).wrapping_add(extra))
    };
    total.outputs(sum(cx, widen(x, ranges[0], 0)?, widen(bias, ranges[1], total.code(0.0))?)?)
}

fn multiply(cx: &mut Cpu) -> Result<Outputs> {
    let [a, b] = operand_ranges(cx)?;
    let inputs = smallvec![centred(cx.input(0), a)?, centred(cx.input(1), b)?];
    let product = kernels!([i32] | x, y | x.wrapping_mul(y))(DType::I32)?.run(cx.pool(), inputs, DType::I32, 1)?;
    Range::of_product(a, b)?.outputs(product)
}

fn rectify(cx: &Cpu, min: usize, cap: Option<f32>) -> Result<Outputs> {
    let (range, dtype) = (Range::of(cx, 0, min)?, output_dtype(cx)?);
    ensure!(dtype == range.dtype, Unimplemented, "a {dtype} result from {} codes is unsupported", range.dtype);
    let (floor, ceiling) = (range.code(0.0), cap.map_or(i32::MAX, |cap| range.code(cap)));
    range.outputs(map(cx.input(0), |code: i32| code.max(floor).min(ceiling))?)
}
