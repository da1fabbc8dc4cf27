//! The input projection of a recurrent cell, computed for many steps at a time.
//!
//! With a small batch, a product spends its time on fetching the weights. A loop's inputs are consecutive parts of
//! one tensor, so a product that sees such parts multiplies the next ones too, and keeps their sums. That is a guess:
//! sums serve only an input with the same bits, and they are the ones that the whole product would compute.

use std::sync::{Arc, Mutex, Weak};

use tensorferry_cpu::{Matrix, Packed, Pool};
use tensorferry_ops_api::prelude::*;

/// With more rows in a step, fetching the weights is hidden behind the multiplications.
const MAX_STEP_ROWS: usize = 12;
const MAX_ROWS: usize = 96;
/// A guess reaches this many steps for each that followed the one before it, which bounds the work of a wrong one.
const GROWTH: usize = 4;

#[derive(Default)]
pub(crate) struct Lookahead(Mutex<State>);

#[derive(Default)]
struct State {
    /// Where the last input ended, and how many before it began where another ended.
    end: usize,
    streak: usize,
    /// The weights, and the shape of an input, that the steps below are for.
    weights: Weak<Packed>,
    shape: [usize; 2],
    inputs: Vec<f32>,
    sums: Vec<f32>,
    next: usize,
}

impl Lookahead {
    /// Fills `out` with the sums of the first columns of `leading`, and says of how many, unless it has none.
    pub(crate) fn sums(&self, pool: &Pool, weights: &Arc<Packed>, leading: &Tensor, out: &mut [f32]) -> Option<usize> {
        let &[rows @ 1..=MAX_STEP_ROWS, known @ 1..=usize::MAX] = &leading.shape()[..] else { return None };
        let (mut state, input) = (self.0.try_lock().ok()?, leading.as_slice::<f32>().ok()?);
        let place = input.as_ptr_range();
        state.streak = if place.start.addr() == state.end { state.streak + 1 } else { 0 };
        state.end = place.end.addr();

        let depth = weights.early_depth(known);
        if !state.expects(weights, [rows, known], input) {
            let onward = leading.with_following().ok()?;
            let steps = (GROWTH * state.streak).min(MAX_ROWS / rows).min(onward.len() / input.len());
            if steps < 2 {
                return None;
            }
            let State { inputs, sums, .. } = &mut *state;
            onward[..steps * input.len()].clone_into(inputs);
            sums.resize(steps * out.len(), 0.0);
            weights.begin(pool, Matrix::new(inputs, steps * rows, known).block(0..steps * rows, 0..depth), sums);
            (state.weights, state.shape, state.next) = (Arc::downgrade(weights), [rows, known], 0);
        }
        out.copy_from_slice(&state.sums[state.next * out.len()..][..out.len()]);
        state.next += 1;
        Some(depth)
    }
}

impl State {
    fn expects(&self, weights: &Arc<Packed>, shape: [usize; 2], input: &[f32]) -> bool {
        let same_bits =
            |own: &[f32]| own.iter().zip(input).fold(true, |same, (a, b)| same & (a.to_bits() == b.to_bits()));
        (self.weights.as_ptr(), self.shape) == (Arc::as_ptr(weights), shape)
            && self.inputs.chunks(input.len()).nth(self.next).is_some_and(same_bits)
    }
}

#[cfg(test)]
mod tests {
    use tensorferry_cpu::{Epilogue, matmul};
    use tensorferry_ops_api::testing::random;

    use super::*;

    const COLUMNS: usize = 40;

    fn packed(seed: i64) -> Arc<Packed> {
        let weights = random(DType::F32, [7, COLUMNS], seed);
        Arc::new(Packed::new(Pool::serial(), Matrix::new(weights.as_slice().unwrap(), 7, COLUMNS)))
    }

    /// Whether there are sums for the input, which must then be its product.
    fn is_served(lookahead: &Lookahead, weights: &Arc<Packed>, input: &Tensor) -> bool {
        let rows = input.shape()[0];
        let [mut sums, mut expected] = [(); 2].map(|()| vec![0.0; rows * COLUMNS]);
        let lhs = Matrix::new(input.as_slice().unwrap(), rows, 7);
        matmul(Pool::serial(), lhs, (&**weights).into(), &Epilogue::default(), &mut expected);
        let depth = lookahead.sums(Pool::serial(), weights, input, &mut sums);
        assert!(depth.is_none() || (depth, sums) == (Some(7), expected));
        depth.is_some()
    }

    #[test]
    fn consecutive_steps_are_served_from_the_second_on() {
        let (lookahead, weights, steps) = (Lookahead::default(), packed(1), random(DType::F32, [30, 2, 7], 2));
        let served: Vec<_> = (0..30).map(|step| is_served(&lookahead, &weights, &steps.row(step).unwrap())).collect();
        assert_eq!(served, [&[false][..], &[true; 29]].concat());
    }

    #[test]
    fn a_wrong_guess_is_never_used() {
        let (lookahead, weights, mut steps) = (Lookahead::default(), packed(1), random(DType::F32, [60, 7], 2));
        let serves = |weights, steps: &Tensor, rows| is_served(&lookahead, weights, &steps.rows(rows).unwrap());
        assert!(!serves(&weights, &steps, 0..1) && serves(&weights, &steps, 1..2));
        steps.as_slice_mut::<f32>().unwrap()[2 * 7] = 9.0;
        assert!(serves(&weights, &steps, 2..3));
        let other = packed(3);
        assert!(serves(&other, &steps, 3..4));
        assert!(serves(&other, &steps, 4..6));
        assert!(!serves(&other, &steps, 20..22));
    }
}
