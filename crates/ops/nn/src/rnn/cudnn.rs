//! `CudnnRNN` and `CudnnRNNBackprop` on the CPU.
//!
//! The reserve space holds only the dropout masks, and the backward op runs the network again. The masks come
//! from the op's own seeds, but are not cuDNN's.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{RandomStream, Sampler};

use super::cudnn_layer::{Pass, State, Trace};
use super::cudnn_params::{Cell, Network, directions};
use super::{Inputs, add, shapes_like, zeros};
use crate::differentiable::{apply_alike, leading};
use crate::layout::permute;
use crate::numbers::{Real, dims_of, expect_shape, in_precision};

pub(super) fn register(registry: &mut Registry) {
    registry.add("CudnnRNN CudnnRNNV2 CudnnRNNV3", Forward::new);
    registry.pure(
        "CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3",
        |cx| shapes_like(cx, &["input", "input_h", "input_c", "params"]),
        |cx| in_precision!(cx.input(0).dtype(), T => Stack::<T>::new(&Inputs::new(cx)?)?.backward()),
    );
}

struct Forward {
    /// The share of each inner layer's outputs to drop.
    dropout: f32,
    stream: RandomStream,
}

impl Forward {
    fn new(node: &Node) -> Result<Self> {
        let dropout = if node.attr("is_training")? { node.attr("dropout")? } else { 0.0 };
        ensure!((0.0..=1.0).contains(&dropout), "dropout must be in [0, 1], but is {dropout}");
        Ok(Self { dropout, stream: RandomStream::of(node)? })
    }

    fn run<T: Real>(&self, stack: &Stack<T>) -> Result<Outputs> {
        let mut masks =
            if self.dropout > 0.0 { zeros(&[stack.network.layers - 1, stack.output_len()])? } else { Vec::new() };
        let mut sampler = Sampler::from(self.stream.reserve(masks.len().div_ceil(4) as u64));
        masks.fill_with(|| {
            T::of(if sampler.next_f32() < self.dropout { 0.0 } else { 1.0 / f64::from(1.0 - self.dropout) })
        });
        let (mut states, inputs) = (stack.states(["input_h", "input_c"])?, stack.inputs);
        let output = stack.sequence_output(stack.forward(&mut states, &masks, &mut drop)?)?;
        let [h, c] = stack.state_outputs(states, &[])?;
        let mut outputs: Outputs = smallvec![output, h, c, inputs.output(&[masks.len()], masks)?];
        if inputs.cx.node.op() != "CudnnRNN" {
            outputs.push(Tensor::zeros(DType::I8, [0])?);
        }
        Ok(outputs)
    }
}

impl Op for Forward {
    fn effects(&self) -> Effects {
        if self.dropout > 0.0 { Effects::RANDOM } else { Effects::PURE }
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let ([first, second, _], state) = (cx.input(0).dims_of_rank(), cx.input(1).dims_of_rank::<3>());
        cx.set_shape(0, vec![first, second, &state[2] * &directions(cx.node)?.into()])?;
        cx.set_shape(1, state.to_vec())?;
        cx.set_shape(2, if cx.attr::<String>("rnn_mode")? == "lstm" { state.to_vec() } else { Vec::new() })
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let gradients = [cx.dy(b, 0)?, cx.dy(b, 1)?, cx.dy(b, 2)?];
        let inputs = [cx.inputs, &cx.outputs[..3], &gradients, &cx.outputs[3..]].concat();
        leading(cx, &apply_alike(b, cx, &cx.node.op().replace("RNN", "RNNBackprop"), &inputs)?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        in_precision!(cx.input(0).dtype(), T => self.run(&Stack::<T>::new(&Inputs::new(cx)?)?))
    }
}

/// A layer's input, and the trace of each direction.
type LayerTrace<T> = (Vec<T>, Vec<Trace<T>>);

struct Stack<'a, T> {
    inputs: &'a Inputs<'a, T>,
    network: Network,
    time_major: bool,
    steps: usize,
    lengths: Vec<usize>,
    /// As given. Whatever `time_major` does to its sizes, cuDNN reads a state as (pass, example, unit).
    state_shape: [usize; 3],
}

impl<'a, T: Real> Stack<'a, T> {
    fn new(inputs: &'a Inputs<T>) -> Result<Self> {
        let (cx, node) = (inputs.cx, inputs.cx.node);
        let time_major = node.optional_attr("time_major")?.unwrap_or(true);
        let in_order =
            |[first, second, last]: [usize; 3]| if time_major { [first, second, last] } else { [second, first, last] };
        let ([steps, batch, width], state_shape) =
            (in_order(dims_of(cx.input(0), "input")?), dims_of(cx.input(1), "input_h")?);
        let [passes, _, units] = in_order(state_shape);
        let network = Network::new(node, [passes / directions(node)?, units, width])?;
        expect_shape(cx.input(1), "input_h", &in_order([network.passes(), batch, units]))?;
        network.check(cx.input(3))?;
        let mut lengths = filled_vec(batch, steps)?;
        if node.op().ends_with("V3") {
            expect_shape(cx.input(4), "sequence_lengths", &[batch])?;
            for (slot, length) in lengths.iter_mut().zip(cx.input(4).to_i64s()?) {
                ensure!((0..=steps as i64).contains(&length), "sequence length {length} is not in [0, {steps}]");
                *slot = length as usize;
            }
        }
        Ok(Self { inputs, network, time_major, steps, lengths, state_shape })
    }

