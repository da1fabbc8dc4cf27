//! Per-channel arithmetic on data whose last axis is the channels: what biases and batch norm are made of.

use crate::pool::{add_parts, share};
use crate::pooling::{Value, in_runs, run_at};
use crate::{Pool, with_wide_vectors};

/// Where each of some rows starts.
type Starts = std::iter::StepBy<std::ops::Range<usize>>;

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

/// Totals what `add_rows(totals, starts)` adds for each block of rows, in an order that does not depend on the threads.
fn sum_rows(pool: &Pool, len: usize, channels: usize, add_rows: impl Fn(&mut [f64], Starts) + Sync) -> Vec<f64> {
    let Some(rows) = len.checked_div(channels) else { return Vec::new() };
    let parts = (len >> 16).min(rows / BLOCK_ROWS).clamp(1, 16);
    let mut totals = vec![0.0; parts * channels];
    pool.for_each_chunk(&mut totals, channels, len / parts, |part, totals| {
        let own = share(rows, parts, part);
        for first in own.clone().step_by(BLOCK_ROWS) {
            add_rows(totals, (first * channels..own.end.min(first + BLOCK_ROWS) * channels).step_by(channels));
        }
    });
    add_parts(&mut totals, channels);
    totals.truncate(channels);
    totals
}

#[inline(always)]
fn carry<T: Value>(totals: &mut [f64], sums: &[T]) {
    totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.to_f64().unwrap_or(f64::NAN));
}

pub(crate) fn channel_sums<T: Value>(pool: &Pool, values: &[T], channels: usize) -> Vec<f64> {
    sum_rows(pool, values.len(), channels, |totals, starts| {
        with_wide_vectors(
            #[inline(always)]
            || {
                in_runs!(channels, |channel| {
                    let mut sums = [T::zero(); N];
                    for start in starts.clone() {
                        let row = run_at::<T, N>(values, start + channel);
                        (0..N).for_each(|i| sums[i] = sums[i] + row[i]);
                    }
                    carry(&mut totals[channel..][..N], &sums);
                });
            },
        );
    })
}

pub(crate) fn centred_products<T: Value>(pool: &Pool, a: (&[T], &[T]), b: (&[T], &[T])) -> Vec<f64> {
    assert!(a.0.len() == b.0.len() && a.1.len() == b.1.len());
    sum_rows(pool, a.0.len(), a.1.len(), |totals, starts| {
        with_wide_vectors(
            #[inline(always)]
            || {
                in_runs!(a.1.len(), |channel| {
                    let (mut sums, centres) = ([T::zero(); N], [run_at::<T, N>(a.1, channel), run_at(b.1, channel)]);
                    for start in starts.clone() {
                        let rows = [run_at::<T, N>(a.0, start + channel), run_at(b.0, start + channel)];
                        (0..N).for_each(|i| {
                            sums[i] = sums[i] + (rows[0][i] - centres[0][i]) * (rows[1][i] - centres[1][i])
                        });
                    }
                    carry(&mut totals[channel..][..N], &sums);
                });
            },
        );
    })
}
