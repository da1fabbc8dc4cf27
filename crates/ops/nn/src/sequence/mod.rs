//! Connectionist temporal classification, and tracing beams back.

mod ctc_decode;
mod ctc_loss;
mod gather_tree;

use tensorferry_ops_api::prelude::*;

use crate::numbers::{dims_of, expect_shape};

pub(crate) fn register(registry: &mut Registry) {
    ctc_decode::register(registry);
    ctc_loss::register(registry);
    gather_tree::register(registry);
}

/// The logarithm of an impossible event.
const NEVER: f64 = f64::NEG_INFINITY;

/// The logarithm of the sum of two probabilities, given theirs.
fn log_add(a: f64, b: f64) -> f64 {
    if a == NEVER || b == NEVER { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// Time-major logits, and the length of each example.
struct Logits {
    values: Vec<f64>,
    lengths: Vec<usize>,
    classes: usize,
}

impl Logits {
    fn new(logits: &Tensor, lengths: &Tensor) -> Result<Self> {
        let [steps, batch, classes] = dims_of(logits, "inputs")?;
        ensure!(!logits.is_empty(), "inputs must not be empty, but has shape {}", logits.shape());
        expect_shape(lengths, "sequence_length", &[batch])?;
        let check = |length: i64| {
            let valid = usize::try_from(length).ok().filter(|&length| length <= steps);
            valid.ok_or_else(|| error!("sequence length {length} is not in [0, {steps}]"))
        };
        let lengths = lengths.to_i64s()?.into_iter().map(check).collect::<Result<_>>()?;
        Ok(Self { values: logits.to_f64s()?, lengths, classes })
    }

    /// Turns each step's logits into logarithms of probabilities.
    fn normalised(mut self) -> Self {
        self.values.chunks_mut(self.classes).for_each(tensorferry_cpu::Real::log_softmax);
        self
    }

    fn start(&self, example: usize, step: usize) -> usize {
        (step * self.lengths.len() + example) * self.classes
    }

    fn steps(&self, example: usize) -> impl Iterator<Item = &[f64]> {
        (0..self.lengths[example]).map(move |step| &self.values[self.start(example, step)..][..self.classes])
    }
}
