//! Eager values, kernels, tapes and traced graphs.

use std::cell::RefCell;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorferry_compat_v1::{self as v1, Code, PartialShape};
use tensorferry_eager::raw::{self, Gradient};

use super::arrays::{dtype_of, to_numpy, to_tensor_of};
use super::attrs::attr_from;
use super::gradients::ask;
use super::graph::{Graph, Key, Sizes};
use super::session::options;
use super::{error_from, failure};

thread_local! {
    /// What a function of the program raised. It reaches the program as it is.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub(super) fn keep_raised(exception: PyErr) -> v1::Error {
    RAISED.set(Some(exception));
    v1::Error::new(Code::Aborted, "a Python function failed")
}

pub(super) fn raised_or(error: v1::Error) -> PyErr {
    RAISED.take().unwrap_or_else(|| failure(error))
}

/// With fewer elements an op is over before another thread could have used the interpreter.
const WORTH_RELEASING: usize = 1 << 14;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Value(raw::Value);

pub(super) fn unwrapped(values: Vec<Value>) -> Vec<raw::Value> {
    values.into_iter().map(|value| value.0).collect()
}

pub(super) fn wrapped(values: Vec<raw::Value>) -> Vec<Value> {
    values.into_iter().map(Value).collect()
}

/// No value for no gradient, one for a dense one, and values, indices and shape for slices.
type Parts = Vec<Value>;

fn to_parts(gradients: &[Option<Gradient>]) -> Vec<Parts> {
    gradients.iter().map(|gradient| wrapped(gradient.clone().map_or_else(Vec::new, Gradient::into_parts))).collect()
}

fn from_parts(all: Vec<Parts>) -> Vec<Option<Gradient>> {
    all.into_iter().map(|parts| Gradient::from_parts(unwrapped(parts))).collect()
}

#[pymethods]
impl Value {
    #[new]
    fn new(array: &Bound<'_, PyAny>, dtype: i32) -> PyResult<Self> {
        Ok(Self(raw::Value::new(to_tensor_of(array, dtype_of(dtype)?)?)))
    }

    /// The handle of a new variable that starts with this value.
    fn variable(&self, name: &str, sizes: Sizes, trainable: bool) -> PyResult<Self> {
        raw::Value::variable(name, self.0.array().clone(), PartialShape(sizes), trainable).map(Self).map_err(failure)
    }

    /// For a variable's handle: its name, its dtype and its declared shape.
    fn content(&self) -> Option<(String, i32, Sizes)> {
        self.0.storage().map(|variable| (variable.name.clone(), variable.dtype.number(), variable.shape.0.clone()))
    }

    /// The same elements, unknown to every tape.
    fn renewed(&self) -> Self {
        Self(raw::Value::new(self.0.array().clone()))
    }

    fn id(&self) -> u64 {
        self.0.id()
    }

    fn dtype(&self) -> i32 {
        self.0.array().dtype().number()
    }

    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.array().shape().iter())
    }

    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_numpy(py, self.0.array())
    }
}

#[pyclass(frozen)]
pub(crate) struct Kernel(raw::Context, raw::Kernel);

#[pymethods]
impl Kernel {
    fn run(&self, py: Python<'_>, inputs: Vec<Value>) -> PyResult<Vec<Value>> {
        let (inputs, Self(context, kernel)) = (unwrapped(inputs), self);
        let is_small = inputs.iter().map(|input| input.array().len()).sum::<usize>() < WORTH_RELEASING;
        let run = || context.run(kernel, &inputs);
        let outputs = if is_small && !kernel.effects().writes { run() } else { py.detach(run) };
        outputs.map(wrapped).map_err(failure)
    }

    fn makes_resource(&self) -> bool {
        self.1.makes_resource()
    }

    fn is_random(&self) -> bool {
        self.1.effects().random
    }
}

#[pyclass(frozen)]
pub(crate) struct Context(pub(super) raw::Context);

#[pymethods]
impl Context {
    #[new]
    fn new(threads: usize, device: Option<String>) -> PyResult<Self> {
        Ok(Self(raw::Context::new(options(threads, device)?)))
    }

    fn library(&self) -> Graph {
        Graph(self.0.library().clone())
    }

