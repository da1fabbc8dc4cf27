//! Runs a net on the bundled kernels: for the self-check, and for recognising patterns by what they compute.

use std::collections::HashMap;

use tensorferry_graph::{Attr, Node, NodeId, Output};
use tensorferry_ops::{builtin, evaluate};
use tensorferry_tensor::{Context, Result, Shape, Tensor, bail, ensure, error};

use super::sizes::sample_dim;
use super::{Kind, Loop, Mode, Net, Val};
use crate::weights::Values;

/// A loop that goes on for longer on sample inputs is taken to be endless.
const MAX_ROUNDS: usize = 100_000;

/// The first output of an op.
pub fn apply(op: &str, inputs: &[&Tensor], attrs: &[(&str, Attr)]) -> Result<Tensor> {
    let node = attrs.iter().fold(Node::new("", op, []), |node, (name, value)| node.with(name, value.clone()));
    let node = node.with_input_types(&inputs.iter().map(|input| input.dtype()).collect::<Vec<_>>())?;
    Ok(run(&node, inputs.iter().copied().cloned().collect())?.swap_remove(0))
}

fn run(node: &Node, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    Ok(evaluate(&*builtin().instantiate(node)?, node, inputs)?.into_vec())
}

/// The conditions of one run, shared by the nets of nested layers.
#[derive(Default)]
pub struct Trial {
    pub values: Values,
    /// What the run drew at random, by the tensor of the original that must be fed the same.
    /// `None` stands for a draw that cannot be fed.
    pub draws: Vec<(Option<Output>, Tensor)>,
}

/// Computes values on demand, so a branch that is not taken is not run.
pub struct Eval<'a> {
    net: &'a Net,
    trial: &'a mut Trial,
    training: bool,
    /// If set, sizes come from the facts, with arbitrary values for their symbols, and not from tensors.
    size_sample: Option<i64>,
    known: HashMap<Val, Tensor>,
    states: HashMap<(usize, Option<usize>), Tensor>,
}

impl<'a> Eval<'a> {
    pub fn new(net: &'a Net, trial: &'a mut Trial, training: bool) -> Self {
        Self { net, trial, training, size_sample: None, known: HashMap::new(), states: HashMap::new() }
    }

    /// Gives values their tensors, whatever computes them.
    pub fn with(mut self, bound: impl IntoIterator<Item = (Val, Tensor)>) -> Self {
        self.known.extend(bound);
        self
    }

    pub fn with_inputs(self, inputs: &[Tensor]) -> Self {
        let net = self.net;
        self.with(net.inputs.iter().copied().zip(inputs.iter().cloned()))
    }

    pub fn with_size_sample(self, sample: i64) -> Self {
        Self { size_sample: Some(sample), ..self }
    }

    pub fn outputs(&mut self) -> Result<Vec<Tensor>> {
        self.all(&self.net.outputs)
    }

    /// What has been computed so far.
    pub fn into_known(self) -> HashMap<Val, Tensor> {
        self.known
    }

    fn all(&mut self, values: &[Val]) -> Result<Vec<Tensor>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn get(&mut self, value: Val) -> Result<Tensor> {
        if !self.known.contains_key(&value) {
            for (index, tensor) in self.compute(value.node)?.into_iter().enumerate() {
                self.known.entry(value.node.output(index)).or_insert(tensor);
            }
        }
        self.known
            .get(&value)
            .cloned()
            .ok_or_else(|| error!(Internal, "'{}' lacks an output", self.net[value].place.name))
    }

