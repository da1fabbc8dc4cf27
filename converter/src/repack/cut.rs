//! The part of a model that some outputs need, with the values of its variables and tables.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tensorferry_formats::Asset;
use tensorferry_graph::{Graph, Node, NodeId, Output};
use tensorferry_proto::tensor_info::Encoding;
use tensorferry_proto::{FunctionDef, GraphDef, SignatureDef, TensorInfo, collection_def};
use tensorferry_runtime::{Model, SessionOptions, Variable};
use tensorferry_tensor::{Context, DType, Result, Shape, Tensor, bail, ensure, error};

use super::values::Rewriter;
use super::{Selection, Summary, functions};
use crate::overview::shape_of;

pub(super) struct Cut {
    pub model: Model,
    /// A copy of the whole graph, to change. Only what `roots` need is written.
    pub graph: Graph,
    /// The named inputs, and then the other placeholders that the outputs need.
    pub inputs: Vec<Output>,
    pub outputs: Vec<Output>,
    /// The model's own signatures, if the outputs came from them.
    pub signatures: BTreeMap<String, SignatureDef>,
    pub variables: Vec<(NodeId, Tensor)>,
    /// The op that fills the lookup tables.
    pub table_init: Option<NodeId>,
    /// The assets that the outputs read themselves.
    pub assets: Vec<Asset>,
    pub new_functions: Vec<FunctionDef>,
    pub warnings: Vec<String>,
}

impl Cut {
    pub fn new(model: Model, selection: &Selection) -> Result<Self> {
        let mut graph = Graph::clone(&model.graph);
        let mut signatures = model.files.meta_graph.signature_def.clone();
        signatures.retain(|key, _| selection.outputs.is_empty() && !key.starts_with("__"));
        let declared = |side: fn(&SignatureDef) -> &BTreeMap<String, TensorInfo>| {
            signatures
                .values()
                .flat_map(|signature| side(signature).values())
                .flat_map(tensor_names)
                .collect::<Vec<_>>()
        };
        let named =
            selection.outputs.iter().map(|output| &output.tensor).chain(declared(|signature| &signature.outputs));
        let outputs = named.map(|name| graph.find_output(name)).collect::<Result<Vec<_>>>()?;
        ensure!(
            !outputs.is_empty(),
            "the outputs of this model cannot be told from its graph: name them with --output"
        );

        for (name, value) in &selection.pinned {
            pin(&mut graph, name, value).context(|| format!("cannot set '{name}' to {value}"))?;
        }
        let mut inputs =
            selection.inputs.iter().map(|input| feed(&mut graph, &input.tensor)).collect::<Result<Vec<_>>>()?;
        let is_pinned = |name: &str| {
            selection.pinned.iter().any(|(pinned, _)| graph.find_output(pinned).ok() == graph.find_output(name).ok())
        };
        // A signature may feed any tensor while another computes it, so those are kept as they are.
        for name in declared(|signature| &signature.inputs).into_iter().filter(|name| !is_pinned(name)) {
            inputs.push(graph.find_output(name)?);
        }
        for signature in signatures.values_mut() {
            signature.inputs.retain(|_, info| !tensor_names(info).into_iter().any(|name| is_pinned(name)));
        }
        let mut cut = Self {
            model,
            graph,
            inputs,
            outputs,
            signatures,
            variables: Vec::new(),
            table_init: None,
            assets: Vec::new(),
            new_functions: Vec::new(),
            warnings: Vec::new(),
        };
        let needed = cut.needed(&[]);
        cut.survey(&needed)?;
        cut.read_state(&needed, &selection.init)?;
        Ok(cut)
    }

    /// What the outputs and `more` need, each node after its inputs.
    pub fn needed(&self, more: &[NodeId]) -> Vec<NodeId> {
        let ends = self.inputs.iter().chain(&self.outputs).map(|tensor| tensor.node);
        self.graph.needed(ends.chain(self.table_init).chain(more.iter().copied()), |_| false)
    }

    fn survey(&mut self, needed: &[NodeId]) -> Result<()> {
        let graph = &self.graph;
        let is_fed: HashSet<Output> = self.inputs.iter().copied().collect();
        let computed = graph.needed(self.outputs.iter().map(|output| output.node), |tensor| is_fed.contains(&tensor));
        for &id in computed.iter().filter(|id| !is_fed.contains(&id.output(0))) {
            match graph[id].op() {
                "Placeholder" | "PlaceholderV2" => self.inputs.push(id.into()),
                op if op.starts_with("QueueDequeue") || op.starts_with("IteratorGetNext") => {
                    self.warnings.push(format!(
                        "the outputs read from {}, whose input pipeline is not kept; cut there with --input",
                        graph[id]
                    ));
                }
                op if op.contains("PyFunc") => {
                    self.warnings.push(format!("{} calls a Python function that no file holds", graph[id]))
                }
                _ => {}
            }
        }
        let mut seen = HashSet::new();
        self.inputs.retain(|&input| seen.insert(input));
        if self.model.files.is_saved_model() {
            self.assets = self.model.files.assets()?;
            self.assets.retain(|asset| graph.find_node(&asset.tensor).is_ok_and(|id| needed.contains(&id)));
        }
        Ok(())
    }

