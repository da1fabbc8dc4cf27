//! GIF, as RGB frames of which each is drawn over the one before.

use gif::{ColorOutput, DecodeOptions, DecodingError, MemoryLimit};
use tensorferry_ops_api::prelude::*;

use super::{MAX_VALUES, check_size};

fn invalid(cause: DecodingError) -> Error {
    error!("the GIF file is invalid: {cause}")
}

pub(super) fn decode(file: &[u8], wanted: Option<usize>) -> Result<Tensor> {
    ensure!(wanted.is_none_or(|wanted| wanted == 3), "a GIF file has 3 channels, not {}", wanted.unwrap_or(0));
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    options.set_memory_limit(MemoryLimit::Bytes(std::num::NonZero::<u64>::MIN.saturating_add(MAX_VALUES as u64)));
    let mut decoder = options.read_info(file).map_err(invalid)?;
    let global = decoder.global_palette().unwrap_or_default().to_vec();
    let (mut frames, mut height, mut width) = (Vec::new(), 0, 0);
    while let Some(frame) = decoder.read_next_frame().map_err(invalid)? {
        // TensorFlow takes the size from the frames, not from the header.
        (height, width) = (height.max(frame.height.into()), width.max(frame.width.into()));
        check_size(&[frames.len() + 1, height, width, 3])?;
        frames.push(frame.clone());
    }
    check_size(&[frames.len(), height, width, 3])?;
    let (mut canvas, mut pixels) =
        (vec![[0u8; 3]; height * width], vec_with_capacity(frames.len() * height * width * 3)?);
    for frame in &frames {
        let palette = frame.palette.as_ref().unwrap_or(&global).as_chunks::<3>().0;
        let lines = canvas.chunks_mut(width).skip(frame.top.into());
        for (line, indices) in lines.zip(frame.buffer.chunks(usize::from(frame.width).max(1))) {
            for (pixel, &index) in line.iter_mut().skip(frame.left.into()).zip(indices) {
                let color = palette.get(usize::from(index));
                *pixel = *color.ok_or_else(|| error!("the GIF file uses color {index} of only {}", palette.len()))?;
            }
        }
        pixels.extend_from_slice(canvas.as_flattened());
    }
    Tensor::from_vec([frames.len(), height, width, 3], pixels)
}
