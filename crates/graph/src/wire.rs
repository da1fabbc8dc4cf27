//! To and from `GraphDef`.

use std::collections::BTreeMap;
use std::sync::Arc;

use tensorferry_proto::attr_value::{ListValue, Value};
use tensorferry_proto::tensor_shape_proto::Dim;
use tensorferry_proto::{AttrValue, GraphDef, NameAttrList, NodeDef, TensorShapeProto};
use tensorferry_tensor::{Context, DType, Result, bail, ensure, error};

use crate::{Attr, Attrs, Constant, FuncRef, Graph, Library, Node, NodeId, PartialShape, split_tensor_name};

/// Up to this `GraphDef` version, a placeholder of unknown shape was written with the shape of a scalar.
const LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

impl Graph {
    /// Unknown ops and unreadable attributes are kept: they fail only the jobs that need them.
    pub fn from_proto(proto: &GraphDef) -> Result<Self> {
        let library = Arc::new(Library::from_proto(proto.library.clone().unwrap_or_default()));
        let mut graph = Self::default();
        graph.versions.clone_from(&proto.versions);
        let producer = proto.versions.as_ref().map_or(0, |versions| versions.producer);
        for def in &proto.node {
            let mut node = node_from_proto(def, &library, None);
            let scalar = Attr::Shape(PartialShape(Some(Vec::new())));
            if producer <= LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS
                && node.op() == "Placeholder"
                && node.attrs.get("shape") == Some(&scalar)
            {
                node = node.with("shape", PartialShape::UNKNOWN);
            }
            graph.add(node)?;
        }
        for (index, def) in proto.node.iter().enumerate() {
            let id = NodeId::new(index);
            for input in &def.input {
                let (name, position) = split_tensor_name(input.trim_start_matches('^'));
                let source =
                    graph.get(name).ok_or_else(|| error!("input '{input}' of {} does not exist", graph[id]))?;
                if input.starts_with('^') {
                    graph[id].control.push(source);
                } else {
                    graph[id].inputs.push(source.output(position));
                }
            }
        }
        graph.library = library;
        Ok(graph)
    }

    pub fn to_proto(&self) -> Result<GraphDef> {
        ensure!(!self.library.has_built_functions(), Unimplemented, "functions built in memory cannot be written");
        let library = self.library.proto();
        Ok(GraphDef {
            node: self.nodes().map(|(id, _)| self.node_to_proto(id)).collect::<Result<_>>()?,
            library: (!library.function.is_empty()).then(|| library.clone()),
            versions: self.versions.clone(),
            ..GraphDef::default()
        })
    }

    pub fn node_to_proto(&self, id: NodeId) -> Result<NodeDef> {
        let node = &self[id];
        let data = node.inputs.iter().map(|&input| match input.index {
            0 => self[input.node].name.clone(),
            _ => self.tensor_name(input),
        });
        Ok(NodeDef {
            name: node.name.clone(),
            op: node.op().to_owned(),
            input: data.chain(node.control.iter().map(|&before| format!("^{}", self[before].name))).collect(),
            device: node.device.clone(),
            attr: attrs_to_proto(&node.attrs).context(|| format!("cannot write {node}"))?,
            ..NodeDef::default()
        })
    }
}

/// The node without its edges. Inside a function, `call` supplies the attributes that are placeholders.
pub(crate) fn node_from_proto(def: &NodeDef, library: &Library, call: Option<&Node>) -> Node {
    let mut node = Node::new(&def.name, &def.op, []);
    if let Some(signature) = library.signature(&def.op) {
        node.set_def(signature.clone());
    }
    node.device.clone_from(&def.device);
    node.attrs = attrs_from_proto(&def.attr, call);
    node
}

fn attrs_from_proto(attrs: &BTreeMap<String, AttrValue>, call: Option<&Node>) -> Attrs {
    attrs.iter().map(|(name, value)| (name.clone(), attr_from_proto(value, call))).collect()
}

