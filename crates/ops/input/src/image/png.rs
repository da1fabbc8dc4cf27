//! PNG. Channels are converted by libpng's arithmetic, which TensorFlow uses.

use std::io::Cursor;

use png::{BitDepth, ColorType, Compression, Decoder, Encoder, Info, Limits, Transformations};
use tensorferry_ops_api::prelude::*;

use super::{MAX_VALUES, check_size};

/// The shares of red, green and blue in gray, out of 2^15.
const GRAY_WEIGHTS: [u32; 3] = [9797, 19234, 3737];

/// From the file's colors to gray. In a file that states its gamma, they are mixed in linear light.
struct Gray {
    gamma: Option<f64>,
    full_scale: u16,
}

impl Gray {
    fn of(info: &Info, full_scale: u16) -> Self {
        let gamma = info.gamma().map(|gamma| f64::from(gamma.into_scaled()) / 1e5);
        Self { gamma: gamma.filter(|gamma| *gamma > 0.0 && (gamma - 1.0).abs() > 0.05), full_scale }
    }

    fn mix(&self, rgb: &[u16]) -> u16 {
        let scale = f64::from(self.full_scale);
        let power = |value: u32, exponent: f64| ((f64::from(value) / scale).powf(exponent) * scale + 0.5) as u32;
        let sum = |level: &dyn Fn(u32) -> u32| -> u32 {
            rgb.iter().zip(GRAY_WEIGHTS).map(|(&value, weight)| level(value.into()) * weight).sum()
        };
        match self.gamma {
            _ if rgb[0] == rgb[1] && rgb[0] == rgb[2] => rgb[0],
            Some(gamma) => power((sum(&|value| power(value, gamma.recip())) + (1 << 14)) >> 15, gamma) as u16,
            None if self.full_scale == 255 => (sum(&|value| value) >> 15) as u16,
            None => ((sum(&|value| value) + (1 << 14)) >> 15) as u16,
        }
    }
}

pub(super) fn decode(file: &[u8], wanted: Option<usize>, dtype: DType) -> Result<Tensor> {
    let invalid = |cause| error!("the PNG file is invalid: {cause}");
    let mut decoder = Decoder::new_with_limits(Cursor::new(file), Limits { bytes: MAX_VALUES });
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(invalid)?;
    let ((color, depth), info) = (reader.output_color_type(), reader.info());
    let (stored, wide) = (color.samples(), depth == BitDepth::Sixteen);
    let own = if info.color_type == ColorType::Indexed { stored } else { info.color_type.samples() };
    let shape = [info.height as usize, info.width as usize, wanted.unwrap_or(own)];
    check_size(&[shape[0], shape[1], shape[2].max(stored)])?;
    let gray = Gray::of(info, if wide { u16::MAX } else { 255 });
    // TensorFlow fills a missing alpha with the file's highest value, even where that has fewer than 8 bits.
    let opaque = u16::MAX >> (16 - info.bit_depth as u8);
    let mut bytes = filled_vec(reader.output_buffer_size().unwrap_or(usize::MAX), 0)?;
    reader.next_frame(&mut bytes).map_err(invalid)?;
    if !wide && dtype == DType::U8 && stored == shape[2] {
        return Tensor::from_vec(shape, bytes);
    }

    let samples: Vec<u16> = match wide {
        true => bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect(),
        false => bytes.into_iter().map(u16::from).collect(),
    };
    let mut converted = vec_with_capacity(shape.iter().product())?;
    for pixel in samples.chunks(stored) {
        match (stored < 3, shape[2] < 3) {
            (true, true) => converted.push(pixel[0]),
            (true, false) => converted.extend([pixel[0]; 3]),
            (false, true) => converted.push(gray.mix(&pixel[..3])),
            (false, false) => converted.extend_from_slice(&pixel[..3]),
        }
        if shape[2].is_multiple_of(2) {
            converted.push(if stored.is_multiple_of(2) { pixel[stored - 1] } else { opaque });
        }
    }
    match dtype {
        DType::U8 => Tensor::from_vec(
            shape,
            converted.into_iter().map(|value| (value >> if wide { 8 } else { 0 }) as u8).collect(),
        ),
        DType::U16 => {
            Tensor::from_vec(shape, converted.into_iter().map(|value| value * if wide { 1 } else { 257 }).collect())
        }
        _ => bail!("a PNG file decodes to uint8 or uint16, not {dtype}"),
    }
}

/// `level` is zlib's: from 0 to 9, or -1 for its default.
pub(crate) fn encode(image: &Tensor, level: i64) -> Result<ByteString> {
    let [height, width, channels] = image.dims()?;
    let colors = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let color =
        colors.get(channels.wrapping_sub(1)).ok_or_else(|| error!("a PNG file cannot have {channels} channels"))?;
    check_size(image.shape())?;
    let (depth, bytes) = match image.dtype() {
        DType::U8 => (BitDepth::Eight, image.as_slice::<u8>()?.to_vec()),
        _ => (BitDepth::Sixteen, image.as_slice::<u16>()?.iter().flat_map(|value| value.to_be_bytes()).collect()),
    };
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(*color);
    encoder.set_depth(depth);
    encoder.set_compression(match level {
        0 => Compression::NoCompression,
        1..=3 => Compression::Fast,
        -1 | 4..=7 => Compression::Balanced,
        8 | 9 => Compression::High,
        _ => bail!("compression must be from -1 to 9, but is {level}"),
    });
    let written =
        encoder.write_header().and_then(|mut writer| writer.write_image_data(&bytes).and_then(|()| writer.finish()));
    written.map_err(|cause| error!(Internal, "cannot encode the PNG file: {cause}"))?;
    Ok(file.into())
}
