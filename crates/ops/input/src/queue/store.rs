//! A bounded queue of tuples. Enqueues are served one at a time in the order of their arrival, and so are dequeues.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Host, Philox, Sampler};

use crate::padding::stack_padded;

type Tuple = Vec<Tensor>;

pub(crate) struct Queue {
    name: String,
    layout: Layout,
    state: Mutex<State>,
    changed: Condvar,
}

/// What nodes that share a queue must agree on.
#[derive(Debug, PartialEq)]
struct Layout {
    order: Order,
    dtypes: Vec<DType>,
    /// One for each component, or none.
    shapes: Vec<PartialShape>,
    capacity: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    Fifo,
    PaddingFifo,
    /// Lowest first component first.
    Priority,
    Random {
        min_after_dequeue: usize,
    },
}

#[derive(Clone, Copy)]
enum Side {
    Enqueue,
    Dequeue,
}

struct State {
    tuples: VecDeque<Tuple>,
    closed: bool,
    sampler: Sampler,
    /// For each side, the tickets of the ops in progress. Only the first may act.
    lines: [VecDeque<u64>; 2],
    tickets: u64,
}

/// The dtypes and shapes of a queue's tuples. A priority queue's attributes leave out the priority.
pub(super) fn components(node: &Node) -> Result<(Vec<DType>, Vec<PartialShape>)> {
    let (mut dtypes, mut shapes): (Vec<_>, Vec<_>) = (node.attr("component_types")?, node.attr("shapes")?);
    ensure!(shapes.is_empty() || shapes.len() == dtypes.len(), "there are {} shapes for {dtypes:?}", shapes.len());
    if node.op().starts_with("Priority") {
        if shapes.len() == dtypes.len() {
            shapes.insert(0, PartialShape(Some(Vec::new())));
        }
        dtypes.insert(0, DType::I64);
    }
    Ok((dtypes, shapes))
}

impl Layout {
    fn of(node: &Node) -> Result<Self> {
        let (dtypes, shapes) = components(node)?;
        ensure!(!dtypes.is_empty(), "a queue needs at least one component");
        let capacity = usize::try_from(node.attr::<i64>("capacity")?).unwrap_or(usize::MAX);
        let order = match node.op().trim_end_matches("V2") {
            "FIFOQueue" => Order::Fifo,
            "PaddingFIFOQueue" => Order::PaddingFifo,
            "PriorityQueue" => Order::Priority,
            _ => Order::Random { min_after_dequeue: node.attr("min_after_dequeue")? },
        };
        if let Order::Random { min_after_dequeue } = order {
            ensure!(
                min_after_dequeue < capacity,
                "min_after_dequeue {min_after_dequeue} is not below the capacity {capacity}"
            );
        }
        Ok(Self { order, dtypes, shapes, capacity })
    }
}

