//! Turning ops on variables into ops on values, also inside the functions that are given a variable.

use std::collections::HashMap;
use std::sync::Arc;

use tensorferry_graph::{Attr, FuncRef, Function, Graph, Library, Node, NodeId, Output};
use tensorferry_proto::FunctionDef;
use tensorferry_tensor::{Context, DType, Result, Tensor, ensure, error};

use super::functions;

/// Real functions nest a few dozen deep at most; a recursive one never stops.
const MAX_CALL_DEPTH: usize = 100;

/// Tensors that were handles and now carry the variable's value, with its dtype.
type Values = HashMap<Output, DType>;

/// Whether the node is `variable -= (variable - value) * rate`, as TensorFlow updates every moving average, or, in one
/// branch of a conditional, `variable = variable * rate + value * rest`, as people do by hand.
pub(super) fn updates_moving_average(graph: &Graph, node: &Node) -> bool {
    let [variable, value] = node.inputs[..] else { return false };
    let is_variable = |tensor: &Output| origin(graph, *tensor) == origin(graph, variable);
    let operands = |tensor: Output, ops: &[&str]| {
        let source = &graph[origin(graph, tensor).node];
        if ops.contains(&source.op()) { source.inputs.to_vec() } else { Vec::new() }
    };
    match node.op() {
        "AssignSub" | "AssignSubVariableOp" => operands(value, &["Mul"])
            .into_iter()
            .any(|factor| operands(factor, &["Sub"]).first().is_some_and(is_variable)),
        "Assign" | "AssignVariableOp" if graph[variable.node].op().ends_with("Switch") => {
            let products: Vec<_> =
                operands(value, &["Add", "AddV2"]).into_iter().map(|term| operands(term, &["Mul"])).collect();
            products.iter().all(|factors| !factors.is_empty()) && products.iter().flatten().any(is_variable)
        }
        _ => false,
    }
}

/// The tensor or variable whose value `tensor` merely passes on.
fn origin(graph: &Graph, tensor: Output) -> Output {
    let passed_on = |tensor: &Output| {
        let node = &graph[tensor.node];
        let passes = matches!(node.op().trim_start_matches("Ref"), "Identity" | "Switch" | "Enter" | "ReadVariableOp");
        node.inputs.first().copied().filter(|_| passes)
    };
    // A damaged graph may have a cycle of such nodes.
    std::iter::successors(Some(tensor), passed_on).take(graph.len()).last().unwrap_or(tensor)
}

pub(super) struct Rewriter {
    library: Arc<Library>,
    drop_updates: bool,
    /// For a function and the dtypes that replace its handles: the copy's name, and the same for its results.
    copies: HashMap<String, (String, Vec<Option<DType>>)>,
    pub functions: Vec<FunctionDef>,
    /// The assignments that no longer assign.
    pub dropped: Vec<String>,
}

impl Rewriter {
    pub fn new(library: Arc<Library>, drop_updates: bool) -> Self {
        Self { library, drop_updates, copies: HashMap::new(), functions: Vec::new(), dropped: Vec::new() }
    }

    /// `order` has each node after its inputs.
    pub fn rewrite(&mut self, graph: &mut Graph, order: &[NodeId], values: &mut Values, depth: usize) -> Result<()> {
        for &id in order {
            let node = &graph[id];
            let ports = node.input_ports().unwrap_or_default();
            let is_ref = |input: Output| {
                graph[input.node]
                    .output_ports()
                    .map_or(true, |ports| ports.get(input.index).is_none_or(|port| port.is_ref))
            };
            let lost_ref = ports.iter().zip(&node.inputs).any(|(port, &input)| port.is_ref && !is_ref(input));
            let lost_handle = ports
                .iter()
                .zip(&node.inputs)
                .any(|(port, input)| port.dtype == DType::Resource && values.contains_key(input));
            let label = node.to_string();
            let done = match (lost_ref, lost_handle) {
                (true, _) => self.rewrite_reference(graph, id),
                (_, true) => self.rewrite_resource(graph, id, values, depth),
                _ => continue,
            };
            done.context(|| format!("cannot make {label} work on a constant"))?;
            graph[id].attrs.retain(|name, _| !name.starts_with('_'));
        }
        Ok(())
    }

