//! Drawing the outlines of boxes.

use tensorferry_ops_api::prelude::*;

use crate::numbers::{dims_of, expect_shape, update};

pub(super) fn register(registry: &mut Registry) {
    registry.pure("DrawBoundingBoxes DrawBoundingBoxesV2", shapes::like::<0>, draw);
}

/// Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
const PALETTE: [[f32; 3]; 10] = [
    [1.0, 1.0, 0.0],
    [0.0, 0.0, 1.0],
    [1.0, 0.0, 0.0],
    [0.0, 1.0, 0.0],
    [0.5, 0.0, 0.5],
    [0.5, 0.5, 0.0],
    [0.5, 0.0, 0.0],
    [0.0, 0.0, 0.5],
    [0.0, 1.0, 1.0],
    [1.0, 0.0, 1.0],
];

fn colours(cx: &Cpu, channels: usize) -> Result<Vec<Vec<f32>>> {
    if let Some(given) = cx.inputs().get(2) {
        let [count, width] = dims_of(given, "colors")?;
        ensure!(width >= channels, "colors has shape {}, but the images have {channels} channels", given.shape());
        if count > 0 {
            return Ok(given.as_slice()?.chunks(width).map(<[f32]>::to_vec).collect());
        }
    }
    Ok(PALETTE.iter().map(|rgb| if channels == 1 { vec![1.0] } else { [&rgb[..], &[1.0]].concat() }).collect())
}

fn draw(cx: &mut Cpu) -> Result<Outputs> {
    let images = cx.take(0);
    let ([batch, height, width, channels], [_, count, _]) =
        (dims_of(&images, "images")?, dims_of(cx.input(1), "boxes")?);
    ensure!(matches!(channels, 1 | 3 | 4), "images must have 1, 3 or 4 channels, but has shape {}", images.shape());
    expect_shape(cx.input(1), "boxes", &[batch, count, 4])?;
    let (colours, boxes) = (colours(cx, channels)?, cx.input(1).as_slice::<f32>()?.as_chunks::<4>().0);
    one(update::<f32>(images, |images| {
        for (index, corners) in boxes.iter().enumerate() {
            let last = [height as i64 - 1, width as i64 - 1];
            let [top, left, bottom, right] = [0, 1, 2, 3].map(|i| (corners[i] * last[i % 2] as f32) as i64);
            let colour = &colours[index % count % colours.len()][..channels];
            for y in top.max(0)..=bottom.min(last[0]) {
                for x in
                    (left.max(0)..=right.min(last[1])).filter(|&x| y == top || y == bottom || x == left || x == right)
                {
                    let pixel = (index / count * height + y as usize) * width + x as usize;
                    images[pixel * channels..][..channels].copy_from_slice(colour);
                }
            }
        }
        Ok(())
    })?)
}
