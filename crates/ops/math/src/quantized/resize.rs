//! Bilinear resizing of codes, in fixed point.

use tensorferry_ops_api::prelude::*;

use super::range::Range;
use super::with_range;
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    r.pure(
        "QuantizedResizeBilinear",
        |cx| {
            let [batch, _, _, channels] = cx.input(0).dims_of_rank();
            with_range(cx, cx.input(1).as_shape().map(|size| [vec![batch], size, vec![channels]].concat()))
        },
        resize,
    );
}

/// For each new position, its two old neighbours and how far it is from the first, out of `unit`.
fn neighbours(cx: &Cpu, old: usize, new: usize, unit: i64) -> Result<Vec<([usize; 2], i64)>> {
    let ends = usize::from(cx.attr::<bool>("align_corners")? && new > 1);
    let shift = if cx.attr("half_pixel_centers")? { 0.5 } else { 0.0 };
    let scale = (old - ends) as f32 / (new - ends) as f32;
    let at = |index| {
        let position = (index as f32 + shift) * scale - shift;
        let pair = [position.floor(), position.ceil()].map(|near| (near as usize).min(old - 1));
        (pair, ((position - position.floor()) * unit as f32) as i64)
    };
    Ok((0..new).map(at).collect())
}

fn resize(cx: &mut Cpu) -> Result<Outputs> {
    let (range, size) = (Range::of(cx, 0, 2)?, cx.input(1).to_shape()?);
    let [batch, height, width, channels] = cx.input(0).dims()?;
    let [new_height, new_width] = size[..] else { bail!("the size must be a height and a width, but is {size}") };
    ensure!(![height, width, new_height, new_width].contains(&0), "cannot resize [{height}, {width}] to {size}");
    let mut output = Tensor::zeros(DType::I32, [batch, new_height, new_width, channels])?;
    if output.is_empty() {
        return range.outputs(output);
    }
    let unit = 1 << if range.dtype == DType::QU8 { 7 } else { 30 };
    let (rows, columns) = (neighbours(cx, height, new_height, unit)?, neighbours(cx, width, new_width, unit)?);
    let codes = cast(cx.input(0).clone(), DType::I64)?;
    let codes = codes.as_slice::<i64>()?;
    for (index, pixel) in output.as_slice_mut::<i32>()?.chunks_mut(channels).enumerate() {
        let (image, (ys, down), (xs, across)) =
            (index / new_width / new_height, rows[index / new_width % new_height], columns[index % new_width]);
        for (channel, code) in pixel.iter_mut().enumerate() {
            let [top, bottom] = ys.map(|y| {
                let [left, right] = xs.map(|x| codes[((image * height + y) * width + x) * channels + channel]);
                left * unit + (right - left) * across
            });
            *code = ((top + (bottom - top) / unit * down + unit / 2) / unit) as i32;
        }
    }
    range.outputs(output)
}
