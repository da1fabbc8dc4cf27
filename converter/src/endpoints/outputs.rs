//! Guesses a model's outputs. Names help here, as nothing but the guess depends on them.

use std::collections::{BTreeMap, HashSet};

use tensorferry_graph::{NodeId, Output};
use tensorferry_proto::{TensorInfo, tensor_info};
use tensorferry_tensor::DType;

use super::{data_ancestors, is_entry};
use crate::original::Original;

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
    let marks = mark(original, &order);
    let is_prediction = |id: NodeId| marks[id.index()].is_prediction();
    // What only updates moving statistics, or only feeds the gradients, leads nowhere.
    let mut leads_out = vec![false; graph.len()];
    for &id in order.iter().rev().chain(order.iter().rev()).filter(|&&id| is_prediction(id)) {
        let readers = original.flow.consumers(id);
        let is_way_out = |reader: &NodeId| leads_out[reader.index()] || marks[reader.index()].stage == Stage::Score;
        let is_fetched = readers.is_empty() && original.flow.is_unconditional(id.into()) && graph[id].op() != "Exit";
        leads_out[id.index()] = is_fetched || readers.iter().any(is_way_out);
    }
    let is_last = |&id: &NodeId| {
        let is_number = graph.dtype(id.into()).is_ok_and(|dtype| dtype.size().is_some());
        let goes_on = original.flow.consumers(id).iter().any(|reader| leads_out[reader.index()]);
        leads_out[id.index()] && is_number && !goes_on && original.flow.is_unconditional(id.into())
    };
    let mut ends: Vec<NodeId> =
        order.iter().copied().filter(is_last).map(|id| before_loss(original, id, &marks)).collect();
    ends.sort_unstable();
    ends.dedup();
    let read = ends.iter().flat_map(|&id| &graph[id].inputs).map(|input| input.node);
    let inner: HashSet<NodeId> = data_ancestors(graph, read, |_| false).into_iter().collect();
    ends.into_iter().filter(|id| !inner.contains(id)).map(Output::from).collect()
}

/// A loss begins with steps that look like predictions, such as `-log(clip(p))`.
fn before_loss(original: &Original, mut id: NodeId, marks: &[Marks]) -> NodeId {
    let graph = original.graph;
    let mut is_in_logarithm = false;
    while !original.flow.consumers(id).is_empty() {
        let node = &graph[id];
        is_in_logarithm |= node.op() == "Log";
        let is_prelude = match node.op() {
            "Log" | "Neg" | "Softplus" | "LogSoftmax" | "Square" | "Abs" => true,
            "Add" | "AddV2" | "Sub" | "Maximum" | "Minimum" => is_in_logarithm,
            _ => false,
        };
        let mut weighted = node.inputs.iter().filter(|input| marks[input.node.index()].has_weights);
        match (weighted.next(), weighted.next()) {
            (Some(only), None) if is_prelude && only.index == 0 => id = only.node,
            _ => break,
        }
    }
    id
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Model,
    /// A loss, a metric, or a choice of the best class.
    Score,
    /// A gradient, a summary or an update.
    Aside,
}

/// What a node's value depends on.
#[derive(Clone, Copy, Default)]
struct Marks {
    has_data: bool,
    has_weights: bool,
    /// An input that no layer reads.
    has_labels: bool,
    stage: Stage,
}

impl Marks {
    fn is_prediction(self) -> bool {
        self.has_data && self.has_weights && self.stage == Stage::Model
    }
}

