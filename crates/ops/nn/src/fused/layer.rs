//! A convolution or matrix product that applies what follows it as it stores its results.

use tensorferry_cpu::formula::Function;
use tensorferry_cpu::{Activation, Conv, Epilogue, Matrix, Pool};
use tensorferry_ops_api::prelude::*;

use super::{Member, Operand, Role, accepts, finish, function, run_member};
use crate::conv::Forward;
use crate::matmul::{Kept, multiply};
use crate::sliding::spatial;

pub(super) struct Layer {
    members: Vec<Member>,
    /// The position of the product among the members: 1 if padding or a concatenation comes first.
    product: usize,
    kernel: Kernel,
    /// What each member after the product does.
    stages: Vec<Stage>,
}

enum Kernel {
    Conv(Forward),
    MatMul { transposed: [bool; 2], kept: Kept },
}

enum Stage {
    Normalise { epsilon: f32 },
    Apply(Function),
}

impl Layer {
    pub(super) fn new(members: Vec<Member>) -> Result<Self> {
        let product = usize::from(matches!(Role::of(members[0].part.node()), Some(Role::Padding | Role::Join)));
        let node = members[product].part.node();
        let kernel = match node.op() {
            "MatMul" => Kernel::MatMul {
                transposed: [node.attr("transpose_a")?, node.attr("transpose_b")?],
                kept: Kept::default(),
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

    /// The product that these operands make, the shape of its result, and its rows, depth and columns if it is one of
    /// plain matrices.
    fn measure(&self, cx: &Cpu, [input, weights]: [&Tensor; 2]) -> Option<(Option<Conv>, Shape, Option<[usize; 3]>)> {
        match &self.kernel {
            Kernel::Conv(forward) => {
                let conv = self.conv(cx, forward, [input, weights])?;
                let sizes = [conv.window.output_pixels(), conv.in_channels, conv.out_channels];
                let is_plain = (conv.window.taps(), conv.groups) == (1, 1) && !input.is_empty();
                Some((Some(conv), forward.geometry.output_shape(&conv), is_plain.then_some(sizes)))
            }
            Kernel::MatMul { transposed, .. } => {
                let oriented = |[rows, columns]: [usize; 2], flip| if flip { [columns, rows] } else { [rows, columns] };
                let [rows, depth] = oriented(input.dims().ok()?, transposed[0]);
                let [inner, columns] = oriented(weights.dims().ok()?, transposed[1]);
                (depth == inner).then(|| (None, [rows, columns].into(), Some([rows, depth, columns])))
            }
        }
    }

    fn multiply(
        &self,
        pool: &Pool,
        conv: Option<Conv>,
        [leading, input, weights]: [&Tensor; 3],
        epilogue: &Epilogue,
        out: &mut [f32],
    ) -> Result<()> {
        match (&self.kernel, conv) {
            (Kernel::Conv(forward), Some(conv)) => forward.single(pool, &conv, [input, weights], epilogue, out),
            (Kernel::MatMul { transposed, kept }, _) => {
                let [rows, columns] = input.dims()?;
                let lhs = Matrix::new(input.as_slice()?, rows, columns).transposed_if(transposed[0]);
                let leading = Some(leading).filter(|leading| !transposed[0] && leading.shape()[0] == rows);
                multiply(pool, (lhs, leading), (weights, weights.dims()?, transposed[1]), kept, epilogue, out)
            }
            (Kernel::Conv(_), None) => bail!(Internal, "a convolution was not measured"),
        }
    }

    /// The result of the product and of as many stages as fit its epilogue, and the position of the last of them.
    /// `joined` is the first part and the result of a concatenation that has run.
    fn fast(&self, cx: &mut Cpu, joined: Option<[&Tensor; 2]>) -> Option<Result<(Tensor, usize)>> {
        let [&Operand::Input(input), &Operand::Input(weights)] =
            [&self.members[0].operands[0], &self.members[self.product].operands[1]]
        else {
            return None;
        };
        let lhs = joined.map_or(cx.input(input), |[_, whole]| whole);
        let (conv, shape, sizes) = self.measure(cx, [lhs, cx.input(weights)])?;
        shape.checked_elements().ok().filter(|&elements| elements > 0)?;
        let mut folded = Folded { channels: shape[shape.rank() - 1], ..Folded::default() };
        let mut stages = self.stages.iter().zip(self.product + 1..);
        let refused = stages.position(|(stage, member)| self.fold(cx, &mut folded, (stage, member), &shape).is_none());

        let reads = |input| {
            self.members
                .iter()
                .flat_map(|member| &member.operands)
                .filter(|&&read| read == Operand::Input(input))
                .count()
        };
        let is_spare = |residual: &mut usize| {
            cx.input(*residual).is_unique() && sizes.is_some_and(Epilogue::can_add_output) && reads(*residual) == 1
        };
        let spare = folded.residual.take_if(is_spare).map(|residual| cx.take(residual));
        let run = || {
            let epilogue = Epilogue {
                scale: folded.scale.as_ref().map(Tensor::as_slice).transpose()?,
                bias: folded.bias.as_ref().map(Tensor::as_slice).transpose()?,
                residual: folded.residual.map(|residual| cx.input(residual).as_slice()).transpose()?,
                adds_output: spare.is_some(),
                activation: folded.activation,
            };
            let mut out = spare.map_or_else(|| Tensor::for_overwriting(DType::F32, shape), Ok)?;
            let [leading, lhs] = joined.unwrap_or([cx.input(input); 2]);
            self.multiply(cx.pool(), conv, [leading, lhs, cx.input(weights)], &epilogue, out.as_slice_mut()?)?;
            Ok((out, self.product + refused.unwrap_or(self.stages.len())))
        };
        Some(run())
    }

    /// Adds a stage to the epilogue, or leaves that as it is and returns `None`.
    fn fold(&self, cx: &Cpu, folded: &mut Folded, (stage, member): (&Stage, usize), shape: &Shape) -> Option<()> {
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
                folded.multiply(Tensor::vector(factor))?;
                return folded.add(Tensor::vector(shift));
            }
            Stage::Apply(function) => function,
        };
        let Operand::Input(input) = self.members[member].operands[usize::from(reads_result_first)] else { return None };
        let other = cx.input(input);
        let (a, b) = if reads_result_first { (shape, other.shape()) } else { (other.shape(), shape) };
        let values = other.as_slice::<f32>().ok().filter(|_| accepts(self.members[member].part.node(), a, b))?;
        let vector = match values {
            _ if other.rank() > shape.rank() => None,
            [value] if channels > 1 => Some(Tensor::vector(vec![*value; channels])),
            _ => (values.len() == channels && other.shape().last().unwrap_or(&1) == &channels).then(|| other.clone()),
        };
        match (function, vector) {
            (Function::Add, Some(vector)) => folded.add(vector),
            (Function::Sub, Some(vector)) if reads_result_first => {
                folded.add(Tensor::vector(vector.as_slice::<f32>().ok()?.iter().map(|x| -x).collect()))
            }
            (Function::Mul, Some(vector)) => folded.multiply(vector),
            (Function::Add, None) if a == b && folded.residual.is_none() => {
                folded.residual = Some(input);
                Some(())
            }
            _ => None,
        }
    }
}

/// An epilogue in the making.
#[derive(Default)]
struct Folded {
    channels: usize,
    scale: Option<Tensor>,
    bias: Option<Tensor>,
    /// An input of the group.
    residual: Option<usize>,
    activation: Activation,
}

fn combine(vector: &mut Tensor, other: &Tensor, function: impl Fn(f32, f32) -> f32) -> Option<()> {
    let pairs = vector.as_slice_mut::<f32>().ok()?.iter_mut().zip(other.as_slice::<f32>().ok()?);
    pairs.for_each(|(value, &other)| *value = function(*value, other));
    Some(())
}

impl Folded {
    fn add(&mut self, terms: Tensor) -> Option<()> {
        match &mut self.bias {
            Some(bias) => combine(bias, &terms, |sum, term| sum + term)?,
            None => self.bias = Some(terms),
        }
        Some(())
    }

