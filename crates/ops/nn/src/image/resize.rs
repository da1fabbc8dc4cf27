//! The resizing ops and their gradients.

use tensorferry_ops_api::prelude::*;

use super::filters::{Axis, Filter, Kernel};
use super::{infer_resized, size_of};
use crate::differentiable::{apply_alike, differentiable, leading};
use crate::numbers::{cast, compute, convert, dims_of, expect_shape};

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "ResizeBilinear", infer_resized::<1>, bilinear, derive);
    differentiable(registry, "ResizeBicubic", infer_resized::<1>, |cx| resize(cx, Axis::cubic), derive);
    differentiable(registry, "ResizeNearestNeighbor", infer_resized::<1>, nearest, derive_nearest);
    differentiable(registry, "ScaleAndTranslate", infer_resized::<1>, scale_and_translate, derive);
    registry.pure("ResizeArea", infer_resized::<1>, |cx| resize(cx, Axis::area));
    registry.pure("ResizeBilinearGrad", shapes::like::<1>, |cx| gradient(cx, original_size(cx)?, Axis::linear));
    registry.pure("ResizeBicubicGrad", shapes::like::<1>, |cx| gradient(cx, original_size(cx)?, Axis::cubic));
    registry.pure("ResizeNearestNeighborGrad", infer_resized::<1>, |cx| {
        gradient(cx, size_of(cx.input(1), "size", 1)?, |axis, i| vec![(axis.nearest(i), 1.0)])
    });
    registry.pure("ScaleAndTranslateGrad", shapes::like::<1>, scale_and_translate_gradient);
}

fn derive(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    if !b.fact(cx.inputs[0]).dtype.is_float() {
        return leading(cx, &[]);
    }
    let inputs = [&[cx.dy(b, 0)?, cx.inputs[0]], &cx.inputs[2..]].concat();
    leading(cx, &apply_alike(b, cx, &format!("{}Grad", cx.node.op()), &inputs)?)
}

fn derive_nearest(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let (shape, [start, len]) = (b.op("Shape", [cx.inputs[0]])?, [1, 2].map(|n| b.constant(Tensor::vector(vec![n]))));
    let inputs = [cx.dy(b, 0)?, b.op("Slice", [shape, start, len])?];
    leading(cx, &apply_alike(b, cx, "ResizeNearestNeighborGrad", &inputs)?)
}

type Taps = fn(&Axis, usize) -> Vec<(usize, f32)>;

fn axes(cx: &Cpu, source: [usize; 2], size: [usize; 2]) -> Result<[Axis; 2]> {
    let (align, half_pixel) =
        (cx.attr("align_corners")?, cx.node.optional_attr("half_pixel_centers")?.unwrap_or(false));
    ensure!(!(align && half_pixel), "align_corners and half_pixel_centers cannot both be set");
    ensure!(!source.contains(&0), "the images must not be empty, but have size {source:?}");
    Ok([0, 1].map(|i| Axis::new(source[i], size[i], align, half_pixel)))
}

/// The shape of the images, the shape of the result, and the mapping of the rows and of the columns.
fn geometry(cx: &Cpu) -> Result<([usize; 4], [usize; 4], [Axis; 2])> {
    let (shape @ [batch, height, width, channels], size) =
        (dims_of(cx.input(0), "images")?, size_of(cx.input(1), "size", 1)?);
    Ok((shape, [batch, size[0], size[1], channels], axes(cx, [height, width], size)?))
}

fn resample(cx: &Cpu, [rows, columns]: [Filter; 2]) -> Result<Tensor> {
    columns.apply(cx.pool(), &rows.apply(cx.pool(), &cast::<f32>(cx.input(0))?, 1)?, 2)
}

fn resize(cx: &mut Cpu, taps: Taps) -> Result<Outputs> {
    let (_, shape, axes) = geometry(cx)?;
    let filter = |axis: usize| Filter::new(shape[axis + 1], |i| taps(&axes[axis], i));
    one(resample(cx, [filter(0)?, filter(1)?])?)
}

fn bilinear(cx: &mut Cpu) -> Result<Outputs> {
    let (_, shape, axes) = geometry(cx)?;
    one(interpolate(cx, shape, axes)?)
}

