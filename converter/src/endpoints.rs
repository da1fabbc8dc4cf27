//! A model's likely inputs, outputs and training switch, for users who do not know their names.

use std::collections::{BTreeMap, HashSet};

use tensorferry_graph::{Graph, NodeId, Output, PartialShape};
use tensorferry_proto::{TensorInfo, tensor_info};
use tensorferry_runtime::Model;
use tensorferry_tensor::DType;

use crate::original::Original;

/// Tensors by name, as the flags of `convert` take them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Endpoints {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub training: Option<String>,
    /// Scalar placeholders that set a dropout rate. A conversion pins them so that nothing is dropped.
    pub dropout_settings: Vec<String>,
}

/// What `convert` takes when it is given no names.
pub fn endpoints(model: &Model) -> Endpoints {
    let original = Original::new(model);
    let outputs = likely_outputs(&original);
    let sources = Sources::of(&original, &outputs, &[]);
    let names = |values: &[Output]| values.iter().map(|&value| original.graph.tensor_name(value)).collect();
    Endpoints {
        inputs: names(&sources.inputs),
        outputs: names(&outputs),
        training: sources.switch.map(|switch| original.graph.tensor_name(switch)),
        dropout_settings: names(&sources.dropout_settings),
    }
}

/// Where values enter the part of the graph that some outputs need.
#[derive(Default)]
pub(crate) struct Sources {
    pub inputs: Vec<Output>,
    pub switch: Option<Output>,
    pub dropout_settings: Vec<Output>,
}

impl Sources {
    /// The tensors in `given` already have values.
    pub fn of(original: &Original, outputs: &[Output], given: &[Output]) -> Self {
        let graph = original.graph;
        let is_cut = |value: Output| given.contains(&value) || is_entry(graph, value.node);
        let needed =
            data_ancestors(graph, outputs.iter().filter(|&&output| !is_cut(output)).map(|output| output.node), is_cut);
        let mut cuts: Vec<Output> = needed.iter().flat_map(|&id| &graph[id].inputs).chain(outputs).copied().collect();
        cuts.retain(|&value| is_cut(value) && !given.contains(&value));
        cuts.sort_unstable();
        cuts.dedup();
        let mut sources = Self::default();
        for value in cuts {
            let shape = graph[value.node].optional_attr::<PartialShape>("shape").ok().flatten();
            let may_be_scalar = shape.is_some_and(|shape| shape.admits(&[]));
            match graph.dtype(value) {
                Ok(DType::Bool) if may_be_scalar && sources.switch.is_none() => sources.switch = Some(value),
                Ok(dtype) if dtype.is_float() && may_be_scalar && sets_dropout(original, value.node) => {
                    sources.dropout_settings.push(value);
                }
                _ => sources.inputs.push(value),
            }
        }
        // A placeholder with a default is an input only for want of another.
        let (optional, required): (Vec<_>, Vec<_>) =
            sources.inputs.iter().partition(|value| graph[value.node].op() == "PlaceholderWithDefault");
        let is_setting =
            |value: &Output| graph[value.node].attr::<PartialShape>("shape").is_ok_and(|shape| shape.admits(&[]));
        sources.inputs = required.into_iter().chain(optional.into_iter().filter(|value| !is_setting(value))).collect();
        sources
    }
}

fn data_ancestors(
    graph: &Graph,
    roots: impl IntoIterator<Item = NodeId>,
    is_cut: impl Fn(Output) -> bool,
) -> Vec<NodeId> {
    graph.post_order(roots, |_, node| {
        node.inputs.iter().filter(|&&input| !is_cut(input)).map(|input| input.node).collect()
    })
}

/// A placeholder, or the end of an input pipeline.
fn is_entry(graph: &Graph, id: NodeId) -> bool {
    ["Placeholder", "IteratorGetNext", "QueueDequeue"].iter().any(|start| graph[id].op().starts_with(start))
}

/// Whether the value is compared with, or added to, a uniform draw.
fn sets_dropout(original: &Original, id: NodeId) -> bool {
    const SCALAR_OPS: [&str; 8] = ["Sub", "Identity", "Switch", "Merge", "Enter", "Cast", "Minimum", "Maximum"];
    let graph = original.graph;
    let is_draw = |value: &Output| {
        let near = |depth: usize| (0..depth).try_fold(value.node, |id, _| Some(graph[id].inputs.first()?.node));
        (0..3).filter_map(near).any(|id| graph[id].op() == "RandomUniform")
    };
    let readers = |id, _: &_| {
        original.flow.consumers(id).iter().copied().filter(|&reader| SCALAR_OPS.contains(&graph[reader].op())).collect()
    };
    let derived = graph.post_order([id], readers);
    let mut meetings = derived.iter().flat_map(|&id| original.flow.consumers(id)).map(|&reader| &graph[reader]);
    meetings.any(|node| matches!(node.op(), "Add" | "AddV2" | "GreaterEqual") && node.inputs.iter().any(is_draw))
}

/// A signature's outputs if there is one, or else the last tensors before losses, metrics and training.
pub(crate) fn likely_outputs(original: &Original) -> Vec<Output> {
    signature_outputs(original).unwrap_or_else(|| last_predictions(original))
}

