//! The entries of a summary, from tensors.

use std::sync::LazyLock;

use tensorferry_graph::tensor_to_proto;
use tensorferry_ops_api::prelude::*;
use tensorferry_proto::summary::value::Value as Content;
use tensorferry_proto::summary::{Audio, Image, Value as Entry};
use tensorferry_proto::{HistogramProto, Message, SummaryMetadata};

use crate::audio::wav;
use crate::image::png;
use crate::strings::scalar;

/// The upper limits of a histogram's buckets. They grow by a tenth on both sides of zero.
static LIMITS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let growing = std::iter::successors(Some(1e-12), |limit| Some(limit * 1.1)).take_while(|&limit| limit < 1e20);
    let positive: Vec<f64> = growing.chain([f64::MAX]).collect();
    positive.iter().rev().map(|limit| -limit).chain([0.0]).chain(positive.iter().copied()).collect()
});

fn entry(tag: String, content: Content) -> Entry {
    Entry { tag, value: Some(content), ..Entry::default() }
}

fn text(tag: &Tensor) -> Result<String> {
    Ok(String::from_utf8_lossy(&scalar::<ByteString>(tag, "the tag")?).into_owned())
}

pub(super) fn scalars(tags: &Tensor, values: &Tensor) -> Result<Vec<Entry>> {
    let fit =
        tags.shape() == values.shape() || (tags.len() == 1 && values.len() == 1 && tags.rank().max(values.rank()) == 1);
    ensure!(fit, "the tags {tags} have shape {}, but the values have shape {}", tags.shape(), values.shape());
    let pairs = tags.as_slice::<ByteString>()?.iter().zip(values.to_f64s()?);
    Ok(pairs
        .map(|(tag, value)| entry(String::from_utf8_lossy(tag).into_owned(), Content::SimpleValue(value as f32)))
        .collect())
}

pub(super) fn histogram(tag: &Tensor, values: &Tensor) -> Result<Vec<Entry>> {
    let (tag, mut counts) = (text(tag)?, vec![0.0; LIMITS.len()]);
    let mut histogram =
        HistogramProto { min: f64::MAX, max: f64::MIN, num: values.len() as f64, ..HistogramProto::default() };
    for value in values.to_f64s()? {
        ensure!(value.is_finite(), "the values of histogram {tag:?} include {value}");
        counts[LIMITS.partition_point(|&limit| limit <= value).min(LIMITS.len() - 1)] += 1.0;
        (histogram.min, histogram.max) = (histogram.min.min(value), histogram.max.max(value));
        histogram.sum += value;
        histogram.sum_squares += value * value;
    }
    // A run of empty buckets becomes one.
    let kept = (0..counts.len()).filter(|&at| counts[at] > 0.0 || counts.get(at + 1).is_none_or(|&next| next > 0.0));
    (histogram.bucket_limit, histogram.bucket) = kept.map(|at| (LIMITS[at], counts[at])).unzip();
    Ok(vec![entry(tag, Content::Histo(histogram))])
}

/// An entry for each of the first `most` rows of a batch.
fn per_row(
    tag: &Tensor,
    kind: &str,
    batch: &Tensor,
    most: usize,
    content: &dyn Fn(Tensor) -> Result<Content>,
) -> Result<Vec<Entry>> {
    let tag = text(tag)?;
    let name = |index| if most > 1 { format!("{tag}/{kind}/{index}") } else { format!("{tag}/{kind}") };
    (0..most.min(batch.shape()[0])).map(|index| Ok(entry(name(index), content(batch.row(index)?)?))).collect()
}

/// Scales an image to bytes. If it has negative values, zero becomes mid-gray.
fn to_bytes(image: &Tensor, channels: usize, bad_color: &[u8]) -> Result<Tensor> {
    let values: Vec<f32> = image.to_f64s()?.into_iter().map(|value| value as f32).collect();
    let is_finite = |pixel: &&[f32]| pixel.iter().all(|value| value.is_finite());
    let finite = values.chunks(channels).filter(is_finite).flatten();
    let (least, greatest) =
        finite.fold((0f32, 0f32), |(least, greatest), &value| (least.min(value), greatest.max(value.abs())));
    let (range, offset) = if least < 0.0 { (127.0, 128.0) } else { (255.0, 0.0) };
    let scale = if greatest < 1e-6 { 0.0 } else { range / greatest };
    let mut bytes = Vec::with_capacity(values.len());
    for pixel in values.chunks(channels) {
        if is_finite(&pixel) {
            bytes.extend(pixel.iter().map(|value| (value * scale + offset) as u8));
        } else {
            bytes.extend(bad_color.get(..channels).ok_or_else(|| error!("bad_color needs {channels} channels"))?);
        }
    }
    Tensor::from_vec(image.shape(), bytes)
}

pub(super) fn images(tag: &Tensor, batch: &Tensor, most: usize, bad_color: &Tensor) -> Result<Vec<Entry>> {
    let [_, height, width, channels] = batch.dims()?;
    ensure!([1, 3, 4].contains(&channels), "images need 1, 3 or 4 channels, but have shape {}", batch.shape());
    per_row(tag, "image", batch, most, &|image| {
        let image = if image.dtype() == DType::U8 { image } else { to_bytes(&image, channels, bad_color.as_slice()?)? };
        let encoded_image_string = png::encode(&image, -1)?;
        Ok(Content::Image(Image {
            height: height as i32,
            width: width as i32,
            colorspace: channels as i32,
            encoded_image_string,
        }))
    })
}

pub(super) fn audio(tag: &Tensor, batch: &Tensor, sample_rate: f32, most: usize) -> Result<Vec<Entry>> {
    let (frames, channels) = match batch.shape()[..] {
        [_, frames] => (frames, 1),
        [_, frames, channels] => (frames, channels),
        _ => bail!("audio must have rank 2 or 3, but has shape {}", batch.shape()),
    };
    ensure!(sample_rate > 0.0, "the sample rate must be positive, but is {sample_rate}");
    per_row(tag, "audio", batch, most, &|clip| {
        Ok(Content::Audio(Audio {
            sample_rate,
            num_channels: channels as i64,
            length_frames: frames as i64,
            encoded_audio_string: wav::encode(
                &clip.reshape([frames, channels])?,
                (sample_rate.round_ties_even() as i64).max(1),
            )?,
            content_type: "audio/wav".into(),
        }))
    })
}

pub(super) fn untagged_tensor(tensor: &Tensor) -> Result<Entry> {
    Ok(entry(String::new(), Content::Tensor(tensor_to_proto(tensor)?)))
}

pub(super) fn tensor(tag: &Tensor, tensor: &Tensor, metadata: &Tensor) -> Result<Vec<Entry>> {
    let metadata = SummaryMetadata::decode(scalar::<ByteString>(metadata, "the metadata")?);
    let metadata = Some(metadata.map_err(|cause| error!("the summary's metadata is invalid: {cause}"))?);
    Ok(vec![Entry { tag: text(tag)?, metadata, ..untagged_tensor(tensor)? }])
}
