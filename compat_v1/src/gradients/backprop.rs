//! One backward pass: which nodes it visits, in what order, and what it does at an ordinary one.

use std::collections::{HashMap, HashSet};

use tensorferry_graph::{Node, NodeId, Output};
use tensorferry_ops::{Builder, Grad, GradCx};
use tensorferry_tensor::{Context, DType, Result, ensure};

use super::builder::GraphBuilder;
use super::{GradientRule, tensor_array};
use crate::context::{ContextId, Kind};
use crate::state::State;
use crate::{Graph, ScopeGuard, facts};

pub(super) struct Backprop<'a> {
    pub graph: Graph,
    pub builder: GraphBuilder,
    rule: Option<&'a GradientRule<'a>>,
    /// The name scope and the context of the call.
    pub name: String,
    pub base: ContextId,
    /// The tensors that the gradient flows to: those on a path from one of `xs` to one of `ys`.
    pub wanted: HashSet<Output>,
    /// The nodes that it flows through.
    between: HashSet<NodeId>,
    stop_at: HashSet<Output>,
    /// What has flowed back to each tensor so far.
    pending: HashMap<Output, Vec<Grad>>,
    /// For a forward context, the one in which its gradient is computed.
    pub mirrors: HashMap<ContextId, ContextId>,
    /// Whether the gradient must run without the forward pass, and so has branches of its own.
    pub is_apart: bool,
}

/// Whether gradients can pass from a node's outputs to its inputs.
fn passes_gradients(state: &State, id: NodeId) -> bool {
    match (state.ir[id].op(), state.ir[id].inputs.first()) {
        ("StopGradient", _) => state.ir[id].attrs.contains_key("_gradient_op_type"),
        ("Exit", Some(&inside)) => {
            !matches!(&state.contexts[state.context_of(inside)].kind, Kind::Loop(body) if !body.back_prop)
        }
        _ => true,
    }
}

impl<'a> Backprop<'a> {
    pub fn new(
        graph: &Graph,
        ys: &[Output],
        xs: &[Output],
        stop_at: &[Output],
        rule: Option<&'a GradientRule<'a>>,
    ) -> Self {
        let mut state = graph.lock();
        let (scope, stop_at): (_, HashSet<_>) = (state.scope().clone(), stop_at.iter().copied().collect());
        let flows = |tensor: &Output| state.fact(*tensor).dtype.is_differentiable();

        // First back from `ys`, noting the readers of each tensor; then forward from `xs` along those.
        let (mut readers, mut seen) = (HashMap::<Output, Vec<NodeId>>::new(), HashSet::new());
        let mut tensors: Vec<_> = ys.iter().copied().filter(flows).collect();
        tensors.iter().for_each(|&y| drop(readers.insert(y, Vec::new())));
        while let Some(tensor) = tensors.pop() {
            if !stop_at.contains(&tensor) && passes_gradients(&state, tensor.node) && seen.insert(tensor.node) {
                for input in state.ir[tensor.node].inputs.iter().copied().filter(flows) {
                    readers.entry(input).or_default().push(tensor.node);
                    tensors.push(input);
                }
            }
        }
        let (mut wanted, mut between) = (HashSet::new(), HashSet::new());
        tensors.extend(xs);
        while let Some(tensor) = tensors.pop() {
            let Some(readers) = readers.get(&tensor).filter(|_| wanted.insert(tensor)) else { continue };
            for &reader in readers.iter().filter(|&&reader| between.insert(reader)) {
                tensors.extend((0..state.info[reader.index()].outputs.len()).map(|index| reader.output(index)));
            }
        }
        let mirrors = state.lineage(scope.context).map(|outer| (outer, scope.context)).collect();
        let (graph, builder, pending) = (graph.clone(), GraphBuilder::new(graph), HashMap::new());
        let (name, base) = (scope.name, scope.context);
        Self { graph, builder, rule, name, base, wanted, between, stop_at, pending, mirrors, is_apart: false }
    }

    pub fn contribute(&mut self, tensor: Output, grad: Grad) {
        if grad != Grad::None && self.wanted.contains(&tensor) {
            self.pending.entry(tensor).or_default().push(grad);
        }
    }

