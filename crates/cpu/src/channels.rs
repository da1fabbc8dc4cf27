//! Per-channel arithmetic on data whose last axis is the channels: what biases and batch norm are made of.

use crate::Pool;
use crate::pool::share;
use crate::pooling::Value;

/// Rows that are summed in the element type before the sum moves to double precision.
const BLOCK_ROWS: usize = 64;

pub(crate) fn add_bias<T: Value>(pool: &Pool, values: &mut [T], bias: &[T]) {
    pool.for_each_chunk(values, bias.len(), bias.len(), |_, row| {
        row.iter_mut().zip(bias).for_each(|(x, &bias)| *x = *x + bias);
    });
}

pub(crate) fn normalise<T: Value>(pool: &Pool, values: &mut [T], mean: &[T], scale: &[T], offset: &[T]) {
    assert!(mean.len() == scale.len() && mean.len() == offset.len());
    pool.for_each_chunk(values, mean.len(), mean.len(), |_, row| {
        for (((x, &mean), &scale), &offset) in row.iter_mut().zip(mean).zip(scale).zip(offset) {
            *x = (*x - mean) * scale + offset;
        }
    });
}

pub(crate) fn add_scaled<T: Value>(pool: &Pool, values: &mut [T], other: &[T], scale: &[T]) {
    assert_eq!(values.len(), other.len());
    pool.for_each_chunk(values, scale.len(), scale.len(), |i, row| {
        row.iter_mut().zip(&other[i * scale.len()..]).zip(scale).for_each(|((x, &y), &scale)| *x = *x + y * scale);
    });
}

/// Totals what `add_row(sums, start)` adds for each row, in an order that does not depend on the threads.
fn sum_rows<T: Value>(pool: &Pool, len: usize, channels: usize, add_row: impl Fn(&mut [T], usize) + Sync) -> Vec<f64> {
    let Some(rows) = len.checked_div(channels) else { return Vec::new() };
    let parts = (len >> 16).min(rows / BLOCK_ROWS).clamp(1, 16);
    let mut totals = vec![0.0; parts * channels];
    pool.for_each_chunk(&mut totals, channels, len / parts, |part, totals| {
        let (own, mut sums) = (share(rows, parts, part), vec![T::zero(); channels]);
        for first in own.clone().step_by(BLOCK_ROWS) {
            (first..own.end.min(first + BLOCK_ROWS)).for_each(|row| add_row(&mut sums, row * channels));
            for (total, sum) in totals.iter_mut().zip(&mut sums) {
                *total += std::mem::replace(sum, T::zero()).to_f64().unwrap_or(f64::NAN);
            }
        }
    });
    let (first, others) = totals.split_at_mut(channels);
    others.chunks(channels).for_each(|part| first.iter_mut().zip(part).for_each(|(total, sum)| *total += sum));
    totals.truncate(channels);
    totals
}

pub(crate) fn channel_sums<T: Value>(pool: &Pool, values: &[T], channels: usize) -> Vec<f64> {
    sum_rows(pool, values.len(), channels, |sums: &mut [T], start| {
        sums.iter_mut().zip(&values[start..]).for_each(|(sum, &x)| *sum = *sum + x);
    })
}

pub(crate) fn centred_products<T: Value>(pool: &Pool, a: (&[T], &[T]), b: (&[T], &[T])) -> Vec<f64> {
    assert!(a.0.len() == b.0.len() && a.1.len() == b.1.len());
    sum_rows(pool, a.0.len(), a.1.len(), |sums: &mut [T], start| {
        let (left, right) = (a.0[start..].iter().zip(a.1), b.0[start..].iter().zip(b.1));
        for ((sum, (&a, &a_centre)), (&b, &b_centre)) in sums.iter_mut().zip(left).zip(right) {
            *sum = *sum + (a - a_centre) * (b - b_centre);
        }
    })
}
