//! From a TensorFlow graph to a [`Net`]: prunes, inlines functions, raises control flow and drops side effects.

mod blocks;
mod cudnn;
mod input_shape;
mod loops;
mod rows;

use std::collections::HashMap;

use tensorferry_graph::{ControlFlow, FuncRef, Graph, Node, NodeId, Output};
use tensorferry_ops::{Fact, builtin};
use tensorferry_tensor::{DType, Error, Result, Tensor, bail, ensure, error};

pub use input_shape::input_fact;

use crate::features::Columns;
use crate::net::{Kind, Net, Place, Val};
use crate::original::Original;

/// Calls nest far less in real models; a function that calls itself would never end.
const MAX_CALL_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;

/// Ops that only pass their first input on, as far as a model's outputs go.
const PASSING: [&str; 19] = [
    "Identity",
    "RefIdentity",
    "Snapshot",
    "DeepCopy",
    "GuaranteeConst",
    "PlaceholderWithDefault",
    "CheckNumerics",
    "Print",
    "EnsureShape",
    "ReadVariableOp",
    "Switch",
    "RefSwitch",
    "Enter",
    "RefEnter",
    "LoopCond",
    "DebugIdentity",
    "PreventGradient",
    "OptionalGetValue",
    "OptionalFromValue",
];

/// The graph, or one call of a function.
struct Frame<'g> {
    graph: &'g Graph,
    flow: &'g ControlFlow<'g>,
    /// Where the function was called. `None` for the graph itself.
    caller: Option<Place>,
    values: HashMap<Output, Val>,
    in_progress: Vec<bool>,
}

impl<'g> Frame<'g> {
    fn new(graph: &'g Graph, flow: &'g ControlFlow<'g>, caller: Option<Place>) -> Self {
        Self { graph, flow, caller, values: HashMap::new(), in_progress: vec![false; graph.len()] }
    }

    fn place(&self, id: NodeId) -> Place {
        let name = &self.graph[id].name;
        match &self.caller {
            Some(caller) => {
                let scope = caller.name.split('/').filter(|part| !part.contains("PartitionedCall"));
                Place { name: scope.chain([name.as_str()]).collect::<Vec<_>>().join("/").into(), order: caller.order }
            }
            None => Place { name: name.as_str().into(), order: id.index() },
        }
    }
}

/// Imports tensors of the original on demand. What cannot be imported becomes [`Kind::Unsupported`].
pub struct Importer<'a> {
    builder: Builder<'a>,
    frame: Frame<'a>,
}

struct Builder<'a> {
    original: &'a Original<'a>,
    net: Net,
    columns: Columns,
    depth: usize,
    loops: usize,
}

impl<'a> Importer<'a> {
    pub fn new(original: &'a Original<'a>) -> Self {
        let mut net = Net::default();
        net.constants_are_weights = !original.has_variables();
        let frame = Frame::new(original.graph, &original.flow, None);
        Self { builder: Builder { original, net, columns: Columns::default(), depth: 0, loops: 0 }, frame }
    }

    /// Cuts the graph at a tensor: `make` adds what stands for it.
    pub fn bind(&mut self, output: Output, make: impl FnOnce(&mut Net) -> Val) {
        self.builder.net.place = self.frame.place(output.node);
        self.frame.values.insert(output, make(&mut self.builder.net));
    }

    pub fn import(&mut self, output: Output) -> Val {
        self.builder.value(&mut self.frame, output)
    }

    pub fn net(&self) -> &Net {
        &self.builder.net
    }

    pub fn into_net(self) -> Net {
        self.builder.net
    }
}

