//! Eight-bit graphs, in which a tensor of integer codes travels with the two floats of its range.
//!
//! One rounding step that goes the other way changes every later layer, so the arithmetic follows TensorFlow's
//! on x86 closely, down to which steps are in single precision.

mod arithmetic;
mod convert;
mod fake;
mod layers;
mod normalise;
mod range;
mod resize;

use tensorferry_ops_api::prelude::*;

/// Adds the quantized ops. They run on the registry's `Conv2D`, `MatMul`, pools, `Reshape` and `Concat`, so those
/// must have been added.
pub fn register(r: &mut Registry) {
    layers::register(r);
    arithmetic::register(r);
    convert::register(r);
    fake::register(r);
    normalise::register(r);
    resize::register(r);
}

/// Codes in the given shape, followed by the scalar ends of their range.
fn with_range(cx: &mut Infer, shape: Option<Vec<Dim>>) -> Result<()> {
    shapes::scalar(cx)?;
    cx.set_shape(0, shape)
}

fn like_input(cx: &mut Infer) -> Result<()> {
    with_range(cx, cx.input(0).shape.clone())
}

fn output_dtype(cx: &Cpu) -> Result<DType> {
    Ok(cx.node.output_ports()?[0].dtype)
}

/// Later versions of TensorFlow can give each channel a range of its own.
fn ensure_one_range(cx: &Cpu) -> Result<()> {
    let axis = cx.node.optional_attr("axis")?.unwrap_or(-1i64);
    ensure!(axis == -1, Unimplemented, "a range for each entry of axis {axis} is unsupported");
    Ok(())
}
