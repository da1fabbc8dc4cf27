//! The function library of a graph that is written back.

use std::collections::{HashMap, HashSet};

use tensorferry_graph::{Function, NodeId, Output};
use tensorferry_proto::attr_value::Value;
use tensorferry_proto::op_def::ArgDef;
use tensorferry_proto::{FunctionDef, FunctionDefLibrary, NodeDef, OpDef};
use tensorferry_tensor::{Result, error};

/// A device stops TensorFlow on a machine without it, and a colocation stops it if that node is not kept.
pub(super) fn clear_placement(node: &mut NodeDef) {
    node.device.clear();
    node.attr.remove("_class");
}

/// The functions that `nodes` use, directly or not. One that nothing uses may hold an op that stops the import.
pub(super) fn used_by(
    nodes: &[NodeDef],
    library: &FunctionDefLibrary,
    more: &[FunctionDef],
) -> Option<FunctionDefLibrary> {
    let functions = library.function.iter().chain(more);
    let mut unused: HashMap<&str, &FunctionDef> =
        functions.filter_map(|def| Some((&*def.signature.as_ref()?.name, def))).collect();
    let gradients: HashMap<&str, _> = library.gradient.iter().map(|pair| (&*pair.function_name, pair)).collect();
    let (mut used, mut pending) = (FunctionDefLibrary::default(), Vec::from_iter(nodes.iter().flat_map(names_in)));
    while let Some(name) = pending.pop() {
        if let Some(function) = unused.remove(name) {
            pending.extend(function.node_def.iter().flat_map(names_in));
            pending.extend(gradients.get(name).map(|pair| &*pair.gradient_func));
            used.gradient.extend(gradients.get(name).copied().cloned());
            used.function.push(function.clone());
        }
    }
    used.function.iter_mut().flat_map(|function| &mut function.node_def).for_each(clear_placement);
    (!used.function.is_empty()).then_some(used)
}

/// The names in a node that may be a function's.
fn names_in(node: &NodeDef) -> impl Iterator<Item = &str> {
    let functions = node.attr.values().flat_map(|attr| match &attr.value {
        Some(Value::Func(function)) => std::slice::from_ref(function),
        Some(Value::List(list)) => &list.func,
        _ => &[],
    });
    functions.map(|function| &*function.name).chain([&*node.op])
}

/// A function body as TensorFlow stores it.
pub(super) fn to_proto(function: &Function) -> Result<FunctionDef> {
    let graph = &function.graph;
    let mut taken: HashSet<String> = graph.nodes().map(|(_, node)| node.name.clone()).collect();
    let mut fresh = |stem: &str, number: usize| {
        let mut name = format!("{stem}_{number}");
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    let params: HashMap<NodeId, String> =
        function.params.iter().enumerate().map(|(at, &id)| (id, fresh("input", at))).collect();
    // Inside a function an output is named by its argument in the op's signature.
    let spell = |tensor: Output| -> Result<String> {
        let node = &graph[tensor.node];
        if let Some(name) = params.get(&tensor.node) {
            return Ok(name.clone());
        }
        for arg in &node.def()?.outputs {
            let range = node.output_range(&arg.name)?;
            if range.contains(&tensor.index) {
                return Ok(format!("{}:{}:{}", node.name, arg.name, tensor.index - range.start));
            }
        }
        Err(error!("{node} has no output {}", tensor.index))
    };
    let arg =
        |name: String, tensor: Output| Ok(ArgDef { name, r#type: graph.dtype(tensor)?.number(), ..Default::default() });

    let mut def = FunctionDef::default();
    let mut signature = OpDef { name: function.name.clone(), ..Default::default() };
    signature.input_arg =
        function.params.iter().map(|&id| arg(params[&id].clone(), id.into())).collect::<Result<_>>()?;
    for (at, &result) in function.results.iter().enumerate() {
        let name = fresh("output", at);
        def.ret.insert(name.clone(), spell(result)?);
        signature.output_arg.push(arg(name, result)?);
    }
    for &id in &function.control_results {
        def.control_ret.insert(graph[id].name.clone(), graph[id].name.clone());
    }
    signature.control_output = def.control_ret.keys().cloned().collect();
    // Without it TensorFlow may fold or merge calls, which is wrong if the body draws random numbers.
    signature.is_stateful = true;
    for (id, node) in graph.nodes().filter(|(id, _)| !params.contains_key(id)) {
        let control = node.control.iter().filter(|before| !params.contains_key(before));
        let control = control.map(|&before| Ok(format!("^{}", graph[before].name)));
        let input = node.inputs.iter().map(|&input| spell(input)).chain(control).collect::<Result<_>>()?;
        def.node_def.push(NodeDef { input, ..graph.node_to_proto(id)? });
    }
    def.signature = Some(signature);
    Ok(def)
}
