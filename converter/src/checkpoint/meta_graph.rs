//! Rewriting a MetaGraphDef to match a renamed checkpoint.
//!
//! The savers' lists of keys change, and so do the names of the variables, so that a new `Saver` finds them too.
//! Every other node keeps its name. This works on the message itself, which keeps unknown ops and collections intact.

use std::collections::{HashMap, HashSet};

use tensorferry_graph::{Graph, Node};
use tensorferry_proto::attr_value::{ListValue, Value};
use tensorferry_proto::collection_def::Kind;
use tensorferry_proto::control_flow_context_def::Ctxt;
use tensorferry_proto::tensor_info::Encoding;
use tensorferry_proto::{
    AttrValue, Bytes, CondContextDef, ControlFlowContextDef, Message, MetaGraphDef, NodeDef, ValuesDef, VariableDef,
    WhileContextDef,
};
use tensorferry_tensor::{ByteString, Result, Tensor, bail, ensure, error};

use super::plan::listed;
use super::{Plan, Reason};

type NewKeys<'a> = HashMap<&'a str, Option<&'a str>>;

pub(super) fn rewrite(meta_graph: &mut MetaGraphDef, plan: &Plan, warnings: &mut Vec<String>) -> Result<()> {
    let mut keys: NewKeys = plan.steps.iter().map(|step| (&*step.old, step.new.as_deref())).collect();
    let swaps_values = plan.steps.iter().any(|step| step.reason == Reason::MovingAverage);
    ensure!(!swaps_values, "--use-moving-averages moves values between variables: run it on its own, without --meta");
    keys.retain(|old, new| *new != Some(old));
    let nodes = &mut meta_graph.graph_def.get_or_insert_default().node;
    upgrade_restores(nodes)?;
    rewrite_savers(nodes, &keys)?;
    let names = new_variable_names(nodes, &keys, warnings);
    rename_nodes(meta_graph, &names, &keys);
    if keys.values().any(Option::is_none) {
        warnings.push("the dropped variables stay in the graph, and its saver no longer restores them".into());
    }
    Ok(())
}

/// Splits a reference such as `^node` or `node:1` around the node's name.
fn split_reference(reference: &str) -> (&str, &str, &str) {
    let (mark, rest) = reference.split_at(usize::from(reference.starts_with('^')));
    let (node, port) = rest.split_at(rest.rfind(':').unwrap_or(rest.len()));
    (mark, node, port)
}

fn constant_strings(node: &NodeDef) -> Result<Tensor> {
    match node.attr.get("value").and_then(|attr| attr.value.as_ref()) {
        Some(Value::Tensor(proto)) if node.op == "Const" => tensorferry_graph::tensor_from_proto(proto),
        _ => Err(error!(Unimplemented, "the saver's keys in {:?} are not constant", node.name)),
    }
}

fn retain_by<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next().copied().unwrap_or(true));
}

