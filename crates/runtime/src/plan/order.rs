//! The order of a frame's steps. It stays close to depth first, which frees values early, and where the graph
//! leaves a read and a write of one variable unordered, it puts the read first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use tensorferry_ops::Effects;
use tensorferry_tensor::DType;

use super::Kind;
use super::program::{Program, Source, Task};

/// A task or a whole loop, as the ordering sees it. State is named by the source that produced its handle.
#[derive(Default)]
pub(super) struct Item {
    /// Positions of the items that it needs.
    pub after: Vec<usize>,
    pub effects: Effects,
    pub reads: Vec<Source>,
    pub writes: Vec<Source>,
}

/// The state that each reference or handle stands for, followed through the ops that pass it on.
pub(super) struct Handles(HashMap<Source, Source>);

impl Handles {
    pub fn trace(program: &Program, feeds: usize) -> Self {
        let mut origins: HashMap<_, _> = (0..feeds).map(|feed| (Source::Feed(feed), Source::Feed(feed))).collect();
        for (index, task) in program.tasks.iter().enumerate().filter(|(_, task)| task.needed) {
            for (port, signature) in task.kernel.outputs.iter().enumerate() {
                let output = Source::Output { task: index, port };
                let origin = match task.kind {
                    Kind::Compute => (signature.is_ref || signature.dtype == DType::Resource).then_some(output),
                    Kind::Forward => origins.get(&task.inputs[port]).copied(),
                    Kind::Switch => origins.get(&task.inputs[0]).copied(),
                    Kind::Merge if port == 0 => task.inputs.iter().find_map(|input| origins.get(input)).copied(),
                    Kind::Merge | Kind::Trigger => None,
                };
                origins.extend(origin.map(|origin| (output, origin)));
            }
        }
        Self(origins)
    }

    pub fn item(&self, task: &Task) -> Item {
        if task.kind != Kind::Compute {
            return Item::default();
        }
        let mut item = Item { effects: task.kernel.effects, ..Item::default() };
        for (input, port) in task.inputs.iter().zip(&task.kernel.inputs) {
            let as_handle = port.is_ref || port.dtype == DType::Resource;
            let Some(&origin) = self.0.get(input).filter(|origin| as_handle || origin.task().is_some()) else {
                continue;
            };
            let written = as_handle && task.kernel.effects.writes;
            if written {
                item.writes.push(origin);
            }
            if !written || task.kernel.calls {
                item.reads.push(origin);
                item.effects.reads = true;
            }
        }
        item
    }
}

/// The positions of `items` in running order. Fewer come back if they need each other in a cycle.
pub(super) fn sort(items: &mut [Item]) -> Vec<usize> {
    let mut consumers = vec![Vec::new(); items.len()];
    let mut unread = HashMap::<Source, usize>::new();
    for (index, item) in items.iter_mut().enumerate() {
        item.reads.sort_unstable();
        item.reads.dedup();
        item.after.iter().for_each(|&before| consumers[before].push(index));
        item.reads.iter().for_each(|&state| *unread.entry(state).or_default() += 1);
    }
    let mut missing: Vec<_> = items.iter().map(|item| item.after.len()).collect();
    let mut ready: BinaryHeap<_> = (0..items.len()).filter(|&index| missing[index] == 0).map(Reverse).collect();
    // Ready but held back: steps that may block, and writes to what is yet to be read.
    let (mut blocking, mut held) = (BTreeSet::new(), BTreeSet::new());
    let mut held_for = HashMap::<Source, Vec<usize>>::new();
    let mut order = Vec::with_capacity(items.len());
    loop {
        let index = match ready.pop() {
            Some(Reverse(index)) => {
                let item = &items[index];
                let others_read = |state: &&Source| {
                    unread.get(state).is_some_and(|&count| count > usize::from(item.reads.binary_search(state).is_ok()))
                };
                if item.effects.blocks {
                    blocking.insert(index);
                    continue;
                }
                if let Some(&state) = item.writes.iter().find(others_read) {
                    held.insert(index);
                    held_for.entry(state).or_default().push(index);
                    continue;
                }
                index
            }
            None => match blocking.pop_first().or_else(|| held.pop_first()) {
                Some(index) => index,
                None => return order,
            },
        };
        order.push(index);
        for state in &items[index].reads {
            let count = unread.entry(*state).and_modify(|count| *count -= 1).or_default();
            // The one read that is left may be the writer's own.
            if *count <= 1 {
                ready.extend(
                    held_for.remove(state).into_iter().flatten().filter(|index| held.remove(index)).map(Reverse),
                );
            }
        }
        for &consumer in &consumers[index] {
            missing[consumer] -= 1;
            if missing[consumer] == 0 {
                ready.push(Reverse(consumer));
            }
        }
    }
}
