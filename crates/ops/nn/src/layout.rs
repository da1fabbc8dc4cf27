//! Data formats: moving the channels to the end, where the kernels want them, and the ops that name formats.

use tensorferry_ops_api::prelude::*;

pub(crate) fn register(registry: &mut Registry) {
    registry.pure("DataFormatDimMap", shapes::like::<0>, map_axes);
    registry.pure("DataFormatVecPermute", shapes::like::<0>, permute_vector);
}

/// Where the channels are: last, or straight after the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

impl Layout {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        match node.optional_attr::<String>("data_format")?.as_deref() {
            None | Some("NHWC" | "NDHWC") => Ok(Self::ChannelsLast),
            Some("NCHW" | "NCDHW") => Ok(Self::ChannelsFirst),
            Some(other) => bail!(Unimplemented, "data format {other} is unsupported"),
        }
    }

    pub(crate) fn channel_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsFirst && rank > 2 { 1 } else { rank.saturating_sub(1) }
    }

    /// Reorders one item for each axis from this layout to channels-last.
    pub(crate) fn items_to_last<T>(self, mut items: Vec<T>) -> Vec<T> {
        if self == Self::ChannelsFirst && items.len() > 2 {
            items[1..].rotate_left(1);
        }
        items
    }

    /// Reorders one item for each axis from channels-last to this layout.
    pub(crate) fn restore_items<T>(self, mut items: Vec<T>) -> Vec<T> {
        if self == Self::ChannelsFirst && items.len() > 2 {
            items[1..].rotate_right(1);
        }
        items
    }

    pub(crate) fn to_last(self, tensor: Tensor) -> Result<Tensor> {
        match self {
            Self::ChannelsLast => Ok(tensor),
            Self::ChannelsFirst => permute(&tensor, &self.items_to_last((0..tensor.rank()).collect())),
        }
    }

    pub(crate) fn restore(self, tensor: Tensor) -> Result<Tensor> {
        match self {
            Self::ChannelsLast => Ok(tensor),
            Self::ChannelsFirst => permute(&tensor, &self.restore_items((0..tensor.rank()).collect())),
        }
    }
}

pub(crate) fn permute(tensor: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let strides = tensor.shape().strides();
    read_strided(tensor, &axes.iter().map(|&axis| (tensor.shape()[axis], strides[axis])).collect::<Vec<_>>())
}

/// Calls `visit` with each offset that axes of these (size, stride) reach, in row-major order.
pub(crate) fn for_each_offset(axes: &[(usize, usize)], start: usize, visit: &mut dyn FnMut(usize)) {
    match axes {
        [] => visit(start),
        [(size, stride), rest @ ..] => (0..*size).for_each(|i| for_each_offset(rest, start + i * stride, visit)),
    }
}

/// The tensor whose axes have these (size, stride) in the elements of `tensor`.
pub(crate) fn read_strided(tensor: &Tensor, axes: &[(usize, usize)]) -> Result<Tensor> {
    let shape: Shape = axes.iter().map(|&(size, _)| size).collect();
    let len = shape.checked_elements()?;
    if len == 0 {
        return Tensor::zeros(tensor.dtype(), shape);
    }
    if len == tensor.len()
        && axes.iter().zip(&*shape.strides()).all(|(&(size, stride), &own)| size == 1 || stride == own)
    {
        return tensor.clone().reshape(shape);
    }
    let (&(size, stride), outer) = axes.split_last().unwrap_or((&(1, 1), &[]));
    dispatch_storage!(tensor.dtype(), T => {
        let (from, mut to) = (tensor.raw::<T>()?, vec_with_capacity::<T>(len)?);
        for_each_offset(outer, 0, &mut |start| to.extend((0..size).map(|i| T::clone(&from[start + i * stride]))));
        Tensor::from_raw(tensor.dtype(), shape, to)
    })
}

/// The source and destination formats, which must be orders of the same letters.
fn formats(cx: &Cpu) -> Result<[Vec<char>; 2]> {
    let (from, to): (String, String) = (cx.attr("src_format")?, cx.attr("dst_format")?);
    let valid = matches!(from.len(), 4 | 5)
        && from.len() == to.len()
        && from.chars().all(|letter| from.matches(letter).count() == 1 && to.contains(letter));
    ensure!(valid, "formats {from} and {to} must be orders of the same four or five letters");
    Ok([from.chars().collect(), to.chars().collect()])
}

fn position(format: &[char], letter: char) -> usize {
    format.iter().position(|&own| own == letter).unwrap_or_default()
}

fn map_axes(cx: &mut Cpu) -> Result<Outputs> {
    let ([from, to], axes) = (formats(cx)?, cx.input(0));
    let map = |axis: i64| position(&to, from[axis.rem_euclid(from.len() as i64) as usize]) as i64;
    one(Tensor::from_i64s(axes.dtype(), axes.shape(), &axes.to_i64s()?.into_iter().map(map).collect::<Vec<_>>())?)
}

fn permute_vector(cx: &mut Cpu) -> Result<Outputs> {
    let (mut formats, x) = (formats(cx)?, cx.input(0));
    let rank = formats[0].len();
    let rows = match x.shape()[..] {
        [rows] | [rows, 2] if rows == rank || rows == rank - 2 => rows,
        _ => bail!("x must have shape [{rank}] or [{rank}, 2], or only the spatial rows, but has {}", x.shape()),
    };
    if rows < rank {
        formats.iter_mut().for_each(|format| format.retain(|letter| "DHW".contains(*letter)));
    }
    let parts = formats[1].iter().map(|&letter| x.row(position(&formats[0], letter))).collect::<Result<Vec<_>>>()?;
    one(Tensor::stack(x.dtype(), &x.shape()[1..].into(), &parts)?.reshape(x.shape())?)
}