/// The restore ops of V1 savers cannot read the V2 format, whereas `RestoreV2` reads both. It takes lists.
fn upgrade_restores(nodes: &mut Vec<NodeDef>) -> Result<()> {
    let index: HashMap<String, usize> = nodes.iter().enumerate().map(|(at, node)| (node.name.clone(), at)).collect();
    for at in 0..nodes.len() {
        if !matches!(&*nodes[at].op, "Restore" | "RestoreSlice") {
            continue;
        }
        let mut node = nodes[at].clone();
        let (data, control): (Vec<_>, Vec<_>) = node.input.drain(..).partition(|input| !input.starts_with('^'));
        node.input.extend(data.first().cloned());
        for (input, ending) in [(1, "tensor_names"), (2, "shape_and_slices")] {
            let source = data.get(input).and_then(|input| index.get(split_reference(input).1));
            let value = source.map_or(Ok(Tensor::string("")), |&source| constant_strings(&nodes[source]))?;
            let name = format!("{}/v2_{ending}", node.name);
            ensure!(!index.contains_key(&name), "the graph already has a node named {name:?}");
            let mut constant = Graph::default();
            let id = constant.add(Node::constant(&name, value.reshape([1])?))?;
            nodes.push(constant.node_to_proto(id)?);
            node.input.push(name);
        }
        node.input.extend(control);
        let Some(Value::Type(dtype)) = node.attr.remove("dt").and_then(|attr| attr.value) else {
            bail!(DataLoss, "the node {:?} has no dtype", node.name);
        };
        let dtypes = Value::List(ListValue { r#type: vec![dtype], ..Default::default() });
        node.attr = [("dtypes".into(), AttrValue { value: Some(dtypes) })].into();
        nodes[at] = NodeDef { op: "RestoreV2".into(), ..node };
    }
    Ok(())
}

/// Gives every save and restore op the new keys, and takes the dropped ones out.
fn rewrite_savers(nodes: &mut Vec<NodeDef>, keys: &NewKeys) -> Result<()> {
    let index: HashMap<String, usize> = nodes.iter().enumerate().map(|(at, node)| (node.name.clone(), at)).collect();
    let mut uses = vec![0; nodes.len()];
    let source = |reference: &str| index.get(split_reference(reference).1).copied();
    nodes.iter().flat_map(|node| &node.input).filter_map(|input| source(input)).for_each(|at| uses[at] += 1);

    let (mut constants, mut kept_outputs) = (HashMap::new(), HashMap::new());
    for at in 0..nodes.len() {
        let (is_save, lists) = match &*nodes[at].op {
            "Save" => (true, 1),
            "SaveV2" | "SaveSlices" => (true, 2),
            "RestoreV2" => (false, 2),
            _ => continue,
        };
        let inputs: Option<Vec<usize>> = (0..=lists).map(|input| source(nodes[at].input.get(input)?)).collect();
        let inputs = inputs.ok_or_else(|| error!(DataLoss, "the node {:?} lacks an input", nodes[at].name))?;
        // `init_from_checkpoint` reads some other checkpoint, whose path is a constant of its own.
        if !is_save && nodes[inputs[0]].op == "Const" && uses[inputs[0]] == 1 {
            continue;
        }
        let old = constant_strings(&nodes[inputs[1]])?;
        let new_key = |old: &ByteString| match str::from_utf8(old).ok().and_then(|old| keys.get(old)) {
            Some(new) => new.map(|new| ByteString::copy_from_slice(new.as_bytes())),
            None => Some(old.clone()),
        };
        let new: Vec<_> = old.as_slice::<ByteString>()?.iter().map(new_key).collect();
        let keep: Vec<bool> = new.iter().map(Option::is_some).collect();
        let new: Vec<ByteString> = new.into_iter().flatten().collect();
        if new.len() == keep.len() {
            constants.insert(inputs[1], Tensor::from_vec(old.shape(), new)?);
            continue;
        }
        ensure!(!is_save || !new.is_empty(), Unimplemented, "the rules drop all that {:?} saves", nodes[at].name);
        constants.insert(inputs[1], Tensor::vector(new));
        if let Some(&slices) = inputs.get(2) {
            let mut specs = constant_strings(&nodes[slices])?.as_slice::<ByteString>()?.to_vec();
            retain_by(&mut specs, &keep);
            constants.insert(slices, Tensor::vector(specs));
        }
        for (name, attr) in &mut nodes[at].attr {
            if let ("dtypes" | "T" | "_output_shapes", Some(Value::List(list))) = (&**name, &mut attr.value) {
                retain_by(&mut list.r#type, &keep);
                retain_by(&mut list.shape, &keep);
            }
        }
        if is_save {
            retain_by(&mut nodes[at].input, &[vec![true; lists + 1], keep].concat());
        } else {
            kept_outputs.insert(at, keep);
        }
    }
    for (at, value) in constants {
        nodes[at].attr.remove("_output_shapes");
        nodes[at].attr.entry("value".into()).or_default().value =
            Some(Value::Tensor(tensorferry_graph::tensor_to_proto(&value)?));
    }
    remove_dropped_restores(nodes, &index, &kept_outputs);
    Ok(())
}

/// Renumbers the outputs of restore ops that lost some, and removes the assignments of those.
fn remove_dropped_restores(nodes: &mut Vec<NodeDef>, index: &HashMap<String, usize>, kept: &HashMap<usize, Vec<bool>>) {
    let new_ports = |keep: &Vec<bool>| {
        let mut ports = 0..;
        keep.iter().map(|&keep| if keep { ports.next() } else { None }).collect()
    };
    let new_ports: HashMap<usize, Vec<Option<usize>>> = kept.iter().map(|(&at, keep)| (at, new_ports(keep))).collect();
    let mut doomed: Vec<usize> = kept.iter().filter(|(_, keep)| !keep.contains(&true)).map(|(&at, _)| at).collect();
    let mut consumers = vec![Vec::new(); nodes.len()];
    for (at, node) in nodes.iter_mut().enumerate() {
        for input in node.input.iter_mut().filter(|input| !input.starts_with('^')) {
            let (_, name, port) = split_reference(input);
            let Some(&source) = index.get(name) else { continue };
            consumers[source].push(at);
            let port = port.trim_start_matches(':').parse().unwrap_or(0);
            match new_ports.get(&source).and_then(|ports| ports.get::<usize>(port)) {
                Some(Some(port)) => *input = format!("{name}:{port}"),
                Some(None) => doomed.push(at),
                None => {}
            }
        }
    }
    let mut keep = vec![true; nodes.len()];
    while let Some(at) = doomed.pop() {
        if std::mem::take(&mut keep[at]) {
            doomed.extend(&consumers[at]);
        }
    }
    retain_by(nodes, &keep);
    for node in nodes {
        node.input.retain(|input| index.get(split_reference(input).1).is_none_or(|&source| keep[source]));
    }
}

/// The new name of each variable node that is named after its key, where a node can have that name.
fn new_variable_names(nodes: &[NodeDef], keys: &NewKeys, warnings: &mut Vec<String>) -> HashMap<String, String> {
    let new_name = |name: &str| {
        let part = name.rfind("/part_").filter(|&at| name[at + 6..].parse::<u32>().is_ok() && !keys.contains_key(name));
        let (key, part) = name.split_at(part.unwrap_or(name.len()));
        Some(format!("{}{part}", (*keys.get(key)?)?))
    };
    let variables = nodes.iter().filter(|node| matches!(&*node.op, "Variable" | "VariableV2" | "VarHandleOp"));
    let mut names: HashMap<String, String> =
        variables.filter_map(|node| Some((node.name.clone(), new_name(&node.name)?))).collect();

    let is_valid = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.-/".contains(&c))
    };
    let staying: HashSet<&str> =
        nodes.iter().map(|node| &*node.name).filter(|name| !names.contains_key(*name)).collect();
    let mut blocked: Vec<String> = names
        .iter()
        .filter(|(_, new)| !is_valid(new) || staying.contains(new.as_str()))
        .map(|(old, _)| old.clone())
        .collect();
    // A variable that keeps its name blocks the one that was to take it.
    let claimants: HashMap<String, String> = names.iter().map(|(old, new)| (new.clone(), old.clone())).collect();
    let mut kept = Vec::new();
    while let Some(old) = blocked.pop() {
        if names.remove(&old).is_some() {
            blocked.extend(claimants.get(&old).cloned());
            kept.push(old);
        }
    }
    if !kept.is_empty() {
        kept.sort();
        let kept = listed(&kept.iter().map(String::as_str).collect::<Vec<_>>());
        warnings.push(format!("these variables restore from their new keys, but no node can have those names: {kept}"));
    }
    names
}

fn rename_nodes(meta_graph: &mut MetaGraphDef, names: &HashMap<String, String>, keys: &NewKeys) {
    let rename = |reference: &mut String| {
        let (mark, node, port) = split_reference(reference);
        if let Some(new) = names.get(node) {
            *reference = [mark, new, port].concat();
        }
    };
    for node in meta_graph.graph_def.iter_mut().flat_map(|graph| &mut graph.node) {
        for (name, attr) in &mut node.attr {
            let (values, mark) = match (&**name, &mut attr.value) {
                ("_class", Some(Value::List(list))) => (&mut list.s[..], "loc:@"),
                ("shared_name", Some(Value::S(value))) if *value == node.name => (std::slice::from_mut(value), ""),
                _ => continue,
            };
            for value in values {
                if let Some(new) = str::from_utf8(value).ok().and_then(|text| names.get(text.strip_prefix(mark)?)) {
                    *value = format!("{mark}{new}").into();
                }
            }
        }
        node.input.iter_mut().chain([&mut node.name]).for_each(rename);
    }
    for signature in meta_graph.signature_def.values_mut() {
        for info in signature.inputs.values_mut().chain(signature.outputs.values_mut()) {
            if let Some(Encoding::Name(name)) = &mut info.encoding {
                rename(name);
            }
        }
    }
    for (name, collection) in &mut meta_graph.collection_def {
        match (&**name, &mut collection.kind) {
            (_, Some(Kind::NodeList(list))) => list.value.iter_mut().for_each(rename),
            ("cond_context", Some(Kind::BytesList(list))) => {
                edit_each(&mut list.value, |context: &mut CondContextDef| {
                    rename_in_context(&mut context.values_def, &mut context.nested_contexts, &rename);
                })
            }
            ("while_context", Some(Kind::BytesList(list))) => {
                edit_each(&mut list.value, |context: &mut WhileContextDef| {
                    rename_in_context(&mut context.values_def, &mut context.nested_contexts, &rename);
                })
            }
            (name, Some(Kind::BytesList(list))) if name.ends_with("variables") || name == "global_step" => {
                edit_each(&mut list.value, |variable: &mut VariableDef| {
                    [&mut variable.variable_name, &mut variable.initial_value_name].into_iter().for_each(rename);
                    if let Some(part) = &mut variable.save_slice_info_def
                        && let Some(Some(key)) = keys.get(&*part.full_name)
                    {
                        part.full_name = key.to_string();
                    }
                });
            }
            _ => {}
        }
    }
}

/// Edits serialized messages. One that does not decode is of some other type, and stays as it is.
fn edit_each<M: Message + Default>(serialized: &mut [Bytes], edit: impl Fn(&mut M)) {
    for bytes in serialized {
        if let Ok(mut message) = M::decode(bytes.clone()) {
            edit(&mut message);
            *bytes = message.encode_to_vec().into();
        }
    }
}

fn rename_in_context(
    values: &mut Option<ValuesDef>,
    nested: &mut [ControlFlowContextDef],
    rename: &dyn Fn(&mut String),
) {
    if let Some(ValuesDef { values, external_values }) = values {
        values.iter_mut().for_each(rename);
        let mut pairs: Vec<(String, String)> = std::mem::take(external_values).into_iter().collect();
        pairs.iter_mut().flat_map(|(outer, inner)| [outer, inner]).for_each(rename);
        external_values.extend(pairs);
    }
    for context in nested.iter_mut().filter_map(|context| context.ctxt.as_mut()) {
        match context {
            Ctxt::CondCtxt(inner) => rename_in_context(&mut inner.values_def, &mut inner.nested_contexts, rename),
            Ctxt::WhileCtxt(inner) => rename_in_context(&mut inner.values_def, &mut inner.nested_contexts, rename),
        }
    }
}
