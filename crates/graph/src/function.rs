//! The function library.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tensorferry_proto::{self as proto, FunctionDef, FunctionDefLibrary};
use tensorferry_tensor::{Context, DType, Result, error};

use crate::wire::{attr_from_proto, node_from_proto};
use crate::{ArgDef, ArgType, AttrDef, FuncRef, Graph, Node, NodeId, OpDef, Output};

/// A function's body: an ordinary graph, whose parameters are placeholders.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub graph: Graph,
    pub params: Vec<NodeId>,
    pub results: Vec<Output>,
    /// Nodes that a call must run though no result needs them.
    pub control_results: Vec<NodeId>,
}

/// Functions stay as the file had them until one is called, so a broken one that no job needs does no harm.
#[derive(Clone, Debug, Default)]
pub struct Library {
    proto: FunctionDefLibrary,
    signatures: BTreeMap<String, (usize, Arc<OpDef>)>,
    built: BTreeMap<String, Arc<Function>>,
}

impl Library {
    pub fn from_proto(proto: FunctionDefLibrary) -> Self {
        let signatures = proto.function.iter().enumerate().filter_map(|(position, function)| {
            let signature = function.signature.as_ref()?;
            Some((signature.name.clone(), (position, Arc::new(signature_from_proto(signature)))))
        });
        Self { signatures: signatures.collect(), proto, built: BTreeMap::new() }
    }

    /// The functions that were read from a file.
    pub fn proto(&self) -> &FunctionDefLibrary {
        &self.proto
    }

    /// Adds a function that was built in memory, under a name that is still free.
    pub fn add(&mut self, mut function: Function) -> FuncRef {
        while self.contains(&function.name) {
            function.name = format!("{}_{}", function.name, self.built.len());
        }
        let reference = FuncRef::named(&function.name);
        self.built.insert(function.name.clone(), Arc::new(function));
        reference
    }

    pub fn contains(&self, name: &str) -> bool {
        self.signatures.contains_key(name) || self.built.contains_key(name)
    }

    pub(crate) fn has_built_functions(&self) -> bool {
        !self.built.is_empty()
    }

    pub fn signature(&self, name: &str) -> Option<&Arc<OpDef>> {
        self.signatures.get(name).map(|(_, signature)| signature)
    }

    /// The function that the library names as the gradient of another.
    pub fn gradient(&self, name: &str) -> Option<&str> {
        self.proto.gradient.iter().find(|pair| pair.function_name == name).map(|pair| pair.gradient_func.as_str())
    }

    /// The function that a node calls by having its name as op type, as `Defun` wrote them.
    pub fn called_by(&self, node: &Node) -> Option<FuncRef> {
        self.signatures.contains_key(node.op()).then(|| FuncRef { name: node.op().into(), attrs: node.attrs.clone() })
    }

    /// The body of a function, with its attributes filled in. It is built anew on each call.
    pub fn instantiate(&self, function: &FuncRef) -> Result<Arc<Function>> {
        let name = &function.name;
        if let Some(built) = self.built.get(name) {
            return Ok(built.clone());
        }
        let (position, signature) =
            self.signatures.get(name).ok_or_else(|| error!(NotFound, "the graph has no function named '{name}'"))?;
        let body = self.read_body(&self.proto.function[*position], signature, function);
        Ok(Arc::new(body.context(|| format!("cannot read function '{name}'"))?))
    }

    fn read_body(&self, def: &FunctionDef, signature: &Arc<OpDef>, function: &FuncRef) -> Result<Function> {
        let mut call = Node::new("", &function.name, []);
        call.set_def(signature.clone());
        call.attrs = function.attrs.clone();

        let mut graph = Graph::default();
        let mut args = HashMap::new();
        let mut params = Vec::new();
        for arg in &signature.inputs {
            let first = params.len();
            for port in call.ports(std::slice::from_ref(arg))? {
                // A parameter may share its name with a node: the two are spelled differently as inputs.
                params.push(graph.add_renamed(Node::placeholder(format!("_arg/{}", arg.name), port.dtype)));
            }
            args.insert(arg.name.as_str(), params[first..].to_vec());
        }
        let nodes = def.node_def.iter().map(|node| graph.add(node_from_proto(node, self, Some(&call))));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        for (id, node) in nodes.into_iter().zip(&def.node_def) {
            for input in &node.input {
                match input.strip_prefix('^') {
                    Some(name) if graph.get(name).is_none() && args.contains_key(name) => {}
                    Some(name) => {
                        let before = graph.find_node(name)?;
                        graph[id].control.push(before);
                    }
                    None => {
                        let tensors = resolve(&graph, &args, input)?;
                        graph[id].inputs.extend(tensors);
                    }
                }
            }
        }
        let mut results = Vec::new();
        for arg in &signature.outputs {
            let tensor = def.ret.get(&arg.name).ok_or_else(|| error!("it does not return '{}'", arg.name))?;
            results.extend(resolve(&graph, &args, tensor)?);
        }
        let control_results = def.control_ret.values().map(|name| graph.find_node(name)).collect::<Result<_>>()?;
        Ok(Function { name: function.name.clone(), graph, params, results, control_results })
    }
}

/// Inside a function a tensor is `arg`, `arg:N`, `node:output` (a whole list) or `node:output:N`.
fn resolve(graph: &Graph, args: &HashMap<&str, Vec<NodeId>>, name: &str) -> Result<Vec<Output>> {
    let (list, position) = match name.rsplit_once(':').and_then(|(list, last)| Some((list, last.parse().ok()?))) {
        Some((list, position)) => (list, Some::<usize>(position)),
        None => (name, None),
    };
    let tensors: Vec<Output> = match list.split_once(':') {
        None => args.get(list).into_iter().flatten().map(|&param| param.into()).collect(),
        Some((node, output)) => {
            let id = graph.find_node(node)?;
            if graph[id].def().is_err() {
                // The op is reported as unsupported if a job needs it.
                return Ok(vec![id.output(position.unwrap_or(0))]);
            }
            graph[id].output_range(output)?.map(|index| id.output(index)).collect()
        }
    };
    match position {
        None if list.contains(':') || args.contains_key(list) => Some(tensors),
        None => None,
        Some(position) => tensors.get(position).map(|&tensor| vec![tensor]),
    }
    .ok_or_else(|| error!("it has no tensor '{name}'"))
}

fn signature_from_proto(def: &proto::OpDef) -> OpDef {
    let arg = |arg: &proto::op_def::ArgDef| ArgDef {
        name: arg.name.clone(),
        dtype: match DType::from_number(arg.r#type) {
            Some(dtype) => ArgType::Fixed(dtype),
            None if arg.type_attr.is_empty() => ArgType::Attr(arg.type_list_attr.clone()),
            None => ArgType::Attr(arg.type_attr.clone()),
        },
        count: Some(arg.number_attr.clone()).filter(|name| !name.is_empty()),
        is_ref: arg.is_ref,
    };
    let attr = |attr: &proto::op_def::AttrDef| AttrDef {
        name: attr.name.clone(),
        kind: attr.r#type.clone(),
        default: attr.default_value.as_ref().map(|value| attr_from_proto(value, None)),
    };
    OpDef {
        name: def.name.clone(),
        inputs: def.input_arg.iter().map(arg).collect(),
        outputs: def.output_arg.iter().map(arg).collect(),
        attrs: def.attr.iter().map(attr).collect(),
        stateful: def.is_stateful,
    }
}
