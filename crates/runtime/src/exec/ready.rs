//! Running a frame from a list of the steps whose inputs are ready, for frames in which one blocking step may be
//! waiting for another, as in `run([dequeue, enqueue])`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tensorferry_cpu::Pool;
use tensorferry_graph::FuncRef;
use tensorferry_ops::{Callable, Host, Interrupt, Resources};
use tensorferry_tensor::{Error, Result};

use super::{DEPTH, Slot, Work, load};
use crate::plan::{Failure, Frame};

/// How long a write waits for blocked steps that the plan puts before it, since reads may follow from them.
const PATIENCE: Duration = Duration::from_millis(50);

/// The state of one run of a frame whose steps finish in any order.
struct Board<'a> {
    frame: &'a Frame,
    slots: &'a mut [Slot],
    uses_left: Vec<u32>,
    /// For each step, how many of its inputs are yet to be produced.
    missing: Vec<usize>,
    consumers: Vec<Vec<usize>>,
    /// The earliest step of the plan comes first.
    ready: BinaryHeap<Reverse<usize>>,
}

impl<'a> Board<'a> {
    fn new(frame: &'a Frame, slots: &'a mut [Slot]) -> Self {
        let mut producers = vec![None::<usize>; slots.len()];
        let mut consumers = vec![Vec::new(); frame.steps.len()];
        let mut missing = vec![0; frame.steps.len()];
        for (index, step) in frame.steps.iter().enumerate() {
            for producer in step.inputs.iter().filter_map(|input| producers[input.slot()?]) {
                consumers[producer].push(index);
                missing[index] += 1;
            }
            step.outputs.iter().chain([&step.token]).flatten().for_each(|&slot| producers[slot] = Some(index));
        }
        let ready = (0..missing.len()).filter(|&index| missing[index] == 0).map(Reverse).collect();
        Self { frame, slots, uses_left: frame.uses.clone(), missing, consumers, ready }
    }

    fn start(&mut self, index: usize, work: &mut Work) {
        work.gather(&self.frame.steps[index], |input| {
            let Some(slot) = input.slot() else { return load(input, self.slots) };
            self.uses_left[slot] -= 1;
            if self.uses_left[slot] == 0 { self.slots[slot].take() } else { self.slots[slot].clone() }
        });
    }

    fn finish(&mut self, index: usize, work: &mut Work) {
        work.scatter(&self.frame.steps[index], self.slots);
        for &consumer in &self.consumers[index] {
            self.missing[consumer] -= 1;
            if self.missing[consumer] == 0 {
                self.ready.push(Reverse(consumer));
            }
        }
    }
}

/// A blocking step runs on the caller's thread if nothing else could run meanwhile, and on a thread of its own
/// otherwise: never in the pool, which other runs need.
pub(super) fn run_blocking(frame: &Frame, host: &dyn Host, slots: &mut [Slot]) -> Result<(), Failure> {
    let host = &Abortable { interrupt: host.interrupt().child(None), host };
    let mut board = Board::new(frame, slots);
    let (sender, finished) = mpsc::channel::<(usize, Result<Work, Failure>)>();
    thread::scope(|scope| {
        let (mut in_flight, mut patient) = (0, true);
        let mut drive = || loop {
            let next = board.ready.peek().map(|&Reverse(index)| (index, &frame.steps[index]));
            let done = match next {
                _ if in_flight == 0 => None,
                None => finished.recv().ok(),
                Some((_, step)) if patient && step.effects.writes && !step.effects.blocks => {
                    let done = finished.recv_timeout(PATIENCE).ok();
                    patient = done.is_some();
                    done
                }
                Some(_) => finished.try_recv().ok(),
            };
            if let Some((index, result)) = done {
                in_flight -= 1;
                board.finish(index, &mut result?);
                continue;
            }
            let Some((index, step)) = next else { return Ok(()) };
            board.ready.pop();
            let mut work = Work::default();
            board.start(index, &mut work);
            if step.effects.blocks && (in_flight > 0 || !board.ready.is_empty()) {
                let (sender, depth) = (sender.clone(), DEPTH.get());
                let run = move || {
                    DEPTH.set(depth);
                    // Nobody listens once another step has failed.
                    let _ = sender.send((index, work.execute(step, host).map(|()| work)));
                };
                thread::Builder::new().spawn_scoped(scope, run).map_err(Error::from)?;
                in_flight += 1;
            } else {
                work.execute(step, host)?;
                board.finish(index, &mut work);
            }
        };
        let result = drive();
        host.interrupt.cancel();
        result
    })
}

/// A host whose steps can be stopped without stopping the caller's other runs.
struct Abortable<'a> {
    host: &'a dyn Host,
    interrupt: Interrupt,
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
