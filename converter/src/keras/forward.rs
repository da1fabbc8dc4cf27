//! What each layer computes in Keras, from its arguments and weights alone. The self-check rests on this.

use tensorferry_graph::{Attr, Output};
use tensorferry_tensor::{Result, Shape, Tensor, error};

use super::{Conv, Dropout, Layer, LayerKind, Resize, ResizeTo, Window};
use crate::net::{Eval, Mode, Trial, apply};

/// A uniform draw with which every spelling of dropout keeps an element.
const KEEPING_DRAW: f64 = 0.999;

pub(super) fn binary(op: &str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply(op, &[a, b], &[])
}

pub(super) fn number(value: f64, like: &Tensor) -> Result<Tensor> {
    Tensor::from_f64s(like.dtype(), [], &[value])
}

pub(super) fn ints(values: impl IntoIterator<Item = usize>) -> Tensor {
    Tensor::vector(values.into_iter().map(|value| value as i32).collect())
}

/// `x @ kernel` over the last axis of `x`.
pub(super) fn project(x: &Tensor, kernel: &Tensor, transposed: bool) -> Result<Tensor> {
    let mut shape = x.shape().clone();
    let width = *shape.last().ok_or_else(|| error!("a scalar has no axis to multiply along"))?;
    let rows = x.clone().reshape([x.len() / width.max(1), width])?;
    let product = apply("MatMul", &[&rows, kernel], &[("transpose_b", transposed.into())])?;
    shape[x.rank() - 1] = product.shape()[1];
    product.reshape(shape)
}

impl Layer {
    /// `noise` is the random tensor of the original that this call stands for.
    pub fn forward(
        &self,
        inputs: &[Tensor],
        mode: Mode,
        noise: Option<Output>,
        trial: &mut Trial,
    ) -> Result<Vec<Tensor>> {
        let weights = self.weights.iter().map(|weight| Ok((weight.role, weight.recipe.value(&trial.values)?)));
        let weights = Weights(weights.collect::<Result<_>>()?);
        let (x, training) = (&inputs[0], mode == Mode::Training);
        let y = match &self.kind {
            LayerKind::Dense => weights.add("bias", project(x, weights.get("kernel")?, false)?)?,
            LayerKind::Conv(conv, window) => window.channels_last(x, |x| convolve(*conv, window, x, &weights))?,
            LayerKind::MaxPool(window) => window.channels_last(x, |x| pool("MaxPool", window, x))?,
            LayerKind::AveragePool(window) => window.channels_last(x, |x| pool("AvgPool", window, x))?,
            LayerKind::Cropping { amounts, channels_first } => crop(x, amounts, if *channels_first { 2 } else { 1 })?,
            &LayerKind::BatchNorm { axis, epsilon, .. } => {
                let along = |weight: &Tensor| {
                    weight
                        .clone()
                        .reshape((0..x.rank()).map(|i| if i == axis { weight.len() } else { 1 }).collect::<Shape>())
                };
                let weights = Weights(weights.0.iter().map(|(role, w)| Ok((*role, along(w)?))).collect::<Result<_>>()?);
                let (mean, variance) = if training && self.is_trainable() {
                    moments(x, (0..x.rank()).filter(|&other| other != axis))?
                } else {
                    (weights.get("moving_mean")?.clone(), weights.get("moving_variance")?.clone())
                };
                normalize(x, &mean, &variance, epsilon, &weights)?
            }
            &LayerKind::LayerNorm { epsilon } => {
                let (mean, variance) = moments(x, [x.rank() - 1])?;
                normalize(x, &mean, &variance, epsilon, &weights)?
            }
            LayerKind::Embedding { .. } if mode == Mode::Reverse => project(x, weights.get("embeddings")?, true)?,
            LayerKind::Embedding { .. } => {
                apply("GatherV2", &[weights.get("embeddings")?, x, &Tensor::scalar(0i32)], &[])?
            }
            LayerKind::PRelu { .. } => {
                let negative = binary("Mul", weights.get("alpha")?, &binary("Minimum", x, &number(0.0, x)?)?)?;
                binary("Add", &apply("Relu", &[x], &[])?, &negative)?
            }
            LayerKind::Dropout(dropout) if training => drop_nothing(dropout, x, noise, trial)?,
            LayerKind::Dropout(_) | LayerKind::Activation => x.clone(),
            LayerKind::Reshape(target) => {
                let batch = *x.shape().first().ok_or_else(|| error!("a scalar has no batch axis"))?;
                binary("Reshape", x, &Tensor::vector([&[batch as i64], &target[..]].concat()))?
            }
            LayerKind::Feature(feature) => feature.forward(inputs)?,
            LayerKind::Resize(resize) => resize.forward(inputs)?,
            &LayerKind::Attention { scale, is_causal } => attend(inputs, scale, is_causal)?,
            LayerKind::Variable => weights.get("value")?.clone(),
            LayerKind::RowIds(count) => ints(0..*count),
            LayerKind::Cell(cell) => return cell.step(x, &inputs[1..], &weights),
            LayerKind::Rnn(rnn) => return rnn.forward(inputs, false, mode, trial),
            LayerKind::Bidirectional { forward, backward, concatenate } => {
                return super::recurrent::both_ways([forward, backward], *concatenate, inputs, mode, trial);
            }
            LayerKind::Custom(custom) => return Eval::new(&custom.net, trial, training).with_inputs(inputs).outputs(),
        };
        Ok(vec![self.activation.map_or(Ok(y.clone()), |activation| activation.forward(&y))?])
    }
}

