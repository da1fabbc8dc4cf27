//! The bookkeeping for running a frame's steps in another order than the plan's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::sync::Arc;

use tensorferry_cpu::Pool;
use tensorferry_graph::FuncRef;
use tensorferry_ops::{Callable, Host, Interrupt, Resources};
use tensorferry_tensor::Result;

use super::{Slot, Work, load};
use crate::plan::Frame;

/// Which steps of a frame wait for which.
pub(crate) struct Dependencies {
    /// For each step, how many edges lead to it.
    incoming: Vec<usize>,
    /// For each step, the later ones that wait for it.
    pub consumers: Vec<Vec<usize>>,
}

impl Dependencies {
    pub(super) fn of(frame: &Frame) -> &Self {
        frame.dependencies.get_or_init(|| {
            let mut producers = vec![None::<usize>; frame.uses.len()];
            let mut edges =
                Self { incoming: vec![0; frame.steps.len()], consumers: vec![Vec::new(); frame.steps.len()] };
            for (index, step) in frame.steps.iter().enumerate() {
                let data = step.inputs.iter().filter_map(|input| producers[input.slot()?]);
                for producer in data.chain(step.conflicts.iter().copied()) {
                    edges.consumers[producer].push(index);
                    edges.incoming[index] += 1;
                }
                step.outputs.iter().chain([&step.token]).flatten().for_each(|&slot| producers[slot] = Some(index));
            }
            edges
        })
    }
}

/// One run of a frame whose steps finish in any order.
pub(super) struct Board<'a> {
    frame: &'a Frame,
    slots: &'a mut [Slot],
    uses_left: Vec<u32>,
    /// For each step, how many of those that it waits for have not finished.
    missing: Vec<usize>,
    /// The earliest step of the plan comes first.
    pub ready: BinaryHeap<Reverse<usize>>,
    pub in_flight: usize,
}

impl<'a> Board<'a> {
    pub fn new(frame: &'a Frame, slots: &'a mut [Slot]) -> Self {
        let missing = Dependencies::of(frame).incoming.clone();
        let ready = (0..missing.len()).filter(|&index| missing[index] == 0).map(Reverse).collect();
        Self { frame, slots, uses_left: frame.uses.clone(), missing, ready, in_flight: 0 }
    }

    /// Takes the next ready step off the list, and its inputs into `work`.
    pub fn start(&mut self, work: &mut Work) -> Option<usize> {
        let Reverse(index) = self.ready.pop()?;
        self.in_flight += 1;
        work.gather(&self.frame.steps[index], |input| {
            let Some(slot) = input.slot() else { return load(input, self.slots) };
            self.uses_left[slot] -= 1;
            if self.uses_left[slot] == 0 { self.slots[slot].take() } else { self.slots[slot].clone() }
        });
        Some(index)
    }

    pub fn finish(&mut self, index: usize, work: &mut Work) {
        self.in_flight -= 1;
        work.scatter(&self.frame.steps[index], self.slots);
        for &consumer in &Dependencies::of(self.frame).consumers[index] {
            self.missing[consumer] -= 1;
            if self.missing[consumer] == 0 {
                self.ready.push(Reverse(consumer));
            }
        }
    }
}

/// A host whose steps can be stopped without stopping the caller's other runs.
pub(super) struct Abortable<'a> {
    host: &'a dyn Host,
    interrupt: Interrupt,
}

impl<'a> Abortable<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { interrupt: host.interrupt().child(None), host }
    }
}

impl Host for Abortable<'_> {
    fn pool(&self) -> &Pool {
        self.host.pool()
    }

    fn resources(&self) -> &Resources {
        self.host.resources()
    }

    fn step_resources(&self) -> &Resources {
        self.host.step_resources()
    }

    fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn function(&self, function: &FuncRef) -> Result<Arc<dyn Callable>> {
        self.host.function(function)
    }

    fn readable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.host.readable_path(path)
    }

    fn writable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.host.writable_path(path)
    }
}
