//! JPEG through libjpeg. TensorFlow decodes with libjpeg's fast, inexact DCT unless told otherwise; the decoders
//! written in Rust have only the exact one, and differ from it by up to 18 levels.

use std::io::{self, BufRead, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mozjpeg::qtable::{AnnexK_Chroma, AnnexK_Luma};
use mozjpeg::{ColorSpace, Compress, DctMethod, Decompress, Marker, PixelDensity, PixelDensityUnit};
use tensorferry_ops_api::prelude::*;

use super::check_size;
use crate::strings::{scalar, vector};

const MAX_SIDE: usize = 65500;

/// The bindings report libjpeg's errors by unwinding, with the message as the payload.
fn guarded<T>(call: &mut dyn FnMut() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map_or("libjpeg failed", String::as_str);
        bail!("the JPEG data is invalid or cut short: {}", message.trim_start_matches("libjpeg fatal error: "))
    })
}

fn invalid(cause: io::Error) -> Error {
    error!("the JPEG data is invalid: {cause}")
}

/// Fails at its end. At a plain end of file, libjpeg would paint the rest of the image gray.
struct NoMore;

impl Read for NoMore {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.fill_buf().map(<[u8]>::len)
    }
}

impl BufRead for NoMore {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Err(io::ErrorKind::InvalidData.into())
    }

    fn consume(&mut self, _: usize) {}
}

pub(super) fn shape(file: &[u8]) -> Result<Shape> {
    guarded(&mut || {
        let header = Decompress::new_mem(file).map_err(invalid)?;
        Ok([header.height(), header.width(), header.components().len()].into())
    })
}

pub(super) fn decode(cx: &Cpu, file: &[u8], wanted: Option<usize>) -> Result<Tensor> {
    let flag = |name, default| cx.node.optional_attr(name).map(|flag| flag.unwrap_or(default));
    let ratio = cx.node.optional_attr::<usize>("ratio")?.unwrap_or(1);
    ensure!([1, 2, 4, 8].contains(&ratio), "the ratio must be 1, 2, 4 or 8, but is {ratio}");
    let method = match cx.node.optional_attr::<String>("dct_method")?.unwrap_or_default().as_str() {
        "" | "INTEGER_FAST" => DctMethod::IntegerFast,
        "INTEGER_ACCURATE" => DctMethod::IntegerSlow,
        other => bail!("dct_method must be INTEGER_FAST or INTEGER_ACCURATE, but is {other:?}"),
    };
    let image = guarded(&mut || {
        let source: Box<dyn BufRead> =
            if flag("try_recover_truncated", false)? { Box::new(file) } else { Box::new(file.chain(NoMore)) };
        let mut decoder = Decompress::with_markers(&[Marker::APP(14)]).from_reader(source).map_err(invalid)?;
        let stored = decoder.components().len();
        let channels = wanted.unwrap_or(stored.min(3));
        check_size(&[decoder.height(), decoder.width(), stored.max(channels)])?;
        let inverted = decoder.markers().any(|marker| marker.data.starts_with(b"Adobe"));
        decoder.dct_method(method);
        decoder.do_fancy_upsampling(flag("fancy_upscaling", true)?);
        decoder.scale(8 / ratio as u8);
        let space = match channels {
            1 => ColorSpace::JCS_GRAYSCALE,
            3 if stored == 4 => ColorSpace::JCS_CMYK,
            3 => ColorSpace::JCS_RGB,
            _ => bail!("a JPEG file decodes to 1 or 3 channels, not {channels}"),
        };
        let mut decoder = decoder.to_colorspace(space).map_err(invalid)?;
        let mut pixels = decoder.read_scanlines::<u8>().map_err(invalid)?;
        if space == ColorSpace::JCS_CMYK {
            pixels = pixels.as_chunks().0.iter().flat_map(|&inks| from_cmyk(inks, inverted)).collect();
        }
        Tensor::from_vec([decoder.height(), decoder.width(), channels], pixels)
    })?;
    if let Some(window) = cx.inputs().get(1) { crop(&image, window) } else { Ok(image) }
}