    fn kernel(&self, op: &str, dtypes: Vec<i32>, attrs: Vec<(String, String, Bound<'_, PyAny>)>) -> PyResult<Kernel> {
        let dtypes = dtypes.into_iter().map(dtype_of).collect::<PyResult<Vec<_>>>()?;
        let attrs = attrs.iter().map(|(name, kind, value)| Ok((name.as_str(), attr_from(kind, value)?)));
        let kernel = self.0.kernel(op, &dtypes, &attrs.collect::<PyResult<Vec<_>>>()?).map_err(failure)?;
        Ok(Kernel(self.0.clone(), kernel))
    }

    /// `rule` gives the gradients of the operations that `rule_names` names, as for `Graph.gradients`.
    fn traced(&self, graph: &Graph, rule_names: Py<PyAny>, rule: Py<PyAny>) -> Traced {
        let rule = move |op: &v1::Operation, grads: &[Option<v1::Gradient>]| {
            Python::attach(|py| ask(rule.bind(py), rule_names.bind(py), op, grads).map_err(|it| error_from(py, &it)))
        };
        let whole = raw::Traced::new(&self.0, &graph.0, Vec::new(), Vec::new(), Vec::new());
        Traced(Graph(graph.0.clone()), whole.with_rule(Arc::new(rule)))
    }
}

#[pyclass(frozen)]
pub(crate) struct Traced(Graph, raw::Traced);

#[pymethods]
impl Traced {
    fn part(&self, params: Vec<Key>, results: Vec<Key>, targets: Vec<usize>) -> PyResult<Self> {
        let graph = &self.0;
        let part = self.1.part(graph.tensors(&params)?, graph.tensors(&results)?, graph.ops(&targets)?);
        Ok(Self(Graph(graph.0.clone()), part))
    }

    fn prepare(&self, py: Python<'_>, inputs: Vec<Value>) {
        let inputs = unwrapped(inputs);
        py.detach(|| self.1.prepare(&inputs));
    }

    fn call(&self, py: Python<'_>, inputs: Vec<Value>) -> PyResult<Vec<Value>> {
        let inputs = unwrapped(inputs);
        py.detach(|| self.1.call(&inputs)).map(wrapped).map_err(failure)
    }
}

#[pyclass(frozen)]
pub(crate) struct Tape(raw::Tape);

#[pymethods]
impl Tape {
    #[new]
    fn new(persistent: bool, watches_variables: bool) -> Self {
        Self(raw::Tape::new(persistent, watches_variables))
    }

    fn start(&self) {
        self.0.start();
    }

    fn stop(&self) {
        self.0.stop();
    }

    fn snapshot(&self) -> Self {
        Self(self.0.snapshot())
    }

    fn watch(&self, value: &Value) {
        self.0.watch(&value.0);
    }

    fn watched_variables(&self) -> Vec<u64> {
        self.0.watched_variables()
    }

    fn gradient(
        &self,
        py: Python<'_>,
        context: &Context,
        ys: Vec<Value>,
        initial: Vec<Parts>,
        xs: Vec<Value>,
    ) -> PyResult<Vec<Parts>> {
        let (ys, initial, xs) = (unwrapped(ys), from_parts(initial), unwrapped(xs));
        py.detach(|| self.0.gradient(&context.0, &ys, &initial, &xs)).map(|it| to_parts(&it)).map_err(raised_or)
    }

    /// Puts a step on the active tapes. `backward` gives the inputs' gradients from the outputs'.
    #[staticmethod]
    fn record(inputs: Vec<Value>, outputs: Vec<Value>, backward: Py<PyAny>) {
        let backward = move |gradients: &[Option<Gradient>], _: &[bool]| {
            let answer = Python::attach(|py| backward.bind(py).call1((to_parts(gradients),))?.extract());
            answer.map(from_parts).map_err(keep_raised)
        };
        raw::record(&unwrapped(inputs), &unwrapped(outputs), Arc::new(backward));
    }

    /// Calls `work` out of sight of the active tapes.
    #[staticmethod]
    fn unrecorded<'py>(work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        raw::unrecorded(|| work.call0())
    }
}
