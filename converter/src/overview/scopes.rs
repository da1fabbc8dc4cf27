//! A graph seen from one scope: each scope directly inside it is one box.

use std::collections::{BTreeSet, HashMap};

use tensorferry_graph::{Graph, NodeId};

use super::parameters;

/// A node, or a scope with all its nodes.
pub(super) struct Group<'a> {
    /// From the root; that of a scope has no slash at its end.
    pub path: &'a str,
    /// Each after its inputs.
    pub nodes: Vec<NodeId>,
    pub parameters: u64,
    /// Whether it holds only weights and settings, and so has no place in the flow of data.
    is_static: bool,
}

pub(super) struct View<'a> {
    /// With its slash; empty for the root.
    pub scope: &'a str,
    /// In the order in which data reaches them.
    pub groups: Vec<Group<'a>>,
    pub edges: BTreeSet<(usize, usize)>,
}

/// For each node, whether it is a variable, a constant, or only a read of one. `order` has each after its inputs.
pub(super) fn static_nodes(graph: &Graph, order: &[NodeId]) -> Vec<bool> {
    let mut is_static = vec![false; graph.len()];
    for &id in order {
        is_static[id.index()] = match graph[id].op() {
            "Const" | "Variable" | "VariableV2" | "VarHandleOp" => true,
            "Identity" | "ReadVariableOp" | "Enter" => {
                graph[id].inputs.iter().all(|input| is_static[input.node.index()])
            }
            _ => false,
        };
    }
    is_static
}

impl<'a> View<'a> {
    /// `nodes` are those whose names start with `scope`, and the one named like the scope itself.
    pub fn new(graph: &'a Graph, scope: &'a str, nodes: &[NodeId], is_static: &[bool]) -> Self {
        let (mut groups, mut by_path, mut group_of) = (Vec::<Group>::new(), HashMap::new(), HashMap::new());
        // Data flow decides the order, so weights come last: one shared by two scopes must not order them.
        for wanted in [false, true] {
            for &id in nodes.iter().filter(|id| is_static[id.index()] == wanted) {
                let name = graph[id].name.as_str();
                let end =
                    name.strip_prefix(scope).and_then(|rest| rest.find('/')).map_or(name.len(), |at| scope.len() + at);
                let at = *by_path.entry(&name[..end]).or_insert(groups.len());
                if at == groups.len() {
                    groups.push(Group { path: &name[..end], nodes: Vec::new(), parameters: 0, is_static: wanted });
                }
                groups[at].nodes.push(id);
                groups[at].parameters = groups[at].parameters.saturating_add(parameters(&graph[id]));
                group_of.insert(id, at);
            }
        }
        let mut edges = BTreeSet::new();
        for &id in nodes {
            for input in &graph[id].inputs {
                if let Some(&source) = group_of.get(&input.node)
                    && source != group_of[&id]
                    && (!is_static[input.node.index()] || groups[source].is_static)
                {
                    edges.insert((source, group_of[&id]));
                }
            }
        }
        Self { scope, groups, edges }.without_settings()
    }

    /// Leaves out the constants that hold no weights, such as axes, and moves the weights before their users.
    fn without_settings(self) -> Self {
        let mut kept: Vec<_> =
            self.groups.into_iter().enumerate().filter(|(_, group)| !group.is_static || group.parameters > 0).collect();
        kept.sort_by_key(|(_, group)| !group.is_static);
        let moved: HashMap<usize, usize> = kept.iter().enumerate().map(|(new, (old, _))| (*old, new)).collect();
        let edges = self.edges.iter().filter_map(|(from, to)| Some((*moved.get(from)?, *moved.get(to)?))).collect();
        Self { scope: self.scope, groups: kept.into_iter().map(|(_, group)| group).collect(), edges }
    }
}

impl<'a> Group<'a> {
    /// The group's path with a slash, if some node lies inside it.
    pub fn scope(&self, graph: &'a Graph) -> Option<&'a str> {
        let names = self.nodes.iter().map(|&id| graph[id].name.as_str());
        names.filter(|_| self.nodes.len() > 1 && !self.is_static).find_map(|name| name.get(..self.path.len() + 1))
    }
}
