//! Helpers of shape rules, above all for following the partly known elements of shape vectors.

use std::ops::Range;

use tensorferry_ops_api::Detached;
use tensorferry_ops_api::prelude::*;
use tensorferry_tensor::MAX_RANK;

/// Carries the elements of the inputs in `data` to the outputs, whose shapes must be set already.
///
/// An op that only moves elements moves their positions in the same way, so its own kernel says where each
/// one goes. That works whenever the other inputs are constant.
pub(crate) fn carry(op: &dyn Op, cx: &mut Infer, data: Range<usize>) -> Result<()> {
    let short = |fact: &Fact| {
        matches!(fact.dtype, DType::I32 | DType::I64)
            && fact.known_shape().is_some_and(|shape| shape.elements() <= 2 * MAX_RANK)
    };
    if !cx.outputs().iter().all(short) {
        return Ok(());
    }
    // Position 0 is what an op pads with.
    let mut elements = vec![Dim::from(0i64)];
    let mut stand_in = |(index, fact): (usize, &Fact)| {
        if !data.contains(&index) {
            return fact.value.clone();
        }
        let first = elements.len() as i64;
        elements.extend(fact.elements()?);
        let positions: Vec<i64> = (first..elements.len() as i64).collect();
        Tensor::from_i64s(fact.dtype, fact.known_shape()?, &positions).ok()
    };
    let inputs: Option<Vec<Tensor>> = cx.inputs().iter().enumerate().map(&mut stand_in).collect();
    let Some(mut inputs) = inputs else { return Ok(()) };
    let Ok(outputs) = op.cpu(&mut Cpu::new(cx.node, &mut inputs, &Detached::default())) else { return Ok(()) };
    for (index, positions) in outputs.iter().enumerate() {
        let moved = positions.to_i64s()?.into_iter().map(|position| elements[position as usize].clone()).collect();
        cx.set_elements(index, positions.shape(), moved)?;
    }
    Ok(())
}

/// A shape of which only the rank is known.
pub(crate) fn unknown_dims(rank: usize) -> Vec<Dim> {
    (0..rank).map(|_| Dim::unknown()).collect()
}

/// The sizes of a tensor, or new symbols if only another input tells its rank.
pub(crate) fn dims_or_rank(fact: &Fact, rank: Option<usize>) -> Option<Vec<Dim>> {
    fact.shape.clone().or_else(|| rank.filter(|&rank| rank <= MAX_RANK).map(unknown_dims))
}

/// The length of a vector.
pub(crate) fn length(fact: &Fact) -> Option<usize> {
    fact.dims_of_rank::<1>()[0].size()
}

/// The best knowledge of several shapes that must be equal.
pub(crate) fn merged<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> Option<Vec<Dim>> {
    let mut shapes = facts.into_iter().filter_map(Fact::dims);
    let first = shapes.next()?.to_vec();
    shapes.try_fold(first, |ours, theirs| {
        (ours.len() == theirs.len()).then(|| ours.iter().zip(theirs).map(|(a, b)| a.merge(b)).collect())
    })
}

/// The axis that a constant input names.
pub(crate) fn known_axis(axis: &Fact, rank: usize) -> Option<usize> {
    normalize_axis(axis.int()?, rank).ok()
}

/// A division that must be exact for the op to succeed.
pub(crate) fn quotient(size: &Dim, divisor: &Dim) -> Dim {
    size.divide(divisor).unwrap_or_else(Dim::unknown)
}
