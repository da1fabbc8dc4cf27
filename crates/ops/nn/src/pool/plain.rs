//! Maximum and average pooling with their gradients of first and second order.

use tensorferry_cpu::{Real as _, Window};
use tensorferry_ops_api::prelude::*;

use super::{Pooling, for_each_window, infer_pooled, settings_now};
use crate::differentiable::{apply_alike, differentiable, leading};
use crate::layout::Layout;
use crate::numbers::{cast, compute, dims_of, in_precision, overwrite};
use crate::sliding::per_axis;

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "MaxPool MaxPoolV2 MaxPool3D", infer_pooled, |cx| pool(cx, true), derive_max);
    differentiable(registry, "MaxPoolGrad MaxPoolGradV2", shapes::like::<0>, max_gradient, derive_max_gradient);
    differentiable(registry, "MaxPool3DGrad", shapes::like::<0>, max_gradient_3d, derive_max_gradient);
    let second_order = "MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad";
    differentiable(registry, second_order, shapes::like::<1>, max_second_gradient, derive_max_gradient);
    differentiable(
        registry,
        "AvgPool AvgPool3D",
        infer_pooled,
        |cx| pool(cx, false),
        |b, cx| {
            let inputs = [b.op("Shape", [cx.inputs[0]])?, cx.dy(b, 0)?];
            leading(cx, &apply_alike(b, cx, &format!("{}Grad", cx.node.op()), &inputs)?)
        },
    );
    differentiable(registry, "AvgPoolGrad AvgPool3DGrad", shapes::given_by::<0>, average_gradient, |b, cx| {
        let dy = cx.dy(b, 0)?;
        Ok(vec![Grad::None, apply_alike(b, cx, cx.node.op().trim_end_matches("Grad"), &[dy])?[0].into()])
    });
}

fn derive_max(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let op =
        cx.node.op().strip_suffix("V2").map_or_else(|| format!("{}Grad", cx.node.op()), |op| format!("{op}GradV2"));
    let inputs = [&[cx.inputs[0], cx.outputs[0], cx.dy(b, 0)?], &cx.inputs[1..]].concat();
    leading(cx, &apply_alike(b, cx, &op, &inputs)?)
}

/// The gradient op and its own gradient op are linear in their third input, and each other's transpose.
fn derive_max_gradient(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
    let op = cx.node.op();
    let op = if op.contains("GradGrad") { op.replace("GradGrad", "Grad") } else { op.replace("Grad", "GradGrad") };
    let (mut inputs, mut grads) = (cx.inputs.to_vec(), vec![Grad::None; cx.inputs.len()]);
    inputs[2] = cx.dy(b, 0)?;
    grads[2] = apply_alike(b, cx, &op, &inputs)?[0].into();
    Ok(grads)
}

/// `MaxPool` can instead take the maximum of groups of neighbouring channels.
fn across_channels(shape: &[usize], size: &[usize], strides: &[usize]) -> Result<(Window, Shape)> {
    let (group, channels) = (size[3], shape[3]);
    let valid = size[..3] == [1; 3] && strides[3] == group && channels.is_multiple_of(group);
    let rule = "must pool nothing else, and have a stride of its size that divides the channels";
    ensure!(
        valid,
        Unimplemented,
        "a window across channels {rule}: ksize {size:?}, strides {strides:?}, input {shape:?}"
    );
    let output = Shape::from([shape[0], shape[1], shape[2], channels / group]);
    let (ones, size) = ([1; 3], [1, 1, group]);
    let window = Window {
        batch: output.elements(),
        input: size,
        output: ones,
        size,
        stride: ones,
        dilation: ones,
        padding: [0; 3],
    };
    Ok((window, output))
}