/// Interpolates by differences, not by weights, so that a flat region stays exactly flat: results are often cast
/// back to integers.
pub(super) fn interpolate(cx: &Cpu, shape: [usize; 4], [rows, columns]: [Axis; 2]) -> Result<Tensor> {
    let images = cast::<f32>(cx.input(0))?;
    let source @ [_, height, width, channels] = images.dims()?;
    if source == shape {
        return Ok(images);
    }
    compute::<f32>(DType::F32, shape, |out| {
        let (images, row_len) = (images.as_slice::<f32>()?, shape[2] * channels);
        let columns: Vec<_> = (0..shape[2]).map(|x| columns.between(x)).collect();
        cx.pool().for_each_chunk(out, row_len, 4 * row_len, |row, out| {
            let (ys, down) = rows.between(row % shape[1]);
            let [top, bottom] = ys.map(|y| &images[(row / shape[1] * height + y) * width * channels..]);
            for (out, &([left, right], across)) in out.chunks_mut(channels).zip(&columns) {
                let [a, b, c, d] = [(top, left), (top, right), (bottom, left), (bottom, right)]
                    .map(|(row, x)| &row[x * channels..][..channels]);
                for (i, out) in out.iter_mut().enumerate() {
                    let (upper, lower) = (a[i] + (b[i] - a[i]) * across, c[i] + (d[i] - c[i]) * across);
                    *out = upper + (lower - upper) * down;
                }
            }
        });
        Ok(())
    })
}

fn nearest(cx: &mut Cpu) -> Result<Outputs> {
    let ([_, height, width, channels], shape, [rows, columns]) = geometry(cx)?;
    let (images, mut out) = (cx.input(0), Tensor::zeros(cx.input(0).dtype(), shape)?);
    let (pixel, images) = (channels * images.dtype().size().unwrap_or(1), images.as_bytes()?);
    cx.pool().for_each_chunk(out.as_bytes_mut()?, shape[2] * pixel, shape[2] * (channels + 8), |row, out| {
        let source = &images[(row / shape[1] * height + rows.nearest(row % shape[1])) * width * pixel..];
        out.chunks_mut(pixel)
            .enumerate()
            .for_each(|(x, out)| out.copy_from_slice(&source[columns.nearest(x) * pixel..][..pixel]));
    });
    one(out)
}

fn original_size(cx: &Cpu) -> Result<[usize; 2]> {
    let ([batch, .., channels], original) = (dims_of::<4>(cx.input(0), "grads")?, cx.input(1));
    let [_, height, width, _] = dims_of(original, "original_image")?;
    expect_shape(original, "original_image", &[batch, height, width, channels])?;
    Ok([height, width])
}

fn gradient(cx: &Cpu, source: [usize; 2], taps: Taps) -> Result<Outputs> {
    let [_, height, width, _] = dims_of(cx.input(0), "grads")?;
    let (axes, size) = (axes(cx, source, [height, width])?, [height, width]);
    let filter = |axis: usize| Filter::new(size[axis], |i| taps(&axes[axis], i))?.transposed(source[axis]);
    one(convert(resample(cx, [filter(0)?, filter(1)?])?, cx.attr("T")?)?)
}

fn scaled_filter(cx: &Cpu, axis: usize, source: usize, size: usize) -> Result<Filter> {
    expect_shape(cx.input(2), "scale", &[2])?;
    expect_shape(cx.input(3), "translation", &[2])?;
    let (scale, translation) = (cx.input(2).as_slice::<f32>()?[axis], cx.input(3).as_slice::<f32>()?[axis]);
    ensure!(scale > 0.0, "scale must be positive, but is {scale}");
    Kernel::named(&cx.attr::<String>("kernel_type")?)?.filter([source, size], scale, translation, cx.attr("antialias")?)
}

fn scale_and_translate(cx: &mut Cpu) -> Result<Outputs> {
    let ([_, height, width, _], size) = (dims_of(cx.input(0), "images")?, size_of(cx.input(1), "size", 1)?);
    one(resample(cx, [scaled_filter(cx, 0, height, size[0])?, scaled_filter(cx, 1, width, size[1])?])?)
}

fn scale_and_translate_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let source = original_size(cx)?;
    let filter =
        |axis: usize| scaled_filter(cx, axis, source[axis], cx.input(0).shape()[axis + 1])?.transposed(source[axis]);
    one(resample(cx, [filter(0)?, filter(1)?])?)
}