impl Builder<'_> {
    fn value(&mut self, frame: &mut Frame, output: Output) -> Val {
        if let Some(&known) = frame.values.get(&output) {
            return known;
        }
        let id = output.node;
        let imported = if std::mem::replace(&mut frame.in_progress[id.index()], true) {
            Err(error!("it depends on itself, and is not part of a well-formed loop"))
        } else {
            self.node(frame, id)
        };
        frame.in_progress[id.index()] = false;
        let values = imported.and_then(|values| {
            ensure!(output.index < values.len(), Unimplemented, "its output {} has no equivalent", output.index);
            Ok(values)
        });
        let values = match values {
            Ok(values) => values,
            Err(cause) => return self.unsupported(frame, output, cause),
        };
        for (index, &value) in values.iter().enumerate() {
            frame.values.entry(id.output(index)).or_insert(value);
            if frame.caller.is_none() {
                self.record_origin(frame, id.output(index), value);
            }
        }
        values[output.index]
    }

    fn record_origin(&mut self, frame: &Frame, output: Output, value: Val) {
        let dtype = self.net.dtype(value);
        let (node, readers) = (self.net.node_mut(value.node), frame.flow.consumers(output.node).len());
        if node.is_random() && !frame.flow.is_in_loop(output.node) && node.place.order == output.node.index() {
            node.noise = Some(output);
        }
        // A constant's origin is fed by the check, which is safe only if nothing else was computed from it.
        let op = frame.graph[output.node].op();
        let fits = match &node.kind {
            Kind::Const(_) => op == "Const" && readers == 1,
            // What leaves the original's loop is a TensorArray's flow, not its rows.
            Kind::Loop(own) if value.index >= own.slots.len() => {
                matches!(op, "TensorArrayGatherV3" | "TensorListStack")
            }
            _ => !op.starts_with("TensorArray") && op != "Identity",
        };
        if fits && frame.flow.is_unconditional(output) && frame.graph.dtype(output).is_ok_and(|own| own == dtype) {
            node.origins[value.index].get_or_insert(output);
        }
    }

    fn unsupported(&mut self, frame: &mut Frame, output: Output, cause: Error) -> Val {
        self.net.place = frame.place(output.node);
        let (op, file) = (frame.graph[output.node].op(), self.original.file());
        let error = cause.context(format!("cannot convert node '{}' ({op}) in {file}", self.net.place.name));
        // The inputs are kept only to say where the user could stop instead.
        let inputs =
            frame.graph[output.node].inputs.iter().filter_map(|input| frame.values.get(input).copied()).collect();
        let dtype = frame.graph.dtype(output).unwrap_or(DType::F32);
        let value = self.net.value(Kind::Unsupported(error), inputs, Fact::unknown(dtype));
        frame.values.insert(output, value);
        value
    }

    fn values(&mut self, frame: &mut Frame, outputs: &[Output]) -> Vec<Val> {
        outputs.iter().map(|&output| self.value(frame, output)).collect()
    }

    fn node(&mut self, frame: &mut Frame, id: NodeId) -> Result<Vec<Val>> {
        ensure!(self.net.len() < MAX_NODES, ResourceExhausted, "the model has over {MAX_NODES} nodes");
        let node = &frame.graph[id];
        let count = node.input_ports()?.len();
        ensure!(count == node.inputs.len(), "it needs {count} inputs, but has {}", node.inputs.len());
        match node.op() {
            op if PASSING.contains(&op) && count > 0 => return Ok(vec![self.value(frame, node.inputs[0]); 2]),
            "Merge" | "RefMerge" => return self.merge(frame, id),
            "Exit" | "RefExit" => return self.frame_loop(frame, id),
            _ => {}
        }
        let inputs = self.values(frame, &node.inputs);
        self.net.place = frame.place(id);
        if let Some(function) = self.original.graph.library.called_by(node) {
            return self.inline(&function, &inputs);
        }
        let in_graph = frame.caller.is_none().then_some(id);
        if let Some(outputs) = self.columns.import(self.original, &mut self.net, in_graph, node, &inputs)? {
            return Ok(outputs);
        }
        let one = |value| Ok(vec![value]);
        match node.op() {
            "Const" | "VariableV2" | "Variable" | "VarHandleOp" => one(self.stored(frame, id)?),
            "Placeholder" | "PlaceholderV2" => Err(error!("it is a placeholder that is not among the inputs")
                .hint(format!("add --input {0}, or pin a scalar with --set {0}=VALUE", node.name))),
            "PyFunc" | "PyFuncStateless" | "EagerPyFunc" => {
                bail!(Unimplemented, "it calls a Python function, and a saved graph does not contain that function")
            }
            "IdentityN" => Ok(inputs),
            "PartitionedCall" | "StatefulPartitionedCall" => self.inline(&node.attr("f")?, &inputs),
            "If" | "StatelessIf" => self.functional_if(node, &inputs),
            "While" | "StatelessWhile" => self.functional_loop(node, &inputs),
            "ResourceGather" => {
                let axis = self.net.add_int(0);
                one(self.net.add_op(
                    "GatherV2",
                    &[inputs[0], inputs[1], axis],
                    &[("batch_dims", node.attr::<i64>("batch_dims")?.into())],
                )?)
            }
            "VariableShape" => {
                one(self.net.add_op("Shape", &inputs, &[("out_type", node.attr::<DType>("out_type")?.into())])?)
            }
            op if op.starts_with("TensorArray") || op.starts_with("TensorList") => {
                rows::import(&mut self.net, node, &inputs)
            }
            "CudnnRNN" | "CudnnRNNV2" | "CudnnRNNV3" => cudnn::import(&mut self.net, node, &inputs),
            "LSTMBlockCell" | "GRUBlockCell" | "BlockLSTM" => self.block_op(node, &inputs),
            _ => self.plain(node, inputs),
        }
    }

    fn plain(&mut self, node: &Node, inputs: Vec<Val>) -> Result<Vec<Val>> {
        let effects = builtin().instantiate(node)?.effects();
        if effects.blocks || node.op().starts_with("IteratorGetNext") {
            return Err(error!("it takes examples from an input pipeline")
                .hint(format!("start after it with --input {}:0", node.name)));
        }
        ensure!(
            !effects.reads && !effects.writes,
            Unimplemented,
            "it uses or changes state, which a Keras model's outputs cannot"
        );
        self.net.add_node(node.clone(), inputs)
    }

    fn stored(&mut self, frame: &Frame, id: NodeId) -> Result<Val> {
        let node = &frame.graph[id];
        if frame.caller.is_none() && self.original.is_weight(id) {
            let source = self.original.source(id)?;
            let fact = Fact::constant(source.value.clone()).without_value();
            return Ok(self.net.value(Kind::Weight(source), Vec::new(), fact));
        }
        ensure!(node.op() == "Const", Unimplemented, "a variable that a function creates is unsupported");
        Ok(self.net.add_constant(node.attr::<Tensor>("value")?))
    }

    fn merge(&mut self, frame: &mut Frame, id: NodeId) -> Result<Vec<Val>> {
        let choice =
            frame.flow.choice(id).ok_or_else(|| error!(Unimplemented, "it does not end a two-way conditional"))?;
        let predicate = self.value(frame, choice.predicate);
        let (if_true, if_false) = match self.net.number(predicate) {
            Some(0.0) => (choice.if_false, choice.if_false),
            Some(_) => (choice.if_true, choice.if_true),
            None => (choice.if_true, choice.if_false),
        };
        let (if_true, if_false) = (self.value(frame, if_true), self.value(frame, if_false));
        self.net.place = frame.place(id);
        Ok(vec![self.net.add_cond(predicate, if_true, if_false)])
    }

    fn functional_if(&mut self, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
        let predicate = inputs[0];
        ensure!(
            self.net.dtype(predicate) == DType::Bool,
            Unimplemented,
            "a predicate that is not boolean is unsupported"
        );
        let if_true = self.inline(&node.attr("then_branch")?, &inputs[1..])?;
        let if_false = self.inline(&node.attr("else_branch")?, &inputs[1..])?;
        Ok(if_true.into_iter().zip(if_false).map(|(a, b)| self.net.add_cond(predicate, a, b)).collect())
    }

    fn inline(&mut self, function: &FuncRef, arguments: &[Val]) -> Result<Vec<Val>> {
        ensure!(self.depth < MAX_CALL_DEPTH, "calls of '{}' nest deeper than {MAX_CALL_DEPTH}", function.name);
        let function = self.original.graph.library.instantiate(function)?;
        let count = function.params.len();
        ensure!(count == arguments.len(), "'{}' takes {count} arguments, not {}", function.name, arguments.len());
        let (flow, caller) = (ControlFlow::new(&function.graph), self.net.place.clone());
        let mut frame = Frame::new(&function.graph, &flow, Some(caller.clone()));
        frame.values.extend(function.params.iter().map(|&param| Output::from(param)).zip(arguments.iter().copied()));
        self.depth += 1;
        let results = self.values(&mut frame, &function.results);
        self.depth -= 1;
        self.net.place = caller;
        Ok(results)
    }
}
