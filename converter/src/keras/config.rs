//! How each layer is spelled in Python.

use tensorferry_tensor::{DType, Shape};

use super::{Activation, Cell, Conv, Dropout, Layer, LayerKind, Resize, ResizeTo, Rnn, Window};
use crate::harvest::{Harvest, Initializer, Regularizer, tidy};
use crate::python::{Expr, call};
use crate::weights::Recipe;

/// The deviation of a unit normal that is cut at two deviations.
const TRUNCATED_DEVIATION: f64 = 0.879_625_661_034_239_8;

/// What a layer's arguments take from outside the layer.
pub struct Traits<'a> {
    pub harvest: &'a Harvest,
    /// The Python constant of each pinned placeholder.
    pub pins: &'a [String],
}

/// One number where all axes agree.
fn sizes(sizes: &[usize]) -> Expr {
    if sizes.iter().all(|size| *size == sizes[0]) { sizes[0].into() } else { Expr::tuple(sizes.iter().copied()) }
}

fn layout(layer: Expr, channels_first: bool) -> Expr {
    layer.option("data_format", channels_first.then_some("channels_first"), Expr::none())
}

impl Window {
    fn padding(&self, layer: Expr) -> Expr {
        layout(layer.option("padding", if self.same { "same" } else { "valid" }, "valid"), self.channels_first)
    }
}

impl Layer {
    /// `None` for a class that is written for the model.
    pub fn class(&self) -> Option<String> {
        let dimensional = |name: &str, rank: usize| format!("{name}{rank}D");
        Some(match &self.kind {
            LayerKind::Dense => "Dense".into(),
            LayerKind::Conv(Conv::Plain { .. }, window) => dimensional("Conv", window.rank()),
            LayerKind::Conv(Conv::Depthwise, window) => dimensional("DepthwiseConv", window.rank()),
            LayerKind::Conv(Conv::Separable, window) => dimensional("SeparableConv", window.rank()),
            LayerKind::Conv(Conv::Transposed, window) => dimensional("Conv", window.rank()) + "Transpose",
            LayerKind::MaxPool(window) => dimensional("MaxPooling", window.rank()),
            LayerKind::AveragePool(window) => dimensional("AveragePooling", window.rank()),
            LayerKind::Cropping { amounts, .. } => dimensional("Cropping", amounts.len()),
            LayerKind::BatchNorm { .. } => "BatchNormalization".into(),
            LayerKind::LayerNorm { .. } => "LayerNormalization".into(),
            LayerKind::Embedding { reversible } => if *reversible { "ReversibleEmbedding" } else { "Embedding" }.into(),
            LayerKind::PRelu { .. } => "PReLU".into(),
            LayerKind::Dropout(_) => "Dropout".into(),
            LayerKind::Activation => match self.activation? {
                Activation::Relu | Activation::Relu6 => "ReLU".into(),
                Activation::LeakyRelu(_) => "LeakyReLU".into(),
                _ => "Activation".into(),
            },
            LayerKind::Reshape(target) => if target.len() == 1 { "Flatten" } else { "Reshape" }.into(),
            LayerKind::Resize(resize) => if resize.is_stock() { "UpSampling2D" } else { "LegacyResize" }.into(),
            LayerKind::Attention { .. } => "DotProductAttention".into(),
            LayerKind::Variable => "Weight".into(),
            LayerKind::RowIds(_) => "RowIds".into(),
            LayerKind::Cell(cell) => format!("{}Cell", cell.layer_class()),
            LayerKind::Rnn(rnn) => {
                if let LayerKind::Cell(cell) = rnn.cell.kind { cell.layer_class() } else { "RNN" }.into()
            }
            LayerKind::Bidirectional { .. } => "Bidirectional".into(),
            LayerKind::Feature(feature) => feature.class().into(),
            LayerKind::Custom(_) => return None,
        })
    }

