//! What TensorArrays and tensor lists share: cutting a tensor into elements, joining them, and their shape rules.

use tensorferry_ops_api::prelude::*;

pub(crate) fn scalar_int(tensor: &Tensor, what: &str) -> Result<i64> {
    ensure!(tensor.rank() == 0, "{what} must be a scalar, but has shape {}", tensor.shape());
    tensor.to_i64()
}

pub(crate) fn scalar_size(tensor: &Tensor, what: &str) -> Result<usize> {
    let size = scalar_int(tensor, what)?;
    usize::try_from(size).map_err(|_| error!("{what} is {size}, but must not be negative"))
}

pub(crate) fn sizes(tensor: &Tensor, what: &str) -> Result<Vec<usize>> {
    ensure!(tensor.rank() == 1, "{what} must be a vector, but have shape {}", tensor.shape());
    let size = |size: i64| usize::try_from(size).map_err(|_| error!("{what} must not be negative, but one is {size}"));
    tensor.to_i64s()?.into_iter().map(size).collect()
}

pub(crate) fn merged(a: &PartialShape, b: &PartialShape) -> Result<PartialShape> {
    a.merge(b).ok_or_else(|| error!("element shapes {a} and {b} are incompatible"))
}

/// The shape without its first axis.
pub(crate) fn tail(shape: &PartialShape) -> Result<PartialShape> {
    ensure!(shape.dims().is_none_or(|dims| !dims.is_empty()), "the elements must be at least vectors, but are scalars");
    Ok(PartialShape(shape.dims().map(|dims| dims[1..].to_vec())))
}

/// Grows or shrinks, failing where a size from the model would exhaust the memory.
pub(crate) fn resize<T: Clone + Default>(items: &mut Vec<T>, len: usize) -> Result<()> {
    let grown = items.try_reserve(len.saturating_sub(items.len()));
    grown.map_err(|_| error!(ResourceExhausted, "out of memory for {len} elements"))?;
    items.resize(len, T::default());
    Ok(())
}

pub(crate) fn unstack(tensor: &Tensor) -> Result<Vec<Tensor>> {
    ensure!(tensor.rank() > 0, "the value must be at least a vector, but is a scalar");
    let mut rows = vec_with_capacity(tensor.shape()[0])?;
    for index in 0..tensor.shape()[0] {
        rows.push(tensor.row(index)?);
    }
    Ok(rows)
}

/// The rows of a tensor, each with the index that it goes to.
pub(crate) fn scattered(tensor: &Tensor, indices: &Tensor) -> Result<Vec<(usize, Tensor)>> {
    let (indices, rows) = (sizes(indices, "the indices")?, unstack(tensor)?);
    ensure!(indices.len() == rows.len(), "there are {} indices for a value of shape {}", indices.len(), tensor.shape());
    Ok(indices.into_iter().zip(rows).collect())
}

pub(crate) fn split(tensor: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    let lengths = sizes(lengths, "the lengths")?;
    let total = lengths.iter().fold(0usize, |total, &length| total.saturating_add(length));
    ensure!(
        tensor.shape().first() == Some(&total),
        "the lengths add up to {total}, but the value has shape {}",
        tensor.shape()
    );
    let mut end = 0;
    let part = |length| {
        end += length;
        tensor.rows(end - length..end)
    };
    lengths.into_iter().map(part).collect()
}

/// The parts joined along their first axis, and the length of each. `rest` is the shape after that axis.
pub(crate) fn concat(dtype: DType, rest: &Shape, parts: &[Tensor]) -> Result<Outputs> {
    if let Some(odd) = parts.iter().find(|part| part.shape().get(1..) != Some(&rest[..])) {
        bail!("an element has shape {}, but must have shape {rest} after its first axis", odd.shape());
    }
    let mut shape = rest.clone();
    shape.insert(0, parts.iter().fold(0usize, |rows, part| rows.saturating_add(part.shape()[0])));
    let joined = dispatch_storage!(dtype, T => {
        let mut values = vec_with_capacity::<T>(shape.checked_elements()?)?;
        for part in parts {
            values.extend_from_slice(part.raw()?);
        }
        Tensor::from_raw(dtype, shape, values)
    })?;
    Ok(smallvec![joined, Tensor::vector(parts.iter().map(|part| part.shape()[0] as i64).collect())])
}

/// The element shape that a container's fact knows. Its unknown sizes may differ from one element to the next,
/// so each use gets symbols of its own.
pub(crate) fn element_dims(container: &Fact) -> Option<Vec<Dim>> {
    Some(container.content.as_ref()?.dims()?.iter().map(|dim| dim.size().into()).collect())
}

/// Says that the first output is `count` elements of the first input, stacked.
pub(crate) fn set_stacked(cx: &mut Infer, count: Dim, dims: Option<Vec<Dim>>) -> Result<()> {
    cx.set_shape(0, dims.map(|dims| [vec![count], dims].concat()))
}
