//! The attributes that place a sliding window: strides, dilations and padding.

use tensorferry_cpu::Window;
use tensorferry_ops_api::prelude::*;

use crate::layout::Layout;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Valid,
    Same,
    Explicit([[usize; 2]; 3]),
}

/// Arrays are (depth, height, width), with a neutral depth for images.
#[derive(Clone, Copy)]
pub(crate) struct Sliding {
    pub layout: Layout,
    /// Of the input: 4 for images and 5 for volumes.
    pub rank: usize,
    stride: [usize; 3],
    dilation: [usize; 3],
    padding: Padding,
}

/// The spatial entries of a channels-last list, with `neutral` as the depth of an image.
pub(crate) fn spatial<T: Copy>(list: &[T], neutral: T) -> [T; 3] {
    match *list {
        [_, height, width, _] => [neutral, height, width],
        [_, depth, height, width, _] => [depth, height, width],
        _ => [neutral; 3],
    }
}

/// The rank of the data of an op, which its name tells.
pub(crate) fn rank_of(node: &Node) -> usize {
    if node.op().contains("3D") { 5 } else { 4 }
}

/// A positive value for each axis, in channels-last order.
pub(crate) fn per_axis(node: &Node, name: &str, values: &[i64]) -> Result<Vec<usize>> {
    let rank = rank_of(node);
    let valid = values.len() == rank && values.iter().all(|value| (1..=i32::MAX.into()).contains(value));
    ensure!(valid, "{name} must be {rank} positive numbers, but is {values:?}");
    Ok(Layout::of(node)?.items_to_last(values.iter().map(|&value| value as usize).collect()))
}

/// Like [`per_axis`], for values that must be 1 for the batch and the channels.
pub(crate) fn per_spatial_axis(node: &Node, name: &str, values: &[i64]) -> Result<[usize; 3]> {
    let list = per_axis(node, name, values)?;
    let spatial_only = list[0] == 1 && list[list.len() - 1] == 1;
    ensure!(spatial_only, Unimplemented, "{name} must be 1 for the batch and the channels, but is {values:?}");
    Ok(spatial(&list, 1))
}

impl Sliding {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        Self::with_stride(node, per_spatial_axis(node, "strides", &node.attr::<Vec<i64>>("strides")?)?)
    }

    pub(crate) fn with_stride(node: &Node, stride: [usize; 3]) -> Result<Self> {
        let (layout, rank) = (Layout::of(node)?, rank_of(node));
        let name = if node.raw_attr("rates").is_some() { "rates" } else { "dilations" };
        let dilation =
            node.optional_attr::<Vec<i64>>(name)?.map_or(Ok([1; 3]), |list| per_spatial_axis(node, name, &list))?;
        // TensorFlow's depthwise kernels ignore the attribute, so models were trained without it.
        let dilation = if node.op().contains("Depthwise") { [1; 3] } else { dilation };
        let explicit = node.optional_attr::<Vec<i64>>("explicit_paddings")?.unwrap_or_default();
        let padding = match &*node.attr::<String>("padding")? {
            "VALID" if explicit.is_empty() => Padding::Valid,
            "SAME" if explicit.is_empty() => Padding::Same,
            "EXPLICIT" => {
                let valid =
                    explicit.len() == 2 * rank && explicit.iter().all(|pad| (0..=i32::MAX.into()).contains(pad));
                ensure!(valid, "explicit_paddings must be {} numbers, none negative, but is {explicit:?}", 2 * rank);
                let pairs =
                    layout.items_to_last(explicit.chunks(2).map(|pair| [pair[0] as usize, pair[1] as usize]).collect());
                let spatial_only = pairs[0] == [0; 2] && pairs[rank - 1] == [0; 2];
                ensure!(
                    spatial_only,
                    "explicit_paddings must be 0 for the batch and the channels, but is {explicit:?}"
                );
                Padding::Explicit(spatial(&pairs, [0; 2]))
            }
            other => bail!("padding {other} with explicit_paddings {explicit:?} is not valid"),
        };
        Ok(Self { layout, rank, stride, dilation, padding })
    }

    /// The output's size along an axis and the padding before the input, unless the window is far too large.
    fn place(&self, axis: usize, input: usize, size: usize) -> Option<(usize, usize)> {
        let (stride, input) = (self.stride[axis] as i128, input as i128);
        let reach = (size as i128 - 1) * self.dilation[axis] as i128 + 1;
        let (output, before) = match self.padding {
            Padding::Same => {
                let output = (input + stride - 1) / stride;
                (output, ((output - 1) * stride + reach - input).max(0) / 2)
            }
            Padding::Valid => ((input - reach + stride) / stride, 0),
            Padding::Explicit(pads) => {
                let [before, after] = pads[axis].map(|pad| pad as i128);
                ((input + before + after - reach + stride) / stride, before)
            }
        };
        Some((output.try_into().ok()?, before.try_into().ok()?))
    }

    /// The window of this size over an input with this channels-last shape.
    pub(crate) fn window(&self, shape: &[usize], size: [usize; 3]) -> Result<Window> {
        ensure!(shape.len() == self.rank, "the input must have rank {}, but has shape {shape:?}", self.rank);
        let (input, mut output, mut padding) = (spatial(shape, 1), [0; 3], [0; 3]);
        for axis in 0..3 {
            (output[axis], padding[axis]) = self.place(axis, input[axis], size[axis]).ok_or_else(|| {
                let (size, dilation, input) = (size[axis], self.dilation[axis], input[axis]);
                error!("a window of size {size} and dilation {dilation} does not fit an input axis of size {input}")
            })?;
        }
        Ok(Window { batch: shape[0], input, output, size, stride: self.stride, dilation: self.dilation, padding })
    }

    /// The channels-last shape of the output.
    pub(crate) fn output_shape(&self, window: &Window, channels: usize) -> Shape {
        [window.batch].into_iter().chain(window.output[5 - self.rank..].iter().copied()).chain([channels]).collect()
    }

    /// An input's sizes in channels-last order.
    pub(crate) fn dims(&self, input: &Fact) -> Vec<Dim> {
        let known = input.dims().filter(|dims| dims.len() == self.rank);
        self.layout
            .items_to_last(known.map_or_else(|| (0..self.rank).map(|_| Dim::unknown()).collect(), <[Dim]>::to_vec))
    }

    /// The output's sizes, in the op's layout, given the input's from [`Sliding::dims`].
    pub(crate) fn output_dims(&self, mut dims: Vec<Dim>, size: [Option<usize>; 3], channels: Dim) -> Vec<Dim> {
        for (dim, axis) in dims[1..].iter_mut().zip(5 - self.rank..3) {
            let lost = |pads: [usize; 2]| {
                size[axis]?.checked_sub(1)?.checked_mul(self.dilation[axis]).map(|n| n != pads[0] + pads[1])
            };
            let keeps_size = match self.padding {
                Padding::Same => true,
                Padding::Valid => lost([0; 2]) == Some(false),
                Padding::Explicit(pads) => lost(pads[axis]) == Some(false),
            };
            let size = if self.padding == Padding::Same { Some(1) } else { size[axis] };
            let exact = dim.divide(&self.stride[axis].into()).filter(|_| keeps_size);
            *dim = exact.unwrap_or_else(|| dim.map(|input| Some(self.place(axis, input, size?)?.0)));
        }
        dims[self.rank - 1] = channels;
        self.layout.restore_items(dims)
    }
}
