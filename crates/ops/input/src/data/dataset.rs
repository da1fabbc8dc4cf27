//! What every dataset op is built from.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Callable, Host, Sampler};

use super::shuffle::Shuffle;
use crate::strings::scalar;

/// Asking for an element recurses through every stage of a pipeline, so their count is bounded.
const MAX_DEPTH: usize = 512;

/// One element of a dataset: a tensor for each component.
pub(super) type Item = Vec<Tensor>;

type Advance = dyn FnMut(&dyn Host) -> Result<Option<Item>> + Send;

/// One pass over a dataset. After its end it stays at the end; after an error it goes on.
#[derive(Default)]
pub(super) struct Cursor(Option<Box<Advance>>);

impl Cursor {
    pub(super) fn new(advance: impl FnMut(&dyn Host) -> Result<Option<Item>> + Send + 'static) -> Self {
        Self(Some(Box::new(advance)))
    }

    pub(super) fn next(&mut self, host: &dyn Host) -> Result<Option<Item>> {
        host.interrupt().check()?;
        let Some(advance) = &mut self.0 else { return Ok(None) };
        let item = advance(host)?;
        if item.is_none() {
            self.0 = None;
        }
        Ok(item)
    }

    /// The next `count` elements, or as many as are left.
    pub(super) fn take(&mut self, host: &dyn Host, count: usize) -> Result<Vec<Item>> {
        std::iter::from_fn(|| self.next(host).transpose()).take(count).collect()
    }
}

/// The random stream of each shuffle, by its node's name and its place.
type Streams = HashMap<(String, Vec<usize>), Sampler>;

/// What the passes under one initialisation of an iterator share.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// Whether TensorFlow would fuse a shuffle with the repeat after it, which changes the seeded order.
    pub(super) fuses_shuffle_and_repeat: bool,
    /// For each enclosing flat map, the index of the element that made this dataset.
    place: Vec<usize>,
    streams: Arc<Mutex<Streams>>,
}

impl Scope {
    /// The scope of the dataset that a function makes from element `index`.
    pub(super) fn nested(&self, index: usize) -> Self {
        Self { place: [&self.place[..], &[index]].concat(), ..self.clone() }
    }

    /// The next two words of a stream that continues from pass to pass.
    pub(super) fn draw_seeds(&self, node: &str, start: Sampler) -> [i64; 2] {
        let mut streams = self.streams.lock();
        let stream = streams.entry((node.to_owned(), self.place.clone())).or_insert(start);
        [stream.next_u32().into(), stream.next_u32().into()]
    }
}

#[derive(Clone)]
pub(super) struct Dataset {
    start: Arc<dyn Fn(&Scope) -> Cursor + Send + Sync>,
    depth: usize,
    /// Set if this is a shuffle that a repeat may fuse with.
    pub(super) fusable: Option<Shuffle>,
}

impl Dataset {
    pub(super) fn new(start: impl Fn(&Scope) -> Cursor + Send + Sync + 'static) -> Self {
        Self { start: Arc::new(start), depth: 0, fusable: None }
    }

    pub(super) fn of_items(items: Arc<[Item]>) -> Self {
        Self::new(move |_| {
            let (items, mut indices) = (items.clone(), 0..items.len());
            Cursor::new(move |_| Ok(indices.next().map(|index| items[index].clone())))
        })
    }

    /// A dataset that wraps each pass over this one. `step` is cloned for each pass, so what it owns starts afresh.
    pub(super) fn adapt<F>(self, step: F) -> Self
    where
        F: FnMut(&mut Cursor, &dyn Host) -> Result<Option<Item>> + Clone + Send + Sync + 'static,
    {
        Self::new(move |scope| {
            let (mut input, mut step) = (self.start(scope), step.clone());
            Cursor::new(move |host| step(&mut input, host))
        })
    }

    pub(super) fn from_tensor(tensor: &Tensor) -> Result<Self> {
        tensor.handle().cloned().ok_or_else(|| error!("expected a dataset, but got {tensor:?}"))
    }

    /// The dataset that is the first input.
    pub(super) fn input(cx: &Cpu) -> Result<Self> {
        Self::from_tensor(cx.input(0))
    }

    pub(super) fn into_tensor(self) -> Tensor {
        Tensor::variant(Arc::new(self))
    }

    pub(super) fn start(&self, scope: &Scope) -> Cursor {
        (self.start)(scope)
    }
}

struct DatasetOp(fn(&Cpu) -> Result<Dataset>);

