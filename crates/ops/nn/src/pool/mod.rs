//! Pooling, and the ops that slide a window like it.

mod argmax;
mod dilation;
mod fractional;
mod plain;

use tensorferry_cpu::Window;
use tensorferry_ops_api::prelude::*;

use crate::numbers::expect_shape;
use crate::sliding::{Sliding, per_spatial_axis, rank_of};

pub(crate) fn register(registry: &mut Registry) {
    argmax::register(registry);
    dilation::register(registry);
    fractional::register(registry);
    plain::register(registry);
}

/// A pool's window size and strides: attributes, or in the V2 ops the last two inputs.
fn settings<T>(node: &Node, inputs: &[T], read: fn(&T) -> Option<Vec<i64>>) -> Result<Option<[Vec<i64>; 2]>> {
    match inputs {
        [.., size, strides] if node.op().ends_with("V2") => Ok(read(size).zip(read(strides)).map(Into::into)),
        _ => Ok(Some([node.attr("ksize")?, node.attr("strides")?])),
    }
}

fn settings_now(cx: &Cpu) -> Result<[Vec<i64>; 2]> {
    settings(cx.node, cx.inputs(), |input| input.to_i64s().ok())?
        .ok_or_else(|| error!("ksize and strides must be integers"))
}

/// A window over the spatial axes.
struct Pooling {
    sliding: Sliding,
    size: [usize; 3],
}

impl Pooling {
    fn new(node: &Node, [size, strides]: &[Vec<i64>; 2]) -> Result<Self> {
        let sliding = Sliding::with_stride(node, per_spatial_axis(node, "strides", strides)?)?;
        Ok(Self { sliding, size: per_spatial_axis(node, "ksize", size)? })
    }

    fn of(cx: &Cpu) -> Result<Self> {
        Self::new(cx.node, &settings_now(cx)?)
    }

    /// An input with its channels last.
    fn take(&self, cx: &mut Cpu, index: usize) -> Result<Tensor> {
        self.sliding.layout.to_last(cx.take(index))
    }

    /// An input that must have this shape once its channels are last.
    fn take_shaped(&self, cx: &mut Cpu, index: usize, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.take(cx, index)?;
        expect_shape(&tensor, &cx.node.def()?.inputs[index].name, shape)?;
        Ok(tensor)
    }

    /// The window over a channels-last input, and the shape of the output.
    fn over(&self, shape: &[usize]) -> Result<(Window, Shape)> {
        let window = self.sliding.window(shape, self.size)?;
        let output = self.sliding.output_shape(&window, shape[shape.len() - 1]);
        output.checked_elements()?;
        Ok((window, output))
    }
}

/// Every output has the pooled shape of the first input.
fn infer_pooled(cx: &mut Infer) -> Result<()> {
    let pooling =
        settings(cx.node, cx.inputs(), Fact::ints)?.and_then(|settings| Pooling::new(cx.node, &settings).ok());
    let shape = match pooling {
        Some(Pooling { sliding, size }) => {
            let dims = sliding.dims(cx.input(0));
            let channels = dims[sliding.rank - 1].clone();
            sliding.output_dims(dims, size.map(Some), channels)
        }
        None => {
            let [batch, ..] = cx.input(0).dims_of_rank::<4>();
            [batch].into_iter().chain((1..rank_of(cx.node)).map(|_| Dim::unknown())).collect()
        }
    };
    (0..cx.outputs().len()).try_for_each(|output| cx.set_shape(output, shape.clone()))
}

/// A tap of a window, and the index of the input element that it reads.
type Member = (usize, usize);

/// Calls `visit(output_index, members)` for each output element.
fn for_each_window(window: &Window, channels: usize, visit: &mut dyn FnMut(usize, &[Member])) {
    let mut members = Vec::new();
    for (pixel, position) in window.positions(0).take_while(|_| channels > 0).enumerate() {
        members.clear();
        window.for_each_tap(position, |tap, input| members.push((tap, input * channels)));
        for channel in 0..channels {
            visit(pixel * channels + channel, &members);
            members.iter_mut().for_each(|(_, index)| *index += 1);
        }
    }
}

/// The first of `indices` at which `values` is largest.
fn first_maximum(values: &[f64], indices: impl Iterator<Item = usize>) -> Option<usize> {
    indices.reduce(|best, index| if values[index] > values[best] || values[best].is_nan() { index } else { best })
}