    /// The call that makes the layer, without its name. `custom` names the class of the layer or of its cell.
    pub fn constructor(&self, traits: &Traits, custom: &str) -> Expr {
        let new = match self.class().as_deref() {
            None => call(custom, []),
            Some(helper @ ("LegacyResize" | "Weight" | "RowIds")) => call(helper, []),
            Some(stock) => call(&format!("layers.{stock}"), []),
        };
        let has = |role| self.weight(role).is_some();
        let shape = self.weights.first().map(|weight| weight.recipe.shape()).unwrap_or_default();
        let fused = |layer: Expr| {
            layer.option("activation", self.activation.and_then(Activation::argument), Expr::none()).option(
                "use_bias",
                has("bias"),
                true,
            )
        };
        let scaled = |layer: Expr, epsilon: f32| {
            layer.option("epsilon", epsilon, 0.001f32).option("center", has("beta"), true).option(
                "scale",
                has("gamma"),
                true,
            )
        };
        let layer = match &self.kind {
            LayerKind::Dense => fused(new.positional("units", self.channels())),
            LayerKind::Conv(conv, window) => fused(self.convolution(new, *conv, window)),
            LayerKind::MaxPool(window) | LayerKind::AveragePool(window) => {
                let layer = new.positional("pool_size", sizes(&window.size));
                window.padding(layer.option(
                    "strides",
                    (window.strides != window.size).then(|| sizes(&window.strides)),
                    Expr::none(),
                ))
            }
            LayerKind::Cropping { amounts, channels_first } => {
                let pairs = amounts.iter().map(|&(start, end)| Expr::tuple([start, end])).collect();
                layout(new.positional("cropping", Expr::one_or(crate::python::Head::Tuple, pairs)), *channels_first)
            }
            &LayerKind::BatchNorm { axis, rank, epsilon } => {
                let mean = self
                    .weight("moving_mean")
                    .and_then(|mean| traits.harvest.momenta.get(&mean.sources().first()?.name));
                let layer = new.option("axis", if axis + 1 == rank { -1 } else { axis as i64 }, -1i64);
                scaled(layer.option("momentum", mean.copied().unwrap_or(0.99), 0.99), epsilon)
            }
            &LayerKind::LayerNorm { epsilon } => scaled(new, epsilon),
            LayerKind::Embedding { .. } => new.positional("input_dim", shape[0]).positional("output_dim", shape[1]),
            LayerKind::PRelu { shared_axes } => new.option(
                "shared_axes",
                (!shared_axes.is_empty()).then(|| Expr::list(shared_axes.iter().copied())),
                Expr::none(),
            ),
            LayerKind::Dropout(dropout) => dropout.arguments(new, traits),
            LayerKind::Activation => match self.activation {
                Some(Activation::Relu) | None => new,
                Some(Activation::Relu6) => new.positional("max_value", 6usize),
                Some(Activation::LeakyRelu(slope)) => new.positional("negative_slope", slope),
                Some(other) => new.positional("activation", other.argument()),
            },
            LayerKind::Reshape(target) if target.len() > 1 => {
                new.positional("shape", Expr::tuple(target.iter().copied()))
            }
            LayerKind::Reshape(_) | LayerKind::Attention { .. } | LayerKind::Custom(_) => new,
            LayerKind::Feature(feature) => feature.constructor(),
            LayerKind::Resize(resize) => resize.arguments(new),
            LayerKind::Variable => new.positional("shape", Expr::tuple(shape.iter().copied())),
            LayerKind::RowIds(count) => new.positional("count", *count),
            LayerKind::Cell(cell) => cell.arguments(new, self),
            LayerKind::Rnn(rnn) => rnn.arguments(new, custom),
            LayerKind::Bidirectional { forward, backward, concatenate } => new
                .positional("layer", forward.constructor(traits, custom))
                .option("merge_mode", concatenate.then_some("concat"), "concat")
                .keyword("backward_layer", backward.constructor(traits, custom).keyword("go_backwards", true)),
        };
        let layer = self.training_arguments(layer, traits.harvest).option("trainable", self.is_trainable(), true);
        layer.option("dtype", self.dtype.name(), DType::F32.name())
    }

    fn convolution(&self, new: Expr, conv: Conv, window: &Window) -> Expr {
        let layer = if conv == Conv::Depthwise { new } else { new.positional("filters", self.channels()) };
        let layer =
            layer.positional("kernel_size", sizes(&window.size)).option("strides", sizes(&window.strides), 1usize);
        let layer = window.padding(layer).option("dilation_rate", sizes(&window.dilations), 1usize);
        match conv {
            Conv::Plain { groups } => layer.option("groups", groups, 1usize),
            Conv::Transposed => layer,
            Conv::Depthwise | Conv::Separable => {
                layer.option("depth_multiplier", self.weights[0].recipe.shape().last().copied(), 1usize)
            }
        }
    }