impl Op for DatasetOp {
    /// A dataset may own state, such as a cache, so it is neither folded nor merged with its like.
    fn effects(&self) -> Effects {
        Effects::READS
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::scalar(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let inputs = cx.inputs().iter().filter_map(Tensor::handle::<Dataset>);
        let depth = 1 + inputs.map(|input| input.depth).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, ResourceExhausted, "the pipeline has more than {MAX_DEPTH} stages");
        one(Dataset { depth, ..self.0(cx)? }.into_tensor())
    }
}

/// Registers ops whose one output is a dataset.
pub(super) fn add(r: &mut Registry, names: &'static str, make: fn(&Cpu) -> Result<Dataset>) {
    r.add(names, move |_| Ok(DatasetOp(make)));
}

/// The scalar input of that name.
pub(super) fn argument<T: Element>(cx: &Cpu, name: &str) -> Result<T> {
    scalar(&cx.list(name)?[0], name)
}

/// The same, for an input that some versions of the op lack.
pub(super) fn argument_or<T: Element>(cx: &Cpu, name: &str, default: T) -> Result<T> {
    if cx.list(name).is_ok() { argument(cx, name) } else { Ok(default) }
}

pub(super) fn positive(cx: &Cpu, name: &str) -> Result<usize> {
    let value: i64 = argument(cx, name)?;
    usize::try_from(value)
        .ok()
        .filter(|&value| value > 0)
        .ok_or_else(|| error!("{name} must be positive, but is {value}"))
}

/// The input `count`, where a negative one means no limit.
pub(super) fn count(cx: &Cpu) -> Result<u64> {
    Ok(u64::try_from(argument::<i64>(cx, "count")?).unwrap_or(u64::MAX))
}

/// A function of the library, with the tensors that it captured.
#[derive(Clone)]
pub(super) struct Function {
    name: Arc<str>,
    callable: Arc<dyn Callable>,
    captured: Arc<[Tensor]>,
}

impl Function {
    pub(super) fn new(cx: &Cpu, attr: &str, captured: &str) -> Result<Self> {
        let function: FuncRef = cx.attr(attr)?;
        Ok(Self {
            callable: cx.host.function(&function)?,
            name: function.name.into(),
            captured: cx.list(captured)?.into(),
        })
    }

    pub(super) fn call(&self, host: &dyn Host, mut item: Item) -> Result<Item> {
        item.extend_from_slice(&self.captured);
        self.callable.call(host, item)
    }

    fn call_for_one(&self, host: &dyn Host, item: Item) -> Result<Tensor> {
        let results = <[Tensor; 1]>::try_from(self.call(host, item)?);
        let [result] =
            results.map_err(|all| error!("function '{}' must return one tensor, not {}", self.name, all.len()))?;
        Ok(result)
    }

    pub(super) fn call_for_scalar<T: Element>(&self, host: &dyn Host, item: Item) -> Result<T> {
        scalar(&self.call_for_one(host, item)?, "a function's result")
    }

    pub(super) fn call_for_dataset(&self, host: &dyn Host, item: Item) -> Result<Dataset> {
        Dataset::from_tensor(&self.call_for_one(host, item)?)
    }
}

/// Checks an element against the `output_types` and `output_shapes` of the node that gives it out, since the rest of
/// the graph was planned on them.
pub(super) struct Signature {
    dtypes: Vec<DType>,
    shapes: Vec<PartialShape>,
}

impl Signature {
    pub(super) fn of(node: &Node) -> Result<Self> {
        Ok(Self { dtypes: node.attr("output_types")?, shapes: node.attr("output_shapes")? })
    }

    pub(super) fn check(&self, item: Item) -> Result<Item> {
        let dtypes = || item.iter().map(Tensor::dtype);
        ensure!(
            dtypes().eq(self.dtypes.iter().copied()),
            "expected {:?}, but the dataset gave {:?}",
            self.dtypes,
            dtypes().collect::<Vec<_>>()
        );
        for (index, (component, shape)) in item.iter().zip(&self.shapes).enumerate() {
            let fits = shape.admits(component.shape()) || component.dtype().is_opaque();
            ensure!(fits, "component {index} must have shape {shape}, but has {}", component.shape());
        }
        Ok(item)
    }

    pub(super) fn infer(cx: &mut Infer) -> Result<()> {
        let shapes = Self::of(cx.node)?.shapes;
        for (output, shape) in cx.outputs().iter_mut().zip(shapes).filter(|(output, _)| !output.dtype.is_opaque()) {
            *output = Fact::declared(output.dtype, &shape);
        }
        Ok(())
    }
}

/// A sparse tensor as a component of an element: its indices, values and shape in a variant vector.
pub(super) fn box_sparse(parts: [Tensor; 3]) -> Tensor {
    Tensor::vector(parts.map(|part| Opaque::new(Arc::new(part))).to_vec())
}
