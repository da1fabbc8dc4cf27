//! A session's function library: bodies are read and planned when first needed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tensorferry_graph::{Attr, FuncRef, Function, Library, Node, NodeId, Output};
use tensorferry_ops::{Callable, Cpu, Effects, Host, Op, Outputs, Registry};
use tensorferry_tensor::{Context, DType, Result, Tensor, ensure};

use crate::SessionOptions;
use crate::gradient::{SYMBOLIC_GRADIENT, gradient_function};
use crate::kernels::{Kernels, guarded};
use crate::plan::{Constants, Job, Plan};

pub(crate) struct Functions {
    library: Arc<Library>,
    options: SessionOptions,
    bodies: Mutex<HashMap<String, Arc<Body>>>,
    pub constants: Constants,
}

struct Body {
    function: Arc<Function>,
    /// The effects of its own nodes, and the functions that they name.
    summary: OnceLock<(Effects, Vec<FuncRef>)>,
    planned: OnceLock<Result<Arc<Planned>>>,
}

impl Functions {
    pub fn new(library: Arc<Library>, options: SessionOptions) -> Self {
        Self { library, options, bodies: Mutex::default(), constants: Constants::default() }
    }

    pub fn library(&self) -> &Library {
        &self.library
    }

    pub fn options(&self) -> &SessionOptions {
        &self.options
    }

    pub fn instantiate(&self, node: &Node) -> Result<Box<dyn Op>> {
        match self.library.called_by(node) {
            Some(function) => Ok(Box::new(DirectCall { function, planned: OnceLock::new() })),
            None => guarded(|| self.options.registry.instantiate(node)),
        }
    }

    fn body(&self, function: &FuncRef) -> Result<Arc<Body>> {
        let key = instance_key(function);
        if let Some(body) = self.bodies.lock().get(&key) {
            return Ok(body.clone());
        }
        let function = match &function.name[..] {
            SYMBOLIC_GRADIENT => {
                Arc::new(guarded(|| gradient_function(&self.library, &self.options.registry, function))?)
            }
            _ => self.library.instantiate(function)?,
        };
        let body = Arc::new(Body { function, summary: OnceLock::new(), planned: OnceLock::new() });
        Ok(self.bodies.lock().entry(key).or_insert(body).clone())
    }

    /// The effects of these functions and of all that they call. What cannot be read may do anything.
    pub fn effects(&self, mut pending: Vec<FuncRef>) -> Effects {
        let mut effects = Effects::PURE;
        let mut seen = HashSet::new();
        while let Some(function) = pending.pop() {
            // By name, since a function may call itself with ever new attributes.
            if !seen.insert(function.name.clone()) {
                continue;
            }
            let Ok(body) = self.body(&function) else { return Effects::BLOCKS };
            let (own, callees) = body.summary.get_or_init(|| {
                let nodes = || body.function.graph.nodes().map(|(_, node)| node);
                let effects = nodes().map(|node| self.instantiate(node).map_or(Effects::WRITES, |op| op.effects()));
                let callees = nodes().flat_map(|node| named_functions(&self.library, node));
                (effects.fold(Effects::PURE, |all, one| all | one), callees.collect())
            });
            effects = effects | *own;
            pending.extend(callees.iter().cloned());
        }
        effects
    }

    /// Functions that this one calls are planned when it first calls them, so recursion ends.
    pub fn planned(&self, function: &FuncRef) -> Result<Arc<dyn Callable>> {
        let body = self.body(function)?;
        let plan = || self.plan(&body.function).context(|| format!("cannot run function '{}'", body.function.name));
        // TensorFlow inlines calls, so each caller has random streams of its own.
        if self.effects(vec![function.clone()]).random {
            return Ok(plan()?);
        }
        Ok(body.planned.get_or_init(plan).clone()?)
    }

    fn plan(&self, function: &Function) -> Result<Arc<Planned>> {
        let graph = &function.graph;
        let feeds: Vec<Output> = function.params.iter().map(|&param| param.into()).collect();
        let job =
            Job { feeds, fetches: function.results.clone(), targets: side_effects(function, &self.options.registry) };
        Ok(Arc::new(Planned {
            name: function.name.clone(),
            params: job.feeds.iter().map(|&param| graph.dtype(param)).collect::<Result<_>>()?,
            plan: Plan::compile(graph, &Kernels::for_graph(graph), self, &job, None)?,
        }))
    }
}

/// Tells instances of a function apart. Attributes that start with `_` are annotations.
fn instance_key(function: &FuncRef) -> String {
    let attrs: Vec<_> = function.attrs.iter().filter(|(name, _)| !name.starts_with('_')).collect();
    format!("{}{attrs:?}", function.name)
}

/// The library functions that a node calls or passes on.
pub(crate) fn named_functions(library: &Library, node: &Node) -> Vec<FuncRef> {
    let attrs = node.attrs.iter().filter(|(name, _)| !name.starts_with('_'));
    let items =
        attrs.flat_map(|(_, attr)| if let Attr::List(items) = attr { &items[..] } else { std::slice::from_ref(attr) });
    let named = items.filter_map(|item| match item {
        Attr::Func(function) if library.contains(&function.name) => Some(function.clone()),
        _ => None,
    });
    named.chain(library.called_by(node)).collect()
}

/// The nodes that a call runs though no result needs them: those declared, and stateful ones that may write.
pub(crate) fn side_effects(function: &Function, registry: &Registry) -> Vec<NodeId> {
    let may_write = |node: &Node| {
        node.attrs.values().any(|attr| matches!(attr, Attr::Func(_)))
            || guarded(|| registry.instantiate(node)).map_or(true, |op| op.effects().writes)
    };
    let stateful =
        function.graph.nodes().filter(|(_, node)| node.def().is_ok_and(|def| def.stateful) && may_write(node));
    function.control_results.iter().copied().chain(stateful.map(|(id, _)| id)).collect()
}

struct Planned {
    name: String,
    params: Vec<DType>,
    plan: Plan,
}

impl Callable for Planned {
    fn call(&self, host: &dyn Host, args: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let given = || args.iter().map(Tensor::dtype);
        // Old ops name their queue or TensorArray by a string, which is a handle here.
        let fits = |(given, &wanted)| given == wanted || (given, wanted) == (DType::Resource, DType::String);
        ensure!(
            args.len() == self.params.len() && given().zip(&self.params).all(fits),
            "function '{}' takes {:?}, but got {:?}",
            self.name,
            self.params,
            given().collect::<Vec<_>>()
        );
        self.plan.run(host, args).map_err(|failure| failure.error)
    }
}

/// A node whose op type is the name of a function.
struct DirectCall {
    function: FuncRef,
    planned: OnceLock<Result<Arc<dyn Callable>>>,
}

impl Op for DirectCall {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let function = self.planned.get_or_init(|| cx.host.function(&self.function)).clone()?;
        let args = (0..cx.inputs().len()).map(|index| cx.take(index)).collect();
        Ok(function.call(cx.host, args)?.into())
    }
}