    /// Loads the model as `run` does, and takes the values of the needed variables and tables from that session.
    fn read_state(&mut self, needed: &[NodeId], init: &[String]) -> Result<()> {
        let of_kind =
            |test: fn(&str) -> bool| needed.iter().copied().filter(|&id| test(self.graph[id].op())).collect::<Vec<_>>();
        let variables = of_kind(|op| matches!(op, "Variable" | "VariableV2" | "VarHandleOp"));
        let tables = of_kind(|op| op.contains("HashTable"));
        if variables.is_empty() && tables.is_empty() {
            return Ok(());
        }
        let mut fetches: Vec<Output> = variables.iter().map(|&id| id.into()).collect();
        for &table in &tables {
            let export = table_op(&self.graph, table, "LookupTableExport", ["Tkeys", "Tvalues"], &[])?;
            let export = Arc::make_mut(&mut self.model.graph).add_renamed(export);
            fetches.extend([export.output(0), export.output(1)]);
        }
        let session = self.model.session(SessionOptions::default())?;
        let init = init.iter().map(|name| self.graph.find_node(name)).collect::<Result<Vec<_>>>()?;
        for id in init.into_iter().chain(self.table_initializers(&tables)) {
            session.run(&[], &[], &[id]).context(|| format!("cannot run {}", self.graph[id]))?;
        }
        let mut values = session.run(&[], &fetches, &[])?.into_iter();
        for (&id, value) in variables.iter().zip(&mut values) {
            let value = match value.handle::<Variable>() {
                // The runtime's own account of a failed restore lists every key that is missing.
                Some(variable) => variable.read().or_else(|_| self.model.read_variable(id))?,
                None => value,
            };
            self.variables.push((id, value));
        }

        let mut init = Node::new("init_all_tables", "NoOp", []);
        for table in tables {
            let name = self.graph[table].name.clone();
            let contents = ["keys", "values"].into_iter().zip(&mut values);
            let contents: Vec<Output> = contents
                .map(|(part, value)| self.graph.add_renamed(Node::constant(format!("{name}/{part}"), value)).into())
                .collect();
            let import = table_op(&self.graph, table, "LookupTableImport", ["Tin", "Tout"], &contents)?;
            init.control.push(self.graph.add_renamed(import));
        }
        if !init.control.is_empty() {
            // The model's own op of this name would otherwise push ours to `init_all_tables_1`.
            let taken = self.graph.get(&init.name).filter(|id| !needed.contains(id));
            self.table_init = Some(taken.unwrap_or_else(|| self.graph.add_renamed(init.clone())));
            taken.into_iter().for_each(|id| self.graph[id] = init.clone());
        }
        Ok(())
    }

    /// The initializers of `tables` that loading does not run by itself.
    fn table_initializers(&self, tables: &[NodeId]) -> Vec<NodeId> {
        if self.model.files.is_saved_model() {
            return Vec::new();
        }
        let graph = &self.model.graph;
        let listed = match self
            .model
            .files
            .meta_graph
            .collection_def
            .get("table_initializer")
            .and_then(|list| list.kind.as_ref())
        {
            Some(collection_def::Kind::NodeList(list)) => {
                list.value.iter().filter_map(|name| graph.find_node(name).ok()).collect()
            }
            _ => HashSet::new(),
        };
        let initializes = |&(id, node): &(NodeId, &Node)| {
            let table = node.inputs.first().map(|table| table.node).filter(|table| tables.contains(table));
            let is_import = |table: NodeId| {
                node.op().starts_with("LookupTableImport") && graph[table].op().starts_with("HashTable")
            };
            table.is_some_and(|table| {
                listed.contains(&id) || node.op().starts_with("InitializeTable") || is_import(table)
            })
        };
        graph.nodes().filter(initializes).map(|(id, _)| id).collect()
    }

    /// Turns the ops that use variables into ops on values. `values` are former handles, with their dtypes.
    pub fn use_values(&mut self, values: Vec<(Output, DType)>, drop_updates: bool) -> Result<()> {
        let order = self.needed(&[]);
        let mut rewriter = Rewriter::new(self.graph.library.clone(), drop_updates);
        rewriter.rewrite(&mut self.graph, &order, &mut HashMap::from_iter(values), 0)?;
        if let [first, rest @ ..] = &rewriter.dropped[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            self.warnings.push(format!(
                "variables no longer change: the update '{first}'{more} is left out, so a read after it gives the \
                 saved value, as does the result of assigning to a resource variable"
            ));
        }
        self.new_functions = rewriter.functions;
        Ok(())
    }

