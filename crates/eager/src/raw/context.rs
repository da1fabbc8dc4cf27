//! Where eager ops run.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_compat_v1::{self as v1, Attr, DType, Result, SessionOptions};
use tensorferry_graph::{Node, NodeId};
use tensorferry_ops::Registry;
use tensorferry_runtime::LoneKernel;

use super::builder::Evaluator;
use super::tape::{Step, record_step};
use super::{Gradient, Value};

/// An op for certain dtypes and attributes.
pub type Kernel = Arc<LoneKernel>;

/// A device with its threads, and the kernels made so far. Clones share them.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    /// Its graph has no nodes, only the functions that ops name.
    session: v1::Session,
    registry: Arc<Registry>,
    kernels: Mutex<HashMap<String, Vec<Cached>>>,
}

struct Cached {
    dtypes: Vec<DType>,
    attrs: Vec<(String, Attr)>,
    kernel: Kernel,
}

/// How many kernels of one op are kept. Random ones all stay, since a seeded stream must not start again.
const MAX_CACHED: usize = 64;

impl Context {
    pub fn new(options: SessionOptions) -> Self {
        let registry = options.registry.clone();
        let session = v1::Session::with_options(&v1::Graph::new(), options);
        Self(Arc::new(Shared { session, registry, kernels: Mutex::default() }))
    }

    /// The graph to add a function to, so that ops can name it.
    pub fn library(&self) -> &v1::Graph {
        self.0.session.graph()
    }

    pub(super) fn session(&self) -> &v1::Session {
        &self.0.session
    }

    pub(super) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// A new kernel. The attributes that the inputs' dtypes and count determine need not be given.
    pub fn kernel(&self, op: &str, dtypes: &[DType], attrs: &[(&str, Attr)]) -> Result<Kernel> {
        let node = Node::new(op, op, dtypes.iter().map(|_| NodeId::new(0).into()));
        let node = attrs.iter().fold(node, |node, (name, value)| node.with(name, value.clone()));
        self.0.session.current().kernel(node.with_input_types(dtypes)?).map(Arc::new)
    }

    pub(super) fn cached_kernel(&self, op: &str, dtypes: Vec<DType>, attrs: &[(&str, Attr)]) -> Result<Kernel> {
        let fits = |cached: &&Cached| {
            let known = cached.attrs.iter().map(|(name, value)| (name.as_str(), value));
            cached.dtypes == dtypes && known.eq(attrs.iter().map(|(name, value)| (*name, value)))
        };
        let mut kernels = self.0.kernels.lock();
        if let Some(cached) = kernels.get(op).and_then(|known| known.iter().rev().find(fits)) {
            return Ok(cached.kernel.clone());
        }
        let kernel = self.kernel(op, &dtypes, attrs)?;
        if !kernel.makes_resource() {
            let known = kernels.entry(op.to_owned()).or_default();
            if known.len() >= MAX_CACHED && !kernel.effects().random {
                known.remove(0);
            }
            let attrs = attrs.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
            known.push(Cached { dtypes, attrs, kernel: kernel.clone() });
        }
        Ok(kernel)
    }

    /// Computes an op, and records it on this thread's tapes.
    pub fn execute(&self, op: &str, inputs: &[Value], attrs: &[(&str, Attr)]) -> Result<Vec<Value>> {
        let dtypes = inputs.iter().map(|input| input.array().dtype()).collect();
        self.run(&self.cached_kernel(op, dtypes, attrs)?, inputs)
    }

    /// Like [`Context::execute`], for a caller that keeps kernels itself.
    pub fn run(&self, kernel: &Kernel, inputs: &[Value]) -> Result<Vec<Value>> {
        let arrays: Vec<_> = inputs.iter().map(Value::array).collect();
        let outputs: Vec<_> = self.0.session.current().execute(kernel, &arrays)?.into_iter().map(Value::new).collect();
        if kernel.node().op() != "StopGradient" {
            record_step(inputs, &outputs, || Step::Op(kernel.clone()));
        }
        Ok(outputs)
    }

    /// The dense form of a gradient; zeros like `like` if there is none.
    pub fn dense(&self, gradient: Option<Gradient>, like: &Value) -> Result<Value> {
        match gradient {
            Some(Gradient::Dense(value)) => Ok(value),
            other => Evaluator::new(self).dense(other, like),
        }
    }
}
