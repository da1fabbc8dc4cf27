//! `CTCLoss`, by the forward-backward algorithm of Graves et al. (2006).

use tensorferry_ops_api::prelude::*;

use super::{Logits, NEVER, log_add};
use crate::differentiable::{differentiable, leading};
use crate::numbers::{dims_of, expect_shape};

pub(super) fn register(registry: &mut Registry) {
    differentiable(registry, "CTCLoss", infer, loss, |b, cx| {
        let (dy, last) = (cx.dy(b, 0)?, b.constant(Tensor::scalar(-1)));
        let column = b.op("ExpandDims", [dy, last])?;
        leading(cx, &[b.op("Mul", [column, cx.outputs[1]])?])
    });
}

fn infer(cx: &mut Infer) -> Result<()> {
    let dims = cx.input(0).dims_of_rank::<3>();
    cx.set_shape(0, vec![dims[1].clone()])?;
    cx.set_shape(1, dims.to_vec())
}

/// Each example's labels, from the sparse tensor.
fn transcripts(indices: &Tensor, values: &Tensor, batch: usize) -> Result<Vec<Vec<i64>>> {
    expect_shape(indices, "labels_indices", &[dims_of::<1>(values, "labels_values")?[0], 2])?;
    let (indices, mut transcripts) = (indices.to_i64s()?, vec![Vec::new(); batch]);
    ensure!(indices.chunks(2).is_sorted_by(|a, b| a < b), "labels_indices must be in row-major order, without repeats");
    for (index, label) in indices.chunks(2).zip(values.to_i64s()?) {
        let transcript = usize::try_from(index[0]).ok().and_then(|example| transcripts.get_mut(example));
        transcript.ok_or_else(|| error!("label index {index:?} is outside a batch of {batch}"))?.push(label);
    }
    Ok(transcripts)
}

/// The labels with a blank around each. Labels from the blank up may only pad the end.
fn states(mut labels: Vec<i64>, blank: usize, collapse: bool) -> Result<Vec<usize>> {
    if collapse {
        labels.dedup();
    }
    let len = labels.iter().rposition(|&label| label < blank as i64).map_or(0, |last| last + 1);
    let valid = labels[..len].iter().all(|label| (0..blank as i64).contains(label));
    ensure!(valid, "labels must be in [0, {blank}), as class {blank} is the blank, but are {labels:?}");
    Ok([blank].into_iter().chain(labels[..len].iter().flat_map(|&label| [label as usize, blank])).collect())
}

/// For each step and state, the log-probability of the paths that arrive there, before that step emits.
fn arrivals(steps: &[&[f64]], states: &[usize], merge: bool) -> Vec<Vec<f64>> {
    let mut table = vec![(0..states.len()).map(|state| if state < 2 { 0.0 } else { NEVER }).collect::<Vec<_>>()];
    for (step, emitted) in steps[..steps.len() - 1].iter().enumerate() {
        let left = |state: usize| table[step][state] + emitted[states[state]];
        let arrive = |state: usize| {
            let is_blank = state.is_multiple_of(2);
            let stays = if merge || is_blank { left(state) } else { NEVER };
            let may_skip = state >= 2 && !is_blank && !(merge && states[state] == states[state - 2]);
            log_add(
                log_add(stays, state.checked_sub(1).map_or(NEVER, left)),
                if may_skip { left(state - 2) } else { NEVER },
            )
        };
        table.push((0..states.len()).map(arrive).collect());
    }
    table
}

/// The loss of one example, and its gradient at each step.
fn example_loss(steps: &[&[f64]], states: &[usize], merge: bool) -> (f64, Vec<Vec<f64>>) {
    let forward = arrivals(steps, states, merge);
    let (steps_back, states_back): (Vec<_>, Vec<_>) =
        (steps.iter().rev().copied().collect(), states.iter().rev().copied().collect());
    let backward = arrivals(&steps_back, &states_back, merge);
    let through = |step: usize, state: usize| {
        forward[step][state] + steps[step][states[state]] + backward[steps.len() - 1 - step][states.len() - 1 - state]
    };
    let total = (0..states.len()).map(|state| through(0, state)).fold(NEVER, log_add);
    let gradient = |step: usize| {
        let mut gradient: Vec<_> = steps[step].iter().map(|log| log.exp()).collect();
        if total != NEVER {
            states
                .iter()
                .enumerate()
                .for_each(|(state, &class)| gradient[class] -= (through(step, state) - total).exp());
        }
        gradient
    };
    (
        if steps.iter().any(|step| step[0].is_nan()) { f64::NAN } else { -total },
        (0..steps.len()).map(gradient).collect(),
    )
}

fn loss(cx: &mut Cpu) -> Result<Outputs> {
    let [inputs, indices, values, lengths] = cx.args();
    let logits = Logits::new(inputs, lengths)?.normalised();
    let (collapse, merge) = (cx.attr("preprocess_collapse_repeated")?, cx.attr("ctc_merge_repeated")?);
    let mut examples = Vec::new();
    for (example, labels) in transcripts(indices, values, logits.lengths.len())?.into_iter().enumerate() {
        let (needed, length) = (labels.len(), logits.lengths[example]);
        ensure!(needed > 0, "example {example} has no labels");
        let fits = needed <= length;
        if !fits && !cx.attr::<bool>("ignore_longer_outputs_than_inputs")? {
            let error = error!("example {example} has {needed} labels, but only {length} steps");
            return Err(error.hint("set ignore_longer_outputs_than_inputs to skip such examples"));
        }
        examples.push(Some(states(labels, logits.classes - 1, collapse)?).filter(|_| fits));
    }
    let mut results = vec![(0.0, Vec::new()); examples.len()];
    cx.pool().for_each_chunk(&mut results, 1, 100 * inputs.len() / examples.len(), |example, result| {
        if let Some(states) = &examples[example] {
            result[0] = example_loss(&logits.steps(example).collect::<Vec<_>>(), states, merge);
        }
    });
    let mut gradient = vec![0.0; inputs.len()];
    for (example, (_, steps)) in results.iter().enumerate() {
        for (step, values) in steps.iter().enumerate() {
            gradient[logits.start(example, step)..][..logits.classes].copy_from_slice(values);
        }
    }
    let losses: Vec<_> = results.iter().map(|(loss, _)| *loss).collect();
    Ok(smallvec![
        Tensor::from_f64s(inputs.dtype(), [losses.len()], &losses)?,
        Tensor::from_f64s(inputs.dtype(), inputs.shape(), &gradient)?
    ])
}
