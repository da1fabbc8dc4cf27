//! Recurrent cells and layers, with Keras's gate orders and masking.

use std::rc::Rc;

use tensorferry_tensor::{Result, Tensor, bail};

use super::forward::{Weights, binary, ints, number, project};
use super::{Activation, Layer, LayerKind};
use crate::net::{Mode, Trial, apply};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// States `h`, `c`. Gates in the order input, forget, candidate, output.
    Lstm {
        activation: Activation,
        gate: Activation,
    },
    /// Gates in the order update, reset, candidate.
    Gru {
        activation: Activation,
        gate: Activation,
        reset_after: bool,
    },
    Simple {
        activation: Activation,
    },
}

/// Inputs: the batch-major sequence, the initial states if given, and the mask if any.
/// Outputs: the sequence or its last entry, then the final states if they are returned.
#[derive(Clone, Debug, PartialEq)]
pub struct Rnn {
    /// A stock or custom cell.
    pub cell: Rc<Layer>,
    pub state_sizes: Vec<usize>,
    pub has_initial_state: bool,
    pub has_mask: bool,
    pub return_sequences: bool,
    pub return_state: bool,
}

/// Part `index` of `count` along the last axis.
fn part(x: &Tensor, index: usize, count: usize) -> Result<Tensor> {
    let (last, mut size) = (x.rank() - 1, x.shape().clone());
    size[last] /= count;
    let begin = (0..x.rank()).map(|axis| if axis == last { index * size[last] } else { 0 });
    apply("Slice", &[x, &ints(begin), &ints(size.iter().copied())], &[])
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm { .. } => 4,
            Self::Gru { .. } => 3,
            Self::Simple { .. } => 1,
        }
    }

    pub(super) fn step(self, x: &Tensor, states: &[Tensor], weights: &Weights) -> Result<Vec<Tensor>> {
        let (add, mul) = (|a: &Tensor, b: &Tensor| binary("Add", a, b), |a: &Tensor, b: &Tensor| binary("Mul", a, b));
        let (h, recurrent_kernel) = (&states[0], weights.get("recurrent_kernel")?);
        let (mut from_x, mut from_h) =
            (project(x, weights.get("kernel")?, false)?, project(h, recurrent_kernel, false)?);
        match weights.optional("bias") {
            Some(bias) if bias.rank() == 2 => {
                (from_x, from_h) = (add(&from_x, &bias.row(0)?)?, add(&from_h, &bias.row(1)?)?)
            }
            _ => from_x = weights.add("bias", from_x)?,
        }
        let sum = add(&from_x, &from_h)?;
        let gate_at = |activation: Activation, index| activation.forward(&part(&sum, index, self.gates())?);
        Ok(match self {
            Self::Simple { activation } => vec![activation.forward(&sum)?],
            Self::Lstm { activation, gate } => {
                let c =
                    add(&mul(&gate_at(gate, 1)?, &states[1])?, &mul(&gate_at(gate, 0)?, &gate_at(activation, 2)?)?)?;
                vec![mul(&gate_at(gate, 3)?, &activation.forward(&c)?)?, c]
            }
            Self::Gru { activation, gate, reset_after } => {
                let (update, reset) = (gate_at(gate, 0)?, gate_at(gate, 1)?);
                let remembered = match reset_after {
                    true => mul(&reset, &part(&from_h, 2, 3)?)?,
                    false => project(&mul(&reset, h)?, &part(recurrent_kernel, 2, 3)?, false)?,
                };
                let candidate = activation.forward(&add(&part(&from_x, 2, 3)?, &remembered)?)?;
                vec![add(&mul(&update, h)?, &mul(&binary("Sub", &number(1.0, h)?, &update)?, &candidate)?)?]
            }
        })
    }
}

impl Rnn {
    /// With `backwards`, as the second half of `Bidirectional` runs it: the sequence comes out in its own order.
    pub(super) fn forward(
        &self,
        inputs: &[Tensor],
        backwards: bool,
        mode: Mode,
        trial: &mut Trial,
    ) -> Result<Vec<Tensor>> {
        let [batch, steps, _] = inputs[0].dims()?;
        let at = |sequence: &Tensor, step: usize| {
            apply("GatherV2", &[sequence, &Tensor::scalar(step as i32), &Tensor::scalar(1i32)], &[])
        };
        let mut states = match self.has_initial_state {
            true => inputs[1..=self.state_sizes.len()].to_vec(),
            false => self
                .state_sizes
                .iter()
                .map(|&size| Tensor::zeros(inputs[0].dtype(), [batch, size]))
                .collect::<Result<_>>()?,
        };
        let mut outputs: Vec<Tensor> = Vec::new();
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let mut new = self.cell.forward(&[&[at(&inputs[0], step)?], &states[..]].concat(), mode, None, trial)?;
            let mut output = if new.len() > states.len() { new.remove(0) } else { new[0].clone() };
            if self.has_mask {
                let present = at(&inputs[inputs.len() - 1], step)?;
                let zeros = Tensor::zeros(output.dtype(), output.shape())?;
                // `zero_output_for_mask` is set exactly when sequences are returned.
                let absent = outputs.last().filter(|_| !self.return_sequences).unwrap_or(&zeros);
                output = apply("Select", &[&present, &output, absent], &[])?;
                new = new
                    .iter()
                    .zip(&states)
                    .map(|(new, old)| apply("Select", &[&present, new, old], &[]))
                    .collect::<Result<_>>()?;
            }
            outputs.push(output);
            states = new;
        }
        let Some(mut result) = outputs.last().cloned() else { bail!("the sequence has no steps") };
        if self.return_sequences {
            if backwards {
                outputs.reverse();
            }
            result = apply("Pack", &outputs.iter().collect::<Vec<_>>(), &[("axis", 1i64.into())])?;
        }
        Ok([result].into_iter().chain(states.into_iter().filter(|_| self.return_state)).collect())
    }
}

pub(super) fn both_ways(
    layers: [&Rc<Layer>; 2],
    concatenate: bool,
    inputs: &[Tensor],
    mode: Mode,
    trial: &mut Trial,
) -> Result<Vec<Tensor>> {
    let [LayerKind::Rnn(forward), LayerKind::Rnn(backward)] = layers.map(|layer| &layer.kind) else {
        bail!(Internal, "Bidirectional needs two recurrent layers");
    };
    let (forward, backward) =
        (forward.forward(inputs, false, mode, trial)?, backward.forward(inputs, true, mode, trial)?);
    let outputs = match concatenate {
        true => vec![apply("ConcatV2", &[&forward[0], &backward[0], &Tensor::scalar(-1i32)], &[])?],
        false => vec![forward[0].clone(), backward[0].clone()],
    };
    Ok([&outputs, &forward[1..], &backward[1..]].concat())
}
