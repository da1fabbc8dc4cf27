//! Image files. As in TensorFlow, a decoding op goes by the content, so `DecodeJpeg` also reads PNG and GIF.

mod bmp;
mod gif;
mod jpeg;
pub(crate) mod png;

use tensorferry_ops_api::prelude::*;

use crate::strings::{quoted, scalar};

/// TensorFlow's limit for a decoded image. A few bytes of header can declare any size.
const MAX_VALUES: usize = 1 << 29;

pub(crate) fn register(r: &mut Registry) {
    r.pure("DecodeJpeg DecodeAndCropJpeg DecodePng DecodeGif DecodeBmp", infer_decode, decode);
    r.pure(
        "ExtractJpegShape",
        |cx| cx.set_shape(0, vec![3usize.into()]),
        |cx| one(Tensor::from_i64s(cx.attr("output_type")?, [3], &jpeg::shape(&contents(cx)?)?.to_signed())?),
    );
    r.pure("EncodeJpeg EncodeJpegVariableQuality", shapes::scalar, |cx| one(Tensor::scalar(jpeg::encode(cx)?)));
    r.pure("EncodePng", shapes::scalar, |cx| one(Tensor::scalar(png::encode(cx.input(0), cx.attr("compression")?)?)));
}

fn contents(cx: &Cpu) -> Result<ByteString> {
    scalar(cx.input(0), "contents")
}

/// Refuses an empty or absurd image before anything is allocated for it.
fn check_size(sizes: &[usize]) -> Result<()> {
    let values = Shape::from(sizes).elements();
    ensure!((1..MAX_VALUES).contains(&values), "an image of shape {sizes:?} is empty, or has 2^29 values or more");
    Ok(())
}

/// The channels that the node asks for, or `None` for those of the file.
fn wanted_channels(node: &Node) -> Result<Option<usize>> {
    let channels = node.optional_attr::<usize>("channels")?.unwrap_or(3);
    ensure!(channels <= 4, "channels must be from 0 to 4, but is {channels}");
    Ok(Some(channels).filter(|&channels| channels > 0))
}

fn infer_decode(cx: &mut Infer) -> Result<()> {
    let axes = if cx.node.op() == "DecodeGif" { 3 } else { 2 };
    let channels = wanted_channels(cx.node)?.into();
    cx.set_shape(0, std::iter::repeat_with(Dim::unknown).take(axes).chain([channels]).collect::<Vec<_>>())
}

fn decode(cx: &mut Cpu) -> Result<Outputs> {
    let (file, channels) = (contents(cx)?, wanted_channels(cx.node)?);
    let dtype = cx.node.optional_attr("dtype")?.unwrap_or(DType::U8);
    let image = match (&file[..], cx.node.op()) {
        ([0xff, 0xd8, 0xff, ..], _) => jpeg::decode(cx, &file, channels)?,
        (_, "DecodeAndCropJpeg") => bail!("this is not a JPEG file: {}", describe(&file)),
        ([0x89, b'P', b'N', b'G', ..], _) => png::decode(&file, channels, dtype)?,
        ([b'G', b'I', b'F', b'8', ..], _) => gif::decode(&file, channels)?,
        ([b'B', b'M', ..], _) => bmp::decode(&file, channels)?,
        _ => bail!("this is not a JPEG, PNG, GIF or BMP file: {}", describe(&file)),
    };
    ensure!(image.dtype() == dtype, "only a PNG file can be decoded as {dtype}");
    one(match (image.rank(), cx.node.op()) {
        (3, "DecodeGif") => Tensor::stack(dtype, image.shape(), std::slice::from_ref(&image))?,
        (3, _) | (_, "DecodeGif") => image,
        _ if image.shape()[0] == 1 => image.row(0)?,
        _ => bail!("the GIF file has {} frames: only DecodeGif reads animations", image.shape()[0]),
    })
}

fn describe(file: &[u8]) -> String {
    if file.is_empty() {
        "it is empty".into()
    } else {
        format!("it starts with {}", quoted(&file[..file.len().min(16)]))
    }
}
