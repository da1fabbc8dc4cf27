//! A node: an op with its inputs and attributes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use tensorferry_tensor::{Context, DType, Result, Tensor, ensure, error};

use crate::{ArgDef, ArgType, Attr, Attrs, FromAttr, OpDef, op_def};

/// More tensors than one argument of a real op has. It stops a hostile count before anything is allocated for it.
const MAX_PORTS: usize = 1 << 20;

/// A node's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn output(self, index: usize) -> Output {
        Output { node: self, index }
    }
}

/// One output of a node: what `name:0` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Output {
    pub node: NodeId,
    pub index: usize,
}

impl From<NodeId> for Output {
    fn from(node: NodeId) -> Self {
        node.output(0)
    }
}

/// What the signature says of one input or output tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub dtype: DType,
    /// Whether it is a reference to a variable rather than a value.
    pub is_ref: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    op: String,
    def: Option<Arc<OpDef>>,
    pub inputs: Vec<Output>,
    /// Nodes that must have run before this one.
    pub control: Vec<NodeId>,
    pub device: String,
    /// As the file gave them. [`Node::attr`] adds the signature's defaults.
    pub attrs: Attrs,
}

impl Node {
    pub fn new(name: impl Into<String>, op: &str, inputs: impl IntoIterator<Item = Output>) -> Self {
        Self {
            name: name.into(),
            op: op.to_owned(),
            def: op_def(op),
            inputs: inputs.into_iter().collect(),
            control: Vec::new(),
            device: String::new(),
            attrs: Attrs::new(),
        }
    }

    pub fn constant(name: impl Into<String>, value: Tensor) -> Self {
        Self::new(name, "Const", []).with("dtype", value.dtype()).with("value", value)
    }

    pub fn placeholder(name: impl Into<String>, dtype: DType) -> Self {
        Self::new(name, "Placeholder", []).with("dtype", dtype)
    }

    /// Sets an attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.insert(name.to_owned(), value.into());
        self
    }

    /// Sets the type and count attributes that the inputs determine, given the dtype of each input.
    /// At most one argument may be a list of unstated length.
    pub fn with_input_types(mut self, dtypes: &[DType]) -> Result<Self> {
        let def = self.def()?.clone();
        let mut rest = dtypes;
        for (position, arg) in def.inputs.iter().enumerate() {
            let type_attr = if let ArgType::Attr(name) = &arg.dtype { Some(name) } else { None };
            let mixed = def.attrs.iter().any(|attr| Some(&attr.name) == type_attr && attr.kind == "list(type)");
            let unstated = rest.len().saturating_sub(def.inputs.len() - position - 1);
            let count = match &arg.count {
                Some(name) if self.attrs.contains_key(name) => self.attr(name)?,
                None if !mixed => 1,
                _ => unstated,
            };
            ensure!(count <= rest.len(), "{} needs more than {} inputs", self.op, dtypes.len());
            let (ours, later) = rest.split_at(count);
            rest = later;
            self.attrs.extend(arg.count.clone().map(|name| (name, count.into())));
            let value = if mixed { Some(ours.to_vec().into()) } else { ours.first().map(|&dtype| dtype.into()) };
            if let Some((name, value)) = type_attr.zip(value) {
                self.attrs.entry(name.clone()).or_insert(value);
            }
        }
        Ok(self)
    }

    /// The op type, or the name of the library function that the node calls.
    pub fn op(&self) -> &str {
        &self.op
    }

    pub fn set_op(&mut self, op: &str) {
        op.clone_into(&mut self.op);
        self.def = op_def(op);
    }

    /// Gives the signature of an op that is not TensorFlow's: a library function, or a user's own op.
    pub fn set_def(&mut self, def: Arc<OpDef>) {
        self.def = Some(def);
    }

    pub fn def(&self) -> Result<&Arc<OpDef>> {
        self.def.as_ref().ok_or_else(|| error!(NotFound, "{} is not an op of TensorFlow", self.op))
    }

    /// An attribute, or its default.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.optional_attr(name)?.ok_or_else(|| error!("attribute '{name}' of {} is missing", self.op))
    }

    /// `None` if the node lacks the attribute and its op has no default: for code shared by versions of an op.
    pub fn optional_attr<T: FromAttr>(&self, name: &str) -> Result<Option<T>> {
        let Some(attr) = self.raw_attr(name) else { return Ok(None) };
        let value = T::from_attr(attr).context(|| format!("cannot read attribute '{name}'"))?;
        value.map(Some).ok_or_else(|| error!("attribute '{name}' of {} cannot be {attr:?}", self.op))
    }

    pub fn raw_attr(&self, name: &str) -> Option<&Attr> {
        self.attrs.get(name).or_else(|| self.def.as_ref()?.default(name))
    }

    pub fn input_ports(&self) -> Result<Vec<Port>> {
        self.ports(&self.def()?.inputs)
    }

    pub fn output_ports(&self) -> Result<Vec<Port>> {
        self.ports(&self.def()?.outputs)
    }

    /// Which inputs make up the argument of that name.
    pub fn input_range(&self, arg: &str) -> Result<Range<usize>> {
        self.range(&self.def()?.inputs, arg)
    }

    /// Which outputs make up the argument of that name.
    pub fn output_range(&self, arg: &str) -> Result<Range<usize>> {
        self.range(&self.def()?.outputs, arg)
    }

    fn range(&self, args: &[ArgDef], name: &str) -> Result<Range<usize>> {
        let position = args.iter().position(|arg| arg.name == name);
        let position = position.ok_or_else(|| error!("{} has no argument '{name}'", self.op))?;
        Ok(self.ports(&args[..position])?.len()..self.ports(&args[..=position])?.len())
    }

    pub(crate) fn ports(&self, args: &[ArgDef]) -> Result<Vec<Port>> {
        let mut ports = Vec::with_capacity(args.len());
        for arg in args {
            let port = |dtype| Port { dtype, is_ref: arg.is_ref };
            let count: usize = arg.count.as_deref().map_or(Ok(1), |name| self.attr(name))?;
            ensure!(count <= MAX_PORTS, "{count} tensors for '{}' are above the limit of {MAX_PORTS}", arg.name);
            match &arg.dtype {
                ArgType::Fixed(dtype) => ports.extend(std::iter::repeat_n(port(*dtype), count)),
                ArgType::Attr(name) if matches!(self.raw_attr(name), Some(Attr::List(_))) => {
                    ports.extend(self.attr::<Vec<DType>>(name)?.into_iter().map(port));
                }
                ArgType::Attr(name) => ports.extend(std::iter::repeat_n(port(self.attr(name)?), count)),
            }
        }
        Ok(ports)
    }
}

/// `node 'name' (Op)`, as errors spell it.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node '{}' ({})", self.name, self.op)
    }
}
