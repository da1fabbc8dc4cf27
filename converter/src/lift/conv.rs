//! Convolutions: plain, depthwise, separable and transposed, in one to three dimensions.

use tensorferry_graph::{Dataflow, Node};
use tensorferry_ops::{Dim, Fact};
use tensorferry_tensor::{DType, Tensor};

use super::Lift;
use crate::keras::{Conv, Layer, LayerKind, Window};
use crate::net::{Kind, Mode, Net, Size, Uses, Val};
use crate::weights::Recipe;

/// Values for unknown sizes. They differ in every remainder that a small stride or rate can leave.
const SAMPLES: [i64; 6] = [96, 97, 98, 101, 115, 131];

/// The window of a convolution or pool. `None` if it also moves along the batch or the channels.
pub fn window(node: &Node, size: &[usize], strides: &[usize]) -> Option<Window> {
    let channels_first =
        node.optional_attr::<String>("data_format").ok()?.is_some_and(|format| format.starts_with("NC"));
    let mut window =
        Window { size: size.to_vec(), strides: Vec::new(), dilations: Vec::new(), same: false, channels_first };
    window.strides = spatial(&window, strides)?;
    window.dilations = match node.optional_attr::<Vec<usize>>("dilations").ok()? {
        Some(dilations) => spatial(&window, &dilations)?,
        None => vec![1; size.len()],
    };
    window.same = node.attr::<String>("padding").ok()? == "SAME";
    Some(window)
}

/// The spatial entries of a list that has one for every axis, if the others are 1.
pub fn spatial(window: &Window, all: &[usize]) -> Option<Vec<usize>> {
    let plain = all.len() == window.rank() + 2 && all[0] == 1 && all[window.channel_axis()] == 1 && !all.contains(&0);
    plain.then(|| all[window.first_spatial_axis()..][..window.rank()].to_vec())
}

/// Zeros before and after each spatial axis.
fn pad(net: &mut Net, x: Val, window: &Window, amounts: &[(i64, i64)]) -> Option<Val> {
    let mut all = vec![0; 2 * (window.rank() + 2)];
    for (axis, &(before, after)) in amounts.iter().enumerate() {
        all[2 * (window.first_spatial_axis() + axis)..][..2].copy_from_slice(&[before, after]);
    }
    let paddings = net.add_constant(Tensor::from_i64s(DType::I32, [all.len() / 2, 2], &all).ok()?);
    net.add_op("Pad", &[x, paddings], &[]).ok()
}

pub fn convolution(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    let (node, inputs) =
        net.op(root, "Conv2D|Conv3D|DepthwiseConv2dNative|Conv2DBackpropInput|Conv3DBackpropInputV2")?;
    let (node, inputs) = (node.clone(), inputs.to_vec());
    let kernel = cx.weight(net, inputs[1])?;
    let shape = kernel.shape();
    let mut window =
        window(&node, shape.get(..shape.rank().checked_sub(2)?)?, &node.attr::<Vec<usize>>("strides").ok()?)?;
    if node.op() == "DepthwiseConv2dNative" {
        // TensorFlow's kernel ignores the attribute.
        window.dilations.fill(1);
    }
    let mut x = *inputs.get(2).unwrap_or(&inputs[0]);
    let Some(channels) = net.dims(x).filter(|_| net[x].varies)?.get(window.channel_axis())?.size() else {
        return cx.decline(net, root, "the count of its input's channels is unknown");
    };
    let is_strided = window.strides.iter().any(|&stride| stride > 1);
    if window.dilations.iter().any(|&rate| rate > 1) && (is_strided || inputs.len() == 3) {
        return cx.decline(net, root, "Keras has no convolution that is dilated and also strided or transposed");
    }
    let explicit: Vec<i64> = node.attr("explicit_paddings").unwrap_or_default();
    if inputs.len() == 3 {
        let lifted = explicit.is_empty().then(|| transposed(net, root, &inputs, kernel, window)).flatten();
        return lifted.or_else(|| cx.decline(net, root, "its output size does not follow from its input size"));
    }
    if !explicit.is_empty() {
        let amounts = explicit.chunks_exact(2).skip(window.first_spatial_axis()).take(window.rank());
        x = pad(net, x, &window, &amounts.map(|pair| (pair[0], pair[1])).collect::<Vec<_>>())?;
    }
    let conv = match node.op() {
        "DepthwiseConv2dNative" => Conv::Depthwise,
        _ => Conv::Plain { groups: channels.checked_div(shape[window.rank()])? },
    };
    let layer = Layer::new(LayerKind::Conv(conv, window), kernel.dtype()).with("kernel", kernel);
    Some(net.call(layer, Mode::Follow, vec![x], root))
}

