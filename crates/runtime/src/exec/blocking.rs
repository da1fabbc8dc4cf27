//! Running a frame in which one blocking step may be waiting for another, as in `run([dequeue, enqueue])`.

use std::cmp::Reverse;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tensorferry_ops::Host;
use tensorferry_tensor::Error;

use super::board::{Abortable, Board};
use super::{DEPTH, Slot, Work};
use crate::plan::{Failure, Frame};

/// How long a write waits for blocked steps that the plan puts before it, since reads may follow from them.
const PATIENCE: Duration = Duration::from_millis(50);

/// A blocking step runs on the caller's thread if nothing else could run meanwhile, and on a thread of its own
/// otherwise: never in the pool, which other runs need.
pub(super) fn run(frame: &Frame, host: &dyn Host, slots: &mut [Slot]) -> Result<(), Failure> {
    let host = &Abortable::new(host);
    let mut board = Board::new(frame, slots);
    let (sender, finished) = mpsc::channel::<(usize, Result<Work, Failure>)>();
    thread::scope(|scope| {
        let mut patient = true;
        let mut drive = || loop {
            let next = board.ready.peek().map(|&Reverse(index)| frame.steps[index].effects);
            let done = match next {
                _ if board.in_flight == 0 => None,
                None => finished.recv().ok(),
                Some(effects) if patient && effects.writes && !effects.blocks => {
                    let done = finished.recv_timeout(PATIENCE).ok();
                    patient = done.is_some();
                    done
                }
                Some(_) => finished.try_recv().ok(),
            };
            if let Some((index, result)) = done {
                board.finish(index, &mut result?);
                continue;
            }
            let mut work = Work::default();
            let Some(index) = board.start(&mut work) else { return Ok(()) };
            let step = &frame.steps[index];
            if step.effects.blocks && (board.in_flight > 1 || !board.ready.is_empty()) {
                let (sender, depth) = (sender.clone(), DEPTH.get());
                let run = move || {
                    DEPTH.set(depth);
                    // Nobody listens once another step has failed.
                    let _ = sender.send((index, work.execute(step, host).map(|()| work)));
                };
                thread::Builder::new().spawn_scoped(scope, run).map_err(Error::from)?;
            } else {
                work.execute(step, host)?;
                board.finish(index, &mut work);
            }
        };
        let result = drive();
        host.interrupt().cancel();
        result
    })
}