pub(crate) fn attr_from_proto(proto: &AttrValue, call: Option<&Node>) -> Attr {
    let function =
        |f: &NameAttrList| Attr::Func(FuncRef { name: f.name.clone(), attrs: attrs_from_proto(&f.attr, call) });
    let understood = match &proto.value {
        // Some writers leave an empty list out altogether.
        None => Some(Attr::List(Vec::new())),
        Some(Value::S(bytes)) => Some(Attr::Bytes(bytes.clone())),
        Some(Value::I(number)) => Some(Attr::Int(*number)),
        Some(Value::F(number)) => Some(Attr::Float(*number)),
        Some(Value::B(flag)) => Some(Attr::Bool(*flag)),
        Some(Value::Type(number)) => DType::from_number(*number).map(Attr::Type),
        Some(Value::Shape(shape)) => Some(Attr::Shape(shape.into())),
        Some(Value::Tensor(tensor)) => Some(Attr::Tensor(Constant::from_proto(tensor.clone()))),
        Some(Value::Func(name)) => Some(function(name)),
        Some(Value::Placeholder(name)) => call.and_then(|call| call.raw_attr(name)).cloned(),
        Some(Value::List(list)) => {
            let dtypes: Option<Vec<_>> = list.r#type.iter().map(|&n| DType::from_number(n).map(Attr::Type)).collect();
            dtypes.map(|mut items| {
                items.extend(list.s.iter().cloned().map(Attr::Bytes));
                items.extend(list.i.iter().copied().map(Attr::Int));
                items.extend(list.f.iter().copied().map(Attr::Float));
                items.extend(list.b.iter().copied().map(Attr::Bool));
                items.extend(list.shape.iter().map(|shape| Attr::Shape(shape.into())));
                items.extend(list.tensor.iter().cloned().map(Constant::from_proto).map(Attr::Tensor));
                items.extend(list.func.iter().map(function));
                Attr::List(items)
            })
        }
    };
    understood.unwrap_or_else(|| Attr::Other(Box::new(proto.clone())))
}

fn attrs_to_proto(attrs: &Attrs) -> Result<BTreeMap<String, AttrValue>> {
    attrs.iter().map(|(name, attr)| Ok((name.clone(), attr_to_proto(attr)?))).collect()
}

fn attr_to_proto(attr: &Attr) -> Result<AttrValue> {
    let value = match attr {
        Attr::Bytes(bytes) => Value::S(bytes.clone()),
        Attr::Int(number) => Value::I(*number),
        Attr::Float(number) => Value::F(*number),
        Attr::Bool(flag) => Value::B(*flag),
        Attr::Type(dtype) => Value::Type(dtype.number()),
        Attr::Shape(shape) => Value::Shape(shape.into()),
        Attr::Tensor(constant) => Value::Tensor(constant.to_proto()?),
        Attr::Func(f) => Value::Func(NameAttrList { name: f.name.clone(), attr: attrs_to_proto(&f.attrs)? }),
        Attr::Other(proto) => return Ok((**proto).clone()),
        Attr::List(items) => {
            let mut list = ListValue::default();
            for item in items {
                match attr_to_proto(item)?.value {
                    Some(Value::S(bytes)) => list.s.push(bytes),
                    Some(Value::I(number)) => list.i.push(number),
                    Some(Value::F(number)) => list.f.push(number),
                    Some(Value::B(flag)) => list.b.push(flag),
                    Some(Value::Type(number)) => list.r#type.push(number),
                    Some(Value::Shape(shape)) => list.shape.push(shape),
                    Some(Value::Tensor(tensor)) => list.tensor.push(tensor),
                    Some(Value::Func(function)) => list.func.push(function),
                    _ => bail!("a list attribute cannot hold {item:?}"),
                }
            }
            Value::List(list)
        }
    };
    Ok(AttrValue { value: Some(value) })
}

impl From<&TensorShapeProto> for PartialShape {
    fn from(proto: &TensorShapeProto) -> Self {
        Self((!proto.unknown_rank).then(|| proto.dim.iter().map(|dim| usize::try_from(dim.size).ok()).collect()))
    }
}

impl From<&PartialShape> for TensorShapeProto {
    fn from(shape: &PartialShape) -> Self {
        let dim = |size: &Option<usize>| Dim { size: size.map_or(-1, |size| size as i64), ..Dim::default() };
        Self { dim: shape.0.iter().flatten().map(dim).collect(), unknown_rank: shape.0.is_none() }
    }
}