    pub fn seed_with_ones(&mut self, y: Output) -> Result<()> {
        if self.wanted.contains(&y) {
            let (_inside, like) = (self.enter_mirror_of(y)?, self.builder.model(y)?);
            let b = self.builder.ops();
            let (shape, one) = (b.op("Shape", [like])?, b.scalar_like(1.0, like)?);
            let ones = b.op("Fill", [shape, one])?;
            self.contribute(y, ones.into());
        }
        Ok(())
    }

    /// Makes new ops go where the gradient of `tensor` is computed.
    pub fn enter_mirror_of(&mut self, tensor: Output) -> Result<ScopeGuard> {
        let context = self.graph.lock().context_of(tensor);
        let mirror = self
            .mirror(context)
            .context(|| format!("cannot differentiate '{}'", self.graph.tensor_at(tensor).name()))?;
        Ok(self.enter(mirror))
    }

    pub fn enter(&self, context: ContextId) -> ScopeGuard {
        self.graph.change_scope(|scope| scope.context = context)
    }

    /// The sum of what has flowed back to a tensor.
    pub fn total(&mut self, tensor: Output) -> Result<Grad> {
        let parts = match self.pending.get(&tensor).map(Vec::as_slice) {
            None | Some([]) => return Ok(Grad::None),
            Some(&[only]) => return Ok(only),
            Some(parts) => parts.to_vec(),
        };
        let (_inside, like) = (self.enter_mirror_of(tensor)?, self.builder.value(tensor));
        let total = self.builder.ops().sum(&parts, like)?;
        self.pending.insert(tensor, vec![total]);
        Ok(total)
    }

    /// What flows on from a tensor into the node that made it.
    pub fn onward(&mut self, tensor: Output) -> Result<Grad> {
        if self.stop_at.contains(&tensor) { Ok(Grad::None) } else { self.total(tensor) }
    }

    /// Visits what lies behind `tensors`, each node after all its readers. A loop is visited as a whole, at its
    /// `LoopCond` node; of the loop that `tensors` are in, only one round is.
    pub fn run(&mut self, tensors: &[Output]) -> Result<()> {
        let order = {
            let state = self.graph.lock();
            let edges = |id: NodeId, node: &Node| -> Vec<NodeId> {
                let frame = |tensor| match &state.contexts[state.context_of(tensor)].kind {
                    Kind::Loop(body) => Some(body),
                    _ => None,
                };
                let sources = |node: &Node| {
                    node.inputs
                        .iter()
                        .filter(|input| self.wanted.contains(input))
                        .map(|input| input.node)
                        .collect::<Vec<_>>()
                };
                match node.op() {
                    "LoopCond" => {
                        let enters = frame(id.into())
                            .into_iter()
                            .flat_map(|body| body.carried.iter().map(|carried| &carried.enter).chain(&body.constants));
                        enters.flat_map(|&enter| sources(&state.ir[enter])).collect()
                    }
                    _ if !self.between.contains(&id) || self.ends_round(&state, id) => Vec::new(),
                    "Exit" | "RefExit" => frame(node.inputs[0]).and_then(|body| body.gate).into_iter().collect(),
                    _ => sources(node),
                }
            };
            let order = state.ir.post_order(tensors.iter().map(|tensor| tensor.node), edges);
            let is_visited = |&id: &NodeId| {
                state.ir[id].op() == "LoopCond" || (self.between.contains(&id) && !self.ends_round(&state, id))
            };
            order.into_iter().filter(is_visited).collect::<Vec<_>>()
        };
        for id in order.into_iter().rev() {
            let node = self.graph.lock().ir[id].clone();
            let name = self.graph.lock().unique_path(format!("{}/{}_grad", self.name, node.name), true);
            let _named = self.graph.change_scope(|scope| scope.name = name);
            match node.op().strip_prefix("Ref").unwrap_or(node.op()) {
                "Exit" => Ok(()),
                "LoopCond" => self.through_loop(id),
                "Enter" | "Switch" => self.through_border(id, &node),
                "Merge" => self.through_merge(id, &node),
                _ => self.through_op(id, &node),
            }
            .context(|| format!("cannot differentiate {node}"))?;
        }
        Ok(())
    }