pub(super) struct Weights(Vec<(&'static str, Tensor)>);

impl Weights {
    pub fn optional(&self, role: &str) -> Option<&Tensor> {
        self.0.iter().find(|(own, _)| *own == role).map(|(_, value)| value)
    }

    pub fn get(&self, role: &str) -> Result<&Tensor> {
        self.optional(role).ok_or_else(|| error!(Internal, "the layer has no {role}"))
    }

    /// Adds the weight if the layer has it.
    pub fn add(&self, role: &str, x: Tensor) -> Result<Tensor> {
        self.optional(role).map_or(Ok(x.clone()), |weight| binary("Add", &x, weight))
    }
}

impl Window {
    /// Runs `f` with channels last and at least two spatial axes, and undoes both.
    fn channels_last(&self, x: &Tensor, f: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let rank = self.rank() + 2;
        let transposed = |x: Tensor, order: Vec<usize>| match self.channels_first {
            true => binary("Transpose", &x, &ints(order)),
            false => Ok(x),
        };
        let x = transposed(x.clone(), [0].into_iter().chain(2..rank).chain([1]).collect())?;
        let y = match self.rank() {
            1 => apply(
                "Squeeze",
                &[&f(&binary("ExpandDims", &x, &Tensor::scalar(1i32))?)?],
                &[("squeeze_dims", vec![1i64].into())],
            )?,
            _ => f(&x)?,
        };
        transposed(y, [0, rank - 1].into_iter().chain(1..rank - 1).collect())
    }

    /// An attribute with an entry for every axis.
    fn spread(&self, spatial: &[usize]) -> Attr {
        [&[1, 1][..if self.rank() == 1 { 2 } else { 1 }], spatial, &[1]].concat().into()
    }

    fn attrs(&self) -> [(&'static str, Attr); 2] {
        [("strides", self.spread(&self.strides)), ("padding", if self.same { "SAME" } else { "VALID" }.into())]
    }
}

fn convolve(conv: Conv, window: &Window, x: &Tensor, weights: &Weights) -> Result<Tensor> {
    let kernel = |role| match window.rank() {
        1 => binary("ExpandDims", weights.get(role)?, &Tensor::scalar(0i32)),
        _ => weights.get(role).cloned(),
    };
    let attrs = [&window.attrs()[..], &[("dilations", window.spread(&window.dilations))]].concat();
    let depthwise =
        |role| apply("DepthwiseConv2dNative", &[x, &dilate(&kernel(role)?, &window.dilations)?], &window.attrs());
    let is_3d = window.rank() == 3;
    let y = match conv {
        Conv::Plain { .. } => apply(if is_3d { "Conv3D" } else { "Conv2D" }, &[x, &kernel("kernel")?], &attrs)?,
        Conv::Depthwise => depthwise("kernel")?,
        Conv::Separable => {
            let spatial = depthwise("depthwise_kernel")?;
            let pointwise = kernel("pointwise_kernel")?;
            let [_, _, inputs, outputs] = pointwise.dims()?;
            project(&spatial, &pointwise.reshape([inputs, outputs])?, false)?
        }
        Conv::Transposed => {
            let (kernel, mut shape) = (kernel("kernel")?, x.shape().clone());
            let last = shape.rank() - 1;
            for (axis, size) in shape[last - window.rank()..last].iter_mut().enumerate() {
                *size = window.transposed_size(axis, *size);
            }
            shape[last] = kernel.shape()[last - 1];
            let op = if is_3d { "Conv3DBackpropInputV2" } else { "Conv2DBackpropInput" };
            apply(op, &[&ints(shape.iter().copied()), &kernel, x], &attrs)?
        }
    };
    weights.add("bias", y)
}

/// Puts zeros between a kernel's taps, since the depthwise op has no dilation.
fn dilate(kernel: &Tensor, rates: &[usize]) -> Result<Tensor> {
    let [height, width, channels, multiplier] = kernel.dims()?;
    let (down, across) = (if rates.len() == 2 { rates[0] } else { 1 }, rates[rates.len() - 1]);
    let taps = kernel.clone().reshape([height, 1, width, 1, channels * multiplier])?;
    let spread = binary("Pad", &taps, &ints([0, 0, 0, down - 1, 0, 0, 0, across - 1, 0, 0]).reshape([5, 2])?)?;
    crop(&spread.reshape([height * down, width * across, channels, multiplier])?, &[(0, down - 1), (0, across - 1)], 0)
}

fn pool(op: &str, window: &Window, x: &Tensor) -> Result<Tensor> {
    let op = if window.rank() == 3 { format!("{op}3D") } else { op.to_owned() };
    apply(&op, &[x], &[&window.attrs()[..], &[("ksize", window.spread(&window.size))]].concat())
}

fn crop(x: &Tensor, amounts: &[(usize, usize)], first_axis: usize) -> Result<Tensor> {
    let amount =
        |axis: usize| axis.checked_sub(first_axis).and_then(|axis| amounts.get(axis)).copied().unwrap_or((0, 0));
    let begin = ints((0..x.rank()).map(|axis| amount(axis).0));
    let size = ints((0..x.rank()).map(|axis| x.shape()[axis].saturating_sub(amount(axis).0 + amount(axis).1)));
    apply("Slice", &[x, &begin, &size], &[])
}

/// The mean and the biased variance.
fn moments(x: &Tensor, axes: impl IntoIterator<Item = usize>) -> Result<(Tensor, Tensor)> {
    let axes = ints(axes);
    let mean_of = |x: &Tensor| apply("Mean", &[x, &axes], &[("keep_dims", true.into())]);
    let mean = mean_of(x)?;
    let variance = mean_of(&binary("SquaredDifference", x, &mean)?)?;
    Ok((mean, variance))
}

fn normalize(x: &Tensor, mean: &Tensor, variance: &Tensor, epsilon: f32, weights: &Weights) -> Result<Tensor> {
    let mut scale = apply("Rsqrt", &[&binary("Add", variance, &number(epsilon.into(), x)?)?], &[])?;
    if let Some(gamma) = weights.optional("gamma") {
        scale = binary("Mul", &scale, gamma)?;
    }
    weights.add("beta", binary("Mul", &binary("Sub", x, mean)?, &scale)?)
}

fn attend(inputs: &[Tensor], scale: f64, is_causal: bool) -> Result<Tensor> {
    let swap = |x: &Tensor| binary("Transpose", x, &ints([0, 2, 1, 3]));
    let scores = apply("BatchMatMulV2", &[&swap(&inputs[0])?, &swap(&inputs[1])?], &[("adj_y", true.into())])?;
    let mut scores = binary("Mul", &scores, &number(scale, &scores)?)?;
    if let Some(bias) = inputs.get(3) {
        scores = binary("Add", &scores, bias)?;
    }
    if is_causal {
        let [_, _, rows, columns] = scores.dims()?;
        let hidden = (0..rows * columns).map(|at| if at % columns > at / columns { f64::NEG_INFINITY } else { 0.0 });
        scores =
            binary("Add", &scores, &Tensor::from_f64s(scores.dtype(), [rows, columns], &hidden.collect::<Vec<_>>())?)?;
    }
    swap(&binary("BatchMatMulV2", &apply("Softmax", &[&scores], &[])?, &swap(&inputs[2])?)?)
}

/// Dropout in training, with a draw that happens to keep everything: the scaling still shows the rate.
fn drop_nothing(dropout: &Dropout, x: &Tensor, noise: Option<Output>, trial: &mut Trial) -> Result<Tensor> {
    if dropout.rate == 0.0 {
        return Ok(x.clone());
    }
    let is_shared = |axis: usize| dropout.shared_axes.as_ref().is_some_and(|shared| shared[axis]);
    let shape: Shape = (0..x.rank()).map(|axis| if is_shared(axis) { 1 } else { x.shape()[axis] }).collect();
    let draw = apply("Fill", &[&ints(shape.iter().copied()), &number(KEEPING_DRAW, x)?], &[])?;
    trial.draws.push((noise, draw));
    binary("RealDiv", x, &number(1.0 - dropout.rate, x)?)
}

impl Resize {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let [_, height, width, _] = inputs[inputs.len() - 1].dims()?;
        let size = match self.to {
            ResizeTo::Size(size) => size,
            ResizeTo::Scale([down, across]) => [height * down, width * across],
            ResizeTo::Like => [height, width],
        };
        let op = match self.method {
            "nearest" => "ResizeNearestNeighbor",
            "bilinear" => "ResizeBilinear",
            _ => "ResizeBicubic",
        };
        let attrs =
            [("align_corners", self.align_corners.into()), ("half_pixel_centers", self.half_pixel_centers.into())];
        apply(op, &[&inputs[0], &ints(size)], &attrs)
    }
}
