//! Two batched products with a softmax between them, and the transposes that split and join their heads.

use tensorferry_cpu::{Head, Matrix, attention};
use tensorferry_ops_api::prelude::*;

use super::{Member, Operand, Role, finish};

pub(super) struct Attention {
    members: Vec<Member>,
    /// The queries, keys and values.
    factors: [Factor; 3],
    /// The input that scales the scores, and whether it divides them.
    scale: Option<(usize, bool)>,
    mask: Option<usize>,
    /// The input that permutes the result's axes.
    order: Option<usize>,
}

/// An input as a product reads it.
struct Factor {
    input: usize,
    /// The input that permutes its axes first.
    order: Option<usize>,
    adjoint: bool,
}

/// The size and stride of each axis.
type Axes = Vec<[usize; 2]>;

impl Attention {
    /// `None` unless the scores are at most scaled and then masked.
    pub(super) fn new(members: Vec<Member>) -> Option<Self> {
        let made_by = |operand: Operand, ops: &[&str]| match operand {
            Operand::Member(member) => Some(&members[member]).filter(|member| ops.contains(&member.part.node().op())),
            Operand::Input(_) => None,
        };
        // Steps back over a member that has one other operand, and gives that input and whether it came second.
        let peel = |operand: &mut Operand, ops: &[&str]| {
            let (inner, input, is_second) = match made_by(*operand, ops)?.operands[..] {
                [inner, Operand::Input(input)] => (inner, input, true),
                [Operand::Input(input), inner] => (inner, input, false),
                _ => return None,
            };
            *operand = inner;
            Some((input, is_second))
        };
        let product = |operand: Operand| {
            let Operand::Member(member) = operand else { return None };
            let Member { part, operands, .. } = &members[member];
            (Role::of(part.node()) == Some(Role::BatchMatMul)).then_some(())?;
            Some([(operands[0], part.node().attr("adj_x").ok()?), (operands[1], part.node().attr("adj_y").ok()?)])
        };
        let factor = |(mut operand, adjoint): (Operand, bool)| {
            let order = peel(&mut operand, &["Transpose"]).map(|(order, _)| order);
            if let Operand::Input(input) = operand { Some(Factor { input, order, adjoint }) } else { None }
        };

        let mut result = Operand::Member(members.len() - 1);
        let order = peel(&mut result, &["Transpose"]).map(|(order, _)| order);
        let [(weights, false), values] = product(result)? else { return None };
        let mut scores = made_by(weights, &["Softmax"])?.operands[0];
        let mask = peel(&mut scores, &["Add", "AddV2"]).map(|(mask, _)| mask);
        let scale = match peel(&mut scores, &["RealDiv"]) {
            Some((_, false)) => return None,
            Some(divisor) => Some(divisor),
            None => peel(&mut scores, &["Mul"]).map(|(factor, _)| (factor, false)),
        };
        let [queries, keys] = product(scores)?;
        Some(Self { factors: [factor(queries)?, factor(keys)?, factor(values)?], scale, mask, order, members })
    }

    /// `None` where the members' own kernels must run.
    fn fast(&self, cx: &Cpu) -> Option<Tensor> {
        let [queries, keys, values] = self.factors.each_ref().map(|factor| factor.axes(cx));
        let axes = [queries?, keys?, values?];
        let [queries, keys, values] = axes.each_ref().map(|axes| axes.iter().map(|axis| axis[0]).collect::<Shape>());
        let (batch, &[rows, depth]) = queries.split_last_chunk()?;
        let (count, columns) = (*keys.last()?, *values.last()?);
        let sized = |last: [usize; 2]| batch.iter().copied().chain(last).collect::<Shape>();
        (keys == sized([depth, count]) && values == sized([count, columns])).then_some(())?;
        let (scores, mut shape, rank) = (sized([rows, count]), sized([rows, columns]), queries.rank());
        (scores.checked_elements().ok()? > 0 && depth > 0 && columns > 0).then_some(())?;

        let scale = match self.scale {
            Some((input, divides)) => {
                let value = Some(cx.input(input)).filter(|scale| scale.rank() <= rank)?.item::<f32>().ok()?;
                Some(if divides { value.recip() } else { value }).filter(|scale| scale.is_normal())?
            }
            None => 1.0,
        };
        let mask = match self.mask.map(|input| cx.input(input)) {
            Some(mask) => Some((mask.as_slice::<f32>().ok()?, broadcast_axes(mask.shape(), &scores)?)),
            None => None,
        };
        let mut group_len = 1;
        if let Some(order) = self.order {
            let mut joins_heads: Vec<_> = (0..rank).collect();
            joins_heads.swap(rank.checked_sub(3)?, rank - 2);
            (permutation(cx.input(order), rank)? == joins_heads).then_some(())?;
            group_len = shape[rank - 3];
            shape.swap(rank - 3, rank - 2);
        }

        let head = |index: usize| {
            let factor = |at: usize| Some(matrix(cx.input(self.factors[at].input).as_slice().ok()?, &axes[at], index));
            let mask = mask.as_ref().map(|(values, axes)| matrix(values, axes, index));
            Some(Head { queries: factor(0)?, keys: factor(1)?, values: factor(2)?, mask })
        };
        let heads = (0..batch.iter().product()).map(head).collect::<Option<Vec<_>>>()?;
        let mut out = Tensor::for_overwriting(DType::F32, shape).ok()?;
        attention(cx.pool(), &heads, scale, group_len, out.as_slice_mut().ok()?);
        Some(out)
    }
}

impl Factor {
    fn axes(&self, cx: &Cpu) -> Option<Axes> {
        let shape = cx.input(self.input).shape();
        let (rank, strides) = (shape.rank(), shape.strides());
        let order = self.order.map_or_else(|| Some((0..rank).collect()), |order| permutation(cx.input(order), rank))?;
        let mut axes: Axes = order.into_iter().map(|axis| [shape[axis], strides[axis]]).collect();
        if self.adjoint {
            axes.swap(rank.checked_sub(2)?, rank - 1);
        }
        Some(axes)
    }
}

fn permutation(order: &Tensor, rank: usize) -> Option<Vec<usize>> {
    let order = Some(order).filter(|order| *order.shape() == [rank])?.to_i64s().ok()?;
    (0..rank as i64).all(|axis| order.contains(&axis)).then(|| order.iter().map(|&axis| axis as usize).collect())
}

/// The axes of `shape` when it is repeated to fill `full`, if it can be.
fn broadcast_axes(shape: &Shape, full: &Shape) -> Option<Axes> {
    let (missing, strides) = (full.rank().checked_sub(shape.rank())?, shape.strides());
    let axis = |(axis, &size): (usize, &usize)| match axis.checked_sub(missing).filter(|&own| shape[own] != 1) {
        Some(own) => (shape[own] == size).then_some([size, strides[own]]),
        None => Some([size, 0]),
    };
    full.iter().enumerate().map(axis).collect()
}

/// The last two axes, at the `index`th position of the others.
fn matrix<'a>(values: &'a [f32], axes: &[[usize; 2]], mut index: usize) -> Matrix<'a> {
    let (batch, last) = axes.split_at(axes.len() - 2);
    let mut start = 0;
    for [size, stride] in batch.iter().rev() {
        (start, index) = (start + index % size * stride, index / size);
    }
    Matrix::strided(&values[start..], [last[0][0], last[1][0]], [last[0][1], last[1][1]])
}

impl Op for Attention {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        self.fast(cx).map_or_else(|| finish(cx, &self.members, 0, vec![None; self.members.len()]), one)
    }
}