fn mark(original: &Original, order: &[NodeId]) -> Vec<Marks> {
    let graph = original.graph;
    let mut marks = vec![Marks::default(); graph.len()];
    let mut labels: HashSet<Output> = HashSet::new();
    // The first round finds the layers, and so the labels. The others carry that on, and round loops.
    for round in 0..3 {
        order.iter().for_each(|&id| marks[id.index()] = marks_of(original, id, &marks, &labels));
        if round == 0 {
            let is_weight =
                |input: &Output| marks[input.node.index()].has_weights && !marks[input.node.index()].has_data;
            let is_layer = |id: &&NodeId| marks[id.index()].is_prediction() && graph[**id].inputs.iter().any(is_weight);
            let before_layers = data_ancestors(graph, order.iter().filter(is_layer).copied(), |_| false);
            let features: HashSet<&Output> = before_layers.iter().flat_map(|&id| &graph[id].inputs).collect();
            let read = graph.nodes().flat_map(|(_, node)| &node.inputs);
            labels = read
                .filter(|&input| {
                    marks[input.node.index()].has_data && is_entry(graph, input.node) && !features.contains(input)
                })
                .copied()
                .collect();
        }
    }
    marks
}

fn marks_of(original: &Original, id: NodeId, all: &[Marks], labels: &HashSet<Output>) -> Marks {
    let (graph, node) = (original.graph, &original.graph[id]);
    if is_entry(graph, id) {
        let is_setting =
            graph.dtype(id.into()).is_ok_and(|dtype| dtype == DType::Bool) || super::sets_dropout(original, id);
        return Marks { has_data: !is_setting, ..Marks::default() };
    }
    let inputs = || node.inputs.iter().map(|input| all[input.node.index()]);
    let is_kernel = node.op() == "Const"
        && original.fact(id.into()).is_some_and(|fact| fact.dtype.is_float() && fact.rank() > Some(1));
    let measures = matches!(node.op(), "Shape" | "ShapeN" | "Size" | "Rank" | "ZerosLike" | "OnesLike");
    let mut marks = Marks {
        has_data: !measures && inputs().any(|marks| marks.has_data),
        has_weights: !measures && (original.is_weight(id) || is_kernel || inputs().any(|marks| marks.has_weights)),
        has_labels: !measures
            && node.inputs.iter().any(|input| labels.contains(input) || all[input.node.index()].has_labels),
        stage: inputs().map(|marks| marks.stage).max().unwrap_or_default(),
    };
    let has_word = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
    // A branch's Switch is named after its first reader, but serves all of them.
    let scope = node.name.rsplit_once('/').filter(|_| !node.op().ends_with("Switch")).map_or("", |(scope, _)| scope);
    let reads_statistics =
        node.inputs.iter().any(|input| input.index > 0 && graph[input.node].op().starts_with("FusedBatchNorm"));
    let is_aside = has_word(node.op(), &["Grad", "BackpropFilter", "Summary", "Apply", "Assign", "Scatter"])
        && !has_word(node.op(), &["TensorArray", "StopGradient"]);
    // An input that is added at the end is a residual, not a label.
    let meets_labels =
        marks.has_labels && marks.has_weights && !matches!(node.op(), "Add" | "AddV2" | "ConcatV2" | "Identity");
    if is_aside
        || reads_statistics
        || scope.split('/').any(|part| part.starts_with("gradients") || part.starts_with("AssignMovingAvg"))
    {
        marks.stage = Stage::Aside;
    } else if marks.is_prediction()
        && (meets_labels || has_word(scope, &["logistic_loss", "cross_entropy"]) || is_score(original, id))
    {
        marks.stage = Stage::Score;
    }
    marks
}

/// A prediction compared with labels, turned into a class, or reduced over the batch to a number.
fn is_score(original: &Original, id: NodeId) -> bool {
    let node = &original.graph[id];
    match node.op() {
        "Equal" | "NotEqual" | "ArgMax" | "InTopK" | "InTopKV2" | "L2Loss" | "CTCLoss" => true,
        "Mean" | "Sum" if original.flow.is_unconditional(id.into()) => {
            let over_all = node.inputs.get(1).is_some_and(|axes| original.graph[axes.node].op() == "Range");
            over_all || original.fact(id.into()).is_some_and(|fact| fact.rank() == Some(0))
        }
        op => op.contains("CrossEntropy"),
    }
}