    fn output_len(&self) -> usize {
        self.steps * self.lengths.len() * self.network.directions * self.network.units
    }

    /// Turns the op's layout of a sequence into the time-major one, or back.
    fn swap_major(&self, sequence: &Tensor) -> Result<Tensor> {
        if self.time_major { Ok(sequence.clone()) } else { permute(sequence, &[1, 0, 2]) }
    }

    fn sequence_output(&self, values: Vec<T>) -> Result<Tensor> {
        let rows = self.steps * self.lengths.len();
        let width = values.len().checked_div(rows).unwrap_or(self.network.directions * self.network.units);
        self.swap_major(&self.inputs.output(&[self.steps, self.lengths.len(), width], values)?)
    }

    /// The state of each pass, from the inputs of these names. Only an LSTM reads the second.
    fn states(&self, [h, c]: [&str; 2]) -> Result<Vec<State<T>>> {
        let (h, len) = (self.inputs.get(h, &self.state_shape)?, self.lengths.len() * self.network.units);
        let c = if self.network.cell == Cell::Lstm { self.inputs.get(c, &self.state_shape)? } else { h };
        Ok((0..self.network.passes()).map(|pass| [h, c].map(|all| all[pass * len..][..len].to_vec())).collect())
    }

    /// Without an LSTM, the second is zeros of the `unused` shape.
    fn state_outputs(&self, states: Vec<State<T>>, unused: &[usize]) -> Result<[Tensor; 2]> {
        let join = |part: usize| {
            self.inputs.output(&self.state_shape, states.iter().flat_map(|state| state[part].clone()).collect())
        };
        Ok([
            join(0)?,
            if self.network.cell == Cell::Lstm { join(1)? } else { self.inputs.output(unused, zeros(unused)?)? },
        ])
    }

    fn pass(&self, index: usize) -> Result<Pass<'_, T>> {
        let (pool, params) = (self.inputs.cx.pool(), self.inputs.tensor("params")?.as_slice()?);
        Ok(Pass { pool, network: self.network, index, params, steps: self.steps, lengths: &self.lengths })
    }

    fn passes_of(&self, layer: usize) -> std::ops::Range<usize> {
        layer * self.network.directions..(layer + 1) * self.network.directions
    }

    /// Applies a layer's dropout to its output, or to the gradient of that. The last layer has none.
    fn apply_mask(&self, layer: usize, masks: &[T], values: &mut [T]) {
        values.iter_mut().zip(masks.iter().skip(layer * self.output_len())).for_each(|(value, &mask)| *value *= mask);
    }

    fn forward(&self, states: &mut [State<T>], masks: &[T], keep: &mut dyn FnMut(LayerTrace<T>)) -> Result<Vec<T>> {
        let mut x = self.swap_major(self.inputs.tensor("input")?)?.as_slice()?.to_vec();
        for layer in 0..self.network.layers {
            let mut output = zeros(&[self.output_len()])?;
            let traces = self.passes_of(layer).map(|pass| self.pass(pass)?.forward(&x, &mut states[pass], &mut output));
            let traces = traces.collect::<Result<_>>()?;
            self.apply_mask(layer, masks, &mut output);
            keep((std::mem::replace(&mut x, output), traces));
        }
        Ok(x)
    }

    fn backward(&self) -> Result<Outputs> {
        let (inputs, network, mut layers) = (self.inputs, self.network, Vec::new());
        let (masks, mask_len) = (inputs.tensor("reserve_space")?.as_slice()?, (network.layers - 1) * self.output_len());
        ensure!(masks.is_empty() || masks.len() == mask_len, "reserve_space does not come from the forward op");
        self.forward(&mut self.states(["input_h", "input_c"])?, masks, &mut |layer| layers.push(layer))?;

        let (sizes, given) = (inputs.tensor("input")?.shape(), inputs.tensor("output_backprop")?);
        expect_shape(given, "output_backprop", &[sizes[0], sizes[1], network.directions * network.units])?;
        let mut gradient = self.swap_major(given)?.as_slice()?.to_vec();
        let mut states = self.states(["output_h_backprop", "output_c_backprop"])?;
        let mut of_params = zeros(inputs.tensor("params")?.shape())?;
        for (layer, (x, traces)) in layers.into_iter().enumerate().rev() {
            self.apply_mask(layer, masks, &mut gradient);
            let mut of_x = zeros(&[x.len()])?;
            for (pass, trace) in self.passes_of(layer).zip(&traces) {
                add(&mut of_x, &self.pass(pass)?.backward((&x, trace), &gradient, &mut states[pass], &mut of_params)?);
            }
            gradient = of_x;
        }
        let [of_h, of_c] = self.state_outputs(states, inputs.tensor("input_c")?.shape())?;
        let of_input = self.sequence_output(gradient)?.reshape(sizes)?;
        Ok(smallvec![of_input, of_h, of_c, inputs.output(&[of_params.len()], of_params)?])
    }
}
