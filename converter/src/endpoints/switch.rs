//! Finds the training switch. Not every boolean is one, and some are false in training.

use tensorferry_graph::{NodeId, Output, PartialShape};
use tensorferry_tensor::DType;

use crate::original::Original;

/// The switch of the `needed` nodes, and whether it is false in training. `cuts` are the placeholders that they read.
pub fn find(original: &Original, needed: &[NodeId], cuts: &[Output], given: &[Output]) -> Option<(Output, bool)> {
    let graph = original.graph;
    let merges = needed.iter().filter(|&&id| graph[id].op() == "Merge");
    let predicates = merges.filter_map(|&id| Some(behind(original, original.flow.choice(id)?.predicate).0));
    let is_flag = |value: &Output| {
        let node = &graph[value.node];
        let is_set = node.op().starts_with("Placeholder") || node.op().starts_with("Variable");
        let is_scalar = node.attr::<PartialShape>("shape").is_ok_and(|shape| shape.admits(&[]));
        is_set && is_scalar && graph.dtype(*value).is_ok_and(|dtype| dtype == DType::Bool) && !given.contains(value)
    };
    let mut candidates: Vec<Output> = cuts.iter().copied().chain(predicates).filter(is_flag).collect();
    candidates.sort_unstable();
    candidates.dedup();
    let by_name = |value: Output| {
        let name = graph[value.node].name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(&["train", "phase"]) { Some(true) } else { has(&["test", "infer"]).then_some(false) }
    };
    let shown = candidates.iter().find_map(|&value| Some((value, !means_training(original, value)?)));
    shown.or_else(|| candidates.iter().find_map(|&value| Some((value, !by_name(value)?))))
}

/// The boolean that a predicate is, and whether it is negated.
fn behind(original: &Original, predicate: Output) -> (Output, bool) {
    let source = original.flow.source(predicate);
    match (original.graph[source.node].op(), &original.graph[source.node].inputs[..]) {
        ("LogicalNot", &[inner]) => (original.flow.source(inner), true),
        _ => (source, false),
    }
}

/// Whether the branches that use batch statistics or drop values run when the flag is true.
/// `None` if it switches nothing of that kind.
pub fn means_training(original: &Original, flag: Output) -> Option<bool> {
    let merges = original.graph.nodes().filter(|(_, node)| node.op() == "Merge");
    merges.filter_map(|(id, _)| original.flow.choice(id)).find_map(|choice| {
        let (_, is_negated) = Some(behind(original, choice.predicate)).filter(|(source, _)| *source == flag)?;
        let [if_true, if_false] = [choice.if_true, choice.if_false].map(|branch| trains(original, branch));
        (if_true != if_false).then_some(if_true != is_negated)
    })
}

fn trains(original: &Original, branch: Output) -> bool {
    let graph = original.graph;
    // The branch's own nodes, and those that it reads directly.
    let inside = graph.post_order([branch.node], |id, node| {
        let is_inside = node.op().ends_with("Switch") || !original.flow.is_unconditional(id.into());
        node.inputs.iter().filter(|_| is_inside).map(|input| input.node).collect()
    });
    inside.into_iter().map(|id| &graph[id]).any(|node| match node.op() {
        "RandomUniform" | "RandomStandardNormal" => true,
        "Squeeze" => node.inputs.first().is_some_and(|moment| graph[moment.node].op() == "Mean"),
        op => op.starts_with("FusedBatchNorm") && node.attr("is_training").unwrap_or(false),
    })
}
