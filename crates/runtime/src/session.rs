//! A graph with its state and its cached plans.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use tensorferry_cpu::Pool;
use tensorferry_graph::{FuncRef, Graph, NodeId, Output, PartialShape};
use tensorferry_ops::{Callable, Host, Interrupt, Reference, Registry, Resources, Variable};
use tensorferry_tensor::{Context, DType, Error, Opaque, Result, Tensor, ensure, error};

use crate::functions::Functions;
use crate::kernels::Kernels;
use crate::model::Restorer;
use crate::plan::{Failure, Job, Plan};
use crate::{Device, FileAccess};

#[derive(Clone)]
pub struct SessionOptions {
    pub device: Device,
    /// The most threads that one run computes on. Zero means every core.
    pub threads: usize,
    pub registry: Arc<Registry>,
    pub files: FileAccess,
    /// Whether plans are optimised. Without it every needed node runs as written.
    pub optimize: bool,
    /// Whether independent branches run side by side, each kernel on one thread. With `None` each plan that is run
    /// often measures both ways and keeps the faster.
    pub parallel_branches: Option<bool>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            device: Device::default(),
            threads: 0,
            registry: tensorferry_ops::builtin(),
            files: FileAccess::default(),
            optimize: true,
            parallel_branches: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub timeout: Option<Duration>,
    /// Cancelling a clone of it stops the run.
    pub interrupt: Interrupt,
}

/// Runs parts of a graph, and holds its variables, queues and tables. Many threads can run one session at once.
pub struct Session {
    graph: Arc<Graph>,
    kernels: Kernels,
    pub(crate) functions: Arc<Functions>,
    plans: RwLock<HashMap<Job, Arc<Prepared>>>,
    resources: Arc<Resources>,
    pool: Arc<Pool>,
    pub(crate) restorer: Option<Restorer>,
}

struct Prepared {
    plan: Plan,
    /// What each fed tensor must be. The output of an unknown op may be anything.
    feeds: Vec<(Option<DType>, PartialShape)>,
    /// How often the graph has grown since the plan was last used.
    idle: AtomicU32,
}

/// A plan may hold a copy of the weights, and a program that adds an op at every step needs a new plan each time.
const MAX_IDLE: u32 = 8;

impl Session {
    pub fn new(graph: Arc<Graph>, options: SessionOptions) -> Self {
        Self {
            kernels: Kernels::for_graph(&graph),
            pool: Arc::new(Pool::new(options.threads)),
            functions: Arc::new(Functions::new(graph.library.clone(), options)),
            graph,
            plans: RwLock::default(),
            resources: Arc::default(),
            restorer: None,
        }
    }

    /// A session on a graph that has this one's nodes and functions, and more after them. The two share their
    /// variables, random streams and recent plans, so runs of this one may go on.
    #[must_use]
    pub fn extended(&self, graph: Arc<Graph>) -> Self {
        let functions = match Arc::ptr_eq(&graph.library, &self.graph.library) {
            true => self.functions.clone(),
            false => Arc::new(Functions::new(graph.library.clone(), self.functions.options().clone())),
        };
        let mut plans = self.plans.read().clone();
        plans.retain(|_, prepared| prepared.idle.fetch_add(1, Ordering::Relaxed) < MAX_IDLE);
        Self {
            kernels: self.kernels.extended(&graph),
            pool: self.pool.clone(),
            functions,
            graph,
            plans: RwLock::new(plans),
            resources: self.resources.clone(),
            restorer: None,
        }
    }