    /// Initializers and regularisers. A cell's weights are cut from 1.x's stacked ones, so it keeps Keras's.
    fn training_arguments(&self, mut layer: Expr, harvest: &Harvest) -> Expr {
        let is_depthwise = matches!(self.kind, LayerKind::Conv(Conv::Depthwise, _));
        for weight in &self.weights {
            let (initializer_name, regularizer_name, default) = match weight.role {
                _ if matches!(self.kind, LayerKind::Cell(_)) => continue,
                "kernel" if !is_depthwise => ("kernel_initializer", "kernel_regularizer", "glorot_uniform"),
                "kernel" | "depthwise_kernel" => ("depthwise_initializer", "depthwise_regularizer", "glorot_uniform"),
                "pointwise_kernel" => ("pointwise_initializer", "pointwise_regularizer", "glorot_uniform"),
                "bias" => ("bias_initializer", "bias_regularizer", "zeros"),
                "gamma" => ("gamma_initializer", "gamma_regularizer", "ones"),
                "beta" => ("beta_initializer", "beta_regularizer", "zeros"),
                "alpha" => ("alpha_initializer", "alpha_regularizer", "zeros"),
                "embeddings" => ("embeddings_initializer", "embeddings_regularizer", "uniform"),
                "value" => ("initializer", "regularizer", "zeros"),
                _ => continue,
            };
            let (initializer, regularizer) = harvest.arguments(&weight.recipe);
            layer = layer.option(initializer_name, initializer.unwrap_or(default.into()), default);
            layer = layer.option(regularizer_name, regularizer, Expr::none());
        }
        layer
    }
}

impl Harvest {
    /// The initializer and the regulariser of a weight, where they are known.
    pub fn arguments(&self, recipe: &Recipe) -> (Option<Expr>, Option<Expr>) {
        let Some(source) = recipe.sources().first().map(|source| &source.name) else { return (None, None) };
        let penalty = |&Regularizer { l1, l2 }: &Regularizer| match (l1 > 0.0, l2 > 0.0) {
            (true, true) => call("regularizers.L1L2", [l1.into(), l2.into()]),
            (true, false) => call("regularizers.L1", [l1.into()]),
            (false, _) => call("regularizers.L2", [l2.into()]),
        };
        (
            self.initializers.get(source).map(|found| found.spelled(&recipe.shape())),
            self.regularizers.get(source).map(penalty),
        )
    }
}

impl Initializer {
    /// Prefers a spelling that does not depend on the shape, as the program's own was.
    fn spelled(self, shape: &Shape) -> Expr {
        let (fan_in, fan_out) = match shape[..] {
            [] => (1.0, 1.0),
            [size] => (size as f64, size as f64),
            [ref field @ .., inputs, outputs] => {
                [inputs, outputs].map(|count| (field.iter().product::<usize>() * count) as f64).into()
            }
        };
        let (variance, distribution) = match self {
            Self::Constant(0.0) => return "zeros".into(),
            Self::Constant(1.0) => return "ones".into(),
            Self::Constant(number) => return call("initializers.Constant", [number.into()]),
            Self::Uniform { low, high } => (((low + high).abs() < 1e-6 * high).then_some(high * high / 3.0), "uniform"),
            Self::Normal { mean, deviation, truncated: true } => {
                ((mean == 0.0).then(|| (deviation * TRUNCATED_DEVIATION).powi(2)), "truncated_normal")
            }
            Self::Normal { mean, deviation, .. } => {
                ((mean == 0.0).then_some(deviation * deviation), "untruncated_normal")
            }
        };
        let named = [("glorot", 2.0 / (fan_in + fan_out)), ("he", 2.0 / fan_in), ("lecun", 1.0 / fan_in)];
        let family = named.iter().find(|(_, own)| variance.is_some_and(|variance| (variance / own - 1.0).abs() < 1e-4));
        let is_round = |number: f64| tidy(number, 2) == tidy(number, 5);
        match (self, family, variance) {
            (_, Some((family, _)), _) if distribution != "untruncated_normal" => {
                format!("{family}_{}", distribution.trim_start_matches("truncated_")).as_str().into()
            }
            (Self::Uniform { high: spread, .. } | Self::Normal { deviation: spread, .. }, _, Some(variance))
                if !is_round(spread) =>
            {
                let scaling = call("initializers.VarianceScaling", [tidy(variance * fan_in, 3).into()]);
                scaling.option("distribution", distribution, "truncated_normal")
            }
            (Self::Uniform { low, high }, ..) => {
                call("initializers.RandomUniform", [tidy(low, 5).into(), tidy(high, 5).into()])
            }
            (Self::Normal { mean, deviation, truncated }, ..) => {
                let class = if truncated { "initializers.TruncatedNormal" } else { "initializers.RandomNormal" };
                call(class, []).option("mean", tidy(mean, 5), 0.0).keyword("stddev", tidy(deviation, 5))
            }
            (Self::Constant(number), ..) => number.into(),
        }
    }
}

