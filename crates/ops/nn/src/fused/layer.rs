//! A convolution or matrix product that applies what follows it as it stores its results.

use std::borrow::Cow;

use tensorferry_cpu::formula::Function;
use tensorferry_cpu::{Activation, Conv, Epilogue, Matrix, Packed};
use tensorferry_ops_api::prelude::*;

use super::{Member, Operand, Role, accepts, finish, function};
use crate::cache::Cache;
use crate::conv::Forward;
use crate::matmul::multiply;
use crate::sliding::spatial;

pub(super) struct Layer {
    members: Vec<Member>,
    /// The position of the product among the members: 1 if padding comes first.
    product: usize,
    kernel: Kernel,
    /// What each member after the product does.
    stages: Vec<Stage>,
}

enum Kernel {
    Conv(Forward),
    MatMul { transposed: [bool; 2], packed: Cache<Packed> },
}

enum Stage {
    Normalise { epsilon: f32 },
    Apply(Function),
}

impl Layer {
    pub(super) fn new(members: Vec<Member>) -> Result<Self> {
        let product = usize::from(Role::of(members[0].part.node()) == Some(Role::Padding));
        let node = members[product].part.node();
        let kernel = match node.op() {
            "MatMul" => Kernel::MatMul {
                transposed: [node.attr("transpose_a")?, node.attr("transpose_b")?],
                packed: Cache::default(),
            },
            _ => Kernel::Conv(Forward::new(node)?),
        };
        let stage = |member: &Member| match function(member.part.node()) {
            Some(function) => Ok(Stage::Apply(function)),
            None => Ok(Stage::Normalise { epsilon: member.part.node().attr("epsilon")? }),
        };
        let stages = members[product + 1..].iter().map(stage).collect::<Result<_>>()?;
        Ok(Self { members, product, kernel, stages })
    }

