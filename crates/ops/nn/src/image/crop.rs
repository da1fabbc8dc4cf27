//! Cutting boxes and glimpses out of images.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, Sampler};

use super::{infer_resized, size_of};
use crate::differentiable::{apply_alike, differentiable, leading};
use crate::numbers::{cast, compute, dims_of, expect_shape};

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "CropAndResize", infer_crops, crop, derive);
    registry.pure("CropAndResizeGradImage", shapes::given_by::<3>, image_gradient);
    registry.pure("CropAndResizeGradBoxes", shapes::like::<2>, box_gradient);
    registry.with_effects("ExtractGlimpse", Effects::RANDOM, infer_resized::<1>, glimpse);
}

fn infer_crops(cx: &mut Infer) -> Result<()> {
    infer_resized::<3>(cx)?;
    let ([boxes, _], [indices]) = (cx.input(1).dims_of_rank(), cx.input(2).dims_of_rank());
    cx.outputs()[0].shape.iter_mut().for_each(|dims| dims[0] = boxes.merge(&indices));
    Ok(())
}

fn derive(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let (dy, [image, boxes, indices]) = (cx.dy(b, 0)?, [0, 1, 2].map(|i| cx.inputs[i]));
    let mut grads = leading(cx, &[])?;
    let dtype = b.fact(image).dtype;
    if dtype.is_float() {
        let (inputs, method) = ([dy, boxes, indices, b.op("Shape", [image])?], cx.node.attr::<String>("method")?);
        grads[0] =
            b.op_with("CropAndResizeGradImage", &inputs, &[("T", dtype.into()), ("method", method.into())])?.into();
    }
    grads[1] = apply_alike(b, cx, "CropAndResizeGradBoxes", &[dy, image, boxes, indices])?[0].into();
    Ok(grads)
}

/// One pixel of a crop that lies inside its image.
struct Sample {
    /// Where the four neighbours start in the images: top left, top right, bottom left, bottom right.
    corners: [usize; 4],
    /// The shares of the bottom and of the right neighbours.
    shares: [f32; 2],
}

impl Sample {
    fn weights(&self) -> [f32; 4] {
        let [down, across] = self.shares;
        [(1.0 - down) * (1.0 - across), (1.0 - down) * across, down * (1.0 - across), down * across]
    }
}

struct Crops<'a> {
    images: [usize; 4],
    size: [usize; 2],
    boxes: &'a [[f32; 4]],
    indices: &'a [i32],
    nearest: bool,
}

impl<'a> Crops<'a> {
    /// The boxes are input `first`, and their images' indices follow.
    fn new(cx: &'a Cpu, first: usize, images: [usize; 4], size: [usize; 2]) -> Result<Self> {
        let (boxes, indices) = (cx.input(first), cx.input(first + 1));
        if !boxes.is_empty() || !indices.is_empty() {
            expect_shape(boxes, "boxes", &[dims_of::<1>(indices, "box_ind")?[0], 4])?;
        }
        ensure!(images[1] > 0 && images[2] > 0, "the images must not be empty, but have shape {images:?}");
        let indices = indices.as_slice::<i32>()?;
        if let Some(index) = indices.iter().find(|&&index| !(0..images[0] as i64).contains(&index.into())) {
            bail!(OutOfRange, "box_ind has {index}, which is not in [0, {})", images[0]);
        }
        let nearest = match &*cx.attr::<String>("method")? {
            "bilinear" => false,
            "nearest" => true,
            other => bail!("method must be bilinear or nearest, but is {other}"),
        };
        Ok(Self { images, size, boxes: boxes.as_slice()?.as_chunks().0, indices, nearest })
    }

    /// Like `new`, with the size of the gradient that is the first input.
    fn for_gradient(cx: &'a Cpu, first: usize, images: [usize; 4]) -> Result<Self> {
        let [_, height, width, _] = dims_of(cx.input(0), "grads")?;
        let crops = Self::new(cx, first, images, [height, width])?;
        expect_shape(cx.input(0), "grads", &crops.shape())?;
        Ok(crops)
    }

