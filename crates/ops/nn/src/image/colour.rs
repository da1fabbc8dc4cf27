//! Colour spaces and adjustments.

use tensorferry_ops_api::prelude::*;

use crate::numbers::{last_size, scalar};

pub(super) fn register(registry: &mut Registry) {
    let same = shapes::like::<0>;
    registry.pure("RGBToHSV", same, |cx| map_pixels(cx, &to_hsv));
    registry.pure("HSVToRGB", same, |cx| map_pixels(cx, &to_rgb));
    registry.pure("AdjustHue", same, adjust_hue);
    registry.pure("AdjustSaturation", same, adjust_saturation);
    registry.pure("AdjustHsvInYiq", same, adjust_in_yiq);
    registry.pure("AdjustContrast AdjustContrastv2", same, adjust_contrast);
}

type Pixel = [f64; 3];

fn map_pixels(cx: &Cpu, map: &dyn Fn(Pixel) -> Pixel) -> Result<Outputs> {
    let images = cx.input(0);
    ensure!(last_size(images, "images")? == 3, "images must have 3 channels, but has shape {}", images.shape());
    let mut values = images.to_f64s()?;
    values.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = map(*pixel));
    one(Tensor::from_f64s(images.dtype(), images.shape(), &values)?)
}

/// The hue in turns, and the least and greatest component.
fn hue_and_range([red, green, blue]: Pixel) -> (f64, [f64; 2]) {
    let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
    let sixths = match high - low {
        0.0 => 0.0,
        range if red == high => (green - blue) / range,
        range if green == high => (blue - red) / range + 2.0,
        range => (red - green) / range + 4.0,
    };
    (sixths / 6.0 + f64::from(sixths < 0.0), [low, high])
}

fn from_hue_and_range(hue: f64, [low, high]: [f64; 2]) -> Pixel {
    let distance = |sixths: f64| (hue * 6.0 - sixths).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)]
        .map(|share| low + (high - low) * share.clamp(0.0, 1.0))
}

fn to_hsv(pixel: Pixel) -> Pixel {
    let (hue, [low, high]) = hue_and_range(pixel);
    [hue, if high > 0.0 { (high - low) / high } else { 0.0 }, high]
}

fn to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    from_hue_and_range(hue, [value * (1.0 - saturation), value])
}

/// A scalar setting of an op whose first input is images.
fn setting(cx: &Cpu, index: usize) -> Result<f64> {
    ensure!(cx.input(0).rank() >= 3, "images must have rank 3 or more, but has shape {}", cx.input(0).shape());
    scalar(cx.input(index), &cx.node.def()?.inputs[index].name)
}

fn adjust_hue(cx: &mut Cpu) -> Result<Outputs> {
    let delta = setting(cx, 1)?;
    map_pixels(cx, &|pixel| {
        let (hue, range) = hue_and_range(pixel);
        from_hue_and_range((hue + delta).rem_euclid(1.0), range)
    })
}

fn adjust_saturation(cx: &mut Cpu) -> Result<Outputs> {
    let scale = setting(cx, 1)?;
    map_pixels(cx, &|pixel| {
        let [hue, saturation, value] = to_hsv(pixel);
        to_rgb([hue, (saturation * scale).clamp(0.0, 1.0), value])
    })
}

fn adjust_in_yiq(cx: &mut Cpu) -> Result<Outputs> {
    const TO_YIQ: [Pixel; 3] = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]];
    const TO_RGB: [Pixel; 3] =
        [[1.0, 0.95617069, 0.62143257], [1.0, -0.2726886, -0.64681324], [1.0, -1.103744, 1.70062309]];
    let ((sin, cos), saturation, value) = (setting(cx, 1)?.sin_cos(), setting(cx, 2)?, setting(cx, 3)?);
    let chroma = saturation * value;
    let turn = [[value, 0.0, 0.0], [0.0, chroma * cos, -chroma * sin], [0.0, chroma * sin, chroma * cos]];
    let times = |[a, b, c]: Pixel, matrix: [Pixel; 3]| matrix.map(|row| row[0] * a + row[1] * b + row[2] * c);
    map_pixels(cx, &|pixel| [TO_YIQ, turn, TO_RGB].into_iter().fold(pixel, times))
}

fn adjust_contrast(cx: &mut Cpu) -> Result<Outputs> {
    let (images, factor, clamps) = (cx.input(0), setting(cx, 1)?, cx.inputs().len() > 2);
    let bounds = if clamps { Some([setting(cx, 2)?, setting(cx, 3)?]) } else { None };
    let (mut values, channels) = (images.to_f64s()?, images.shape()[images.rank() - 1]);
    let image_len: usize = images.shape()[images.rank() - 3..].iter().product();
    for image in values.chunks_mut(image_len.max(1)) {
        for channel in 0..channels {
            let mean = image[channel..].iter().step_by(channels).sum::<f64>() / (image_len / channels) as f64;
            for x in image[channel..].iter_mut().step_by(channels) {
                let adjusted = (*x - mean) * factor + mean;
                *x = bounds.map_or(adjusted, |[low, high]| adjusted.min(high).max(low));
            }
        }
    }
    one(Tensor::from_f64s(if clamps { DType::F32 } else { images.dtype() }, images.shape(), &values)?)
}