    /// Only a finite factor distributes over the sum so far.
    fn multiply(&mut self, factors: Tensor) -> Option<()> {
        if self.residual.is_some()
            || factors.as_slice::<f32>().ok()?.iter().fold(false, |odd, factor| odd | !factor.is_finite())
        {
            return None;
        }
        for vector in [&mut self.scale, &mut self.bias].into_iter().flatten() {
            combine(vector, &factors, |value, factor| value * factor)?;
        }
        self.scale.get_or_insert(factors);
        Some(())
    }
}

impl Op for Layer {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let done = match (&self.kernel, self.product, self.input(cx, 0, 0)) {
            (Kernel::MatMul { .. }, 1, Some(leading)) => {
                let (leading, whole) = (leading.clone(), run_member(cx, &self.members, 0, &mut [])?);
                self.fast(cx, Some([&leading, &whole])).transpose()?.or(Some((whole, 0)))
            }
            _ => self.fast(cx, None).transpose()?,
        };
        let none = || vec![None; self.members.len()];
        match done {
            Some((result, last)) if last + 1 == self.members.len() => one(result),
            Some((result, last)) => {
                let mut results = none();
                results[last] = Some(result);
                finish(cx, &self.members, last + 1, results)
            }
            None => finish(cx, &self.members, 0, none()),
        }
    }
}
