//! Element-wise ops as one formula.

use tensorferry_cpu::formula::{self, Function, Source, Step};
use tensorferry_ops_api::prelude::*;

use super::{Member, Operand, accepts, finish, function};

pub(super) struct Chain {
    members: Vec<Member>,
    /// `None` for a power, whose function depends on the exponent.
    functions: Vec<Option<Function>>,
}

/// How often each element repeats when `shape` is broadcast to `full`, if its own axes are adjacent there.
fn repeat_of(shape: &Shape, full: &Shape) -> Option<usize> {
    let axes = || shape.iter().rev().zip(full.iter().rev()).filter(|&(_, &size)| size > 1);
    let repeat = axes().take_while(|&(&own, _)| own == 1).map(|(_, size)| size).product();
    let mut outer = axes().skip_while(|&(&own, _)| own == 1).skip_while(|&(&own, _)| own > 1);
    outer.all(|(&own, _)| own == 1).then_some(repeat)
}

impl Chain {
    pub(super) fn new(members: Vec<Member>) -> Self {
        Self { functions: members.iter().map(|member| function(member.part.node())).collect(), members }
    }

    /// The shape and function of each member, if the formula can stand in for their kernels.
    fn resolve(&self, cx: &Cpu) -> Option<Vec<(Shape, Function)>> {
        let mut resolved: Vec<(Shape, Function)> = Vec::with_capacity(self.members.len());
        for (Member { part, operands }, function) in self.members.iter().zip(&self.functions) {
            let shape_of = |operand: Operand| match operand {
                Operand::Input(input) => cx.input(input).shape(),
                Operand::Member(member) => &resolved[member].0,
            };
            let shape = match operands[..] {
                [a, b] if accepts(part.node(), shape_of(a), shape_of(b)) => shape_of(a).broadcast(shape_of(b)).ok()?,
                [a] => shape_of(a).clone(),
                _ => return None,
            };
            let function = match (function, operands.last()?) {
                (Some(function), _) => *function,
                (None, &Operand::Input(exponent)) => match cx.input(exponent).as_slice::<f32>().ok()? {
                    [2.0] => Function::Square,
                    [3.0] => Function::Cube,
                    _ => return None,
                },
                (None, _) => return None,
            };
            resolved.push((shape, function));
        }
        let (full, _) = resolved.last()?;
        let mut shapes = cx.inputs().iter().map(Tensor::shape).chain(resolved.iter().map(|(shape, _)| shape));
        (full.elements() > 0 && shapes.all(|shape| repeat_of(shape, full).is_some())).then_some(resolved)
    }
}

impl Op for Chain {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let Some(resolved) = self.resolve(cx) else {
            return finish(cx, &self.members, 0, vec![None; self.members.len()]);
        };
        let full = &resolved[resolved.len() - 1].0;
        let mut tensors: Vec<_> = (0..cx.inputs().len()).map(|input| cx.take(input)).collect();
        // Members smaller than the result are computed first, once for each of their own elements.
        let first_step =
            tensors.len() + resolved.iter().filter(|(shape, _)| shape.elements() < full.elements()).count();
        let (mut registers, mut steps) =
            (Vec::with_capacity(resolved.len()), Vec::<Step>::with_capacity(resolved.len()));
        for (member, (shape, function)) in self.members.iter().zip(&resolved) {
            let operands =
                [member.operands[0], member.operands[member.operands.len() - 1]].map(|operand| match operand {
                    Operand::Input(input) => input,
                    Operand::Member(member) => registers[member],
                });
            if shape.elements() == full.elements() {
                registers.push(first_step + steps.len());
                steps.push((*function, operands));
            } else {
                let mut args: Vec<_> =
                    operands[..member.operands.len()].iter().map(|&at| tensors[at].clone()).collect();
                registers.push(tensors.len());
                tensors.extend(member.part.op().cpu(&mut Cpu::new(member.part.node(), &mut args, cx.host))?);
            }
        }
        let reused = tensors.iter().position(|tensor| tensor.len() == full.elements() && tensor.is_unique());
        let mut out =
            reused.map_or_else(|| Tensor::for_overwriting(DType::F32, full), |at| tensors.remove(at).reshape(full))?;
        let source = |tensor| {
            Ok(Source::Values {
                values: Tensor::as_slice(tensor)?,
                repeat: repeat_of(tensor.shape(), full).unwrap_or(1),
            })
        };
        let mut sources = tensors.iter().map(source).collect::<Result<Vec<_>>>()?;
        reused.into_iter().for_each(|at| sources.insert(at, Source::Output));
        formula::evaluate(cx.pool(), &sources, &steps, out.as_slice_mut()?);
        one(out)
    }
}
