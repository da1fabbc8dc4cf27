//! `GatherTree`: the whole sequence of each beam, from each step's choice and parent.

use tensorferry_ops_api::prelude::*;

use crate::numbers::{dims_of, expect_shape};

pub(super) fn register(registry: &mut Registry) {
    registry.pure("GatherTree", shapes::like::<0>, gather_tree);
}

fn gather_tree(cx: &mut Cpu) -> Result<Outputs> {
    let [step_ids, parent_ids, lengths, end] = cx.args();
    let shape @ [steps, batch, width] = dims_of(step_ids, "step_ids")?;
    expect_shape(parent_ids, "parent_ids", &shape)?;
    expect_shape(lengths, "max_sequence_lengths", &[batch])?;
    expect_shape(end, "end_token", &[])?;
    let (ids, parents, lengths, end) = (step_ids.to_i64s()?, parent_ids.to_i64s()?, lengths.to_i64s()?, end.to_i64()?);
    let mut beams = vec![end; ids.len()];
    for column in 0..ids.len().min(batch * width) {
        let (example, beam) = (column / width, column % width);
        let at = |step: usize, beam: usize| (step * batch + example) * width + beam;
        let (length, mut parent) = (lengths[example].clamp(0, steps as i64) as usize, beam as i64);
        for step in (0..length).rev() {
            let valid = (0..width as i64).contains(&parent);
            ensure!(valid, "parent {parent} at step {step} of beam {beam} of example {example} is not in [0, {width})");
            beams[at(step, beam)] = ids[at(step, parent as usize)];
            parent = parents[at(step, parent as usize)];
        }
        let finished = (0..length).position(|step| beams[at(step, beam)] == end).unwrap_or(length);
        (finished..length).for_each(|step| beams[at(step, beam)] = end);
    }
    one(Tensor::from_i64s(step_ids.dtype(), shape, &beams)?)
}
