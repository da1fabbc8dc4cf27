//! A model's likely inputs, outputs and training switch, for users who do not know their names.

mod outputs;
mod switch;

use tensorferry_graph::{Graph, NodeId, Output, PartialShape};
use tensorferry_runtime::Model;
use tensorferry_tensor::DType;

use crate::original::Original;
pub(crate) use outputs::likely_outputs;
pub(crate) use switch::means_training;

/// Tensors by name, as the flags of `convert` take them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Endpoints {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// `None` also for a switch that is false in training, such as `is_test`: only detection can invert one.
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
        training: sources
            .switch
            .filter(|(_, is_inverted)| !is_inverted)
            .map(|(switch, _)| original.graph.tensor_name(switch)),
        dropout_settings: names(&sources.dropout_settings),
    }
}

/// Where values enter the part of the graph that some outputs need.
#[derive(Default)]
pub(crate) struct Sources {
    pub inputs: Vec<Output>,
    /// The training switch, and whether it is false in training.
    pub switch: Option<(Output, bool)>,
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
        let mut sources = Self { switch: switch::find(original, &needed, &cuts, given), ..Self::default() };
        for value in cuts {
            let shape = graph[value.node].optional_attr::<PartialShape>("shape").ok().flatten();
            let may_be_scalar = shape.is_some_and(|shape| shape.admits(&[]));
            match graph.dtype(value) {
                // Any other option keeps its default, or must be pinned.
                Ok(DType::Bool) if may_be_scalar => {}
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
