//! Uncompressed BMP. TensorFlow ignores a palette and gives its indices as gray, which no general decoder does.

use tensorferry_ops_api::prelude::*;

use super::check_size;

pub(super) fn decode(file: &[u8], wanted: Option<usize>) -> Result<Tensor> {
    let header = file.first_chunk::<34>().ok_or_else(|| error!("the BMP file ends inside its header"))?;
    let field = |at: usize| i32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    let (start, width, height, bits) = (field(10) as u32 as usize, field(18), field(22), field(28) as u16);
    let run_length_coded = matches!(field(30), 1 | 2);
    ensure!(
        [8, 24, 32].contains(&bits) && !run_length_coded,
        Unimplemented,
        "a compressed or {bits}-bit BMP file is unsupported"
    );
    let channels = usize::from(bits / 8);
    ensure!(
        wanted.is_none_or(|wanted| wanted == channels),
        "the BMP file has {channels} channels, not {}",
        wanted.unwrap_or(0)
    );
    let shape = [height.unsigned_abs() as usize, width.max(0) as usize, channels];
    check_size(&shape)?;
    let (used, stride) = (shape[1] * channels, (shape[1] * channels).next_multiple_of(4));
    let rows = file.get(start..start + stride * shape[0]);
    let rows =
        rows.ok_or_else(|| error!("the BMP file has {} bytes, too few for an image of shape {shape:?}", file.len()))?;
    let mut rows: Vec<_> = rows.chunks(stride).map(|row| &row[..used]).collect();
    if height > 0 {
        rows.reverse();
    }
    let mut pixels = rows.concat();
    if channels > 1 {
        pixels.chunks_mut(channels).for_each(|pixel| pixel.swap(0, 2));
    }
    Tensor::from_vec(shape, pixels)
}
