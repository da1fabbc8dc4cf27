//! Reading the small inputs that steer an op, and building them in gradients.

use tensorferry_ops_api::prelude::*;

/// An integer vector. Old graphs give a scalar for a vector of one.
pub(crate) fn vector(tensor: &Tensor, name: &str) -> Result<Vec<i64>> {
    ensure!(tensor.rank() <= 1, "{name} must be a vector, but has shape {}", tensor.shape());
    tensor.to_i64s()
}

/// An integer vector with an entry for each axis of `of`.
pub(crate) fn per_axis(tensor: &Tensor, name: &str, of: &Tensor) -> Result<Vec<i64>> {
    let values = vector(tensor, name)?;
    ensure!(values.len() == of.rank(), "{name} {values:?} needs one entry for each axis of shape {}", of.shape());
    Ok(values)
}

/// A matrix of `rows` pairs of sizes: what to add or remove before and after an axis.
pub(crate) fn margins(tensor: &Tensor, name: &str, rows: usize) -> Result<Vec<[usize; 2]>> {
    let shape = tensor.shape();
    ensure!(*shape == [rows, 2], "{name} must have shape [{rows}, 2], but has shape {shape}");
    let values = tensor.to_i64s()?;
    ensure!(values.iter().all(|&value| value >= 0), "{name} {values:?} must not be negative");
    Ok(values.as_chunks::<2>().0.iter().map(|pair| pair.map(|value| value as usize)).collect())
}

/// The elements of an integer tensor, each of which must be below `limit`.
pub(crate) fn indices(tensor: &Tensor, name: &str, limit: usize) -> Result<Vec<usize>> {
    let values = tensor.to_i64s()?;
    if let Some(at) = values.iter().position(|&value| value as u64 >= limit as u64) {
        bail!("{name}{} = {} is not in [0, {limit})", coordinates(at, tensor.shape()), values[at]);
    }
    Ok(values.into_iter().map(|value| value as usize).collect())
}

/// Indices whose last axis addresses the leading axes of a tensor.
pub(crate) struct Addresses {
    /// The position of each addressed slice among all such slices.
    pub rows: Vec<usize>,
    /// The shape of the slices put together.
    pub shape: Shape,
    /// The elements of one slice.
    pub width: usize,
}

impl Addresses {
    pub(crate) fn new(indices: &Tensor, target: &Shape) -> Result<Self> {
        let Some((&depth, outer)) = indices.shape().split_last() else {
            bail!("indices must be at least a vector, but is a scalar");
        };
        ensure!(depth <= target.rank(), "indices of shape {} are too long for shape {target}", indices.shape());
        let values = indices.to_i64s()?;
        let count = outer.iter().product();
        let mut rows = vec_with_capacity(count)?;
        for at in 0..count {
            let index = &values[at * depth..][..depth];
            rows.push(flat_index(index, target).ok_or_else(|| {
                error!("indices{} = {index:?} does not index into shape {target}", coordinates(at, outer))
            })?);
        }
        let slice = &target[depth..];
        Ok(Self { rows, shape: outer.iter().chain(slice).copied().collect(), width: slice.iter().product() })
    }
}

/// The row-major position of an index among the leading axes of `shape`, unless it lies outside.
pub(crate) fn flat_index(index: &[i64], shape: &[usize]) -> Option<usize> {
    let step =
        |flat: usize, (&at, &size): (&i64, &usize)| ((at as u64) < size as u64).then(|| flat * size + at as usize);
    index.iter().zip(shape).try_fold(0, step)
}

/// The inverse of [`flat_index`].
pub(crate) fn coordinates(mut position: usize, shape: &[usize]) -> Shape {
    let mut index = Shape::from(shape);
    for size in index.iter_mut().rev() {
        (*size, position) = (position % *size, position / *size);
    }
    index
}

/// Newer graphs may ask for indices outside a tensor to be skipped.
pub(crate) fn require_strict_indices(node: &Node) -> Result<()> {
    let policy = node.optional_attr::<String>("bad_indices_policy")?.unwrap_or_default();
    let strict = matches!(policy.as_str(), "" | "DEFAULT" | "ERROR");
    ensure!(strict, Unimplemented, "bad_indices_policy '{policy}' is unsupported");
    Ok(())
}

/// The gradients of an op of which only the first input is differentiable.
pub(crate) fn first_only(cx: &GradCx, grad: impl Into<Grad>) -> Result<Vec<Grad>> {
    only(cx, 0, grad)
}

pub(crate) fn only(cx: &GradCx, input: usize, grad: impl Into<Grad>) -> Result<Vec<Grad>> {
    let mut grads = vec![Grad::None; cx.inputs.len()];
    grads[input] = grad.into();
    Ok(grads)
}

/// The shape of `x` in the integer type of `like`.
pub(crate) fn shape_as(b: &mut dyn Builder, x: Value, like: Value) -> Result<Value> {
    let dtype = b.fact(like).dtype;
    b.op_with("Shape", &[x], &[("out_type", dtype.into())])
}

pub(crate) fn cast(b: &mut dyn Builder, x: Value, dtype: DType) -> Result<Value> {
    if b.fact(x).dtype == dtype { Ok(x) } else { b.op_with("Cast", &[x], &[("DstT", dtype.into())]) }
}

pub(crate) fn int(b: &mut dyn Builder, value: i32) -> Value {
    b.constant(Tensor::scalar(value))
}

pub(crate) fn ints(b: &mut dyn Builder, values: &[i32]) -> Value {
    b.constant(Tensor::vector(values.to_vec()))
}

pub(crate) fn flatten(b: &mut dyn Builder, x: Value) -> Result<Value> {
    let all = ints(b, &[-1]);
    b.op("Reshape", [x, all])
}

pub(crate) fn reshape_like(b: &mut dyn Builder, x: Value, like: Value) -> Result<Value> {
    let shape = b.op("Shape", [like])?;
    b.op("Reshape", [x, shape])
}

/// The gradient of an op that `inverse` undoes, given the same other inputs and the same `attrs`.
pub(crate) fn undo(b: &mut dyn Builder, cx: &GradCx, inverse: &str, attrs: &[&str]) -> Result<Vec<Grad>> {
    let mut inputs = cx.inputs.to_vec();
    inputs[0] = cx.dy(b, 0)?;
    first_only(cx, b.op_with(inverse, &inputs, &same_attrs(cx.node, attrs))?)
}

/// Those of the named attributes that a node has.
pub(crate) fn same_attrs<'a>(node: &Node, names: &[&'a str]) -> Vec<(&'a str, Attr)> {
    names.iter().filter_map(|&name| Some((name, node.raw_attr(name)?.clone()))).collect()
}

/// The int32 vector `shape` with as many rows as `indices` has elements.
pub(crate) fn with_rows(b: &mut dyn Builder, shape: Value, indices: Value) -> Result<Value> {
    let (second, rest, axis) = (ints(b, &[1]), ints(b, &[-1]), int(b, 0));
    let (count, row) = (b.op("Size", [indices])?, b.op("Slice", [shape, second, rest])?);
    let count = flatten(b, count)?;
    b.op("ConcatV2", [count, row, axis])
}
