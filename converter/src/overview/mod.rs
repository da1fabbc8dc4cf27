//! What a model is, at a glance: its ends, signatures, variables and unsupported ops, and pictures of it.

mod drawing;
mod layout;
mod scopes;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use drawing::{html, svg};
use serde::Serialize;
use tensorferry_formats::tfrecord::{Compression, RecordWriter};
use tensorferry_graph::{Attr, Graph, Node, NodeId, Output, PartialShape};
use tensorferry_ops::Facts;
use tensorferry_proto::collection_def::Kind;
use tensorferry_proto::tensor_info::Encoding;
use tensorferry_proto::{Event, Message, MetaGraphDef, SignatureDef, TensorInfo, VariableDef, attr_value, event::What};
use tensorferry_runtime::{Model, SavedVariable, unsupported_ops};
use tensorferry_tensor::{DType, Result};

use crate::checkpoint::is_optimizer_state;

/// A constant above this many bytes is left out of the graph that TensorBoard gets, as TensorBoard itself would do.
const MAX_EVENT_CONSTANT: usize = 1024;

/// The tensors between which a model is looked at.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ends {
    pub inputs: Vec<Output>,
    pub outputs: Vec<Output>,
    pub training: Option<Output>,
    pub dropout_settings: Vec<Output>,
}

