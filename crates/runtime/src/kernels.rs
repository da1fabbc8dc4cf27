//! A node with its op, made once for a session.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use tensorferry_graph::{Graph, Node, NodeId, Port};
use tensorferry_ops::fused::Member;
use tensorferry_ops::{Cpu, Effects, Host, Op, Outputs};
use tensorferry_ops_device::DeviceKernel;
use tensorferry_tensor::{Context, Result, Tensor, error};

use crate::functions::{Functions, named_functions};

pub(crate) struct Kernel {
    pub node: Node,
    pub op: Box<dyn Op>,
    /// The op's own, and those of the functions that it names.
    pub effects: Effects,
    pub calls: bool,
    /// Whether it runs several nodes. It then names the one that rejects its inputs itself.
    pub is_fused: bool,
    /// The nodes of a fused group, which a device runs in its own way.
    pub members: Vec<Member>,
    /// Made when a plan first puts it on a GPU, and kept because it may have a random stream.
    pub on_device: OnceLock<Option<Arc<DeviceKernel>>>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

impl Kernel {
    pub fn new(node: Node, op: Box<dyn Op>) -> Result<Self> {
        let (inputs, outputs) = (node.input_ports()?, node.output_ports()?);
        Ok(Self {
            effects: op.effects(),
            calls: false,
            is_fused: false,
            members: Vec::new(),
            on_device: OnceLock::new(),
            inputs,
            outputs,
            node,
            op,
        })
    }

    #[inline(always)]
    pub fn run(&self, host: &dyn Host, args: &mut [Tensor]) -> Result<Outputs> {
        let outputs = guarded(|| self.op.cpu(&mut Cpu::new(&self.node, args, host)))?;
        match (outputs.len(), self.outputs.len()) {
            (given, wanted) if given == wanted => Ok(outputs),
            (given, wanted) => Err(error!("it produced {given} outputs, but its signature has {wanted}")),
        }
    }
}

/// Turns a panic in an op into an error, so that it fails one run and leaves the session usable.
#[inline(always)]
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(error!(Internal, "a bug in its kernel: {}", text.unwrap_or("unknown")))
    })
}

/// The kernels of one graph. Plans share them, so a node's state lasts across different sets of fetches.
pub(crate) struct Kernels(Vec<OnceLock<Result<Arc<Kernel>>>>);

impl Kernels {
    pub fn for_graph(graph: &Graph) -> Self {
        Self((0..graph.len()).map(|_| OnceLock::new()).collect())
    }

    /// For a graph that has more nodes after those of this one.
    pub fn extended(&self, graph: &Graph) -> Self {
        Self((0..graph.len()).map(|index| self.0.get(index).cloned().unwrap_or_default()).collect())
    }

    pub fn get(&self, graph: &Graph, id: NodeId, functions: &Functions) -> Result<Arc<Kernel>> {
        let node = &graph[id];
        let make = || -> Result<_> {
            let op = functions.instantiate(node)?;
            graph.check_inputs(id)?;
            let mut kernel = Kernel::new(node.clone(), op)?;
            let named = named_functions(functions.library(), node);
            kernel.calls = !named.is_empty();
            kernel.effects = kernel.effects | functions.effects(named);
            Ok(Arc::new(kernel))
        };
        self.0[id.index()].get_or_init(|| make().context(|| format!("cannot run {node}"))).clone()
    }
}
