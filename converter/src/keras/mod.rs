//! Keras layers as data: what they are, how they are spelled, and what they compute.

mod activation;
mod config;
mod forward;
mod recurrent;

use std::rc::Rc;

use tensorferry_tensor::DType;

pub use activation::Activation;
pub use config::Traits;
pub use recurrent::{Cell, Rnn};

use crate::features::Feature;
use crate::net::Net;
use crate::weights::Recipe;

/// Calls of equal layers with weights are calls of one shared layer.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub kind: LayerKind,
    /// In the order of Keras's files, and in Keras's layout. Sizes such as `units` are read off their shapes.
    pub weights: Vec<Weight>,
    pub activation: Option<Activation>,
    pub dtype: DType,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Weight {
    /// Its name within the layer, such as `kernel`.
    pub role: &'static str,
    pub recipe: Recipe,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LayerKind {
    Dense,
    Conv(Conv, Window),
    MaxPool(Window),
    AveragePool(Window),
    Cropping {
        amounts: Vec<(usize, usize)>,
        channels_first: bool,
    },
    BatchNorm {
        axis: usize,
        rank: usize,
        epsilon: f32,
    },
    /// Over the last axis.
    LayerNorm {
        epsilon: f32,
    },
    Embedding {
        reversible: bool,
    },
    PRelu {
        shared_axes: Vec<usize>,
    },
    Dropout(Dropout),
    /// Nothing but [`Layer::activation`].
    Activation,
    /// Keeps the batch axis. One size may be -1.
    Reshape(Vec<i64>),
    Resize(Resize),
    /// `ops.dot_product_attention`. Inputs: query, key and value as `[batch, steps, heads, size]`, then any bias.
    Attention {
        scale: f64,
        is_causal: bool,
    },
    /// Owns a weight that no stock layer does, and returns it. Its input only ties it into the model.
    Variable,
    /// `0, 1, ... count - 1`, to read a whole embedding table. Its input only ties it into the model.
    RowIds(usize),
    /// One step. Inputs: `x`, then the states. Outputs: the new states, of which the first is also the output.
    Cell(Cell),
    Rnn(Rnn),
    /// Inputs: the sequence, then the mask if there is one. Outputs: those of the first layer, then the second's.
    /// With `concatenate`, the two sequences joined.
    Bidirectional {
        forward: Rc<Layer>,
        backward: Rc<Layer>,
        concatenate: bool,
    },
    /// Preprocessing of strings and categories.
    Feature(Feature),
    /// A class that is written for this model.
    Custom(Rc<Custom>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conv {
    Plain { groups: usize },
    Depthwise,
    Separable,
    Transposed,
}

/// One entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub same: bool,
    pub channels_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dropout {
    pub rate: f64,
    /// Axes along which one draw is shared, if any, with the input's rank.
    pub shared_axes: Option<Vec<bool>>,
    /// The placeholder that the rate comes from, and whether it holds the share that is kept.
    pub pin: Option<(usize, bool)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub method: &'static str,
    pub to: ResizeTo,
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeTo {
    Size([usize; 2]),
    Scale([usize; 2]),
    /// The size of a second input.
    Like,
}

#[derive(Debug)]
pub struct Custom {
    /// What to call the class, before it is made unique.
    pub name: String,
    pub net: Net,
    /// A recurrent cell's inputs are `x` and its states, and its outputs the step's output and the new states.
    pub is_cell: bool,
    /// Why no stock layer would do.
    pub reason: String,
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Layer {
    pub fn new(kind: LayerKind, dtype: DType) -> Self {
        Self { kind, weights: Vec::new(), activation: None, dtype }
    }

    #[must_use]
    pub fn with(mut self, role: &'static str, recipe: impl Into<Option<Recipe>>) -> Self {
        self.weights.extend(recipe.into().map(|recipe| Weight { role, recipe }));
        self
    }

    pub fn weight(&self, role: &str) -> Option<&Recipe> {
        self.weights.iter().find(|weight| weight.role == role).map(|weight| &weight.recipe)
    }

    /// The stock layers and cells directly inside this one, by the attribute that holds each.
    pub fn parts(&self) -> Vec<(&'static str, &Rc<Layer>)> {
        match &self.kind {
            LayerKind::Rnn(rnn) => vec![("cell", &rnn.cell)],
            LayerKind::Bidirectional { forward, backward, .. } => {
                vec![("forward_layer", forward), ("backward_layer", backward)]
            }
            _ => Vec::new(),
        }
    }

    /// The class that was written for the layer, or for its cell.
    pub fn custom(&self) -> Option<&Custom> {
        match &self.kind {
            LayerKind::Custom(custom) => Some(custom),
            LayerKind::Rnn(rnn) => rnn.cell.custom(),
            _ => None,
        }
    }

    /// Its own weights and those of everything inside it.
    pub fn all_weights(&self) -> Vec<Recipe> {
        let mut all: Vec<_> = self.weights.iter().map(|weight| weight.recipe.clone()).collect();
        all.extend(self.parts().into_iter().flat_map(|(_, part)| part.all_weights()));
        if let LayerKind::Custom(custom) = &self.kind {
            all.extend(custom.net.all_weights());
        }
        all
    }

    pub fn has_weights(&self) -> bool {
        !self.all_weights().is_empty()
    }

    /// Keras freezes a layer as a whole. Moving statistics are never trained, so they do not count.
    pub fn is_trainable(&self) -> bool {
        let mut learned = self.weights.iter().filter(|weight| !weight.role.starts_with("moving_")).peekable();
        match &self.kind {
            LayerKind::Rnn(rnn) => rnn.cell.is_trainable(),
            _ => learned.peek().is_none() || learned.any(|weight| weight.recipe.is_trainable()),
        }
    }

    /// The count of output channels of a dense or convolutional layer.
    pub fn channels(&self) -> Option<usize> {
        let kernel = self.weight("pointwise_kernel").or(self.weight("kernel"))?.shape();
        let [.., before_last, last] = kernel[..] else { return None };
        match self.kind {
            LayerKind::Conv(Conv::Depthwise, _) => Some(before_last * last),
            LayerKind::Conv(Conv::Transposed, _) => Some(before_last),
            LayerKind::Dense | LayerKind::Conv(..) => Some(last),
            _ => None,
        }
    }
}

impl Window {
    pub fn rank(&self) -> usize {
        self.size.len()
    }

    pub fn first_spatial_axis(&self) -> usize {
        if self.channels_first { 2 } else { 1 }
    }

    pub fn channel_axis(&self) -> usize {
        if self.channels_first { 1 } else { self.rank() + 1 }
    }

    /// The size that Keras gives a transposed convolution along one spatial axis.
    pub fn transposed_size(&self, axis: usize, input: usize) -> usize {
        let stride = self.strides[axis];
        input * stride + if self.same { 0 } else { self.size[axis].saturating_sub(stride) }
    }
}
