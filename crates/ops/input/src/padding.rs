//! Stacking tensors of different sizes into a batch.

use tensorferry_ops_api::prelude::*;

/// Stacks `parts`, each padded at the end of its axes to `shape`. An unknown size is that of the largest part.
/// `filler` is a scalar of their dtype.
pub(crate) fn stack_padded(parts: &[Tensor], shape: &[Option<usize>], filler: &Tensor) -> Result<Tensor> {
    for part in parts {
        let within = |(limit, size): (&Option<usize>, &usize)| limit.is_none_or(|limit| *size <= limit);
        let fits = part.rank() == shape.len() && shape.iter().zip(part.shape().iter()).all(within);
        ensure!(fits, DataLoss, "shape {} cannot be padded to {}", part.shape(), PartialShape(Some(shape.to_vec())));
        ensure!(part.dtype() == filler.dtype(), "a {} tensor cannot be padded with {}", part.dtype(), filler.dtype());
    }
    let largest = |axis: usize| parts.iter().map(|part| part.shape()[axis]).max().unwrap_or(0);
    let padded: Shape = shape.iter().enumerate().map(|(axis, size)| size.unwrap_or_else(|| largest(axis))).collect();
    let stacked: Shape = [parts.len()].iter().chain(padded.iter()).copied().collect();
    dispatch_storage!(filler.dtype(), T => {
        let mut values = filled_vec(stacked.checked_elements()?, filler.raw::<T>()?.first().cloned().unwrap_or_default())?;
        for (target, part) in values.chunks_mut(padded.elements().max(1)).zip(parts) {
            copy_into_corner(target, &padded, part.raw()?, part.shape());
        }
        Tensor::from_raw(filler.dtype(), stacked, values)
    })
}

fn copy_into_corner<T: Clone>(target: &mut [T], target_shape: &[usize], source: &[T], shape: &[usize]) {
    if source.is_empty() || shape.len() <= 1 || shape[1..] == target_shape[1..] {
        return target[..source.len()].clone_from_slice(source);
    }
    let rows = target.chunks_mut(target.len() / target_shape[0]).zip(source.chunks(source.len() / shape[0]));
    rows.for_each(|(target, source)| copy_into_corner(target, &target_shape[1..], source, &shape[1..]));
}
