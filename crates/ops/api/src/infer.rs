//! Shape inference: the context of one op's rule, common rules, and the walk over a graph.

use std::collections::HashMap;

use tensorferry_graph::{Attr, FromAttr, Graph, Node, NodeId, Output};
use tensorferry_tensor::{Result, Shape, ensure};

use crate::{Dim, Fact, Op, Registry, evaluate};

/// Inference computes values to learn shapes from them, so it leaves large ones to the planner.
const MAX_FOLDED_ELEMENTS: usize = 4096;

pub type ShapeRule = fn(&mut Infer) -> Result<()>;

/// The facts of one node's inputs, and of its outputs so far.
pub struct Infer<'a> {
    pub node: &'a Node,
    inputs: &'a [Fact],
    outputs: Vec<Fact>,
}

impl<'a> Infer<'a> {
    pub fn input(&self, index: usize) -> &'a Fact {
        &self.inputs[index]
    }

    pub fn inputs(&self) -> &'a [Fact] {
        self.inputs
    }

    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    pub fn outputs(&mut self) -> &mut [Fact] {
        &mut self.outputs
    }

    /// Takes `Vec<Dim>`, or an `Option` of it in which `None` is an unknown rank.
    pub fn set_shape(&mut self, output: usize, shape: impl Into<Option<Vec<Dim>>>) -> Result<()> {
        self.outputs[output].shape = shape.into();
        Ok(())
    }

    /// Gives the shape and the partly known elements of an integer output.
    pub fn set_elements(&mut self, output: usize, shape: impl Into<Shape>, elements: Vec<Dim>) -> Result<()> {
        let shape = shape.into();
        ensure!(shape.elements() == elements.len(), "shape {shape} does not hold {} elements", elements.len());
        self.outputs[output] = Fact::of_elements(self.outputs[output].dtype, shape, elements);
        Ok(())
    }

    /// The output is the input itself.
    pub fn forward(&mut self, input: usize, output: usize) -> Result<()> {
        self.outputs[output] = self.inputs[input].clone();
        Ok(())
    }
}

/// Rules that many ops share.
pub mod shapes {
    use super::{Dim, Infer, Result};

    pub fn unknown(_: &mut Infer) -> Result<()> {
        Ok(())
    }

    /// Every output is a scalar.
    pub fn scalar(cx: &mut Infer) -> Result<()> {
        (0..cx.outputs.len()).try_for_each(|output| cx.set_shape(output, Vec::new()))
    }

    /// The first output has the shape of input `N`.
    pub fn like<const N: usize>(cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.input(N).shape.clone())
    }

    /// The first output has the shape that the values of input `N` spell.
    pub fn given_by<const N: usize>(cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.input(N).as_shape())
    }

    /// The first output has the shape of all inputs broadcast against each other.
    pub fn broadcast(cx: &mut Infer) -> Result<()> {
        let shape = cx.inputs().iter().try_fold(Vec::new(), |shape, input| Some(broadcast_dims(&shape, input.dims()?)));
        cx.set_shape(0, shape)
    }

    pub fn broadcast_dims(a: &[Dim], b: &[Dim]) -> Vec<Dim> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let (leading, shared) = long.split_at(long.len() - short.len());
        leading.iter().cloned().chain(shared.iter().zip(short).map(|(a, b)| a.broadcast(b))).collect()
    }
}

/// The facts of a node's outputs. A pure op on small constants is run, so rules need not compute values.
pub fn infer_node(op: &dyn Op, node: &Node, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let wanted = node.input_ports()?.len();
    ensure!(inputs.len() == wanted, "it needs {wanted} inputs, but has {}", inputs.len());
    let outputs = node.output_ports()?.iter().map(|port| Fact::unknown(port.dtype)).collect();
    let mut cx = Infer { node, inputs, outputs };
    op.infer(&mut cx)?;

    let small = |fact: &Fact| {
        !fact.dtype.is_opaque() && fact.known_shape().is_none_or(|shape| shape.elements() <= MAX_FOLDED_ELEMENTS)
    };
    if op.effects().is_pure()
        && !node.attrs.values().any(|attr| matches!(attr, Attr::Func(_)))
        && cx.outputs.iter().any(|fact| fact.value.is_none())
        && inputs.iter().chain(&cx.outputs).all(small)
        && let Some(values) = inputs.iter().map(|fact| fact.value.clone()).collect()
        // A value that fails here may lie in a branch that never runs.
        && let Ok(values) = evaluate(op, node, values)
        && values.len() == cx.outputs.len()
    {
        return Ok(values.into_iter().map(Fact::constant).collect());
    }
    Ok(cx.outputs)
}

/// What is known of the tensors of a graph.
#[derive(Clone, Debug, Default)]
pub struct Facts(HashMap<Output, Fact>);

impl Facts {
    /// Infers the nodes in `order`, which [`Graph::needed`] gives. `given` overrides what rules would say, as
    /// for fed tensors. Nothing is known of what an unsupported op or a failing rule produces.
    pub fn infer(graph: &Graph, registry: &Registry, order: &[NodeId], given: HashMap<Output, Fact>) -> Self {
        let mut facts = Self(given);
        for &id in order {
            for (index, fact) in facts.infer_one(graph, registry, id).unwrap_or_default().into_iter().enumerate() {
                facts.0.entry(id.output(index)).or_insert(fact);
            }
        }
        facts
    }

    fn infer_one(&self, graph: &Graph, registry: &Registry, id: NodeId) -> Result<Vec<Fact>> {
        let node = &graph[id];
        let input =
            |&input: &Output| self.get(input).cloned().map_or_else(|| graph.dtype(input).map(Fact::unknown), Ok);
        let inputs = node.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        infer_node(&*registry.instantiate(node)?, node, &inputs)
    }

    pub fn get(&self, output: Output) -> Option<&Fact> {
        self.0.get(&output)
    }
}
