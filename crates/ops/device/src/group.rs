//! A fused group on the device. Element-wise members that feed each other become one generated kernel, and every
//! other member runs by itself.

use smallvec::SmallVec;
use tensorferry_ops_nn::fused::{Member, Operand as Source};

use crate::DeviceKernel;
use crate::formulas::{Formula, OPERANDS};
use crate::prelude::*;

enum Stage {
    Alone(Member, Option<DeviceKernel>),
    Chain(Chain),
}

/// Formulas whose results stay in registers, but for the last.
struct Chain {
    statements: String,
    /// What the kernel reads.
    inputs: Vec<Source>,
    /// Operands are numbered from the inputs on, and then by link.
    links: Vec<(Formula, Vec<usize>)>,
}

impl Chain {
    /// `links` are in order, each with the number of its member.
    fn new(links: &[(usize, &Formula, &[Source])]) -> Self {
        let link_of = |source: &Source| links.iter().position(|link| Source::Member(link.0) == *source);
        let mut inputs = Vec::new();
        for source in links.iter().flat_map(|link| link.2) {
            if link_of(source).is_none() && !inputs.contains(source) {
                inputs.push(*source);
            }
        }
        let number = |source| inputs.iter().position(|it| it == source).or(link_of(source).map(|at| inputs.len() + at));
        let links: Vec<(_, Vec<_>)> =
            links.iter().map(|link| (link.1.clone(), link.2.iter().filter_map(number).collect())).collect();
        let mut statements = String::new();
        for (result, (formula, operands)) in (inputs.len()..).zip(&links) {
            let named: String =
                OPERANDS.iter().zip(operands).map(|(name, at)| format!("auto {name} = x{at}; ")).collect();
            let kind = if formula.dtype == DType::Bool { "bool" } else { "float" };
            statements += &format!("{kind} x{result}; {{ {named}x{result} = {}; }}\n        ", formula.expression);
        }
        statements += &format!("y0 = x{};", inputs.len() + links.len() - 1);
        Self { statements, inputs, links }
    }

    fn run(&self, cx: &Cx, inputs: &[&Tensor]) -> Result<Tensor> {
        let mut shapes: SmallVec<[Shape; 8]> = inputs.iter().map(|input| input.shape().clone()).collect();
        for (formula, operands) in &self.links {
            let own: SmallVec<[_; 5]> = operands.iter().map(|&at| &shapes[at]).collect();
            require((formula.accepts)(&own))?;
            let shape = own.into_iter().try_fold(Shape::scalar(), |all, shape| all.broadcast(shape))?;
            shapes.push(shape);
        }
        cx.gpu.map(&self.statements, inputs, self.links[self.links.len() - 1].0.dtype)
    }
}

/// An element-wise op by itself.
pub(crate) fn single(node: &Node) -> Option<DeviceKernel> {
    let formula = Formula::of(node).filter(|_| node.output_ports().is_ok_and(|ports| ports.len() == 1))?;
    let operands: Vec<_> = (0..node.input_ports().ok()?.len()).map(Source::Input).collect();
    let chain = Chain::new(&[(0, &formula, &operands)]);
    let run = kernel(move |cx| one(chain.run(cx, &cx.inputs().iter().collect::<SmallVec<[_; 3]>>())?)).ok()?;
    Some(DeviceKernel { run, pull: Pull::ByInputs, data_inputs: usize::MAX })
}

pub(crate) fn fused(members: &[Member]) -> DeviceKernel {
    let formulas: Vec<_> = members.iter().map(|member| Formula::of(member.part.node())).collect();
    let readers = |index| (0..members.len()).filter(move |&at| members[at].operands.contains(&Source::Member(index)));
    let is_stored = |index: usize| {
        formulas[index].is_none() || index + 1 == members.len() || readers(index).any(|at| formulas[at].is_none())
    };
    let stage = |last: usize| {
        if formulas[last].is_none() {
            return Stage::Alone(members[last].clone(), DeviceKernel::of(members[last].part.node()));
        }
        let mut included = vec![last];
        for index in (0..last).rev() {
            if !is_stored(index) && readers(index).any(|reader| included.contains(&reader)) {
                included.insert(0, index);
            }
        }
        let link = |&index: &usize| Some((index, formulas[index].as_ref()?, &members[index].operands[..]));
        Stage::Chain(Chain::new(&included.iter().filter_map(link).collect::<Vec<_>>()))
    };
    let stages: Vec<_> = (0..members.len()).map(|index| is_stored(index).then(|| stage(index))).collect();
    let pulls = |stage: &Stage| matches!(stage, Stage::Alone(_, Some(kernel)) if kernel.pull == Pull::Always);
    let pull = if stages.iter().flatten().any(pulls) { Pull::Always } else { Pull::ByInputs };
    DeviceKernel { run: Box::new(move |cx| run(cx, &stages)), pull, data_inputs: usize::MAX }
}

fn run(cx: &Cx, stages: &[Option<Stage>]) -> Result<Outputs> {
    let mut results = SmallVec::<[Option<Tensor>; 8]>::new();
    for stage in stages {
        let value = |source: &Source| match *source {
            Source::Input(input) => Ok(cx.input(input)),
            Source::Member(member) => results[member].as_ref().ok_or_else(|| error!(Internal, "a result was not kept")),
        };
        let result = match stage {
            None => None,
            Some(Stage::Chain(chain)) => {
                Some(chain.run(cx, &chain.inputs.iter().map(value).collect::<Result<SmallVec<[_; 8]>>>()?)?)
            }
            Some(Stage::Alone(Member { part, operands, output }, kernel)) => {
                let mut args = operands.iter().map(|it| value(it).cloned()).collect::<Result<SmallVec<[_; 4]>>>()?;
                let mut own = Cpu::new(part.node(), &mut args, cx.host);
                let outputs = kernel.as_ref().map_or(Ok(None), |kernel| kernel.run(cx.gpu, &own))?;
                outputs.map_or_else(|| part.op().cpu(&mut own), Ok)?.into_iter().nth(*output)
            }
        };
        results.push(result);
    }
    Ok(results.pop().flatten().into_iter().collect())
}
