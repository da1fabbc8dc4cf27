//! Sorting values into bins, and counting them.

use tensorferry_ops_api::prelude::*;

use crate::cast::{cast, widened};
use crate::reduce::{Number, dispatch_number};
use crate::sequence::size_of_scalar;
use crate::validate;

pub(crate) fn register(r: &mut Registry) {
    r.pure("Bincount", |cx| cx.set_shape(0, vec![size_of_scalar(cx.input(1))]), bincount);
    r.pure("HistogramFixedWidth", |cx| cx.set_shape(0, vec![size_of_scalar(cx.input(2))]), histogram);
    r.pure("Bucketize", shapes::like::<0>, bucketize);
    r.pure("LowerBound", shapes::like::<1>, |cx| search_sorted(cx, false));
    r.pure("UpperBound", shapes::like::<1>, |cx| search_sorted(cx, true));
}

/// Values from `size` on are left out. Without weights, each value weighs one.
fn bincount(cx: &mut Cpu) -> Result<Outputs> {
    let (values, size, weights) = (cx.input(0).as_slice::<i32>()?, validate::scalar(cx, 1)?.to_shape()?, cx.input(2));
    if let Some(value) = values.iter().find(|&&value| value < 0) {
        bail!("the values to count must not be negative, but one is {value}");
    }
    let dtype = weights.dtype();
    let weights =
        widened(&if weights.is_empty() { cast(Tensor::full([values.len()], 1i32)?, dtype)? } else { weights.clone() })?;
    ensure!(weights.len() == values.len(), "there are {} values, but {} weights", values.len(), weights.len());
    let mut bins = Tensor::zeros(weights.dtype(), size)?;
    dispatch_number!(weights.dtype(), T => {
        let bins = bins.as_slice_mut::<T>()?;
        for (&value, &weight) in values.iter().zip(weights.as_slice::<T>()?) {
            if let Some(bin) = bins.get_mut(value as usize) {
                *bin = bin.plus(weight);
            }
        }
        Ok(())
    })?;
    one(cast(bins, dtype)?)
}

/// Values outside the range count in the outermost bins.
fn histogram(cx: &mut Cpu) -> Result<Outputs> {
    let (range, count) = (cx.input(1).to_f64s()?, validate::scalar(cx, 2)?.to_i64()?);
    let [low, high] = range[..] else { bail!("value_range must be two numbers, but is {range:?}") };
    ensure!(low < high, "value_range must rise, but is {range:?}");
    ensure!(count > 0, "nbins must be positive, but is {count}");
    // Differences are rounded to the values' own precision, which decides the bin of a value on an edge.
    let single = cx.input(0).dtype() == DType::F32;
    let above_low = |value: f64| if single { f64::from((value - low) as f32) } else { value - low };
    let (step, mut bins) = (above_low(high) / count as f64, filled_vec(count as usize, 0i64)?);
    for value in cx.input(0).to_f64s()? {
        bins[((above_low(value) / step) as usize).min(count as usize - 1)] += 1;
    }
    one(cast(Tensor::vector(bins), cx.attr("dtype")?)?)
}

fn bucketize(cx: &mut Cpu) -> Result<Outputs> {
    let (x, boundaries) = (cx.input(0), cx.attr::<Vec<f32>>("boundaries")?);
    ensure!(boundaries.is_sorted(), "the boundaries must be sorted, but are {boundaries:?}");
    // Integers are compared as `f32`, like the boundaries.
    let values = if x.dtype() == DType::F64 { x.to_f64s() } else { cast(x.clone(), DType::F32)?.to_f64s() }?;
    let bucket = |value: f64| boundaries.partition_point(|&boundary| !value.below(boundary.into())) as i32;
    one(Tensor::from_vec(x.shape(), values.into_iter().map(bucket).collect())?)
}

/// Where each value would go in its row: before its equals, or after them.
fn search_sorted(cx: &mut Cpu, after_equals: bool) -> Result<Outputs> {
    let (sorted, values) = (widened(cx.input(0))?, widened(cx.input(1))?);
    let ([rows, length], [value_rows, columns]) = (sorted.dims()?, values.dims()?);
    ensure!(rows == value_rows, "there are {rows} sorted rows, but {value_rows} rows of values");
    let positions = dispatch!(sorted.dtype(), T in [float, i32, i64, u64] => {
        let sorted = sorted.as_slice::<T>()?;
        let position = |(index, &value): (usize, &T)| {
            let row = &sorted[index / columns * length..][..length];
            row.partition_point(|&other| if after_equals { !value.below(other) } else { other < value }) as i64
        };
        Ok(values.as_slice::<T>()?.iter().enumerate().map(position).collect::<Vec<_>>())
    })?;
    one(cast(Tensor::from_vec(values.shape(), positions)?, cx.attr("out_type")?)?)
}