    fn rewrite_reference(&mut self, graph: &mut Graph, id: NodeId) -> Result<()> {
        let node = graph[id].clone();
        match (node.op(), &node.inputs[..]) {
            ("RefSwitch" | "RefEnter" | "RefExit" | "RefIdentity" | "RefMerge" | "RefNextIteration", _) => {
                graph[id].set_op(&node.op()[3..])
            }
            ("IsVariableInitialized", &[value]) => replace_by_true(graph, id, value),
            (op @ ("Assign" | "AssignAdd" | "AssignSub"), &[old, operand]) => {
                self.drop_update(graph, &node)?;
                let inputs = if op == "Assign" { vec![operand] } else { vec![old, operand] };
                let op = if op == "Assign" { "Identity" } else { &op["Assign".len()..] };
                replace(graph, id, Node::new("", op, inputs).with("T", node.attr::<DType>("T")?));
            }
            _ => return Err(changes_variable()),
        }
        Ok(())
    }

    fn rewrite_resource(&mut self, graph: &mut Graph, id: NodeId, values: &mut Values, depth: usize) -> Result<()> {
        let node = graph[id].clone();
        let dtypes: Vec<Option<DType>> = node.inputs.iter().map(|input| values.get(input).copied()).collect();
        let dtype = dtypes.iter().flatten().next().copied().ok_or_else(changes_variable)?;
        let mut results = Vec::new();
        match (node.op(), &node.inputs[..]) {
            ("Identity" | "Switch" | "Enter" | "Exit" | "Merge" | "NextIteration", _) => {
                graph[id].attrs.insert("T".into(), dtype.into());
                results = vec![Some(dtype); if node.op() == "Switch" { 2 } else { 1 }];
            }
            ("IdentityN", _) => {
                retype(&mut graph[id], "T", &dtypes)?;
                results = dtypes;
            }
            ("ReadVariableOp", &[value]) => replace(graph, id, Node::new("", "Identity", [value]).with("T", dtype)),
            ("VarIsInitializedOp", &[value]) => replace_by_true(graph, id, value),
            ("VariableShape", &[value]) => {
                replace(
                    graph,
                    id,
                    Node::new("", "Shape", [value]).with("T", dtype).with("out_type", node.attr::<DType>("out_type")?),
                );
            }
            ("ResourceGather" | "ResourceGatherNd", &[_, indices]) => {
                let mut gather = Node::new("", &node.op()["Resource".len()..], node.inputs.clone());
                if let Some(batch_dims @ 1..) = node.optional_attr::<i64>("batch_dims")? {
                    let mut axis = Node::constant(format!("{}/axis", node.name), Tensor::scalar(batch_dims as i32));
                    axis.control.push(indices.node);
                    gather.inputs.push(graph.add_renamed(axis).into());
                    gather.set_op("GatherV2");
                    gather = gather.with("batch_dims", batch_dims).with("Taxis", DType::I32);
                }
                replace(graph, id, gather.with("Tparams", dtype).with("Tindices", node.attr::<DType>("Tindices")?));
            }
            ("AssignVariableOp" | "AssignAddVariableOp" | "AssignSubVariableOp", &[_, operand]) => {
                self.drop_update(graph, &node)?;
                // Not a NoOp: in a branch that is not taken, it must stay dead with its operand.
                replace(graph, id, Node::new("", "Identity", [operand]).with("T", dtype));
            }
            _ => results = self.rewrite_call(&mut graph[id], &dtypes, depth)?,
        }
        values.extend(results.into_iter().enumerate().filter_map(|(index, dtype)| Some((id.output(index), dtype?))));
        Ok(())
    }

    fn drop_update(&mut self, graph: &Graph, node: &Node) -> Result<()> {
        if !self.drop_updates && !updates_moving_average(graph, node) {
            return Err(error!("it assigns to a variable, so the model's results depend on earlier runs")
                .hint("pass --drop-updates to start every run from the saved values")
                .hint("or use `tensorferry export`, which keeps variables"));
        }
        self.dropped.push(node.name.clone());
        Ok(())
    }

