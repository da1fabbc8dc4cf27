//! Where each variable is in a checkpoint. Keys need not be node names, so this follows the saver's restore ops.

use std::collections::{BTreeMap, HashMap, HashSet};

use tensorferry_formats::{Checkpoint, ModelFiles, Slice};
use tensorferry_graph::{FuncRef, Graph, Library, Node, NodeId, Output, PartialShape, split_tensor_name};
use tensorferry_proto::{Message, VariableDef, collection_def};
use tensorferry_tensor::{ByteString, DType, Shape, Tensor};

use crate::session::is_variable;

/// More calls than a real restore function makes, its callees' included.
const MAX_CALLS: usize = 256;
const MAX_CALL_DEPTH: usize = 16;

/// A variable node and its place in a checkpoint.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SavedVariable {
    pub node: NodeId,
    pub key: String,
    /// For one part of a partitioned variable: the shape of the whole, and the part.
    pub slice: Option<(Shape, Slice)>,
    pub dtype: DType,
    /// The shape that the graph declares.
    pub shape: PartialShape,
    /// Whether the graph's saver restores it. Otherwise the key is the variable's own name.
    pub in_saver: bool,
    /// Whether the saver takes any shape with as many elements.
    pub(crate) reshapes: bool,
}

/// One tensor, or slice of one, in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub key: String,
    pub slice: Option<(Shape, Slice)>,
}

/// State that a node of the saver computes from the checkpoint, such as a table's contents.
pub(super) struct Computed {
    /// The variable or table.
    pub object: NodeId,
    /// The node that stores it; `None` if that is inside a function, so that only the whole restore op can.
    pub store: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Saver {
    /// Sorted by node.
    pub variables: Vec<SavedVariable>,
    pub computed: Vec<Computed>,
    /// What each restore op outside a function reads.
    pub reads: HashMap<Output, Place>,
    /// The saver's tensor for the checkpoint's prefix, and its restore op.
    pub entry: Option<(Output, NodeId)>,
}

/// What is known of a tensor on the way from a restore op to a variable.
#[derive(Clone)]
enum Known {
    Strings(Tensor),
    /// A variable or table of the main graph.
    Object(NodeId),
    Restored {
        place: Place,
        reshaped: bool,
    },
    /// Computed from restored tensors.
    Derived,
}

impl Saver {
    pub fn find(graph: &Graph, files: &ModelFiles) -> Self {
        let declared = files.meta_graph.saver_def.as_ref();
        let restore = declared.and_then(|saver| graph.find_node(&saver.restore_op_name).ok());
        let mut saver = match restore {
            Some(restore) => Self::trace(graph, restore),
            None => Self::best_undeclared(graph, files.checkpoint.as_deref()),
        };
        saver.entry = declared.and_then(|saver| graph.find_output(&saver.filename_tensor_name).ok()).zip(restore);
        // cuDNN's opaque kernel is saved twice: as portable matrices, and in a layout that only that GPU library knows.
        saver.variables.retain(|saved| saver.computed.iter().all(|computed| computed.object != saved.node));
        saver.add_unsaved(graph, files);
        saver.variables.sort_by_key(|saved| saved.node);
        saver.variables.dedup_by_key(|saved| saved.node);
        saver
    }

    /// A bare graph may hold several savers. This takes the first of those that find the most keys.
    fn best_undeclared(graph: &Graph, checkpoint: Option<&Checkpoint>) -> Self {
        let candidates = graph.nodes().filter(|(_, node)| node.op() == "NoOp" && node.name.ends_with("restore_all"));
        let found = |saver: &Self| {
            saver.variables.iter().filter(|saved| checkpoint.is_none_or(|c| c.entry(&saved.key).is_some())).count()
        };
        candidates.rev().map(|(id, _)| Self::trace(graph, id)).max_by_key(found).unwrap_or_default()
    }

    fn trace(graph: &Graph, restore: NodeId) -> Self {
        let mut tracer = Tracer { main: graph, library: &graph.library, saver: Self::default(), calls: 0 };
        tracer.walk(graph, &graph.needed([restore], |_| false), HashMap::new(), 0);
        tracer.saver
    }