    /// A session on the empty graph that shares only this one's options and threads.
    #[doc(hidden)]
    #[must_use]
    pub fn beside(&self) -> Self {
        Self { plans: RwLock::default(), resources: Arc::default(), ..self.extended(Arc::default()) }
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// Computes `fetches` and runs `targets`. Any tensor outside a loop can be fed; a value fed to a resource
    /// variable's handle stands for that variable during this run.
    pub fn run(&self, feeds: &[(Output, Tensor)], fetches: &[Output], targets: &[NodeId]) -> Result<Vec<Tensor>> {
        self.run_with(&RunOptions::default(), feeds, fetches, targets)
    }

    /// Like [`Session::run`], with a timeout or a way to interrupt it.
    pub fn run_with(
        &self,
        options: &RunOptions,
        feeds: &[(Output, Tensor)],
        fetches: &[Output],
        targets: &[NodeId],
    ) -> Result<Vec<Tensor>> {
        let job =
            Job { feeds: feeds.iter().map(|feed| feed.0).collect(), fetches: fetches.into(), targets: targets.into() };
        let prepared = self.prepared(&job)?;
        let device = self.functions.options().device;
        let values = feeds.iter().zip(&prepared.feeds).map(|((output, value), (dtype, shape))| {
            self.admit(*output, value, *dtype, shape)
                .and_then(|value| device.feed(value))
                .context(|| format!("cannot feed '{}'", self.graph.tensor_name(*output)))
        });
        let values = values.collect::<Result<_>>()?;
        let interrupt = match options.timeout {
            Some(_) => options.interrupt.child(options.timeout),
            None => options.interrupt.clone(),
        };
        device.finish(prepared.plan.run(&self.host(interrupt), values).map_err(|failure| self.explain(&job, failure))?)
    }

    /// Plans a run without doing it, which finds unsupported ops and missing feeds before any work.
    pub fn prepare(&self, feeds: &[Output], fetches: &[Output], targets: &[NodeId]) -> Result<()> {
        self.prepared(&Job { feeds: feeds.into(), fetches: fetches.into(), targets: targets.into() }).map(drop)
    }

    /// The storage of a `Variable`, `VariableV2` or `VarHandleOp` node.
    pub fn variable(&self, node: NodeId) -> Result<Arc<Variable>> {
        self.restorer.iter().try_for_each(|restorer| restorer.restore(&[node]))?;
        let not_one = || error!("{} is not a variable", self.graph[node]);
        if !is_variable(self.graph[node].op()) {
            return Err(not_one());
        }
        let kernel = self.kernels.get(&self.graph, node, &self.functions)?;
        let handle = kernel.run(&self.host(Interrupt::default()), &mut [])?[0].item::<Opaque>()?;
        handle.get::<Reference>().map(|reference| reference.0.clone()).or_else(|| handle.shared()).ok_or_else(not_one)
    }

    pub(crate) fn host(&self, interrupt: Interrupt) -> Run<'_> {
        Run { session: self, resources: &self.resources, step_resources: Resources::default(), interrupt }
    }

    fn prepared(&self, job: &Job) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.plans.read().get(job) {
            prepared.idle.store(0, Ordering::Relaxed);
            return Ok(prepared.clone());
        }
        let host = self.host(Interrupt::default());
        let plan = Plan::compile(&self.graph, &self.kernels, &self.functions, job, Some(&host))?;
        self.restorer.iter().try_for_each(|restorer| restorer.restore(&job.needed(&self.graph)))?;
        let feeds = job.feeds.iter().map(|&feed| {
            let node = &self.graph[feed.node];
            let declared = node.op().starts_with("Placeholder").then(|| node.attr("shape").ok());
            (self.graph.dtype(feed).ok(), declared.flatten().unwrap_or_default())
        });
        let prepared = Arc::new(Prepared { plan, feeds: feeds.collect(), idle: AtomicU32::new(0) });
        Ok(self.plans.write().entry(job.clone()).or_insert(prepared).clone())
    }

    fn admit(&self, output: Output, value: &Tensor, dtype: Option<DType>, shape: &PartialShape) -> Result<Tensor> {
        let node = &self.graph[output.node];
        if node.op() == "VarHandleOp" && value.dtype() != DType::Resource {
            let variable = Variable::new(&node.name, node.attr("dtype")?, node.attr("shape")?);
            variable.assign(value.clone())?;
            return Ok(Tensor::resource(Arc::new(variable)));
        }
        if let Some(dtype) = dtype {
            ensure!(value.dtype() == dtype, "it is {dtype}, but the value is {}", value.dtype());
        }
        ensure!(shape.admits(value.shape()), "it has shape {shape}, but the value has shape {}", value.shape());
        Ok(value.clone())
    }

    fn explain(&self, job: &Job, failure: Failure) -> Error {
        let missing =
            self.restorer.as_ref().and_then(|restorer| restorer.explain(&job.needed(&self.graph), &failure.error));
        let error = missing.unwrap_or(failure.error);
        match failure.node {
            Some(node) => job.blame(&self.graph, node, error),
            None => error,
        }
    }
}

pub(crate) fn is_variable(op: &str) -> bool {
    matches!(op, "Variable" | "VariableV2" | "VarHandleOp")
}

/// The session, as the kernels of one run see it.
pub(crate) struct Run<'a> {
    session: &'a Session,
    pub resources: &'a Resources,
    step_resources: Resources,
    interrupt: Interrupt,
}

impl Host for Run<'_> {
    fn pool(&self) -> &Pool {
        &self.session.pool
    }

    fn resources(&self) -> &Resources {
        self.resources
    }

    fn step_resources(&self) -> &Resources {
        &self.step_resources
    }

    fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn function(&self, function: &FuncRef) -> Result<Arc<dyn Callable>> {
        self.session.functions.planned(function)
    }

    fn readable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.session.functions.options().files.readable(path)
    }

    fn writable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.session.functions.options().files.writable(path)
    }
}
