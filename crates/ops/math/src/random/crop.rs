//! Random parts of images.

use tensorferry_ops_api::Sampler;
use tensorferry_ops_api::prelude::*;

use super::draw::below_u32;
use super::{Draw, add};
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    add(
        r,
        "RandomCrop",
        |cx| {
            let [_, _, channels] = cx.input(0).dims_of_rank();
            cx.set_shape(0, cx.input(1).as_shape().map(|size| [size, vec![channels]].concat()))
        },
        random_crop,
    );
    add(
        r,
        "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox",
        |cx| {
            (0..2).try_for_each(|output| cx.set_shape(output, vec![Dim::from(3usize)]))?;
            cx.set_shape(2, [1usize, 1, 4].map(Dim::from).to_vec())
        },
        distorted_box,
    );
}

fn random_crop(draw: &Draw) -> Result<Outputs> {
    let (image, size) = (draw.cx.input(0), draw.cx.input(1).to_shape()?);
    let [height, width, channels] = image.dims()?;
    let [rows, columns] = size[..] else { bail!("the size must be a height and a width, but is {size}") };
    ensure!(rows <= height && columns <= width, "a crop of {size} does not fit an image of shape {}", image.shape());
    let mut sampler = Sampler::from(draw.reserve(1)?);
    let [left, top] = [width - columns, height - rows].map(|room| if room > 0 { sampler.below(room + 1) } else { 0 });
    dispatch_storage!(image.dtype(), T => {
        let values = image.raw::<T>()?;
        let row = |y: usize| &values[(y * width + left) * channels..][..columns * channels];
        let cropped = (top..top + rows).flat_map(row).cloned().collect();
        one(Tensor::from_raw(image.dtype(), [rows, columns, channels], cropped)?)
    })
}

/// In pixels, as (y, x).
#[derive(Clone, Copy)]
struct Region {
    start: [i64; 2],
    end: [i64; 2],
}

impl Region {
    fn area(self) -> f32 {
        ((self.end[0] - self.start[0]) * (self.end[1] - self.start[1])) as f32
    }

    /// Whether at least `share` of an object that has any pixels lies inside.
    fn covers(self, object: Self, share: f32) -> bool {
        let [height, width] =
            [0, 1].map(|i| (self.end[i].min(object.end[i]) - self.start[i].max(object.start[i])).max(0));
        object.area() >= 1.0 && (height * width) as f32 / object.area() >= share
    }
}

/// A region of the image with this ratio of width to height and a share of the area in range, if one fits.
fn propose(sampler: &mut Sampler, image: [i64; 2], shares: [f32; 2], ratio: f32) -> Option<Region> {
    if image.contains(&0) || shares[0] > shares[1] {
        return None;
    }
    let round = |x: f32| i64::from(x.round_ties_even() as i32);
    let width_at = |height: i64| round(height as f32 * ratio);
    let area_at = |height: i64| (height * width_at(height)) as f32;
    let [least, most] = shares.map(|share| share * image[1] as f32 * image[0] as f32);

    let mut tallest = round((most / ratio).sqrt());
    if width_at(tallest) > image[1] {
        tallest = ((image[1] as f64 + 0.5 - 1e-7) / f64::from(ratio)) as i64;
    }
    tallest = tallest.min(image[0]);
    let mut height = round((least / ratio).sqrt()).min(tallest);
    if height < tallest {
        height += i64::from(below_u32(sampler, (tallest - height + 1) as u32));
    }
    // Rounding may have left the area just outside its range.
    height += i64::from(area_at(height) < least);
    height -= i64::from(area_at(height) > most);

    let size = [height, width_at(height)];
    let fits = (least..=most).contains(&area_at(height)) && (0..2).all(|i| (1..=image[i]).contains(&size[i]));
    fits.then(|| {
        let start =
            [0, 1].map(|i| if size[i] < image[i] { below_u32(sampler, (image[i] - size[i]) as u32).into() } else { 0 });
        Region { start, end: [start[0] + size[0], start[1] + size[1]] }
    })
}

fn positive_pair(cx: &Cpu, name: &str, limit: f32) -> Result<[f32; 2]> {
    let values: Vec<f32> = cx.attr(name)?;
    let pair = values[..].try_into().ok().filter(|_| values.iter().all(|&value| value > 0.0 && value <= limit));
    pair.ok_or_else(|| error!("{name} must be two numbers in (0, {limit}], but is {values:?}"))
}

fn objects(boxes: &Tensor, image: [i64; 2]) -> Result<Vec<Region>> {
    ensure!(matches!(boxes.dims()?, [_, _, 4]), "boxes must have shape [batch, count, 4], but have {}", boxes.shape());
    let region = |corners: &[f32; 4]| {
        ensure!(corners.iter().all(|corner| (0.0..=1.0).contains(corner)), "box {corners:?} is not within [0, 1]");
        let [top, left, bottom, right] = [0, 1, 2, 3].map(|i| (corners[i] * image[i % 2] as f32) as i64);
        Ok(Region { start: [top, left], end: [bottom, right] })
    };
    boxes.as_slice::<f32>()?.as_chunks().0.iter().map(region).collect()
}

fn distorted_box(draw: &Draw) -> Result<Outputs> {
    let cx = draw.cx;
    let size = cx.input(0).to_i64s()?;
    let valid = size.len() == 3 && size[..2].iter().all(|size| (0..i32::MAX.into()).contains(size));
    ensure!(valid, "image_size must be a height, a width and a depth, but is {size:?}");
    let whole = Region { start: [0, 0], end: [size[0], size[1]] };
    let mut objects = objects(cx.input(1), whole.end)?;
    if objects.is_empty() {
        ensure!(
            cx.attr("use_image_if_no_bounding_boxes")?,
            "there is no box, and use_image_if_no_bounding_boxes is off"
        );
        objects.push(whole);
    }
    let share: f32 = match cx.inputs().len() {
        2 => cx.attr("min_object_covered")?,
        _ => draw.scalar("min_object_covered")?.item()?,
    };
    ensure!(share >= 0.0, "min_object_covered must not be negative, but is {share}");
    let [narrowest, widest] = positive_pair(cx, "aspect_ratio_range", f32::INFINITY)?;
    let (areas, attempts) = (positive_pair(cx, "area_range", 1.0)?, cx.attr::<usize>("max_attempts")?);
    ensure!(attempts > 0, "max_attempts must be positive");

    let (mut sampler, mut crop) = (Sampler::from(draw.reserve(attempts as u64)?), whole);
    for _ in 0..attempts {
        cx.host.interrupt().check()?;
        let ratio = sampler.next_f32() * (widest - narrowest) + narrowest;
        let proposed = propose(&mut sampler, whole.end, areas, ratio);
        if let Some(found) = proposed.filter(|region| objects.iter().any(|&object| region.covers(object, share))) {
            crop = found;
            break;
        }
    }
    let Region { start: [top, left], end: [bottom, right] } = crop;
    let integers = |values: [i64; 3]| cast(Tensor::vector(values.to_vec()), cx.input(0).dtype());
    let corners =
        [top, left, bottom, right].into_iter().enumerate().map(|(i, pixel)| pixel as f32 / size[i % 2] as f32);
    Ok(smallvec![
        integers([top, left, 0])?,
        integers([bottom - top, right - left, -1])?,
        Tensor::from_vec([1, 1, 4], corners.collect())?
    ])
}