fn pool(cx: &mut Cpu, maximum: bool) -> Result<Outputs> {
    let (settings, layout) = (settings_now(cx)?, Layout::of(cx.node)?);
    let (input, size) = (layout.to_last(cx.take(0))?, per_axis(cx.node, "ksize", &settings[0])?);
    let (window, shape) = match size[..] {
        [.., group] if maximum && size.len() == 4 && group > 1 => {
            across_channels(&dims_of::<4>(&input, "the input")?, &size, &per_axis(cx.node, "strides", &settings[1])?)?
        }
        _ => Pooling::new(cx.node, &settings)?.over(input.shape())?,
    };
    let dtype = input.dtype();
    let (input, plain) = (input.reinterpret(dtype.representation())?, dtype.representation());
    let output = in_precision!(plain, T => overwrite(plain, shape, |out| {
        let kernel = if maximum { T::max_pool } else { T::average_pool };
        kernel(cx.pool(), &window, cast::<T>(&input)?.as_slice()?, out);
        Ok(())
    }))?;
    one(layout.restore(output.reinterpret(dtype)?)?)
}

fn average_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let pooling = Pooling::of(cx)?;
    let shape = pooling.sliding.layout.items_to_last(cx.input(0).to_shape()?.to_vec());
    let (window, pooled) = pooling.over(&shape)?;
    let gradient = pooling.take_shaped(cx, 1, &pooled)?;
    let result = in_precision!(gradient.dtype(), T => overwrite(gradient.dtype(), shape, |out| {
        T::average_pool_gradient(cx.pool(), &window, cast::<T>(&gradient)?.as_slice()?, out);
        Ok(())
    }))?;
    one(pooling.sliding.layout.restore(result)?)
}

/// The inputs of the gradient ops of maximum pooling, with their channels last.
struct MaxInputs {
    layout: Layout,
    window: Window,
    input: Tensor,
    output: Tensor,
    gradient: Tensor,
}

impl MaxInputs {
    fn take(cx: &mut Cpu, second_order: bool) -> Result<Self> {
        let pooling = Pooling::of(cx)?;
        let input = pooling.take(cx, 0)?;
        let (window, pooled) = pooling.over(input.shape())?;
        let output = pooling.take_shaped(cx, 1, &pooled)?;
        let gradient = pooling.take_shaped(cx, 2, if second_order { input.shape() } else { &pooled })?;
        Ok(Self { layout: pooling.sliding.layout, window, input, output, gradient })
    }

    fn channels(&self) -> usize {
        self.input.shape()[self.input.rank() - 1]
    }

    fn values(&self) -> Result<[Vec<f64>; 3]> {
        Ok([self.input.to_f64s()?, self.output.to_f64s()?, self.gradient.to_f64s()?])
    }
}

fn max_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let MaxInputs { layout, window, input, gradient, .. } = MaxInputs::take(cx, false)?;
    let result = in_precision!(input.dtype(), T => overwrite(input.dtype(), input.shape(), |out| {
        T::max_pool_gradient(cx.pool(), &window, cast::<T>(&input)?.as_slice()?, cast::<T>(&gradient)?.as_slice()?, out);
        Ok(())
    }))?;
    one(layout.restore(result)?)
}

/// Unlike the op for images, this gives the whole gradient to every element within 1e-5 of the maximum.
fn max_gradient_3d(cx: &mut Cpu) -> Result<Outputs> {
    let inputs = MaxInputs::take(cx, false)?;
    let [input, output, gradient] = inputs.values()?;
    let result = compute::<f64>(inputs.gradient.dtype(), inputs.input.shape(), |out| {
        for_each_window(&inputs.window, inputs.channels(), &mut |at, members| {
            members
                .iter()
                .filter(|(_, i)| (input[*i] - output[at]).abs() < 1e-5)
                .for_each(|&(_, i)| out[i] += gradient[at]);
        });
        Ok(())
    })?;
    one(inputs.layout.restore(result)?)
}

fn max_second_gradient(cx: &mut Cpu) -> Result<Outputs> {
    let inputs = MaxInputs::take(cx, true)?;
    let [input, output, gradient] = inputs.values()?;
    let result = compute::<f64>(inputs.gradient.dtype(), inputs.output.shape(), |out| {
        for_each_window(&inputs.window, inputs.channels(), &mut |at, members| {
            out[at] = members.iter().find(|(_, i)| input[*i] == output[at]).map_or(0.0, |&(_, i)| gradient[i]);
        });
        Ok(())
    })?;
    one(inputs.layout.restore(result)?)
}
