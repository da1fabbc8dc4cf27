//! The opaque parameters of the cuDNN ops, and their canonical form.
//!
//! Each direction of each layer has a `[units, width]` matrix for each gate, then a `[units, units]` one for each
//! gate. After the matrices of all layers come their biases, one for each matrix, in the same order.

use std::ops::Range;

use tensorferry_ops_api::prelude::*;

use crate::numbers::count;

pub(super) fn register(registry: &mut Registry) {
    registry.pure(
        "CudnnRNNParamsSize",
        |cx| cx.set_shape(0, vec![1_usize.into()]),
        |cx| one(Tensor::from_i64s(cx.attr("S")?, [1], &[Network::of_inputs(cx)?.len() as i64])?),
    );
    registry.pure("CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2", shapes::unknown, split);
    let vector = |cx: &mut Infer| cx.set_shape(0, vec![Dim::unknown()]);
    registry.pure("CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2", vector, join);
}

/// The gates are, in order: input, forget, candidate and output for an LSTM; reset, update and candidate for a GRU.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Relu,
    Tanh,
    Lstm,
    Gru,
}

impl Cell {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Relu | Self::Tanh => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }
}

pub(super) fn directions(node: &Node) -> Result<usize> {
    Ok(if node.attr::<String>("direction")? == "bidirectional" { 2 } else { 1 })
}

/// A *pass* is one direction of one layer.
#[derive(Clone, Copy)]
pub(super) struct Network {
    pub cell: Cell,
    pub layers: usize,
    pub directions: usize,
    pub units: usize,
    input_width: usize,
}

impl Network {
    pub(super) fn new(node: &Node, [layers, units, input_width]: [usize; 3]) -> Result<Self> {
        let cell = match &*node.attr::<String>("rnn_mode")? {
            "rnn_relu" => Cell::Relu,
            "rnn_tanh" => Cell::Tanh,
            "lstm" => Cell::Lstm,
            "gru" => Cell::Gru,
            other => bail!("rnn_mode {other} is unknown"),
        };
        let mode = node.attr::<String>("input_mode")?;
        let linear = mode == "linear_input" || (mode == "auto_select" && input_width != units);
        ensure!(linear, Unimplemented, "input_mode {mode}, which skips the first layer's weights, is unsupported");
        let projected = node.optional_attr::<usize>("num_proj")?.unwrap_or(0);
        ensure!(projected == 0, Unimplemented, "a projection (num_proj={projected}) is unsupported");
        let fits = Shape::from([16, layers, units, input_width.saturating_add(units).saturating_mul(4)])
            .checked_elements()
            .is_ok();
        let valid = fits && layers > 0 && units > 0;
        ensure!(valid, "{layers} layers of {units} units on an input of width {input_width} do not make a network");
        Ok(Self { cell, layers, directions: directions(node)?, units, input_width })
    }

    fn of_inputs(cx: &Cpu) -> Result<Self> {
        let [layers, units, width] = cx.args();
        Self::new(cx.node, [count(layers, "num_layers")?, count(units, "num_units")?, count(width, "input_size")?])
    }

    pub(super) fn passes(&self) -> usize {
        self.layers * self.directions
    }

    pub(super) fn width(&self, pass: usize) -> usize {
        if pass < self.directions { self.input_width } else { self.directions * self.units }
    }

    fn weights_before(&self, pass: usize) -> usize {
        let first = pass.min(self.directions);
        let columns = first * self.input_width + (pass - first) * self.directions * self.units + pass * self.units;
        self.cell.gates() * self.units * columns
    }

    pub(super) fn len(&self) -> usize {
        self.weights_before(self.passes()) + self.passes() * 2 * self.cell.gates() * self.units
    }

    /// Where a pass has its input weights, recurrent weights, input biases and recurrent biases.
    pub(super) fn spans(&self, pass: usize) -> [Range<usize>; 4] {
        let (rows, start) = (self.cell.gates() * self.units, self.weights_before(pass));
        let (middle, biases) = (start + rows * self.width(pass), self.weights_before(self.passes()) + 2 * pass * rows);
        [start..middle, middle..middle + rows * self.units, biases..biases + rows, biases + rows..biases + 2 * rows]
    }

    /// Checks the opaque parameters, which may be followed by unused values.
    pub(super) fn check(&self, params: &Tensor) -> Result<()> {
        let fits = params.rank() == 1 && params.len() >= self.len();
        ensure!(fits, "this network has {} parameters, but params has shape {}", self.len(), params.shape());
        Ok(())
    }

    /// The shapes of the canonical tensors, of which the op has `count`.
    fn canonical_shapes(&self, count: usize) -> Result<Vec<Shape>> {
        let (gates, matrices) = (self.cell.gates(), 2 * self.cell.gates() * self.passes());
        ensure!(count == 2 * matrices, "this network has {matrices} matrices and as many biases, not {count} in all");
        let columns = |i: usize| if i % (2 * gates) < gates { self.width(i / (2 * gates)) } else { self.units };
        Ok((0..count)
            .map(|i| if i < matrices { [self.units, columns(i)].into() } else { [self.units].into() })
            .collect())
    }
}

fn split(cx: &mut Cpu) -> Result<Outputs> {
    let (network, params, mut end) = (Network::of_inputs(cx)?, cx.input(3), 0);
    network.check(params)?;
    let part = |shape: Shape| {
        end += shape.elements();
        params.rows(end - shape.elements()..end)?.reshape(shape)
    };
    network.canonical_shapes(cx.node.output_ports()?.len())?.into_iter().map(part).collect()
}

/// Only the sizes of the parts are checked, since Keras passes them flattened.
fn join(cx: &mut Cpu) -> Result<Outputs> {
    let (network, parts, mut bytes) = (Network::of_inputs(cx)?, &cx.inputs()[3..], Vec::new());
    for (index, (part, shape)) in parts.iter().zip(network.canonical_shapes(parts.len())?).enumerate() {
        ensure!(part.len() == shape.elements(), "parameter {index} must have shape {shape}, but has {}", part.shape());
        bytes.extend_from_slice(part.as_bytes()?);
    }
    one(Tensor::from_bytes(cx.attr("T")?, [network.len()], bytes.into())?)
}