    fn shape(&self) -> [usize; 4] {
        [self.boxes.len(), self.size[0], self.size[1], self.images[3]]
    }

    /// The box, row and column of a pixel of the crops.
    fn place(&self, pixel: usize) -> (usize, [usize; 2]) {
        (pixel / self.size[1] / self.size[0], [pixel / self.size[1] % self.size[0], pixel % self.size[1]])
    }

    fn sample(&self, pixel: usize) -> Option<Sample> {
        let (index, place) = self.place(pixel);
        let along = |axis: usize| {
            let (start, end, last) =
                (self.boxes[index][axis], self.boxes[index][axis + 2], (self.images[axis + 1] - 1) as f32);
            let at = match self.size[axis] {
                1 => 0.5 * (start + end) * last,
                size => start * last + place[axis] as f32 * ((end - start) * last / (size - 1) as f32),
            };
            (0.0..=last).contains(&at).then(|| if self.nearest { at.round() } else { at })
        };
        let (y, x, [_, height, width, channels]) = (along(0)?, along(1)?, self.images);
        let start = |y: f32, x: f32| {
            let (y, x) = ((y as usize).min(height - 1), (x as usize).min(width - 1));
            ((self.indices[index] as usize * height + y) * width + x) * channels
        };
        let corners = [start(y, x), start(y, x.ceil()), start(y.ceil(), x), start(y.ceil(), x.ceil())];
        Some(Sample { corners, shares: [y.fract(), x.fract()] })
    }

    /// Calls `visit(pixel, sample, gradient)` for the pixels of the crops that lie inside their images.
    fn for_each_gradient(&self, gradient: &Tensor, mut visit: impl FnMut(usize, Sample, &[f32])) -> Result<()> {
        for (pixel, gradient) in gradient.as_slice()?.chunks(self.images[3].max(1)).enumerate() {
            self.sample(pixel).into_iter().for_each(|sample| visit(pixel, sample, gradient));
        }
        Ok(())
    }
}

fn crop(cx: &mut Cpu) -> Result<Outputs> {
    let crops = Crops::new(cx, 1, dims_of(cx.input(0), "the image")?, size_of(cx.input(3), "crop_size", 1)?)?;
    let (images, outside, channels) = (cast::<f32>(cx.input(0))?, cx.attr("extrapolation_value")?, crops.images[3]);
    one(compute::<f32>(DType::F32, crops.shape(), |out| {
        let images = images.as_slice::<f32>()?;
        cx.pool().for_each_chunk(out, channels, 4 * channels + 50, |pixel, out| {
            let Some(Sample { corners, shares: [down, across] }) = crops.sample(pixel) else {
                return out.fill(outside);
            };
            let [a, b, c, d] = corners.map(|start| &images[start..][..channels]);
            if crops.nearest {
                return out.copy_from_slice(a);
            }
            for (i, out) in out.iter_mut().enumerate() {
                let (upper, lower) = (a[i] + (b[i] - a[i]) * across, c[i] + (d[i] - c[i]) * across);
                *out = upper + (lower - upper) * down;
            }
        });
        Ok(())
    })?)
}

fn image_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let shape = cx.input(3).to_shape()?;
    let crops =
        Crops::for_gradient(cx, 1, shape[..].try_into().map_err(|_| error!("image_size {shape} is not four sizes"))?)?;
    one(compute::<f32>(cx.attr("T")?, shape, |out| {
        crops.for_each_gradient(cx.input(0), |_, sample, gradient| {
            for (start, weight) in sample.corners.into_iter().zip(sample.weights()) {
                out[start..].iter_mut().zip(gradient).for_each(|(sum, share)| *sum += share * weight);
            }
        })
    })?)
}

