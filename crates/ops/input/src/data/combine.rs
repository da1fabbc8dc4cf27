//! Datasets that draw from several others.

use std::num::NonZero;

use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Function, Item, Scope, add, argument, positive};
use crate::strings::scalar;

pub(super) fn register(r: &mut Registry) {
    add(r, "ZipDataset", |cx| {
        over_inputs(cx, |inputs, host| {
            let mut zipped = Vec::new();
            for input in inputs {
                let Some(item) = input.next(host)? else { return Ok(None) };
                zipped.extend(item);
            }
            Ok(Some(zipped))
        })
    });
    add(r, "ConcatenateDataset", |cx| {
        over_inputs(cx, |inputs, host| inputs.iter_mut().find_map(|input| input.next(host).transpose()).transpose())
    });
    add(r, "DirectedInterleaveDataset ExperimentalDirectedInterleaveDataset", directed_interleave);
    add(r, "FlatMapDataset", |cx| interleave(cx, 1, usize::MAX));
    add(
        r,
        "InterleaveDataset ParallelInterleaveDataset ExperimentalParallelInterleaveDataset ParallelInterleaveDatasetV2 \
         ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 LegacyParallelInterleaveDatasetV2",
        |cx| {
            const AUTOTUNE: i64 = -1;
            let cycle = match argument(cx, "cycle_length")? {
                AUTOTUNE => std::thread::available_parallelism().map_or(1, NonZero::get),
                _ => positive(cx, "cycle_length")?,
            };
            interleave(cx, cycle, positive(cx, "block_length")?)
        },
    );
}

/// Like [`Dataset::adapt`], for an op whose inputs are all datasets.
fn over_inputs<F>(cx: &Cpu, step: F) -> Result<Dataset>
where
    F: FnMut(&mut [Cursor], &dyn Host) -> Result<Option<Item>> + Clone + Send + Sync + 'static,
{
    let inputs = cx.inputs().iter().map(Dataset::from_tensor).collect::<Result<Vec<_>>>()?;
    Ok(Dataset::new(move |scope| {
        let mut cursors: Vec<_> =
            inputs.iter().enumerate().map(|(index, input)| input.start(&scope.nested(index))).collect();
        let mut step = step.clone();
        Cursor::new(move |host| step(&mut cursors, host))
    }))
}

fn directed_interleave(cx: &Cpu) -> Result<Dataset> {
    let stops_at_first = cx.node.optional_attr("stop_on_empty_dataset")?.unwrap_or(false);
    let mut exhausted = vec![false; cx.inputs().len() - 1];
    over_inputs(cx, move |inputs, host| {
        while exhausted.contains(&false)
            && let Some(choice) = inputs[0].next(host)?
        {
            let [choice] = &choice[..] else { bail!("the selector has {} components, not one", choice.len()) };
            let choice: i64 = scalar(choice, "the selector")?;
            ensure!(
                (0..exhausted.len() as i64).contains(&choice),
                "there is no dataset {choice} among {}",
                exhausted.len()
            );
            match inputs[choice as usize + 1].next(host)? {
                None if !stops_at_first => exhausted[choice as usize] = true,
                item => return Ok(item),
            }
        }
        Ok(None)
    })
}

struct Interleave {
    input: Cursor,
    function: Function,
    scope: Scope,
    cycle_length: usize,
    block_length: usize,
    /// The places of the cycle that have been reached so far.
    slots: Vec<Option<Cursor>>,
    slot: usize,
    taken_from_slot: usize,
    opened: usize,
}

impl Interleave {
    fn move_on(&mut self, length: usize) {
        (self.slot, self.taken_from_slot) = (if self.slot + 1 < length { self.slot + 1 } else { 0 }, 0);
    }

    fn next(&mut self, host: &dyn Host) -> Result<Option<Item>> {
        loop {
            self.slots.resize_with(self.slots.len().max(self.slot + 1), || None);
            if let Some(cursor) = &mut self.slots[self.slot] {
                let item = cursor.next(host)?;
                self.taken_from_slot += 1;
                if item.is_none() {
                    self.slots[self.slot] = None;
                }
                if item.is_none() || self.taken_from_slot == self.block_length {
                    self.move_on(self.cycle_length);
                }
                if item.is_some() {
                    return Ok(item);
                }
            } else if let Some(item) = self.input.next(host)? {
                self.opened += 1;
                self.slots[self.slot] =
                    Some(self.function.call_for_dataset(host, item)?.start(&self.scope.nested(self.opened)));
            } else if self.slots.iter().any(Option::is_some) {
                self.move_on(self.slots.len());
            } else {
                return Ok(None);
            }
        }
    }
}

fn interleave(cx: &Cpu, cycle_length: usize, block_length: usize) -> Result<Dataset> {
    let (input, function) = (Dataset::input(cx)?, Function::new(cx, "f", "other_arguments")?);
    Ok(Dataset::new(move |scope| {
        let mut state = Interleave {
            input: input.start(scope),
            function: function.clone(),
            scope: scope.clone(),
            cycle_length,
            block_length,
            slots: Vec::new(),
            slot: 0,
            taken_from_slot: 0,
            opened: 0,
        };
        Cursor::new(move |host| state.next(host))
    }))
}