    /// Returns which outputs now carry a value in place of a handle.
    fn rewrite_call(&mut self, node: &mut Node, dtypes: &[Option<DType>], depth: usize) -> Result<Vec<Option<DType>>> {
        if let Some(function) = self.library.called_by(node) {
            let (copy, results) = self.copy(&function, dtypes, depth)?;
            node.set_op(&copy.name);
            node.set_def(self.signature(&copy.name)?);
            node.attrs.clear();
            return Ok(results);
        }
        let (function_attrs, arguments, types): (&[&str], _, _) = match node.op().trim_start_matches("Stateless") {
            "PartitionedCall" | "StatefulPartitionedCall" => (&["f"], dtypes, "Tin"),
            "If" => (&["then_branch", "else_branch"], &dtypes[1..], "Tin"),
            "Case" => (&["branches"], &dtypes[1..], "Tin"),
            "While" => (&["cond", "body"], dtypes, "T"),
            _ => return Err(changes_variable()),
        };
        let mut results = Vec::new();
        for name in function_attrs {
            let functions = match node.attrs.get_mut(*name) {
                Some(Attr::List(functions)) => &mut functions[..],
                attr => attr.map(std::slice::from_mut).unwrap_or_default(),
            };
            for function in functions {
                if let Attr::Func(function) = function {
                    (*function, results) = self.copy(function, arguments, depth)?;
                }
            }
        }
        retype(node, types, arguments)?;
        if types == "Tin" {
            retype(node, "Tout", &results)?;
        }
        node.attrs.remove("output_shapes");
        Ok(results)
    }

    fn signature(&self, name: &str) -> Result<Arc<tensorferry_graph::OpDef>> {
        let function =
            self.functions.iter().filter(|function| function.signature.as_ref().is_some_and(|def| def.name == name));
        let library = Library::from_proto(tensorferry_proto::FunctionDefLibrary {
            function: function.cloned().collect(),
            ..Default::default()
        });
        library.signature(name).cloned().ok_or_else(|| error!(Internal, "the function '{name}' was not written"))
    }

    /// A copy of a function that takes values of `dtypes` in place of handles.
    fn copy(
        &mut self,
        function: &FuncRef,
        dtypes: &[Option<DType>],
        depth: usize,
    ) -> Result<(FuncRef, Vec<Option<DType>>)> {
        let key = format!("{function:?} {dtypes:?}");
        if let Some((name, results)) = self.copies.get(&key) {
            return Ok((FuncRef::named(name), results.clone()));
        }
        ensure!(depth < MAX_CALL_DEPTH, "functions nest more than {MAX_CALL_DEPTH} deep");
        let mut body = Function::clone(&*self.library.instantiate(function)?);
        let mut values = Values::new();
        for (&param, dtype) in body.params.iter().zip(dtypes) {
            if let Some(dtype) = *dtype {
                body.graph[param].attrs.insert("dtype".into(), dtype.into());
                values.insert(param.into(), dtype);
            }
        }
        let order = body.graph.needed(body.graph.nodes().map(|(id, _)| id), |_| false);
        self.rewrite(&mut body.graph, &order, &mut values, depth + 1)?;
        let results: Vec<_> = body.results.iter().map(|result| values.get(result).copied()).collect();
        body.name = format!("{}_frozen_{}", function.name, self.functions.len());
        self.functions.push(functions::to_proto(&body)?);
        self.copies.insert(key, (body.name.clone(), results.clone()));
        Ok((FuncRef::named(body.name), results))
    }
}

fn changes_variable() -> tensorferry_tensor::Error {
    error!(Unimplemented, "it needs the variable itself, not only its value")
        .hint("name outputs that do not train the model")
}

/// Keeps the node's name and its control inputs.
fn replace(graph: &mut Graph, id: NodeId, mut node: Node) {
    node.name.clone_from(&graph[id].name);
    node.control.extend(&graph[id].control);
    graph[id] = node;
}

fn replace_by_true(graph: &mut Graph, id: NodeId, variable: Output) {
    let mut constant = Node::constant("", Tensor::scalar(true));
    // It keeps the constant in the same loop.
    constant.control.push(variable.node);
    replace(graph, id, constant);
}

fn retype(node: &mut Node, attr: &str, dtypes: &[Option<DType>]) -> Result<()> {
    let mut list: Vec<DType> = node.attr(attr)?;
    list.iter_mut().zip(dtypes).for_each(|(old, new)| *old = new.unwrap_or(*old));
    node.attrs.insert(attr.into(), list.into());
    Ok(())
}