    /// Computes a node from its inputs, even if its own results are known.
    pub fn compute(&mut self, id: NodeId) -> Result<Vec<Tensor>> {
        let node = &self.net[id];
        let at = || format!("cannot compute '{}'", node.place.name);
        let state = |key| self.states.get(&key).cloned().ok_or_else(|| error!("'{}' is in a loop", node.place.name));
        let tensor = match &node.kind {
            Kind::Const(tensor) => self.trial.values.of_constant(&node.place.name, tensor),
            Kind::Weight(source) => self.trial.values.of(source),
            Kind::Training => Tensor::scalar(self.training),
            Kind::State { scope, slot } => state((*scope, Some(*slot)))?,
            Kind::Step { scope } => state((*scope, None))?,
            Kind::Cond => {
                let holds = self.get(node.inputs[0])?.to_f64()? != 0.0;
                self.get(node.inputs[if holds { 1 } else { 2 }])?
            }
            Kind::Sizes(sizes) => {
                let shapes = node.inputs.iter().map(|&input| self.shape(input)).collect::<Result<Vec<_>>>()?;
                let measure = |input: usize, axis: usize| shapes[input].get(axis).map(|&size| size as i64);
                let sizes: Option<Vec<i64>> = sizes.iter().map(|size| size.evaluate(&measure)).collect();
                let shape = node.facts[0].known_shape().unwrap_or_default();
                Tensor::from_i64s(node.facts[0].dtype, shape, &sizes.ok_or_else(|| error!("{}", at()))?)?
            }
            Kind::Op(op) if node.is_random() => {
                let seeded = op.clone().with("seed", 1i64).with("seed2", id.index() as i64);
                let draw = run(&seeded, self.all(&node.inputs)?).context(at)?.swap_remove(0);
                self.trial.draws.push((node.noise, draw.clone()));
                draw
            }
            Kind::Op(op) => return run(op, self.all(&node.inputs)?).context(at),
            Kind::Loop(own) => return self.run_loop(own, id),
            Kind::Call(layer, mode) => {
                let inputs = self.all(&node.inputs)?;
                let mode = match mode {
                    Mode::Follow if self.training => Mode::Training,
                    Mode::Follow => Mode::Inference,
                    fixed => *fixed,
                };
                return layer.forward(&inputs, mode, node.noise, self.trial).context(at);
            }
            Kind::Unsupported(error) => return Err(error.clone()),
            Kind::Input | Kind::Pin(_) | Kind::NoRows | Kind::SetRow => bail!("'{}' has no value", node.place.name),
        };
        Ok(vec![tensor])
    }

    fn shape(&mut self, value: Val) -> Result<Shape> {
        match (self.size_sample, self.net.dims(value)) {
            (Some(sample), Some(dims)) => {
                Shape::from_signed(&dims.iter().map(|d| sample_dim(d, sample)).collect::<Vec<_>>())
            }
            _ => Ok(self.get(value)?.shape().clone()),
        }
    }

    fn run_loop(&mut self, own: &Loop, id: NodeId) -> Result<Vec<Tensor>> {
        let net = self.net;
        let inputs = own.split(&net[id].inputs);
        let count = own.counted.then(|| self.get(inputs.trip)?.to_i64()).transpose()?;
        let mut states = self.all(inputs.initial)?;
        let mut stacks = vec![Vec::new(); inputs.stacked.len()];
        for step in 0.. {
            ensure!(step < MAX_ROUNDS, "loop '{}' does not end within {MAX_ROUNDS} rounds", net[id].place.name);
            self.known.retain(|&value, _| !net[value].scopes.contains(&own.scope));
            self.states.insert((own.scope, None), Tensor::scalar(step as i32));
            self.states.extend(own.slots.iter().map(|&slot| (own.scope, Some(slot))).zip(states.iter().cloned()));
            let goes_on = match count {
                Some(count) => (step as i64) < count,
                None => self.get(inputs.trip)?.to_f64()? != 0.0,
            };
            if !goes_on {
                break;
            }
            for (stack, &row) in stacks.iter_mut().zip(inputs.stacked) {
                stack.push(self.get(row)?);
            }
            states = self.all(inputs.next)?;
        }
        for stack in stacks {
            let first = stack.first().ok_or_else(|| error!("loop '{}' has no rounds", net[id].place.name))?;
            states.push(Tensor::stack(first.dtype(), first.shape(), &stack)?);
        }
        Ok(states)
    }
}
