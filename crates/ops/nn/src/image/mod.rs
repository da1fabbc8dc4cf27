//! Image ops other than codecs.

mod colour;
mod crop;
mod draw;
mod filters;
mod padded_conv;
mod resize;
mod suppression;
mod warp;

use tensorferry_ops_api::prelude::*;

use crate::numbers::expect_shape;

pub(crate) fn register(registry: &mut Registry) {
    colour::register(registry);
    crop::register(registry);
    draw::register(registry);
    padded_conv::register(registry);
    resize::register(registry);
    suppression::register(registry);
    warp::register(registry);
}

/// A height and a width, given as an input.
fn size_of(tensor: &Tensor, name: &str, least: i64) -> Result<[usize; 2]> {
    expect_shape(tensor, name, &[2])?;
    let sizes = tensor.to_i64s()?;
    ensure!(sizes.iter().all(|&size| size >= least), "{name} must be {least} or more, but is {sizes:?}");
    Ok([sizes[0] as usize, sizes[1] as usize])
}

/// The output is the first input with the height and width that input `SIZE` gives.
fn infer_resized<const SIZE: usize>(cx: &mut Infer) -> Result<()> {
    let [batch, _, _, channels] = cx.input(0).dims_of_rank();
    let size = cx
        .input(SIZE)
        .as_shape()
        .filter(|size| size.len() == 2)
        .unwrap_or_else(|| vec![Dim::unknown(), Dim::unknown()]);
    cx.set_shape(0, [vec![batch], size, vec![channels]].concat())
}