    /// The needed nodes, and `more`, free of any placement.
    pub fn to_proto(&self, more: &[NodeId]) -> Result<GraphDef> {
        let mut order = self.needed(more);
        order.sort();
        let mut node = order.into_iter().map(|id| self.graph.node_to_proto(id)).collect::<Result<Vec<_>>>()?;
        node.iter_mut().for_each(functions::clear_placement);
        let library = functions::used_by(&node, self.graph.library.proto(), &self.new_functions);
        let version = self.model.files.graph_def().version;
        Ok(GraphDef { node, library, versions: self.graph.versions.clone(), version })
    }

    pub fn summary(self, written: &GraphDef) -> Summary {
        let names = |tensors: &[Output]| {
            let mut seen = HashSet::new();
            tensors
                .iter()
                .filter(|&&tensor| seen.insert(tensor))
                .map(|&tensor| self.graph.tensor_name(tensor))
                .collect()
        };
        let (inputs, outputs) = (names(&self.inputs), names(&self.outputs));
        Summary { inputs, outputs, nodes: written.node.len(), variables: self.variables.len(), warnings: self.warnings }
    }
}

fn tensor_names(info: &TensorInfo) -> Vec<&String> {
    match &info.encoding {
        Some(Encoding::Name(name)) => vec![name],
        Some(Encoding::CooSparse(parts)) => {
            vec![&parts.indices_tensor_name, &parts.values_tensor_name, &parts.dense_shape_tensor_name]
        }
        Some(Encoding::CompositeTensor(composite)) => composite.components.iter().flat_map(tensor_names).collect(),
        None => Vec::new(),
    }
}

fn pin(graph: &mut Graph, name: &str, text: &str) -> Result<()> {
    let tensor = graph.find_output(name)?;
    let (node, dtype) = (&graph[tensor.node], graph.dtype(tensor)?);
    ensure!(node.op().starts_with("Placeholder"), "{node} is not a placeholder");
    let value = match (dtype, text.to_lowercase().as_str()) {
        (DType::String, _) => Some(Tensor::string(text)),
        (DType::Bool, "true" | "1") => Some(Tensor::scalar(true)),
        (DType::Bool, "false" | "0") => Some(Tensor::scalar(false)),
        _ if dtype.is_integer() => {
            text.parse().ok().map(|value| Tensor::from_i64s(dtype, Shape::scalar(), &[value])).transpose()?
        }
        _ if dtype.is_float() => {
            text.parse().ok().map(|value| Tensor::from_f64s(dtype, Shape::scalar(), &[value])).transpose()?
        }
        _ => None,
    };
    let value = value.ok_or_else(|| error!("that is not a {dtype} scalar"))?;
    let shape = shape_of(graph, tensor);
    ensure!(shape.admits(&[]), "{node} has shape {shape}, and only a scalar can be set");
    graph[tensor.node] = Node::constant(&node.name, value);
    Ok(())
}

/// Makes a tensor come from a placeholder: under its own name, unless its node has other outputs too.
fn feed(graph: &mut Graph, name: &str) -> Result<Output> {
    let tensor = graph.find_output(name)?;
    let node = &graph[tensor.node];
    if matches!(node.op(), "Placeholder" | "PlaceholderV2") {
        return Ok(tensor);
    }
    let mut placeholder = Node::placeholder(&node.name, graph.dtype(tensor)?).with("shape", shape_of(graph, tensor));
    if node.output_ports()?.len() == 1 {
        graph[tensor.node] = placeholder;
        return Ok(tensor);
    }
    placeholder.name = format!("{}/output_{}", node.name, tensor.index);
    let fed = graph.add_renamed(placeholder).into();
    redirect(graph, &HashMap::from([(tensor, fed)]), graph.len());
    Ok(fed)
}

/// Replaces the inputs of the first `count` nodes.
pub(super) fn redirect(graph: &mut Graph, replacements: &HashMap<Output, Output>, count: usize) {
    for id in (0..count).map(NodeId::new) {
        graph[id].inputs.iter_mut().for_each(|input| *input = *replacements.get(input).unwrap_or(input));
    }
}

/// An import or export op for a table, in the version that takes its kind of handle.
fn table_op(graph: &Graph, table: NodeId, op: &str, type_attrs: [&str; 2], contents: &[Output]) -> Result<Node> {
    let node = &graph[table];
    if node.op().contains("Dense") {
        bail!(Unimplemented, "{node} stores its buckets in a layout of its own, which cannot be carried over");
    }
    let op = format!("{op}{}", if node.op().ends_with("V2") { "V2" } else { "" });
    let inputs = [table.into()].into_iter().chain(contents.iter().copied());
    Ok(Node::new(format!("{}/{op}", node.name), &op, inputs)
        .with(type_attrs[0], node.attr::<DType>("key_dtype")?)
        .with(type_attrs[1], node.attr::<DType>("value_dtype")?))
}