/// Adobe's programs store the inks inverted.
fn from_cmyk(inks: [u8; 4], inverted: bool) -> [u8; 3] {
    let [cyan, magenta, yellow, black] = inks.map(|ink| u16::from(if inverted { ink } else { !ink }));
    [cyan, magenta, yellow].map(|light| (light * black / 255) as u8)
}

fn crop(image: &Tensor, window: &Tensor) -> Result<Tensor> {
    let [rows, columns, channels] = image.dims()?;
    let sizes: Option<Vec<usize>> =
        vector::<i32>(window, "crop_window")?.iter().map(|&size| size.try_into().ok()).collect();
    let (top, left, height, width) = match sizes.as_deref() {
        Some(&[top, left, height @ (1..), width @ (1..)]) if top + height <= rows && left + width <= columns => {
            (top, left, height, width)
        }
        _ => bail!("crop_window {window} is not a [y, x, height, width] inside an image of shape {}", image.shape()),
    };
    let lines = image.as_slice::<u8>()?.chunks(columns * channels).skip(top).take(height);
    let lines: Vec<_> = lines.map(|line| &line[left * channels..(left + width) * channels]).collect();
    Tensor::from_vec([height, width, channels], lines.concat())
}

/// TensorFlow keeps to the baseline format, whose tables end at 255. Low qualities would exceed that.
fn set_quality(encoder: &mut Compress, quality: i64) {
    encoder.set_quality(quality as f32);
    if quality < 25 {
        // libjpeg scales by a whole percentage and rounds halves up; the nudge keeps them up in floating point.
        let quality = 5000.0 / ((5000 / quality.max(1)) as f32 + 0.001);
        encoder.set_luma_qtable(&AnnexK_Luma.scaled(quality, quality));
        encoder.set_chroma_qtable(&AnnexK_Chroma.scaled(quality, quality));
    }
}

pub(super) fn encode(cx: &Cpu) -> Result<ByteString> {
    let (image, node) = (cx.input(0), cx.node);
    let [height, width, channels] = image.dims()?;
    check_size(image.shape())?;
    ensure!(height.max(width) <= MAX_SIDE, "a JPEG file cannot hold an image of shape {}", image.shape());
    let text = |name| node.optional_attr::<String>(name).map(Option::unwrap_or_default);
    let space = match (text("format")?.as_str(), channels) {
        ("" | "grayscale", 1) => ColorSpace::JCS_GRAYSCALE,
        ("" | "rgb", 3) => ColorSpace::JCS_RGB,
        (format, _) => bail!("a JPEG file of format {format:?} cannot have {channels} channels"),
    };
    let quality = cx
        .inputs()
        .get(1)
        .map_or_else(|| node.attr("quality"), |input| scalar::<i32>(input, "quality").map(i64::from))?;
    ensure!((0..=100).contains(&quality), "the quality must be from 0 to 100, but is {quality}");
    let flag = |name, default| node.optional_attr(name).map(|flag| flag.unwrap_or(default));
    let density = |name| node.optional_attr::<i64>(name).map(|density| density.unwrap_or(0) as u16);
    guarded(&mut || {
        let mut encoder = Compress::new(space);
        encoder.set_fastest_defaults();
        encoder.set_size(width, height);
        set_quality(&mut encoder, quality);
        encoder.set_optimize_coding(flag("optimize_size", false)?);
        if flag("progressive", false)? {
            encoder.set_progressive_mode();
        }
        if channels == 3 && !flag("chroma_downsampling", true)? {
            encoder.set_chroma_sampling_pixel_sizes((1, 1), (1, 1));
        }
        if let unit @ ("in" | "cm") = text("density_unit")?.as_str() {
            let unit = if unit == "in" { PixelDensityUnit::Inches } else { PixelDensityUnit::Centimeters };
            encoder.set_pixel_density(PixelDensity { unit, x: density("x_density")?, y: density("y_density")? });
        }
        let mut encoder = encoder.start_compress(Vec::new())?;
        let metadata = text("xmp_metadata")?;
        if !metadata.is_empty() {
            encoder.write_marker(Marker::APP(1), format!("http://ns.adobe.com/xap/1.0/\0{metadata}").as_bytes());
        }
        encoder.write_scanlines(image.as_slice()?)?;
        Ok(encoder.finish()?.into())
    })
}
