//! Finding all ops that a job needs and the registry lacks, before any work.

use std::collections::{BTreeMap, HashSet};

use tensorferry_graph::{Graph, Library, Node, NodeId};
use tensorferry_ops::Registry;
use tensorferry_tensor::{Error, error};

use crate::functions::{named_functions, side_effects};

/// An op type that cannot run, and where it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    pub op: String,
    /// The names of its nodes. One inside a function is `function/node`.
    pub nodes: Vec<String>,
    /// The first of the nodes asked about that is this op, or that calls a function which uses it.
    pub reached_from: NodeId,
}

impl Unsupported {
    /// One error that lists them all; `None` if there are none.
    pub fn into_error(ops: &[Unsupported]) -> Option<Error> {
        let describe = |op: &Unsupported| match op.nodes.len() {
            1 => format!("{} (node '{}')", op.op, op.nodes[0]),
            count => format!("{} (node '{}' and {} more)", op.op, op.nodes[0], count - 1),
        };
        let list = ops.iter().map(describe).collect::<Vec<_>>().join(", ");
        let mut error = match ops.len() {
            0 => return None,
            1 => error!(Unimplemented, "the job needs an unsupported op: {list}"),
            count => error!(Unimplemented, "the job needs {count} unsupported ops: {list}"),
        };
        if ops.iter().any(|op| op.op.contains("PyFunc")) {
            error = error.hint(
                "a PyFunc calls a Python function, which a saved graph does not contain: do that part in your own code",
            );
        }
        Some(error.hint("fetch a tensor before these nodes, or feed one after them"))
    }
}

/// The unsupported ops among `nodes` and in the functions that they use, sorted by op type.
/// [`Graph::needed`] gives the nodes of a job.
pub fn unsupported_ops(graph: &Graph, registry: &Registry, nodes: &[NodeId]) -> Vec<Unsupported> {
    unsupported_in(graph, &graph.library, registry, nodes)
}

pub(crate) fn unsupported_in(
    graph: &Graph,
    library: &Library,
    registry: &Registry,
    nodes: &[NodeId],
) -> Vec<Unsupported> {
    let mut found = BTreeMap::<String, Unsupported>::new();
    let mut seen = HashSet::new();
    for &reached_from in nodes {
        let mut visit = |scope: &str, node: &Node| {
            if !registry.contains(node.op()) && !library.contains(node.op()) {
                let new = || Unsupported { op: node.op().into(), nodes: Vec::new(), reached_from };
                found.entry(node.op().into()).or_insert_with(new).nodes.push(format!("{scope}{}", node.name));
            }
            named_functions(library, node)
        };
        let mut pending = visit("", &graph[reached_from]);
        while let Some(function) = pending.pop() {
            // A function that cannot be read fails with its own message when it is called.
            if seen.insert(function.name.clone())
                && let Ok(body) = library.instantiate(&function)
            {
                let roots = body.results.iter().map(|result| result.node).chain(side_effects(&body, registry));
                let scope = format!("{}/", body.name);
                for id in body.graph.needed(roots, |_| false) {
                    pending.extend(visit(&scope, &body.graph[id]));
                }
            }
        }
    }
    found.into_values().collect()
}