impl Ends {
    /// The ends that `convert` takes when it is given no names.
    pub fn likely(model: &Model) -> Self {
        let named = crate::endpoints(model);
        let tensors =
            |names: &[String]| names.iter().filter_map(|name| model.graph.find_output(name).ok()).collect::<Vec<_>>();
        Self {
            inputs: tensors(&named.inputs),
            outputs: tensors(&named.outputs),
            training: tensors(named.training.as_slice()).pop(),
            dropout_settings: tensors(&named.dropout_settings),
        }
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Overview {
    pub kind: String,
    pub graph_file: String,
    /// The version that saved it, if the file says.
    pub tensorflow_version: Option<String>,
    pub tags: Vec<String>,
    /// The tags of every graph in a SavedModel.
    pub tag_sets: Vec<Vec<String>>,
    pub checkpoint: Option<String>,
    pub nodes: usize,
    pub functions: usize,
    /// How many nodes there are of each op type.
    pub ops: BTreeMap<String, usize>,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    /// The boolean that switches between training and inference.
    pub training: Option<String>,
    /// Scalar placeholders that set a dropout rate.
    pub dropout_settings: Vec<String>,
    pub signatures: BTreeMap<String, Signature>,
    pub variables: Vec<VariableSpec>,
    /// The values in floating-point constants that the outputs need, which is where a frozen graph has its weights.
    pub constant_values: u64,
    pub unsupported_ops: Vec<UnsupportedOp>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TensorSpec {
    pub name: String,
    pub dtype: Option<&'static str>,
    /// `None` for an unknown rank, and inside for an unknown size.
    pub shape: Option<Vec<Option<usize>>>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Signature {
    pub method: String,
    pub inputs: BTreeMap<String, TensorSpec>,
    pub outputs: BTreeMap<String, TensorSpec>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct VariableSpec {
    #[serde(flatten)]
    pub tensor: TensorSpec,
    /// Its key in a checkpoint.
    pub key: String,
    pub parameters: u64,
    /// `None` if the file does not say.
    pub trainable: Option<bool>,
    pub optimizer_state: bool,
    /// Why the checkpoint cannot restore it.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct UnsupportedOp {
    pub op: String,
    pub nodes: Vec<String>,
    /// Whether the likely outputs need it.
    pub needed: bool,
}

impl Overview {
    /// Reads no tensor of the checkpoint.
    pub fn of(model: &Model, ends: &Ends) -> Self {
        let (graph, files) = (&*model.graph, &model.files);
        let info = files.meta_graph.meta_info_def.clone().unwrap_or_default();
        let needed = needed_by(graph, ends);
        let facts = infer(graph, ends.inputs.iter().chain(&ends.outputs).copied());
        let spec = |&tensor: &Output| TensorSpec {
            name: graph.tensor_name(tensor),
            dtype: graph.dtype(tensor).ok().map(DType::name),
            shape: known_shape(graph, &facts, tensor).0,
        };
        let mut ops = BTreeMap::new();
        graph.nodes().for_each(|(_, node)| *ops.entry(node.op().to_owned()).or_default() += 1);
        let signatures = files.meta_graph.signature_def.iter().filter(|(key, _)| !key.starts_with("__"));
        let trainable = trainable_variables(&files.meta_graph);
        let constants = needed.iter().map(|&id| &graph[id]).filter(|node| node.op() == "Const");
        Self {
            kind: files.kind.to_string(),
            graph_file: files.graph_file.display().to_string(),
            tensorflow_version: Some(info.tensorflow_version).filter(|version| !version.is_empty()),
            tags: info.tags,
            tag_sets: files.tag_sets.clone(),
            checkpoint: files.checkpoint.as_ref().map(|checkpoint| checkpoint.prefix().display().to_string()),
            nodes: graph.len(),
            functions: graph.library.proto().function.len(),
            ops,
            inputs: ends.inputs.iter().map(spec).collect(),
            outputs: ends.outputs.iter().map(spec).collect(),
            training: ends.training.map(|switch| graph.tensor_name(switch)),
            dropout_settings: ends.dropout_settings.iter().map(|&setting| graph.tensor_name(setting)).collect(),
            signatures: signatures.map(|(key, def)| (key.clone(), signature(def))).collect(),
            variables: model.saved_variables().iter().map(|saved| variable(model, saved, trainable.as_ref())).collect(),
            constant_values: constants.map(parameters).fold(0, u64::saturating_add),
            unsupported_ops: unsupported(graph, &needed),
        }
    }
}

/// The nodes between the ends, each after its inputs; the whole graph if no output is known.
fn needed_by(graph: &Graph, ends: &Ends) -> Vec<NodeId> {
    if ends.outputs.is_empty() {
        return graph.needed(graph.nodes().map(|(id, _)| id), |_| false);
    }
    let is_input: HashSet<Output> = ends.inputs.iter().copied().collect();
    let placeholder = |tensor: Output| graph[tensor.node].op().starts_with("Placeholder");
    graph.needed(ends.outputs.iter().map(|output| output.node), |tensor| {
        is_input.contains(&tensor) && !placeholder(tensor)
    })
}

fn infer(graph: &Graph, tensors: impl Iterator<Item = Output>) -> Facts {
    let order = graph.needed(tensors.map(|tensor| tensor.node), |_| false);
    Facts::infer(graph, &tensorferry_ops::builtin(), &order, HashMap::new())
}

fn known_shape(graph: &Graph, facts: &Facts, tensor: Output) -> PartialShape {
    let recorded = graph[tensor.node].attr::<Vec<PartialShape>>("_output_shapes").ok();
    let recorded = recorded.and_then(|shapes| shapes.into_iter().nth(tensor.index)).filter(|shape| shape.0.is_some());
    recorded.or_else(|| facts.get(tensor).map(|fact| fact.partial_shape())).unwrap_or(PartialShape::UNKNOWN)
}

/// The shape of a tensor as the file records it, or else as far as it can be inferred.
pub(crate) fn shape_of(graph: &Graph, tensor: Output) -> PartialShape {
    known_shape(graph, &infer(graph, [tensor].into_iter()), tensor)
}

/// The tensor names of the trainable variables, if the file lists them.
pub(crate) fn trainable_variables(meta_graph: &MetaGraphDef) -> Option<HashSet<String>> {
    let Kind::BytesList(list) = meta_graph.collection_def.get("trainable_variables")?.kind.as_ref()? else {
        return None;
    };
    Some(
        list.value
            .iter()
            .filter_map(|bytes| VariableDef::decode(bytes.clone()).ok())
            .map(|def| def.variable_name)
            .collect(),
    )
}

/// The count of weights that a node holds: a variable's elements, or those of a constant that is not a mere setting.
fn parameters(node: &Node) -> u64 {
    let shape = match (node.op(), node.raw_attr("value")) {
        ("Variable" | "VariableV2" | "VarHandleOp", _) => node.attr::<PartialShape>("shape").ok(),
        ("Const", Some(Attr::Tensor(constant)))
            if node.attr::<DType>("dtype").is_ok_and(|dtype| dtype.is_float() || dtype.is_quantized()) =>
        {
            Some(constant.shape()).filter(|shape| shape.dims() != Some(&[]))
        }
        _ => None,
    };
    shape.and_then(|shape| shape.known()).map_or(0, |shape| shape.elements() as u64)
}

fn signature(def: &SignatureDef) -> Signature {
    let spec = |info: &TensorInfo| TensorSpec {
        name: match &info.encoding {
            Some(Encoding::Name(name)) => name.clone(),
            Some(Encoding::CooSparse(sparse)) => format!("{} (sparse)", sparse.values_tensor_name),
            _ => "(composite)".into(),
        },
        dtype: DType::from_number(info.dtype).map(DType::name),
        shape: info.tensor_shape.as_ref().and_then(|shape| PartialShape::from(shape).0),
    };
    let specs =
        |infos: &BTreeMap<String, TensorInfo>| infos.iter().map(|(key, info)| (key.clone(), spec(info))).collect();
    Signature { method: def.method_name.clone(), inputs: specs(&def.inputs), outputs: specs(&def.outputs) }
}

fn variable(model: &Model, saved: &SavedVariable, trainable: Option<&HashSet<String>>) -> VariableSpec {
    let name = &model.graph[saved.node].name;
    let whole = saved.slice.as_ref().map_or(saved.shape.clone(), |(whole, _)| whole.into());
    let checkpoint = model.files.checkpoint.as_ref();
    let problem = checkpoint.and_then(|checkpoint| match checkpoint.entry(&saved.key) {
        None => saved.in_saver.then(|| "the checkpoint lacks it".into()),
        Some(entry) => {
            let fits = entry.dtype() == saved.dtype && whole.admits(entry.shape());
            (!fits).then(|| format!("the checkpoint has {} {}", entry.dtype(), entry.shape()))
        }
    });
    VariableSpec {
        tensor: TensorSpec { name: name.clone(), dtype: Some(saved.dtype.name()), shape: saved.shape.0.clone() },
        key: saved.key.clone(),
        parameters: saved.shape.known().map_or(0, |shape| shape.elements() as u64),
        trainable: trainable.map(|names| names.contains(&format!("{name}:0"))),
        optimizer_state: is_optimizer_state(name) || is_optimizer_state(&saved.key),
        problem,
    }
}

fn unsupported(graph: &Graph, needed: &[NodeId]) -> Vec<UnsupportedOp> {
    let (registry, all) = (tensorferry_ops::builtin(), Vec::from_iter(graph.nodes().map(|(id, _)| id)));
    let needed: HashSet<String> = unsupported_ops(graph, &registry, needed).into_iter().map(|found| found.op).collect();
    let found = unsupported_ops(graph, &registry, &all).into_iter();
    found.map(|found| UnsupportedOp { needed: needed.contains(&found.op), op: found.op, nodes: found.nodes }).collect()
}

/// The content of an event file from which TensorBoard shows the graph. `wall_time` is in seconds since 1970.
pub fn event_file(model: &Model, wall_time: f64) -> Result<Vec<u8>> {
    let mut graph = model.files.graph_def().clone();
    for attr in graph.node.iter_mut().flat_map(|node| node.attr.values_mut()) {
        if let Some(attr_value::Value::Tensor(tensor)) = &mut attr.value
            && tensor.encoded_len() > MAX_EVENT_CONSTANT
        {
            let (dtype, tensor_shape) = (tensor.dtype, tensor.tensor_shape.take());
            *tensor = tensorferry_proto::TensorProto { dtype, tensor_shape, ..Default::default() };
        }
    }
    let mut writer = RecordWriter::new(Vec::new(), Compression::None);
    for what in [What::FileVersion("brain.Event:2".into()), What::GraphDef(graph.encode_to_vec().into())] {
        writer.write(&Event { wall_time, what: Some(what), ..Default::default() }.encode_to_vec())?;
    }
    writer.finish()
}
