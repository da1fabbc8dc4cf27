//! Runs plans. Steps go in plan order, unless several may block ([`blocking`]) or [`branches`] are faster.

mod blocking;
mod board;
mod branches;

use std::cell::Cell;

use tensorferry_cpu::FlushDenormals;
use tensorferry_ops::{Host, Reference, cannot_run};
use tensorferry_tensor::{Code, DType, Error, Result, Shape, Tensor, ensure, error};

pub(crate) use self::board::Dependencies;
pub(crate) use self::branches::Branches;
use crate::kernels::Kernel;
use crate::plan::{Action, Failure, Frame, Input, Kind, Loop, Plan, Step};
use crate::profile::Timer;

/// How deep loops and function calls may nest. Each level takes stack.
pub(crate) const MAX_DEPTH: usize = 100;

/// `None` is a dead value: one from a branch that was not taken.
type Slot = Option<Tensor>;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// What a live control edge carries.
    static TOKEN: Tensor = Tensor::scalar(true);
}

/// Counts one level of nesting on this thread for as long as it lives.
struct Level;

impl Level {
    fn enter() -> Result<Self> {
        let depth = DEPTH.get();
        ensure!(
            depth < MAX_DEPTH,
            ResourceExhausted,
            "calls and loops are nested deeper than the limit of {MAX_DEPTH}"
        );
        DEPTH.set(depth + 1);
        Ok(Self)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

fn load(input: &Input, slots: &mut [Slot]) -> Slot {
    match *input {
        Input::Constant(ref value) => Some(value.clone()),
        Input::Copy(slot) => slots[slot].clone(),
        Input::Move(slot) => slots[slot].take(),
        Input::Dead => None,
    }
}

/// Replaces a reference by the value that its variable has now.
fn dereference(value: &mut Tensor) -> Result<()> {
    if value.dtype() == DType::Resource
        && let Some(Reference(variable)) = value.handle()
    {
        *value = variable.read()?;
    }
    Ok(())
}

/// Which output of a `Switch` is live. An index out of range selects the last.
pub(crate) fn taken_branch(selector: &Tensor, branches: usize) -> Result<usize> {
    ensure!(selector.rank() == 0, "the predicate must be a scalar, but has shape {}", selector.shape());
    ensure!(branches > 0, "it has no branches");
    match selector.dtype() {
        DType::Bool => Ok(selector.item::<bool>()?.into()),
        _ => Ok(usize::try_from(selector.to_i64()?).unwrap_or(usize::MAX).min(branches - 1)),
    }
}

impl Plan {
    pub fn run(&self, host: &dyn Host, feeds: Vec<Tensor>) -> Result<Vec<Tensor>, Failure> {
        let (_level, _flush) = (Level::enter()?, FlushDenormals::begin());
        host.interrupt().check()?;
        let mut slots: Vec<Slot> = Vec::with_capacity(self.root.uses.len());
        slots.extend(feeds.into_iter().zip(&self.root.uses).map(|(value, &uses)| (uses > 0).then_some(value)));
        slots.resize(self.root.uses.len(), None);
        self.branches.run(&self.root, host, &mut slots)?;

        let fetched = self.fetches.iter().map(|fetch| {
            let dead = || error!("it has no value: it is in a branch that was not taken");
            let value = load(&fetch.input, &mut slots).ok_or_else(dead);
            value.and_then(|mut value| dereference(&mut value).map(|()| value)).map_err(|error| Failure {
                error: error.context(format!("cannot fetch '{}'", fetch.name)),
                node: Some(fetch.node),
            })
        });
        fetched.collect()
    }
}

impl Frame {
    fn run(&self, host: &dyn Host, slots: &mut [Slot], work: &mut Work) -> Result<(), Failure> {
        if self.may_deadlock {
            return blocking::run(self, host, slots);
        }
        for step in self.steps.iter().filter(|step| !step.is_idle) {
            work.gather_in_order(step, slots);
            work.execute(step, host)?;
            work.scatter(step, slots);
        }
        Ok(())
    }
}

impl Loop {
    /// Iterates for as long as a live value reaches a `NextIteration`.
    fn run(&self, host: &dyn Host, inputs: impl Iterator<Item = Slot>, outputs: &mut Vec<Slot>) -> Result<(), Failure> {
        let _level = Level::enter()?;
        let mut slots = vec![None; self.body.uses.len()];
        let mut work = Work::default();
        self.entries.iter().zip(inputs).for_each(|(&(slot, _), value)| slots[slot] = value);
        outputs.resize(self.exits.len(), None);
        loop {
            host.interrupt().check()?;
            self.body.run(host, &mut slots, &mut work)?;
            for (&slot, output) in self.exits.iter().zip(outputs.iter_mut()) {
                if let Some(value) = slots[slot].take() {
                    *output = Some(value);
                }
            }
            if self.carried.iter().all(|&(from, _)| slots[from].is_none()) {
                return Ok(());
            }
            self.carried.iter().for_each(|&(from, to)| slots[to] = slots[from].take());
            self.entries.iter().filter(|(_, constant)| !constant).for_each(|&(slot, _)| slots[slot] = None);
        }
    }
}

/// The step at hand. Its buffers serve one step after another, so that steps allocate nothing of their own.
#[derive(Default)]
struct Work {
    /// The data inputs that are live.
    args: Vec<Tensor>,
    /// For each input, control inputs included, whether it is live.
    live: Vec<bool>,
    /// The inputs as they were before the kernel took them, for its error.
    described: Described,
    outputs: Vec<Slot>,
    ran: bool,
}

/// The dtypes and shapes of some tensors. Copying the sizes into one list is several times faster than cloning shapes.
#[derive(Default)]
struct Described {
    ranks: Vec<(DType, usize)>,
    sizes: Vec<usize>,
}

impl Described {
    fn clear(&mut self) {
        self.ranks.clear();
        self.sizes.clear();
    }

    fn push(&mut self, value: &Tensor) {
        self.ranks.push((value.dtype(), value.rank()));
        value.shape().iter().for_each(|&size| self.sizes.push(size));
    }

    #[cold]
    fn list(&self) -> Vec<(DType, Shape)> {
        let mut sizes = self.sizes.iter().copied();
        self.ranks.iter().map(|&(dtype, rank)| (dtype, sizes.by_ref().take(rank).collect())).collect()
    }
}

impl Work {
    /// [`Work::gather`] with [`load`], without moving each value several times.
    fn gather_in_order(&mut self, step: &Step, slots: &mut [Slot]) {
        self.live.clear();
        let (data, control) = step.inputs.split_at(step.data_inputs);
        for input in data {
            let before = self.args.len();
            match *input {
                Input::Constant(ref value) => self.args.push(value.clone()),
                Input::Copy(slot) => self.args.extend_from_slice(slots[slot].as_slice()),
                Input::Move(slot) => slots[slot].take().into_iter().for_each(|value| self.args.push(value)),
                Input::Dead => {}
            }
            self.live.push(self.args.len() > before);
        }
        self.live.extend(control.iter().map(|input| match *input {
            Input::Copy(slot) => slots[slot].is_some(),
            _ => load(input, slots).is_some(),
        }));
    }

    fn gather(&mut self, step: &Step, mut load: impl FnMut(&Input) -> Slot) {
        self.live.clear();
        for (position, input) in step.inputs.iter().enumerate() {
            let value = load(input);
            self.live.push(value.is_some());
            self.args.extend(value.filter(|_| position < step.data_inputs));
        }
    }

    fn execute(&mut self, step: &Step, host: &dyn Host) -> Result<(), Failure> {
        match &step.action {
            Action::Loop(body) => {
                let mut args = self.args.drain(..);
                body.run(host, self.live.iter().map(|&live| if live { args.next() } else { None }), &mut self.outputs)
            }
            Action::Node { kind, id, kernel } => {
                self.ran = match kind {
                    Kind::Merge => !self.args.is_empty(),
                    Kind::Trigger => true,
                    _ => !self.live.contains(&false),
                };
                self.described.clear();
                let timer = Timer::start().filter(|_| self.ran);
                let result = if self.ran { self.apply(*kind, kernel, host) } else { Ok(()) };
                self.args.clear();
                if let Some(timer) = timer {
                    timer.stop(kernel, &self.described.list());
                }
                result.map_err(|error| Failure { error: self.describe(kernel, error), node: Some(*id) })
            }
        }
    }

    fn apply(&mut self, kind: Kind, kernel: &Kernel, host: &dyn Host) -> Result<()> {
        match kind {
            Kind::Compute => {
                host.interrupt().check()?;
                for (arg, port) in self.args.iter_mut().zip(&kernel.inputs) {
                    if arg.dtype() == DType::Resource && !port.is_ref {
                        dereference(arg)?;
                    }
                }
                self.args.iter().for_each(|arg| self.described.push(arg));
                kernel.run(host, &mut self.args)?.into_iter().for_each(|value| self.outputs.push(Some(value)));
            }
            Kind::Forward | Kind::Trigger => self.outputs.extend(self.args.drain(..).map(Some)),
            Kind::Switch => {
                dereference(&mut self.args[1])?;
                self.outputs.resize(taken_branch(&self.args[1], kernel.outputs.len())?, None);
                self.outputs.push(Some(self.args.swap_remove(0)));
            }
            Kind::Merge => {
                thread_local!(static INDICES: [Tensor; 2] = [0i32, 1].map(Tensor::scalar));
                let taken = self.live.iter().position(|&live| live).unwrap_or(0);
                let index =
                    INDICES.with(|small| small.get(taken).cloned()).unwrap_or_else(|| Tensor::scalar(taken as i32));
                self.outputs.extend([Some(self.args.swap_remove(0)), Some(index)]);
            }
        }
        Ok(())
    }

    fn scatter(&mut self, step: &Step, slots: &mut [Slot]) {
        let mut values = self.outputs.drain(..);
        for slot in &step.outputs {
            let value = values.next().flatten();
            if let Some(slot) = *slot {
                slots[slot] = value;
            }
        }
        if let Some(slot) = step.token {
            slots[slot] = self.ran.then(|| TOKEN.with(Tensor::clone));
        }
    }

    #[cold]
    fn describe(&self, kernel: &Kernel, error: Error) -> Error {
        /// Deep recursion would otherwise name the same call a hundred times.
        const CALLS_SHOWN: usize = 8;
        match error.code() {
            _ if kernel.calls && DEPTH.get() > CALLS_SHOWN => error,
            Code::Cancelled | Code::DeadlineExceeded => error.context(format!("stopped at {}", kernel.node)),
            Code::InvalidArgument if kernel.is_fused => error,
            _ => error.context(cannot_run(&kernel.node, &self.described.list())),
        }
    }
}
