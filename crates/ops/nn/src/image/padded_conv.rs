//! The resize, mirror padding and convolution that `optimize_for_inference` fuses into one op.
//!
//! TensorFlow's fused kernel is right for the first image of a batch only. Here all match the unfused ops.

use tensorferry_cpu::Real as _;
use tensorferry_ops_api::prelude::*;

use super::filters::Axis;
use super::resize::interpolate;
use super::size_of;
use crate::conv::Geometry;
use crate::numbers::{cast, compute, dims_of, expect_shape, in_precision};
use crate::top_k::pick;

pub(super) fn register(registry: &mut Registry) {
    registry.pure("FusedPadConv2D FusedResizeAndPadConv2D", infer, convolve);
}

fn infer(cx: &mut Infer) -> Result<()> {
    let (mut dims, last) = (cx.input(0).dims_of_rank::<4>().to_vec(), cx.inputs().len() - 1);
    let size = if last == 3 { cx.input(1).as_shape() } else { Some(dims[1..3].to_vec()) };
    let (paddings, [height, width, _, channels]) = (cx.input(last - 1).ints(), cx.input(last).dims_of_rank());
    for (axis, dim) in (1..3).zip(&mut dims[1..]) {
        let padded = || {
            let pads = paddings.as_ref()?.get(2 * axis..2 * axis + 2)?;
            Some(size.as_ref()?.get(axis - 1)?.plus(&(pads[0] + pads[1]).into()))
        };
        *dim = padded().unwrap_or_else(Dim::unknown);
    }
    let size = [Some(1), height.size(), width.size()];
    cx.set_shape(0, Geometry::of(cx.node)?.sliding.output_dims(dims, size, channels))
}

fn mirror(images: &Tensor, paddings: &Tensor, repeats_edge: bool) -> Result<Tensor> {
    expect_shape(paddings, "paddings", &[4, 2])?;
    let (pads, [batch, height, width, channels]) = (paddings.to_i64s()?, images.dims()?);
    ensure!(
        pads[..2] == [0, 0] && pads[6..] == [0, 0],
        "paddings {pads:?} must leave the batch and the channels alone"
    );
    let sources = |size: usize, pads: &[i64]| {
        let (size, edge) = (size as i64, i64::from(repeats_edge));
        ensure!(
            pads.iter().all(|pad| (0..size + edge).contains(pad)),
            "paddings {pads:?} do not fit an axis of {size}"
        );
        let reflect = |at: i64| if at < 0 { -at - edge } else { at.min(2 * size - 2 + edge - at) };
        Ok::<Vec<_>, Error>((-pads[0]..size + pads[1]).map(|at| reflect(at) as usize).collect())
    };
    let (rows, columns) = (sources(height, &pads[2..4])?, sources(width, &pads[4..6])?);
    let shape = [batch, rows.len(), columns.len(), channels];
    let mut indices = vec_with_capacity(Shape::from(shape).checked_elements()?)?;
    for row in (0..batch).flat_map(|image| rows.iter().map(move |y| image * height + y)) {
        indices.extend(columns.iter().flat_map(|x| (row * width + x) * channels..(row * width + x + 1) * channels));
    }
    pick(images, &indices, &shape)
}

fn convolve(cx: &mut Cpu) -> Result<Outputs> {
    let (mut images, last) = (cx.input(0).clone(), cx.inputs().len() - 1);
    let [batch, height, width, channels] = dims_of(&images, "the input")?;
    ensure!(!images.is_empty(), "the input must not be empty, but has shape {}", images.shape());
    if last == 3 {
        let (size, align) = (size_of(cx.input(1), "size", 1)?, cx.attr("resize_align_corners")?);
        let axes = [Axis::new(height, size[0], align, false), Axis::new(width, size[1], align, false)];
        if size != [height, width] {
            images = interpolate(cx, [batch, size[0], size[1], channels], axes)?;
        }
    }
    let padded = mirror(&images, cx.input(last - 1), cx.attr::<String>("mode")? == "SYMMETRIC")?;
    let (geometry, filter) = (Geometry::of(cx.node)?, cx.input(last));
    let conv = geometry.conv(padded.shape(), filter.shape())?;
    one(in_precision!(filter.dtype(), T => compute(filter.dtype(), geometry.output_shape(&conv), |out| {
        T::conv(cx.pool(), &conv, cast::<T>(&padded)?.as_slice()?, cast::<T>(filter)?.as_slice()?, out);
        Ok(())
    }))?)
}