    /// Variables that no saver covers go by their names, or by what their collection says of their partition.
    fn add_unsaved(&mut self, graph: &Graph, files: &ModelFiles) {
        let partitions = declared_partitions(files);
        let covered =
            self.variables.iter().map(|saved| saved.node).chain(self.computed.iter().map(|state| state.object));
        let covered: HashSet<_> = covered.map(|id| storage_name(&graph[id])).collect();
        for (id, node) in
            graph.nodes().filter(|(_, node)| is_variable(node.op()) && !covered.contains(&storage_name(node)))
        {
            let place = partitions.get(&node.name).cloned().unwrap_or_else(|| {
                let has = |key: &String| files.checkpoint.as_ref().is_some_and(|c| c.entry(key).is_some());
                Place { key: Some(storage_name(node).1).filter(has).unwrap_or_else(|| node.name.clone()), slice: None }
            });
            self.variables
                .extend(saved_variable(id, node, place, false).map(|saved| SavedVariable { in_saver: false, ..saved }));
        }
    }
}

/// The container and name under which a session keeps a node's object.
fn storage_name(node: &Node) -> (String, String) {
    let text = |attr| node.attr::<String>(attr).unwrap_or_default();
    (text("container"), Some(text("shared_name")).filter(|name| !name.is_empty()).unwrap_or_else(|| node.name.clone()))
}

fn saved_variable(id: NodeId, node: &Node, place: Place, reshapes: bool) -> Option<SavedVariable> {
    let mut shape: PartialShape = node.attr("shape").unwrap_or_default();
    // The first version of the op wrote an unknown shape as that of a scalar.
    if node.op() == "Variable" && shape.admits(&[]) {
        shape = PartialShape::UNKNOWN;
    }
    let Place { key, slice } = place;
    Some(SavedVariable { node: id, key, slice, dtype: node.attr("dtype").ok()?, shape, in_saver: true, reshapes })
}

fn declared_partitions(files: &ModelFiles) -> BTreeMap<String, Place> {
    let partition = |bytes: &ByteString| {
        let def = VariableDef::decode(bytes.clone()).ok()?;
        let info = def.save_slice_info_def?;
        let range = |(&start, &size): (&i64, &i64)| {
            Some(Some(start.try_into().ok()?..start.checked_add(size)?.try_into().ok()?))
        };
        let axes = info.var_offset.iter().zip(&info.var_shape).map(range).collect::<Option<_>>()?;
        let slice = Some((Shape::from_signed(&info.full_shape).ok()?, Slice::new(axes)));
        Some((split_tensor_name(&def.variable_name).0.to_owned(), Place { key: info.full_name, slice }))
    };
    match files.meta_graph.collection_def.get("variables").and_then(|collection| collection.kind.as_ref()) {
        Some(collection_def::Kind::BytesList(list)) => list.value.iter().filter_map(partition).collect(),
        _ => BTreeMap::new(),
    }
}

/// The places that a save or restore op's constant names and slices spell.
pub(super) fn places(names: &Tensor, slices: Option<&Tensor>) -> Option<Vec<Place>> {
    let slices = slices.map_or(Ok(&[][..]), Tensor::as_slice::<ByteString>).ok()?;
    let place = |(index, name): (usize, &ByteString)| {
        let spec = slices.get(index).map(|spec| String::from_utf8_lossy(spec)).unwrap_or_default();
        Some(Place { key: String::from_utf8_lossy(name).into_owned(), slice: Slice::parse_spec(&spec).ok()? })
    };
    names.as_slice().ok()?.iter().enumerate().map(place).collect()
}

struct Tracer<'a> {
    main: &'a Graph,
    library: &'a Library,
    saver: Saver,
    calls: usize,
}

impl Tracer<'_> {
    fn walk(
        &mut self,
        graph: &Graph,
        order: &[NodeId],
        mut known: HashMap<Output, Known>,
        depth: usize,
    ) -> HashMap<Output, Known> {
        for &id in order {
            let node = &graph[id];
            let inputs: Vec<_> = node.inputs.iter().map(|input| known.get(input).cloned()).collect();
            for (index, output) in self.visit(id, node, inputs, depth).into_iter().enumerate() {
                if let (0, Some(Known::Restored { place, .. }), true) =
                    (depth, &output, node.op().starts_with("Restore"))
                {
                    self.saver.reads.insert(id.output(index), place.clone());
                }
                known.extend(output.map(|output| (id.output(index), output)));
            }
        }
        known
    }

    fn visit(&mut self, id: NodeId, node: &Node, inputs: Vec<Option<Known>>, depth: usize) -> Vec<Option<Known>> {
        let strings =
            |index: usize| if let Some(Some(Known::Strings(value))) = inputs.get(index) { Some(value) } else { None };
        let restored = inputs.iter().any(|input| matches!(input, Some(Known::Restored { .. } | Known::Derived)));
        let ports = node.output_ports().unwrap_or_default();
        let callee = match node.op() {
            "PartitionedCall" | "StatefulPartitionedCall" => node.attr("f").ok(),
            _ => self.library.called_by(node),
        };
        if let Some(function) = callee {
            return self.call(&function, inputs, depth).unwrap_or_default();
        }
        match (node.op(), &inputs[..]) {
            ("Const", _) if node.attr("dtype").ok() == Some(DType::String) => {
                vec![node.attr("value").ok().map(Known::Strings)]
            }
            ("Identity" | "IdentityN" | "RefIdentity", _) => inputs,
            ("Restore" | "RestoreSlice" | "RestoreV2", _) => {
                let places = strings(1).and_then(|names| places(names, strings(2))).unwrap_or_default();
                places.into_iter().map(|place| Some(Known::Restored { place, reshaped: false })).collect()
            }
            ("Reshape", [Some(Known::Restored { place, .. }), _]) => {
                vec![Some(Known::Restored { place: place.clone(), reshaped: true })]
            }
            (
                "Assign" | "AssignVariableOp",
                [Some(Known::Object(variable)), Some(Known::Restored { place, reshaped })],
            ) if is_variable(self.main[*variable].op()) => {
                self.saver.variables.extend(saved_variable(*variable, &self.main[*variable], place.clone(), *reshaped));
                Vec::new()
            }
            (_, [Some(Known::Object(object)), ..]) if restored => {
                self.saver.computed.push(Computed { object: *object, store: (depth == 0).then_some(id) });
                Vec::new()
            }
            _ if restored => vec![Some(Known::Derived); ports.len().max(1)],
            _ if depth == 0 && ports.first().is_none_or(|port| port.is_ref || port.dtype == DType::Resource) => {
                vec![Some(Known::Object(id))]
            }
            _ => Vec::new(),
        }
    }

    fn call(&mut self, function: &FuncRef, args: Vec<Option<Known>>, depth: usize) -> Option<Vec<Option<Known>>> {
        self.calls += 1;
        if self.calls > MAX_CALLS || depth >= MAX_CALL_DEPTH {
            return None;
        }
        let body = self.library.instantiate(function).ok()?;
        let known = body.params.iter().zip(args).filter_map(|(&param, arg)| Some((param.into(), arg?))).collect();
        let order = body.graph.needed(body.graph.nodes().map(|(id, _)| id), |_| false);
        let known = self.walk(&body.graph, &order, known, depth + 1);
        Some(body.results.iter().map(|result| known.get(result).cloned()).collect())
    }
}
