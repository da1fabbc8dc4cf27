//! From a job to an immutable plan: [`program`] lowers the needed nodes, [`passes`] rewrites them, [`order`] sorts
//! each frame and [`layout`] gives values their slots. A run then looks nothing up by name.

mod fuse;
mod layout;
mod order;
mod passes;
mod place;
mod program;
mod untie;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use tensorferry_graph::{Graph, NodeId, Output};
use tensorferry_ops::{Effects, Host};
use tensorferry_tensor::{Error, Result, Tensor};

pub(crate) use self::place::Constants;
use self::program::Program;
use crate::Unsupported;
use crate::exec::{Branches, Dependencies};
use crate::functions::Functions;
use crate::kernels::{Kernel, Kernels};
use crate::support::unsupported_in;

/// What a run is asked to do.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Job {
    pub feeds: Vec<Output>,
    pub fetches: Vec<Output>,
    pub targets: Vec<NodeId>,
}

impl Job {
    /// The nodes that must run, each after its inputs.
    pub fn needed(&self, graph: &Graph) -> Vec<NodeId> {
        let fed: HashSet<_> = self.feeds.iter().copied().collect();
        let fetched = self.fetches.iter().filter(|fetch| !fed.contains(fetch)).map(|fetch| fetch.node);
        graph.needed(fetched.chain(self.targets.iter().copied()), |output| fed.contains(&output))
    }

    /// Adds to an error of `node` the first fetch or target that needs that node.
    pub fn blame(&self, graph: &Graph, node: NodeId, error: Error) -> Error {
        let fed: HashSet<_> = self.feeds.iter().copied().collect();
        let fetches = self.fetches.iter().filter(|fetch| !fed.contains(fetch));
        let fetches = fetches.map(|&fetch| (fetch.node, format!("fetch '{}'", graph.tensor_name(fetch))));
        let targets = self.targets.iter().map(|&target| (target, format!("target '{}'", graph[target].name)));
        let mut seen = vec![false; graph.len()];
        for (root, label) in fetches.chain(targets) {
            let mut pending = vec![root];
            while let Some(id) = pending.pop() {
                if id == node {
                    return error.needed_by(label);
                }
                if !std::mem::replace(&mut seen[id.index()], true) {
                    pending
                        .extend(graph[id].inputs.iter().filter(|input| !fed.contains(input)).map(|input| input.node));
                    pending.extend(&graph[id].control);
                }
            }
        }
        error
    }
}

/// An error, and the node of the plan's own graph at which it happened.
pub(crate) struct Failure {
    pub error: Error,
    pub node: Option<NodeId>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, node: None }
    }
}

pub(crate) struct Plan {
    /// The fed values go into its first slots.
    pub root: Frame,
    pub fetches: Vec<Fetch>,
    pub branches: Branches,
}

pub(crate) struct Fetch {
    pub input: Input,
    pub name: String,
    pub node: NodeId,
}

/// Steps in an order that respects their inputs, over one array of slots. An empty slot is a dead value.
pub(crate) struct Frame {
    pub steps: Vec<Step>,
    /// For each slot, how many inputs read it; one more if it must outlast the steps.
    pub uses: Vec<u32>,
    /// Whether several steps may block, so that one may be waiting for another.
    pub may_deadlock: bool,
    pub dependencies: OnceLock<Dependencies>,
}

pub(crate) struct Step {
    pub action: Action,
    /// The data inputs, then the tokens of the control inputs.
    pub inputs: Vec<Input>,
    pub data_inputs: usize,
    /// The slot of each output, or `None` if nothing reads it.
    pub outputs: Vec<Option<usize>>,
    /// The slot that is filled if the step is live, for those that have it as a control input.
    pub token: Option<usize>,
    pub effects: Effects,
    /// Earlier steps that must finish first, though no value says so, because they touch the same state or
    /// are control inputs that are always live.
    pub conflicts: Vec<usize>,
    /// Whether it only orders other steps, so that a run in plan order can pass over it.
    pub is_idle: bool,
}

pub(crate) enum Input {
    Constant(Tensor),
    Copy(usize),
    /// The last use of a slot. The step gets the only reference to the value, and may write to it in place.
    Move(usize),
    Dead,
}

impl Input {
    pub fn slot(&self) -> Option<usize> {
        match *self {
            Self::Copy(slot) | Self::Move(slot) => Some(slot),
            Self::Constant(_) | Self::Dead => None,
        }
    }
}

pub(crate) enum Action {
    Node { kind: Kind, id: NodeId, kernel: Arc<Kernel> },
    Loop(Box<Loop>),
}

/// How a node runs. All but `Compute` are built into the executor, and pass references on unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Compute,
    /// The outputs are the inputs: `Identity`, `NoOp`, and the ops at the borders of a frame.
    Forward,
    Switch,
    Merge,
    /// Live whether or not its control inputs are.
    Trigger,
}

/// A loop frame, run as one step of the frame around it.
pub(crate) struct Loop {
    pub body: Frame,
    /// For each input of the step: its slot in the body, and whether it is there in every iteration.
    pub entries: Vec<(usize, bool)>,
    /// For each output of the step, its slot in the body.
    pub exits: Vec<usize>,
    /// From the slot that a `NextIteration` fills to the one that the next iteration reads.
    pub carried: Vec<(usize, usize)>,
}

impl Plan {
    /// With the `host` of all its runs, the plan holds the handles of its variables as constants.
    pub fn compile(
        graph: &Graph,
        kernels: &Kernels,
        functions: &Functions,
        job: &Job,
        host: Option<&dyn Host>,
    ) -> Result<Self> {
        let needed = job.needed(graph);
        let unsupported = unsupported_in(graph, functions.library(), &functions.options().registry, &needed);
        if let Some(error) = Unsupported::into_error(&unsupported) {
            return Err(job.blame(graph, unsupported[0].reached_from, error));
        }
        let kernel = |id| kernels.get(graph, id, functions).map_err(|error| job.blame(graph, id, error));
        let mut program = Program::lower(graph, job, &needed, kernel)?;
        untie::untie(&mut program);
        if functions.options().optimize {
            passes::optimize(&mut program, functions);
        }
        program.check_placeholders(graph, job)?;
        let mut parallel = functions.options().parallel_branches;
        if let Some(gpu) = functions.options().device.gpu() {
            place::place(&mut program, gpu, &functions.constants)?;
            // Only steps in a fixed order can be replayed.
            parallel = parallel.or(Some(false));
        }
        let host = host.filter(|_| functions.options().optimize);
        let (root, fetches) = layout::lay_out(&program, graph, job, host)?;
        Ok(Self { branches: Branches::new(&root, parallel), root, fetches })
    }
}