    /// An operand of a member, unless it is another member's result.
    fn input<'a>(&self, cx: &'a Cpu, member: usize, position: usize) -> Option<&'a Tensor> {
        match *self.members[member].operands.get(position)? {
            Operand::Input(input) => Some(cx.input(input)),
            Operand::Member(_) => None,
        }
    }

    /// The convolution of the unpadded input, if the padding is only spatial.
    fn conv(&self, cx: &Cpu, forward: &Forward, [input, filter]: [&Tensor; 2]) -> Option<Conv> {
        if self.product == 0 {
            return forward.geometry.conv(input.shape(), filter.shape()).ok();
        }
        let paddings =
            self.input(cx, 0, 1).filter(|paddings| *paddings.shape() == [input.rank(), 2])?.to_i64s().ok()?;
        let pads: Vec<_> =
            paddings.into_iter().map(|pad| u16::try_from(pad).ok().map(usize::from)).collect::<Option<_>>()?;
        let pairs = pads.as_chunks::<2>().0;
        let padded: Vec<_> =
            input.shape().iter().zip(pairs).map(|(size, [before, after])| size + before + after).collect();
        let mut conv = forward.geometry.conv(&padded, filter.shape()).ok()?;
        conv.window.input = spatial(input.shape(), 1);
        conv.window.padding.iter_mut().zip(spatial(pairs, [0; 2])).for_each(|(own, [before, _])| *own += before);
        (pairs[0] == [0; 2] && pairs[pairs.len() - 1] == [0; 2]).then_some(conv)
    }

    /// The result of the product and of as many stages as fit its epilogue, and the position of the last of them.
    fn fast(&self, cx: &Cpu) -> Option<(Tensor, usize)> {
        let (input, weights) = (self.input(cx, 0, 0)?, self.input(cx, self.product, 1)?);
        match &self.kernel {
            Kernel::Conv(forward) => {
                let conv = self.conv(cx, forward, [input, weights])?;
                let shape = forward.geometry.output_shape(&conv);
                self.with_epilogue(cx, shape, |epilogue, out| {
                    forward.single(cx.pool(), &conv, [input, weights], epilogue, out)
                })
            }
            Kernel::MatMul { transposed, packed } => {
                let [lhs, rhs] = [(input, transposed[0]), (weights, transposed[1])].map(|(tensor, transposed)| {
                    let [rows, columns] = tensor.dims().ok()?;
                    Some(Matrix::new(tensor.as_slice().ok()?, rows, columns).transposed_if(transposed))
                });
                let (lhs, rhs) = lhs.zip(rhs).filter(|(lhs, rhs)| lhs.columns() == rhs.rows())?;
                self.with_epilogue(cx, [lhs.rows(), rhs.columns()].into(), |epilogue, out| {
                    multiply(cx.pool(), [lhs, rhs], (packed, weights), epilogue, out);
                    Ok(())
                })
            }
        }
    }

    fn with_epilogue(
        &self,
        cx: &Cpu,
        shape: Shape,
        product: impl FnOnce(&Epilogue, &mut [f32]) -> Result<()>,
    ) -> Option<(Tensor, usize)> {
        let mut out = Tensor::for_overwriting(DType::F32, &shape).ok().filter(|out| !out.is_empty())?;
        let mut folded = Folded { channels: shape[shape.rank() - 1], ..Folded::default() };
        let mut stages = self.stages.iter().zip(self.product + 1..);
        let refused = stages.position(|(stage, member)| self.fold(cx, &mut folded, (stage, member), &shape).is_none());
        let Folded { scale, bias, residual, activation, .. } = &folded;
        let epilogue =
            Epilogue { scale: scale.as_deref(), bias: bias.as_deref(), residual: *residual, activation: *activation };
        product(&epilogue, out.as_slice_mut().ok()?).ok()?;
        Some((out, self.product + refused.unwrap_or(self.stages.len())))
    }

    /// Adds a stage to the epilogue, or leaves that as it is and returns `None`.
    fn fold<'a>(
        &self,
        cx: &'a Cpu,
        folded: &mut Folded<'a>,
        (stage, member): (&Stage, usize),
        shape: &Shape,
    ) -> Option<()> {
        let (channels, reads_result_first) = (folded.channels, self.input(cx, member, 0).is_none());
        let function = match *stage {
            _ if folded.activation != Activation::Identity => return None,
            Stage::Apply(Function::Activation(activation)) => {
                folded.activation = activation;
                return Some(());
            }
            Stage::Normalise { epsilon } => {
                let vector = |position| {
                    self.input(cx, member, position).filter(|own| *own.shape() == [channels])?.as_slice::<f32>().ok()
                };
                let (scale, offset, mean, variance) = (vector(1)?, vector(2)?, vector(3)?, vector(4)?);
                let factor: Vec<_> =
                    scale.iter().zip(variance).map(|(scale, variance)| scale / (variance + epsilon).sqrt()).collect();
                let shift = offset
                    .iter()
                    .zip(mean)
                    .zip(&factor)
                    .map(|((offset, mean), factor)| offset - mean * factor)
                    .collect();
                (shape.rank() >= 4).then_some(())?;
                folded.multiply(factor.into())?;
                folded.add(Cow::Owned(shift));
                return Some(());
            }
            Stage::Apply(function) => function,
        };
        let other = self.input(cx, member, usize::from(reads_result_first))?;
        let (a, b) = if reads_result_first { (shape, other.shape()) } else { (other.shape(), shape) };
        let values = other.as_slice::<f32>().ok().filter(|_| accepts(self.members[member].part.node(), a, b))?;
        let vector = match values {
            _ if other.rank() > shape.rank() => None,
            [value] => Some(Cow::Owned(vec![*value; channels])),
            _ => (values.len() == channels && other.shape().last() == Some(&channels)).then_some(Cow::Borrowed(values)),
        };
        match (function, vector) {
            (Function::Add, Some(vector)) => folded.add(vector),
            (Function::Sub, Some(vector)) if reads_result_first => folded.add(vector.iter().map(|x| -x).collect()),
            (Function::Mul, Some(vector)) => folded.multiply(vector)?,
            (Function::Add, None) if a == b && folded.residual.is_none() => folded.residual = Some(values),
            _ => return None,
        }
        Some(())
    }
}

/// An epilogue in the making.
#[derive(Default)]
struct Folded<'a> {
    channels: usize,
    scale: Option<Cow<'a, [f32]>>,
    bias: Option<Cow<'a, [f32]>>,
    residual: Option<&'a [f32]>,
    activation: Activation,
}

impl<'a> Folded<'a> {
    fn add(&mut self, terms: Cow<'a, [f32]>) {
        match &mut self.bias {
            Some(bias) => bias.to_mut().iter_mut().zip(&*terms).for_each(|(sum, term)| *sum += term),
            None => self.bias = Some(terms),
        }
    }

    /// Only a finite factor distributes over the sum so far.
    fn multiply(&mut self, factors: Cow<'a, [f32]>) -> Option<()> {
        if self.residual.is_some() || factors.iter().fold(false, |odd, factor| odd | !factor.is_finite()) {
            return None;
        }
        for vector in [&mut self.scale, &mut self.bias].into_iter().flatten() {
            vector.to_mut().iter_mut().zip(&*factors).for_each(|(value, factor)| *value *= factor);
        }
        self.scale.get_or_insert(factors);
        Some(())
    }
}

impl Op for Layer {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (mut results, mut next) = (vec![None; self.members.len()], 0);
        if let Some((result, last)) = self.fast(cx) {
            (results[last], next) = (Some(result), last + 1);
        }
        finish(cx, &self.members, next, results)
    }
}