/// Keras knows two output sizes; TensorFlow takes any that the forward convolution maps back to the input's.
fn transposed(net: &mut Net, root: Val, inputs: &[Val], kernel: Recipe, mut window: Window) -> Option<Val> {
    let (wanted, x, first) = (net.sizes(inputs[0])?, inputs[2], window.first_spatial_axis());
    // For each axis, what to crop from the start and the end of Keras's result. It may not depend on the size.
    let crops = |window: &Window, was_same: bool| -> Option<Vec<(i64, i64)>> {
        let at = |axis: usize, sample| {
            let input = net.sample_size(&Size::Axis(x, first + axis), sample)?;
            let wanted = net.sample_size(wanted.get(first + axis)?, sample)?;
            let full = (input - 1) * window.strides[axis] as i64 + window.size[axis] as i64;
            let start = if was_same && !window.same { (full - wanted).max(0) / 2 } else { 0 };
            Some((start, window.transposed_size(axis, input.try_into().ok()?) as i64 - start - wanted))
        };
        (0..window.rank())
            .map(|axis| at(axis, SAMPLES[0]).filter(|&crop| SAMPLES.iter().all(|&s| at(axis, s) == Some(crop))))
            .collect()
    };
    let was_same = window.same;
    if crops(&window, was_same).is_none_or(|crops| crops.iter().any(|&crop| crop != (0, 0))) {
        window.same = false;
    }
    let crops = crops(&window, was_same)?;
    let (dtype, channels_first) = (kernel.dtype(), window.channels_first);
    let layer = Layer::new(LayerKind::Conv(Conv::Transposed, window.clone()), dtype).with("kernel", kernel);
    let resized = |net: &Net, extra: &dyn Fn(&(i64, i64)) -> i64| {
        let mut dims = net.dims(root)?.to_vec();
        crops
            .iter()
            .enumerate()
            .for_each(|(axis, crop)| dims[first + axis] = dims[first + axis].plus(&Dim::from(extra(crop))));
        Some(Fact::shaped(dtype, dims))
    };
    let mut y = net.value(Kind::Call(layer.into(), Mode::Follow), vec![x], resized(net, &|crop| crop.0 + crop.1)?);
    let amounts: Vec<_> = crops.iter().map(|&(start, end)| (start as usize, end.max(0) as usize)).collect();
    if amounts.iter().any(|&amount| amount != (0, 0)) {
        let cropping = Layer::new(LayerKind::Cropping { amounts, channels_first }, dtype);
        y = net.value(Kind::Call(cropping.into(), Mode::Follow), vec![y], resized(net, &|crop| crop.1.min(0))?);
    }
    pad(net, y, &window, &crops.iter().map(|crop| (0, (-crop.1).max(0))).collect::<Vec<_>>())
}

/// 1.x runs a one-dimensional convolution or pool as a two-dimensional one, between an added and a removed axis.
pub fn one_dimensional(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let (y, axis) = net.squeezed(root).filter(|&(y, _)| uses.is_single(y))?;
    let mut layer = (**net.layer(y)?).clone();
    let (x, _) = net.expanded(net[y].inputs[0]).filter(|&(_, added)| added == axis)?;
    let (LayerKind::Conv(_, window) | LayerKind::MaxPool(window) | LayerKind::AveragePool(window)) = &mut layer.kind
    else {
        return None;
    };
    let axis = axis
        .checked_sub(window.first_spatial_axis())
        .filter(|&axis| window.rank() == 2 && window.size.get(axis) == Some(&1))?;
    for list in [&mut window.size, &mut window.strides, &mut window.dilations] {
        list.remove(axis);
    }
    for weight in layer.weights.iter_mut().filter(|weight| weight.role != "bias") {
        let mut shape = weight.recipe.shape();
        shape.remove(axis);
        weight.recipe = weight.recipe.clone().reshape(shape);
    }
    net.place = net[y].place.clone();
    Some(net.call(layer, Mode::Follow, vec![x], root))
}