    /// Whether a round of a loop starts at this node. The constants of a loop that is still being built do not count:
    /// a gradient that is taken inside its body passes out through them.
    fn ends_round(&self, state: &State, id: NodeId) -> bool {
        let context = state.info[id.index()].context;
        let Kind::Loop(body) = &state.contexts[context].kind else { return false };
        match state.is_loop_constant(id) {
            true => !state.encloses(context, self.base),
            false => body.carried.iter().any(|carried| carried.merge == id || carried.switch == Some(id)),
        }
    }

    fn through_op(&mut self, id: NodeId, node: &Node) -> Result<()> {
        let count = self.graph.lock().info[id.index()].outputs.len();
        let grads = (0..count).map(|index| self.onward(id.output(index))).collect::<Result<Vec<_>>>()?;
        if grads.iter().all(|grad| *grad == Grad::None) {
            return Ok(());
        }
        let _inside = self.enter_mirror_of(id.into())?;
        let results = match self.by_user_rule(id, node, &grads)? {
            Some(results) => results,
            None => self.by_own_rule(id, node, &grads)?,
        };
        for (&input, grad) in node.inputs.iter().zip(results) {
            if let (Grad::Dense(value), true) = (grad, self.wanted.contains(&input)) {
                let grad = self.shaped_like(self.builder.output(value), input)?;
                self.contribute(input, grad);
            } else {
                self.contribute(input, grad);
            }
        }
        Ok(())
    }

    /// A gradient has the shape of its tensor, which is often more than the rules of its own ops can tell.
    fn shaped_like(&mut self, grad: Output, tensor: Output) -> Result<Grad> {
        let mut state = self.graph.lock();
        let fact = state.fact(tensor);
        let model = fact.content.as_deref().filter(|_| fact.dtype == DType::Resource).unwrap_or(fact).clone();
        if !model.dtype.is_opaque() {
            let (name, given) = (state.ir.tensor_name(tensor), state.fact(grad).dtype);
            ensure!(given == model.dtype, "'{name}' is {}, but its gradient is {given}", model.dtype);
            facts::refine(state.fact_mut(grad), &model.partial_shape())
                .context(|| format!("the gradient of '{name}' has the wrong shape"))?;
        }
        drop(state);
        Ok(self.builder.value(grad).into())
    }

    fn by_user_rule(&mut self, id: NodeId, node: &Node, grads: &[Grad]) -> Result<Option<Vec<Grad>>> {
        let Some(rule) = self.rule else { return Ok(None) };
        let given: Vec<_> = grads.iter().map(|&grad| self.builder.gradient(grad)).collect();
        let Some(results) = rule(&self.graph.operation_at(id), &given)? else { return Ok(None) };
        let (count, inputs) = (results.len(), node.inputs.len());
        ensure!(count == inputs, "its gradient function returns {count} gradients for {inputs} inputs");
        results.iter().map(|result| self.builder.grad(result.as_ref())).collect::<Result<_>>().map(Some)
    }

    fn by_own_rule(&mut self, id: NodeId, node: &Node, grads: &[Grad]) -> Result<Vec<Grad>> {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| self.builder.value(input)).collect();
        let outputs: Vec<_> = (0..grads.len()).map(|index| self.builder.value(id.output(index))).collect();
        let mut node = node.clone();
        if let Some(other) = node.optional_attr::<String>("_gradient_op_type")? {
            node.set_op(&other);
            let fits = node.input_ports().is_ok_and(|ports| ports.len() == inputs.len());
            ensure!(fits, Unimplemented, "no gradient function for {} inputs is registered as '{other}'", inputs.len());
        }
        let cx = GradCx { node: &node, inputs: &inputs, outputs: &outputs, grads };
        if node.op().starts_with("TensorArray") {
            return tensor_array::grad(&mut self.builder, &cx, &self.name);
        }
        let library = self.graph.lock().ir.library.clone();
        tensorferry_runtime::differentiate(
            &mut self.builder as &mut dyn Builder,
            &cx,
            &library,
            &tensorferry_ops::builtin(),
        )
    }
}