impl Queue {
    pub(super) fn new(node: &Node) -> Result<Self> {
        let seed = |name| node.optional_attr(name).map(Option::unwrap_or_default);
        let sampler = Philox::for_node(&node.name, seed("seed")?, seed("seed2")?).into();
        let state = State { tuples: VecDeque::new(), closed: false, sampler, lines: Default::default(), tickets: 0 };
        Ok(Self {
            name: node.name.clone(),
            layout: Layout::of(node)?,
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    pub(super) fn check_shared_with(&self, node: &Node) -> Result<()> {
        if node.name != self.name {
            let (ours, theirs) = (&self.layout, Layout::of(node)?);
            ensure!(*ours == theirs, "it shares queue '{}', which is {ours:?}, but asks for {theirs:?}", self.name);
        }
        Ok(())
    }

    pub(super) fn check_dtypes(&self, dtypes: &[DType]) -> Result<()> {
        ensure!(dtypes == self.layout.dtypes, "queue '{}' holds {:?}, not {dtypes:?}", self.name, self.layout.dtypes);
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().tuples.len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Waits for the turn of this op, then calls `attempt` after every change until it says that it is done.
    fn in_turn(
        &self,
        host: &dyn Host,
        state: &mut MutexGuard<State>,
        side: Side,
        attempt: &mut dyn FnMut(&mut State) -> Result<bool>,
    ) -> Result<()> {
        state.tickets += 1;
        let ticket = state.tickets;
        state.lines[side as usize].push_back(ticket);
        let mut serve = || loop {
            let before = state.tuples.len();
            if state.lines[side as usize].front() == Some(&ticket) && attempt(state)? {
                return Ok(());
            }
            if state.tuples.len() != before {
                self.changed.notify_all();
            }
            host.interrupt()
                .wait(&self.changed, state)
                .context(|| format!("stopped waiting for queue '{}'", self.name))?;
        };
        let result = serve();
        state.lines[side as usize].retain(|&waiting| waiting != ticket);
        self.changed.notify_all();
        result
    }

    /// With `many`, the first axis of the components runs over the tuples.
    pub(super) fn enqueue(&self, host: &dyn Host, components: &[Tensor], many: bool) -> Result<()> {
        self.check_dtypes(&components.iter().map(Tensor::dtype).collect::<Vec<_>>())?;
        let leading = components[0].shape().get(..usize::from(many)).unwrap_or(&[0]);
        for (index, component) in components.iter().enumerate() {
            let shape = component.shape().strip_prefix(leading);
            let shape = shape
                .ok_or_else(|| error!("all components need one first size, but one has shape {}", component.shape()))?;
            if let Some(declared) = self.layout.shapes.get(index) {
                ensure!(
                    declared.admits(shape),
                    "component {index} of queue '{}' has shape {declared}, not {shape:?}",
                    self.name
                );
            }
        }
        let (count, mut done) = (leading.first().copied().unwrap_or(1), 0);
        self.in_turn(host, &mut self.state.lock(), Side::Enqueue, &mut |state| {
            ensure!(!state.closed || count == 0, Cancelled, "queue '{}' is closed", self.name);
            while done < count && state.tuples.len() < self.layout.capacity {
                let part = |component: &Tensor| if many { component.row(done) } else { Ok(component.clone()) };
                self.insert(state, components.iter().map(part).collect::<Result<_>>()?)?;
                host.interrupt().check()?;
                done += 1;
            }
            Ok(done == count)
        })
    }

    fn insert(&self, state: &mut State, tuple: Tuple) -> Result<()> {
        let mut position = state.tuples.len();
        if self.layout.order == Order::Priority {
            let priority: i64 = crate::strings::scalar(&tuple[0], "the priority")?;
            position = state.tuples.partition_point(|other| other[0].item().is_ok_and(|other: i64| other <= priority));
        }
        state.tuples.insert(position, tuple);
        Ok(())
    }

    fn remove(&self, state: &mut State) -> Option<Tuple> {
        let Order::Random { min_after_dequeue } = self.layout.order else { return state.tuples.pop_front() };
        if state.tuples.len() <= if state.closed { 0 } else { min_after_dequeue } {
            return None;
        }
        let index = state.sampler.below(state.tuples.len());
        state.tuples.swap_remove_back(index)
    }

    /// Takes tuples as they come, so a batch may be larger than the capacity. A failure puts them back.
    fn take(&self, host: &dyn Host, count: usize, allow_fewer: bool) -> Result<Vec<Tuple>> {
        let (mut state, mut taken) = (self.state.lock(), Vec::new());
        let result = self.in_turn(host, &mut state, Side::Dequeue, &mut |state| {
            let left = taken.len() + state.tuples.len();
            let enough = left >= count || (state.closed && allow_fewer && left > 0);
            ensure!(
                enough || !state.closed,
                OutOfRange,
                "queue '{}' is closed and has {left} of the {count} elements wanted",
                self.name
            );
            // What a priority queue gives out must be the first of all that it holds by then.
            if enough || self.layout.order != Order::Priority {
                while taken.len() < count
                    && let Some(tuple) = self.remove(state)
                {
                    taken.push(tuple);
                }
            }
            Ok(taken.len() == count || state.closed)
        });
        if result.is_err() {
            taken.drain(..).rev().for_each(|tuple| state.tuples.push_front(tuple));
        }
        result.map(|()| taken)
    }

    pub(crate) fn dequeue(&self, host: &dyn Host) -> Result<Tuple> {
        Ok(self.take(host, 1, false)?.swap_remove(0))
    }

    pub(super) fn dequeue_batch(&self, host: &dyn Host, count: usize, allow_fewer: bool) -> Result<Tuple> {
        let Layout { dtypes, shapes, .. } = &self.layout;
        let shapes: Option<Vec<_>> = shapes.iter().map(PartialShape::dims).collect();
        let shapes = shapes.filter(|shapes| !shapes.is_empty());
        let shapes =
            shapes.ok_or_else(|| error!("queue '{}' gives no batches, since it declares no shapes", self.name))?;
        let tuples = self.take(host, count, allow_fewer)?;
        let stack = |(index, &dtype): (usize, &DType)| {
            let parts: Vec<_> = tuples.iter().map(|tuple| tuple[index].clone()).collect();
            stack_padded(&parts, shapes[index], &Tensor::zeros(dtype, [])?)
        };
        dtypes.iter().enumerate().map(stack).collect()
    }

    /// Unless it cancels them, closing waits for the enqueues that came before it.
    pub(super) fn close(&self, host: &dyn Host, cancel_pending: bool) -> Result<()> {
        let mut state = self.state.lock();
        if !cancel_pending {
            self.in_turn(host, &mut state, Side::Enqueue, &mut |_| Ok(true))?;
        }
        state.closed = true;
        self.changed.notify_all();
        Ok(())
    }
}
