//! A graph: nodes by position and by name, and walks over them. No walk recurses, so depth is no limit.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use tensorferry_proto::VersionDef;
use tensorferry_tensor::{DType, Error, Result, ensure, error};

use crate::{Library, Node, NodeId, Output};

/// A node must not be renamed in place: look-ups by name would not follow.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    by_name: HashMap<String, NodeId>,
    /// The last suffix given to each name by [`Graph::add_renamed`].
    suffixes: HashMap<String, usize>,
    /// Empty in a function's body, which uses the library of the graph that calls it.
    pub library: Arc<Library>,
    pub versions: Option<VersionDef>,
}

/// `"a/b:1"` is `("a/b", 1)`; without a suffix the index is 0.
pub fn split_tensor_name(name: &str) -> (&str, usize) {
    name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}

/// Up to three of `names` that resemble `wanted`, best first.
pub fn nearest_names<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let score = |name: &str| {
        let is_suffix = name.strip_suffix(wanted).is_some_and(|scope| scope.ends_with('/'));
        strsim::normalized_levenshtein(wanted, name).max(if is_suffix { 0.9 } else { 0.0 })
    };
    let mut scored: Vec<_> = names.into_iter().map(|name| (score(name), name)).filter(|pair| pair.0 >= 0.5).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

impl Graph {
    /// An empty graph with the same function library and version.
    pub fn empty_like(&self) -> Self {
        Self { library: self.library.clone(), versions: self.versions.clone(), ..Self::default() }
    }

    pub fn add(&mut self, node: Node) -> Result<NodeId> {
        ensure!(!self.by_name.contains_key(&node.name), "two nodes are named '{}'", node.name);
        Ok(self.add_renamed(node))
    }

    /// Adds the node, with `_1`, `_2`... appended to its name if that is taken.
    pub fn add_renamed(&mut self, mut node: Node) -> NodeId {
        let wanted = node.name.clone();
        while self.by_name.contains_key(&node.name) {
            let suffix = self.suffixes.entry(wanted.clone()).or_default();
            *suffix += 1;
            node.name = format!("{wanted}_{suffix}");
        }
        let id = NodeId::new(self.nodes.len());
        self.by_name.insert(node.name.clone(), id);
        self.nodes.push(node);
        id
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + Clone {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId::new(index), node))
    }

    pub fn get(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// The node of a name that a user gave, with or without `:N`.
    pub fn find_node(&self, name: &str) -> Result<NodeId> {
        self.get(name).or_else(|| self.get(split_tensor_name(name).0)).ok_or_else(|| self.no_such_node(name))
    }

    /// The tensor of a name that a user gave. Without `:N` it is the first output.
    pub fn find_output(&self, name: &str) -> Result<Output> {
        let (node, index) = split_tensor_name(name);
        let id = self.get(node).ok_or_else(|| self.no_such_node(node))?;
        if let Ok(ports) = self[id].output_ports() {
            ensure!(index < ports.len(), "there is no tensor '{name}': {} has {} outputs", self[id], ports.len());
        }
        Ok(id.output(index))
    }

    fn no_such_node(&self, name: &str) -> Error {
        let error = error!(NotFound, "the graph has no node named '{name}'");
        match nearest_names(name, self.nodes.iter().map(|node| node.name.as_str())) {
            nearest if nearest.is_empty() => error,
            nearest => error.hint(format!("the nearest names are '{}'", nearest.join("', '"))),
        }
    }

    /// `name:index`.
    pub fn tensor_name(&self, output: Output) -> String {
        format!("{}:{}", self[output.node].name, output.index)
    }

    pub fn dtype(&self, output: Output) -> Result<DType> {
        let node = &self[output.node];
        let port = node.output_ports()?.get(output.index).copied();
        Ok(port.ok_or_else(|| error!("{node} has no output {}", output.index))?.dtype)
    }

    /// Checks the count and dtypes of a node's inputs against its signature. Kernels rely on it.
    /// An input that comes from an op without a signature is taken on trust.
    pub fn check_inputs(&self, id: NodeId) -> Result<()> {
        let node = &self[id];
        let ports = node.input_ports()?;
        ensure!(ports.len() == node.inputs.len(), "it needs {} inputs, but has {}", ports.len(), node.inputs.len());
        for (port, &input) in ports.iter().zip(&node.inputs).filter(|(_, input)| self[input.node].def().is_ok()) {
            let dtype = self.dtype(input)?;
            ensure!(dtype == port.dtype, "input '{}' is {dtype}, but must be {}", self.tensor_name(input), port.dtype);
        }
        Ok(())
    }

    /// The nodes that `roots` need through data and control edges, each after those that it needs.
    /// Tensors for which `is_fed` holds are not followed. See [`Graph::post_order`] for cycles.
    pub fn needed(&self, roots: impl IntoIterator<Item = NodeId>, is_fed: impl Fn(Output) -> bool) -> Vec<NodeId> {
        self.post_order(roots, |_, node| {
            let data = node.inputs.iter().filter(|&&input| !is_fed(input)).map(|input| input.node);
            data.chain(node.control.iter().copied()).collect()
        })
    }

    /// The nodes reachable from `roots` along `edges`, each after those that it reaches. A cycle is cut at the
    /// edge that leaves a `NextIteration` node if it has one, and anywhere otherwise.
    pub fn post_order(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        edges: impl Fn(NodeId, &Node) -> Vec<NodeId>,
    ) -> Vec<NodeId> {
        let mut seen = vec![false; self.len()];
        let mut order = Vec::new();
        let mut roots: std::collections::VecDeque<_> = roots.into_iter().collect();
        let mut stack: Vec<(NodeId, std::vec::IntoIter<NodeId>)> = Vec::new();
        loop {
            let next = match stack.last_mut() {
                Some((id, pending)) => match pending.next() {
                    Some(next) if self[next].op().ends_with("NextIteration") => {
                        roots.push_back(next);
                        continue;
                    }
                    Some(next) => next,
                    None => {
                        order.push(*id);
                        stack.pop();
                        continue;
                    }
                },
                None => match roots.pop_front() {
                    Some(root) => root,
                    None => return order,
                },
            };
            if !std::mem::replace(&mut seen[next.index()], true) {
                stack.push((next, edges(next, &self[next]).into_iter()));
            }
        }
    }

    /// For each node, the nodes that read one of its outputs, once per edge.
    pub fn consumers(&self) -> Vec<Vec<NodeId>> {
        let mut consumers = vec![Vec::new(); self.len()];
        for (id, node) in self.nodes() {
            node.inputs.iter().for_each(|input| consumers[input.node.index()].push(id));
        }
        consumers
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl IndexMut<NodeId> for Graph {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }
}
