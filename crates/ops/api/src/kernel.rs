//! What a CPU kernel sees.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use tensorferry_cpu::Pool;
use tensorferry_graph::{FromAttr, Node};
use tensorferry_tensor::{DType, Opaque, Result, Shape, Tensor, ensure, error};

use crate::{Detached, Host, Op, Reference, Variable};

/// One tensor for each output of the signature.
pub type Outputs = SmallVec<[Tensor; 2]>;

/// The result of a kernel with a single output.
#[inline]
pub fn one(output: Tensor) -> Result<Outputs> {
    Ok(smallvec::smallvec![output])
}

/// Runs an op outside any session, for folding and for tests. The inputs are checked against the signature.
pub fn evaluate(op: &dyn Op, node: &Node, mut inputs: Vec<Tensor>) -> Result<Outputs> {
    let wanted: Vec<_> = node.input_ports()?.iter().map(|p| if p.is_ref { DType::Resource } else { p.dtype }).collect();
    let given: Vec<_> = inputs.iter().map(Tensor::dtype).collect();
    ensure!(given == wanted, "{} needs inputs of {wanted:?}, but got {given:?}", node.op());
    op.cpu(&mut Cpu::new(node, &mut inputs, &Detached::default()))
}

/// The headline of a kernel's error, with the dtypes and shapes of its inputs.
pub fn cannot_run(node: &Node, inputs: &[(DType, Shape)]) -> String {
    const SHOWN: usize = 8;
    let mut shown: Vec<_> = inputs.iter().take(SHOWN).map(|(dtype, shape)| format!("{dtype} {shape}")).collect();
    shown.extend((inputs.len() > SHOWN).then(|| "...".into()));
    if shown.is_empty() { format!("cannot run {node}") } else { format!("cannot run {node} on {}", shown.join(", ")) }
}

/// One execution of one node.
pub struct Cpu<'a> {
    pub node: &'a Node,
    pub host: &'a dyn Host,
    inputs: &'a mut [Tensor],
}

impl<'a> Cpu<'a> {
    /// Where the signature has a reference input, the tensor is a handle: to a [`Reference`], or to the queue,
    /// table or reader that an old op names by a string reference. Every other input is a value.
    pub fn new(node: &'a Node, inputs: &'a mut [Tensor], host: &'a dyn Host) -> Self {
        Self { node, host, inputs }
    }

    pub fn input(&self, index: usize) -> &Tensor {
        &self.inputs[index]
    }

    pub fn inputs(&self) -> &[Tensor] {
        self.inputs
    }

    /// The first inputs: `let [x, filter] = cx.args();`.
    pub fn args<const N: usize>(&self) -> [&Tensor; N] {
        std::array::from_fn(|index| &self.inputs[index])
    }

    /// The inputs that make up the argument of that name.
    pub fn list(&self, arg: &str) -> Result<&[Tensor]> {
        Ok(&self.inputs[self.node.input_range(arg)?])
    }

    /// Takes an input away. If nothing else needs it, writing to it happens in place.
    #[inline]
    pub fn take(&mut self, index: usize) -> Tensor {
        thread_local!(static EMPTY: Tensor = Tensor::vector(Vec::<f32>::new()));
        std::mem::replace(&mut self.inputs[index], EMPTY.with(Tensor::clone))
    }

    /// A look-up by name. Ops that run often read their attributes once, when they are made.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    pub fn pool(&self) -> &'a Pool {
        self.host.pool()
    }

    /// The object behind a resource or variant input.
    pub fn handle<T: Any + Send + Sync>(&self, index: usize) -> Result<Arc<T>> {
        let kind = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        let object = self.inputs[index].item::<Opaque>().ok().and_then(|handle| handle.shared());
        object.ok_or_else(|| error!("input {index} is not a handle to a {kind}"))
    }

    /// The variable behind an input, whether that is a reference or a resource handle.
    pub fn variable(&self, index: usize) -> Result<Arc<Variable>> {
        match self.inputs[index].handle::<Reference>() {
            Some(reference) => Ok(reference.0.clone()),
            None => self.handle(index),
        }
    }

    /// [`Cpu::variable`], without counting a reference to it.
    #[doc(hidden)]
    #[inline]
    pub fn borrow_variable(&self, index: usize) -> Result<&Variable> {
        let input = &self.inputs[index];
        let variable = input.handle::<Reference>().map(|reference| &*reference.0).or_else(|| input.handle());
        variable.ok_or_else(|| error!("input {index} is not a handle to a Variable"))
    }

    /// The session's object for a node that creates one, found by its `container` and `shared_name` attributes,
    /// or by the node's name when it shares none.
    pub fn shared_resource<T: Any + Send + Sync>(&self, create: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let text = |attr| self.node.optional_attr::<String>(attr).map(Option::unwrap_or_default);
        let name = Some(text("shared_name")?).filter(|name| !name.is_empty()).unwrap_or_else(|| self.node.name.clone());
        self.host.resources().get_or_create(&text("container")?, &name, create)
    }
}
