//! Checks of inputs that many ops share. Their errors name the input as the signature does.

use tensorferry_ops_api::prelude::*;

pub(crate) fn input_name<'a>(cx: &Cpu<'a>, index: usize) -> &'a str {
    cx.node.def().ok().and_then(|def| def.inputs.get(index)).map_or("an input", |arg| &arg.name)
}

/// An input that must have rank 0.
pub(crate) fn scalar<'a>(cx: &'a Cpu, index: usize) -> Result<&'a Tensor> {
    let input = cx.input(index);
    ensure!(input.rank() == 0, "{} must be a scalar, but has shape {}", input_name(cx, index), input.shape());
    Ok(input)
}

pub(crate) fn same_shapes(inputs: &[Tensor]) -> Result<()> {
    if let Some([a, b]) = inputs.array_windows().find(|[a, b]| a.shape() != b.shape()) {
        bail!("the inputs must have one shape, but got {} and {}", a.shape(), b.shape());
    }
    Ok(())
}