/// 1.x dilates a convolution by moving pixels to the batch before it, and back after it.
pub fn dilated(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let ("BatchToSpaceND", &[y, block, crops]) = net.producer(root) else { return None };
    let mut layer = (**net.layer(y).filter(|_| uses.is_single(y))?).clone();
    let ("SpaceToBatchND", &[mut x, same_block, paddings]) = net.producer(net[y].inputs[0]) else { return None };
    let LayerKind::Conv(Conv::Plain { .. } | Conv::Depthwise | Conv::Separable, window) = &mut layer.kind else {
        return None;
    };
    let (rates, paddings, crops) = (net.ints(block)?, net.sizes(paddings)?, net.sizes(crops)?);
    let skipped = window.first_spatial_axis() - 1;
    let is_plain = !window.same && window.strides.iter().chain(&window.dilations).all(|&step| step == 1);
    if !is_plain
        || net.ints(same_block)? != rates
        || rates.len() != skipped + window.rank()
        || rates[..skipped].iter().any(|&rate| rate != 1)
    {
        return None;
    }
    // What was padded only to make the size divisible is cropped again. The rest is the convolution's own.
    let own = |index: usize| {
        let at =
            |sample| Some(net.sample_size(paddings.get(index)?, sample)? - net.sample_size(crops.get(index)?, sample)?);
        at(SAMPLES[0]).filter(|&amount| amount >= 0 && SAMPLES.iter().all(|&sample| at(sample) == Some(amount)))
    };
    let amounts: Vec<_> =
        (skipped..rates.len()).map(|axis| Some((own(2 * axis)?, own(2 * axis + 1)?))).collect::<Option<_>>()?;
    window.dilations = rates[skipped..].iter().map(|&rate| usize::try_from(rate).ok()).collect::<Option<_>>()?;
    let totals = window.size.iter().zip(&window.dilations).map(|(size, rate)| (size.saturating_sub(1) * rate) as i64);
    window.same = totals.map(|total| (total / 2, total - total / 2)).eq(amounts.iter().copied());
    net.place = net[y].place.clone();
    if !window.same {
        x = pad(net, x, window, &amounts)?;
    }
    Some(net.call(layer, Mode::Follow, vec![x], root))
}

/// A depthwise and a pointwise convolution whose variables share a scope were one layer.
pub fn separable(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let (pointwise, y) = (net.layer(root)?, net[root].inputs[0]);
    let depthwise = net.layer(y).filter(|layer| uses.is_single(y) && layer.weight("bias").is_none())?;
    let (LayerKind::Conv(Conv::Plain { groups: 1 }, point), LayerKind::Conv(Conv::Depthwise, window)) =
        (&pointwise.kind, &depthwise.kind)
    else {
        return None;
    };
    let scope = |layer: &Layer| Some(layer.weights[0].recipe.sources().first()?.name.rsplit_once('/')?.0.to_owned());
    let is_pointwise =
        point.size.iter().chain(&point.strides).all(|&one| one == 1) && point.channels_first == window.channels_first;
    if !is_pointwise || scope(pointwise)? != scope(depthwise)? || pointwise.is_trainable() != depthwise.is_trainable() {
        return None;
    }
    let layer = Layer::new(LayerKind::Conv(Conv::Separable, window.clone()), pointwise.dtype)
        .with("depthwise_kernel", depthwise.weight("kernel").cloned())
        .with("pointwise_kernel", pointwise.weight("kernel").cloned())
        .with("bias", pointwise.weight("bias").cloned());
    Some(net.call(layer, Mode::Follow, net[y].inputs.clone(), root))
}
