//! Order statistics along the last axis.

use tensorferry_ops_api::prelude::*;

use crate::numbers::{count, dims_of, expect_shape, last_size};

pub(crate) fn register(registry: &mut Registry) {
    registry.pure("TopK TopKV2", infer_top_k, top_k);
    registry.pure("InTopK InTopKV2", infer_in_top_k, in_top_k);
    registry.pure("NthElement", infer_nth, nth_element);
}

/// Integers that order as the elements do, with NaN above infinity and the two zeros equal.
fn keys(tensor: &Tensor) -> Result<Vec<i64>> {
    let of_float = |x: f64| if x.is_nan() { i64::MAX } else { x.abs().to_bits() as i64 * if x < 0.0 { -1 } else { 1 } };
    match tensor.dtype() {
        DType::F32 => Ok(tensor.as_slice::<f32>()?.iter().map(|&x| of_float(x.into())).collect()),
        DType::U64 => Ok(tensor.to_i64s()?.into_iter().map(|bits| bits ^ i64::MIN).collect()),
        dtype if dtype.is_integer() => tensor.to_i64s(),
        _ => Ok(tensor.to_f64s()?.into_iter().map(of_float).collect()),
    }
}

/// The `k` largest of each row in descending order, the earlier of equals first, as indices into the whole tensor.
fn largest(cx: &Cpu, columns: usize, k: usize, sorted: bool) -> Result<Vec<usize>> {
    let keys = keys(cx.input(0))?;
    let mut chosen = vec![0; keys.len() / columns.max(1) * k];
    cx.pool().for_each_chunk(&mut chosen, k, 10 * columns, |row, chosen| {
        let mut ranked: Vec<_> = (row * columns..(row + 1) * columns).map(|i| (!keys[i], i)).collect();
        ranked.select_nth_unstable(k - 1);
        if sorted {
            ranked[..k].sort_unstable();
        }
        chosen.iter_mut().zip(ranked).for_each(|(slot, (_, index))| *slot = index);
    });
    Ok(chosen)
}

/// The elements at these row-major indices.
pub(crate) fn pick(tensor: &Tensor, indices: &[usize], shape: &[usize]) -> Result<Tensor> {
    dispatch_storage!(tensor.dtype(), T => {
        let values = tensor.raw::<T>()?;
        Tensor::from_raw(tensor.dtype(), shape, indices.iter().map(|&i| T::clone(&values[i])).collect())
    })
}

fn infer_top_k(cx: &mut Infer) -> Result<()> {
    let Some((_, outer)) = cx.input(0).dims().and_then(<[Dim]>::split_last) else { return Ok(()) };
    let k = match cx.inputs().get(1) {
        Some(k) => k.elements().and_then(|mut elements| elements.pop()).unwrap_or_else(Dim::unknown),
        None => cx.attr::<usize>("k")?.into(),
    };
    (0..2).try_for_each(|output| cx.set_shape(output, [outer, std::slice::from_ref(&k)].concat()))
}

fn top_k(cx: &mut Cpu) -> Result<Outputs> {
    let (input, k) = (cx.input(0), cx.inputs().get(1).map_or_else(|| cx.attr("k"), |k| count(k, "k"))?);
    let (columns, mut shape) = (last_size(input, "the input")?, input.shape().clone());
    ensure!(k <= columns, "k is {k}, but the input has shape {shape}");
    shape[input.rank() - 1] = k;
    let chosen = largest(cx, columns, k, true)?;
    let indices: Vec<_> = chosen.iter().map(|index| (index % columns) as i64).collect();
    let index_type = cx.node.optional_attr("index_type")?.unwrap_or(DType::I32);
    Ok(smallvec![pick(input, &chosen, &shape)?, Tensor::from_i64s(index_type, &shape, &indices)?])
}

fn infer_nth(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.input(0).dims().and_then(<[Dim]>::split_last).map(|(_, outer)| outer.to_vec()))
}

fn nth_element(cx: &mut Cpu) -> Result<Outputs> {
    let (input, n) = (cx.input(0), count(cx.input(1), "n")?);
    let columns = last_size(input, "the input")?;
    ensure!(n < columns, "n is {n}, but the input has shape {}", input.shape());
    let k = if cx.attr("reverse")? { n + 1 } else { columns - n };
    let chosen: Vec<_> = largest(cx, columns, k, false)?.into_iter().skip(k - 1).step_by(k).collect();
    one(pick(input, &chosen, &input.shape()[..input.rank() - 1])?)
}

fn infer_in_top_k(cx: &mut Infer) -> Result<()> {
    let ([batch, _], [targets]) = (cx.input(0).dims_of_rank(), cx.input(1).dims_of_rank());
    cx.set_shape(0, vec![batch.merge(&targets)])
}

/// A target out of range, or a row with a prediction that is not finite, is not in the top.
fn in_top_k(cx: &mut Cpu) -> Result<Outputs> {
    let [batch, classes] = dims_of(cx.input(0), "predictions")?;
    expect_shape(cx.input(1), "targets", &[batch])?;
    let k = cx.inputs().get(2).map_or_else(|| cx.attr("k"), Tensor::to_i64)?;
    let predictions = cx.input(0).as_slice::<f32>()?;
    let is_in_top = |(i, target): (usize, i64)| {
        let row = &predictions[i * classes..][..classes];
        let own = usize::try_from(target).ok().and_then(|target| row.get(target));
        own.is_some_and(|own| row.iter().all(|x| x.is_finite()) && (row.iter().filter(|&x| x > own).count() as i64) < k)
    };
    one(Tensor::vector(cx.input(1).to_i64s()?.into_iter().enumerate().map(is_in_top).collect()))
}