fn signature_outputs(original: &Original) -> Option<Vec<Output>> {
    let signatures = &original.model.files.meta_graph.signature_def;
    let preferred = ["predict", "serving_default", "default"].iter().find_map(|name| signatures.get(*name));
    let signature = preferred.or_else(|| Some(signatures.iter().find(|(name, _)| !name.starts_with("__"))?.1))?;
    let tensors = |infos: &BTreeMap<String, TensorInfo>| -> Vec<Output> {
        let find = |info: &TensorInfo| match &info.encoding {
            Some(tensor_info::Encoding::Name(name)) => original.graph.find_output(name).ok(),
            _ => None,
        };
        infos.values().filter_map(find).collect()
    };
    let mut outputs = tensors(&signature.outputs);
    let is_float = |output: &Output| original.graph.dtype(*output).is_ok_and(DType::is_float);
    // Class names and ids are derived from the scores, and are not a network's outputs.
    if outputs.iter().any(is_float) {
        outputs.retain(is_float);
    }
    (!outputs.is_empty()).then_some(outputs)
}

fn last_predictions(original: &Original) -> Vec<Output> {
    let graph = original.graph;
    let order = graph.needed(graph.nodes().map(|(id, _)| id), |_| false);
    let mut marks = vec![Marks::default(); graph.len()];
    // Twice, so that marks travel round a loop.
    for &id in order.iter().chain(&order) {
        marks[id.index()] = Marks::of(original, id, &marks);
    }
    let is_prediction = |id: NodeId| {
        let marks = marks[id.index()];
        let is_number = graph.dtype(id.into()).is_ok_and(|dtype| dtype.size().is_some());
        marks.has_data
            && marks.has_weights
            && !marks.is_past_model
            && is_number
            && original.flow.is_unconditional(id.into())
    };
    // Losses begin with steps that look like predictions, such as `-log(p)`. So a model ends at a layer's result,
    // or at what is plainly meant to be fetched: a tensor that nothing reads.
    let is_end =
        |id: NodeId| is_prediction(id) && (original.flow.consumers(id).is_empty() || ends_layer(original, id, &marks));
    let ends: Vec<NodeId> = graph.nodes().map(|(id, _)| id).filter(|&id| is_end(id)).collect();
    let read = ends.iter().flat_map(|&id| &graph[id].inputs).map(|input| input.node);
    let inner: HashSet<NodeId> = data_ancestors(graph, read, |_| false).into_iter().collect();
    ends.into_iter().filter(|id| !inner.contains(id)).map(Output::from).collect()
}

fn ends_layer(original: &Original, id: NodeId, marks: &[Marks]) -> bool {
    let node = &original.graph[id];
    let is_weight = |input: &Output| marks[input.node.index()].has_weights && !marks[input.node.index()].has_data;
    let follows_layer =
        || node.inputs.first().is_some_and(|input| original.graph[input.node].inputs.iter().any(is_weight));
    node.inputs.iter().any(is_weight) || (matches!(node.op(), "Softmax" | "Sigmoid" | "Tanh") && follows_layer())
}

/// What a node's value depends on.
#[derive(Clone, Copy, Default)]
struct Marks {
    has_data: bool,
    has_weights: bool,
    /// A loss, a metric, a gradient, a summary or an update.
    is_past_model: bool,
}

impl Marks {
    fn of(original: &Original, id: NodeId, all: &[Marks]) -> Self {
        const PAST_MODEL: [&str; 9] =
            ["Grad", "BackpropFilter", "CrossEntropy", "Summary", "Apply", "Assign", "InTopK", "Loss", "Scatter"];
        let node = &original.graph[id];
        if is_entry(original.graph, id) {
            return Self {
                has_data: original.graph.dtype(id.into()).is_ok_and(|dtype| dtype != DType::Bool),
                ..Self::default()
            };
        }
        let inputs = || node.inputs.iter().map(|input| all[input.node.index()]);
        let is_kernel = node.op() == "Const"
            && original.fact(id.into()).is_some_and(|fact| fact.dtype.is_float() && fact.rank() > Some(1));
        let measures = matches!(node.op(), "Shape" | "ShapeN" | "Size" | "Rank");
        let is_gradient = node.name.split('/').any(|scope| scope == "gradients" || scope.starts_with("gradients_"));
        let is_marked = PAST_MODEL.iter().any(|word| node.op().contains(word)) && !node.op().starts_with("TensorArray");
        Self {
            has_data: !measures && inputs().any(|marks| marks.has_data),
            has_weights: !measures && (original.is_weight(id) || is_kernel || inputs().any(|marks| marks.has_weights)),
            is_past_model: is_gradient
                || (is_marked && node.op() != "StopGradient")
                || inputs().any(|marks| marks.is_past_model)
                || is_score(original, id, all),
        }
    }
}

/// A prediction compared with labels, or reduced over the batch to a number.
fn is_score(original: &Original, id: NodeId, all: &[Marks]) -> bool {
    let node = &original.graph[id];
    match node.op() {
        "Equal" | "NotEqual" => {
            node.inputs.iter().any(|input| all[input.node.index()].has_weights && all[input.node.index()].has_data)
        }
        "Mean" | "Sum"
            if original.flow.is_unconditional(id.into())
                && all[node.inputs.first().map_or(0, |x| x.node.index())].has_data =>
        {
            let over_all = node.inputs.get(1).is_some_and(|axes| original.graph[axes.node].op() == "Range");
            over_all || original.fact(id.into()).is_some_and(|fact| fact.rank() == Some(0))
        }
        _ => false,
    }
}
