//! The loops that combine many elements into one.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::cast::cast;

/// The types that [`widened`](crate::cast::widened) gives. Integers wrap.
pub(crate) trait Number: Element + Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// False if either is NaN or complex.
    fn below(self, other: Self) -> bool;
}

macro_rules! numbers {
    ($($($type:ty),+: |$x:ident, $y:ident| $plus:expr, $times:expr, $below:expr;)*) => {$($(
        impl Number for $type {
            fn plus(self, $y: Self) -> Self { let $x = self; $plus }
            fn times(self, $y: Self) -> Self { let $x = self; $times }
            fn below(self, $y: Self) -> bool { let $x = self; $below }
        }
    )+)*};
}

numbers! {
    f32, f64: |x, y| x + y, x * y, x < y;
    i32, i64, u64: |x, y| x.wrapping_add(y), x.wrapping_mul(y), x < y;
    Complex64: |_x, _y| _x + _y, _x * _y, false;
}

/// Evaluates `body` with `T` as the [`Number`] of a widened tensor.
macro_rules! dispatch_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        dispatch!($dtype, $T in [float, i32, i64, u64, Complex64] => $body)
    };
}
pub(crate) use dispatch_number;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Prod,
    /// Passes over NaN, as TensorFlow 1.15 does; so does `Min`.
    Max,
    Min,
}

impl Fold {
    /// The result for no elements of `dtype`, as the wider `T`.
    pub(crate) fn identity<T: Number>(self, dtype: DType) -> Result<T> {
        let number = match self {
            Self::Sum => 0.0,
            Self::Prod => 1.0,
            _ if dtype.is_complex() => bail!(Unimplemented, "dtype {dtype} is unsupported here: it has no order"),
            Self::Max if dtype == DType::Bool => 0.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        };
        let real = if dtype.is_complex() { DType::F64 } else { dtype.representation() };
        cast(Tensor::from_f64s(real, [], &[number])?, T::DTYPE)?.item()
    }

    /// The loops for elements of `dtype` widened to `T`.
    pub(crate) fn loops<T: Number>(self, dtype: DType) -> Result<Loops<T>> {
        macro_rules! loops {
            ($identity:expr, $combine:expr) => {
                Loops {
                    identity: $identity,
                    combine: $combine,
                    fold: |identity, values| fold(identity, values, $combine),
                    merge: |totals, rows, stride| merge(totals, rows, stride, $combine),
                }
            };
        }
        Ok(match self {
            Self::Sum => loops!(T::default(), T::plus),
            Self::Prod => loops!(self.identity(dtype)?, T::times),
            Self::Max => loops!(self.identity(dtype)?, |best: T, x| if best.below(x) { x } else { best }),
            Self::Min => loops!(self.identity(dtype)?, |best: T, x: T| if x.below(best) { x } else { best }),
        })
    }
}

/// Independent totals, so that the loop vectorises.
const LANES: usize = 16;

fn fold<T: Copy>(identity: T, values: &[T], combine: impl Fn(T, T) -> T) -> T {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut total = identity;
    if !chunks.is_empty() {
        let mut lanes = [identity; LANES];
        for chunk in chunks {
            for lane in 0..LANES {
                lanes[lane] = combine(lanes[lane], chunk[lane]);
            }
        }
        total = lanes.into_iter().fold(total, &combine);
    }
    rest.iter().copied().fold(total, combine)
}

fn merge<T: Copy>(totals: &mut [T], rows: &[T], stride: usize, combine: impl Fn(T, T) -> T) {
    for row in rows.chunks(stride.max(1)) {
        for (total, &value) in totals.iter_mut().zip(row) {
            *total = combine(*total, value);
        }
    }
}

pub(crate) struct Loops<T> {
    pub(crate) identity: T,
    pub(crate) combine: fn(T, T) -> T,
    fold: fn(T, &[T]) -> T,
    /// Combines into the totals the start of each row, where rows begin a stride apart.
    pub(crate) merge: fn(&mut [T], &[T], usize),
}

impl<T: Number> Loops<T> {
    /// Reduces the middle axis of a tensor that is not empty.
    ///
    /// A long axis goes in stages, each over short blocks, so the rounding error of a sum grows with the logarithm
    /// of the length. The blocks are fixed, so the result does not depend on the count of threads.
    pub(crate) fn reduce(&self, pool: &Pool, values: &[T], length: usize, inner: usize) -> Vec<T> {
        let block = if inner == 1 { 128 * LANES } else { 128 }.min(length);
        let blocks = length.div_ceil(block);
        let mut totals = vec![self.identity; values.len() / length * blocks];
        pool.for_each_rows(&mut totals, 1, block, |position, mut totals| {
            let (row, mut column) = (position / inner, position % inner);
            let (mut outer, mut first) = (row / blocks, row % blocks * block);
            while !totals.is_empty() {
                let (run, rest) = totals.split_at_mut((inner - column).min(totals.len()));
                let end = length.min(first + block);
                let rows = &values[(outer * length + first) * inner + column..(outer * length + end) * inner];
                if inner == 1 {
                    run[0] = (self.fold)(self.identity, rows);
                } else {
                    (self.merge)(run, rows, inner);
                }
                (outer, first) = if end == length { (outer + 1, 0) } else { (outer, end) };
                (column, totals) = (0, rest);
            }
        });
        if blocks == 1 { totals } else { self.reduce(pool, &totals, blocks, inner) }
    }
}