fn box_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let (crops, images) = (Crops::for_gradient(cx, 2, dims_of(cx.input(1), "the image")?)?, cast::<f32>(cx.input(1))?);
    let images = images.as_slice::<f32>()?;
    one(compute::<f32>(DType::F32, [crops.boxes.len(), 4], |out| {
        crops.for_each_gradient(cx.input(0), |pixel, Sample { corners, shares: [down, across] }, gradient| {
            let [a, b, c, d] =
                corners.map(|start| images[start..].iter().zip(gradient).map(|(x, g)| x * g).sum::<f32>());
            let slopes = [(1.0 - across) * (c - a) + across * (d - b), (1.0 - down) * (b - a) + down * (d - c)];
            let (index, place) = crops.place(pixel);
            for axis in 0..2 {
                let progress =
                    if crops.size[axis] > 1 { place[axis] as f32 / (crops.size[axis] - 1) as f32 } else { 0.5 };
                let slope = slopes[axis] * (crops.images[axis + 1] - 1) as f32;
                out[4 * index + axis] += slope * (1.0 - progress);
                out[4 * index + axis + 2] += slope * progress;
            }
        })
    })?)
}

/// Fills a glimpse with what shows where it leaves its image: noise in the range of the image's values.
fn fill_background(node: &Node, noise: &str, image: &[f32], channels: usize, out: &mut [f32]) {
    let mut sampler = Sampler::from(Philox::for_node(&node.name, 0, 0));
    let range = |values: &[f32]| values.iter().fold([f32::MAX, f32::MIN], |[low, high], &x| [low.min(x), high.max(x)]);
    if noise == "uniform" {
        let [low, high] = range(image);
        return out.fill_with(|| low + (high - low) * sampler.next_f32());
    }
    for channel in 0..channels {
        let values: Vec<f32> = image[channel..].iter().step_by(channels).copied().collect();
        let (mean, [low, high]) = (values.iter().sum::<f32>() / values.len() as f32, range(&values));
        let deviation = (values.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / values.len() as f32).sqrt();
        for x in out[channel..].iter_mut().step_by(channels) {
            let radius = (-2.0 * (1.0 - sampler.next_f32()).ln()).sqrt();
            *x = (mean + deviation * radius * (std::f32::consts::TAU * sampler.next_f32()).cos()).min(high).max(low);
        }
    }
}

fn glimpse(cx: &mut Cpu) -> Result<Outputs> {
    let ([batch, height, width, channels], size) =
        (dims_of(cx.input(0), "the input")?, size_of(cx.input(1), "size", 0)?);
    expect_shape(cx.input(2), "offsets", &[batch, 2])?;
    let (centred, normalised) = (cx.attr::<bool>("centered")?, cx.attr::<bool>("normalized")?);
    let noise = match (&*cx.attr::<String>("noise")?, cx.attr("uniform_noise")?) {
        ("uniform", _) | ("", true) => "uniform",
        ("gaussian" | "", false) => "gaussian",
        ("zero", false) => "zero",
        (noise, uniform) => bail!("noise '{noise}' with uniform_noise={uniform} is not valid"),
    };
    let (images, offsets) = (cx.input(0).as_slice::<f32>()?, cx.input(2).as_slice::<f32>()?);
    one(compute::<f32>(DType::F32, [batch, size[0], size[1], channels], |out| {
        for (index, out) in out.chunks_mut(size[0] * size[1] * channels).enumerate() {
            let image = &images[index * height * width * channels..][..height * width * channels];
            let sources = [(0, height), (1, width)].map(|(axis, extent)| {
                let centre = offsets[2 * index + axis] * if normalised { extent as f32 } else { 1.0 };
                let centre = if centred { centre / 2.0 + extent as f32 / 2.0 } else { centre };
                let first = (centre - size[axis] as f32 / 2.0) as isize;
                let source = |i: usize| i.checked_add_signed(first).filter(|&at| at < extent);
                (0..size[axis]).map(source).collect::<Vec<_>>()
            });
            if noise != "zero" && !image.is_empty() && sources.iter().any(|axis| axis.contains(&None)) {
                fill_background(cx.node, noise, image, channels, out);
            }
            for (pixel, out) in out.chunks_mut(channels).enumerate() {
                if let (Some(y), Some(x)) = (sources[0][pixel / size[1]], sources[1][pixel % size[1]]) {
                    out.copy_from_slice(&image[(y * width + x) * channels..][..channels]);
                }
            }
        }
        Ok(())
    })?)
}