impl Dropout {
    fn arguments(&self, new: Expr, traits: &Traits) -> Expr {
        let rate = match self.pin {
            Some((pin, true)) => Expr::binary("-", 1usize, Expr::name(&traits.pins[pin])),
            Some((pin, false)) => Expr::name(&traits.pins[pin]),
            None => self.rate.into(),
        };
        let shape =
            self.shared_axes.as_ref().map(|shared| Expr::tuple(shared.iter().map(|&shared| shared.then_some(1usize))));
        new.positional("rate", rate).option("noise_shape", shape, Expr::none())
    }
}

impl Resize {
    /// `UpSampling2D` interpolates between pixel centres, which 1.x does only when asked to.
    fn is_stock(&self) -> bool {
        matches!(self.to, ResizeTo::Scale(_))
            && !self.align_corners
            && (self.method == "nearest" || self.half_pixel_centers)
    }

    fn arguments(&self, new: Expr) -> Expr {
        let layer = match self.to {
            ResizeTo::Scale(scale) if self.is_stock() => {
                return new.positional("size", sizes(&scale)).option("interpolation", self.method, "nearest");
            }
            ResizeTo::Scale(scale) => new.keyword("scale", Expr::tuple(scale)),
            ResizeTo::Size(size) => new.positional("size", Expr::tuple(size)),
            ResizeTo::Like => new,
        };
        let layer = layer.option("method", self.method, "bilinear").option("align_corners", self.align_corners, false);
        layer.option("half_pixel_centers", self.half_pixel_centers, false)
    }
}

impl Cell {
    fn layer_class(self) -> &'static str {
        match self {
            Self::Lstm { .. } => "LSTM",
            Self::Gru { .. } => "GRU",
            Self::Simple { .. } => "SimpleRNN",
        }
    }

    fn arguments(self, new: Expr, cell: &Layer) -> Expr {
        let (Self::Lstm { activation, .. } | Self::Gru { activation, .. } | Self::Simple { activation }) = self;
        let mut layer = new.positional("units", cell.weights[1].recipe.shape()[0]).option(
            "activation",
            activation.argument(),
            "tanh",
        );
        if let Self::Lstm { gate, .. } | Self::Gru { gate, .. } = self {
            layer = layer.option("recurrent_activation", gate.argument(), "sigmoid");
        }
        if let Self::Gru { reset_after, .. } = self {
            layer = layer.option("reset_after", reset_after, true);
        }
        layer.option("use_bias", cell.weight("bias").is_some(), true)
    }
}

impl Rnn {
    fn arguments(&self, new: Expr, custom: &str) -> Expr {
        let layer = match self.cell.kind {
            LayerKind::Cell(cell) => cell.arguments(new, &self.cell),
            _ => new.positional("cell", call(custom, []).option("dtype", self.cell.dtype.name(), DType::F32.name())),
        };
        let layer = layer.option("return_sequences", self.return_sequences, false).option(
            "return_state",
            self.return_state,
            false,
        );
        layer.option("zero_output_for_mask", self.has_mask && self.return_sequences, false)
    }
}
