//! Greyscale dilation: a depthwise convolution in the (max, +) algebra.

use tensorferry_cpu::Window;
use tensorferry_ops_api::prelude::*;

use super::for_each_window;
use crate::differentiable::{apply_alike, differentiable, leading};
use crate::numbers::{compute, dims_of, expect_shape};
use crate::sliding::Sliding;

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "Dilation2D", infer, dilate, |b, cx| {
        let inputs = [cx.inputs[0], cx.inputs[1], cx.dy(b, 0)?];
        let of_input = apply_alike(b, cx, "Dilation2DBackpropInput", &inputs)?[0];
        leading(cx, &[of_input, apply_alike(b, cx, "Dilation2DBackpropFilter", &inputs)?[0]])
    });
    registry.pure("Dilation2DBackpropInput", shapes::like::<0>, |cx| gradient(cx, 0));
    registry.pure("Dilation2DBackpropFilter", shapes::like::<1>, |cx| gradient(cx, 1));
}

fn infer(cx: &mut Infer) -> Result<()> {
    let (sliding, [height, width, channels]) = (Sliding::of(cx.node)?, cx.input(1).dims_of_rank());
    cx.set_shape(0, sliding.output_dims(sliding.dims(cx.input(0)), [Some(1), height.size(), width.size()], channels))
}

fn geometry(cx: &Cpu) -> Result<(Window, Shape)> {
    let (sliding, input, [height, width, channels]) =
        (Sliding::of(cx.node)?, cx.input(0), dims_of(cx.input(1), "the filter")?);
    let window = sliding.window(input.shape(), [1, height, width])?;
    ensure!(
        input.shape()[3] == channels,
        "the input has shape {}, but the filter has {channels} channels",
        input.shape()
    );
    Ok((window, sliding.output_shape(&window, channels)))
}

/// Calls `visit(output_index, sum, [input_index, filter_index])` with the first largest sum of each window.
fn for_each_maximum(cx: &Cpu, window: &Window, mut visit: impl FnMut(usize, Option<(f64, [usize; 2])>)) -> Result<()> {
    let (input, filter, channels) = (cx.input(0).to_f64s()?, cx.input(1).to_f64s()?, cx.input(1).shape()[2]);
    for_each_window(window, channels, &mut |at, members| {
        let places = members.iter().map(|&(tap, index)| [index, tap * channels + at % channels]);
        let sums = places.map(|place| (input[place[0]] + filter[place[1]], place));
        visit(at, sums.filter(|(sum, _)| !sum.is_nan()).reduce(|best, next| if next.0 > best.0 { next } else { best }));
    });
    Ok(())
}

fn dilate(cx: &mut Cpu) -> Result<Outputs> {
    let ((window, shape), dtype) = (geometry(cx)?, cx.input(0).dtype());
    let lowest = match dtype {
        DType::F16 => f16::MIN.into(),
        DType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    };
    one(compute::<f64>(dtype, shape, |out| {
        for_each_maximum(cx, &window, |at, best| out[at] = best.map_or(lowest, |best| best.0))
    })?)
}

fn gradient(cx: &mut Cpu, operand: usize) -> Result<Outputs> {
    let (window, shape) = geometry(cx)?;
    expect_shape(cx.input(2), "out_backprop", &shape)?;
    let (gradient, like) = (cx.input(2).to_f64s()?, cx.input(operand));
    one(compute::<f64>(like.dtype(), like.shape(), |out| {
        for_each_maximum(cx, &window, |at, best| {
            best.into_iter().for_each(|(_, place)| out[place[operand]] += gradient[at])
        })
    })?)
}
