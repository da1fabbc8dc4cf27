//! One direction of one cuDNN layer, forwards and backwards.

use tensorferry_cpu::{Matrix, Pool};
use tensorferry_ops_api::prelude::*;

use super::cudnn_params::{Cell, Network};
use super::{add, column_sums, product, sigmoid_slope, tanh_slope, zeros};
use crate::numbers::Real;

/// The hidden state and the LSTM's cell, or their gradients, for a batch.
pub(super) type State<T> = [Vec<T>; 2];

/// Sequences are time-major throughout.
pub(super) struct Pass<'a, T> {
    pub pool: &'a Pool,
    pub network: Network,
    pub index: usize,
    pub params: &'a [T],
    pub steps: usize,
    /// Of each example. Past its end, an example's state stands still and its output is zero.
    pub lengths: &'a [usize],
}

/// What the backward pass needs, with a row for each step and example.
pub(super) struct Trace<T> {
    gates: Vec<T>,
    /// The state before the step.
    before: State<T>,
    /// For an LSTM the squashed cell, and for a GRU the state's part in the candidate.
    inner: Vec<T>,
}

impl<T: Real> Pass<'_, T> {
    /// The input weights and the recurrent weights, with a row for each unit of each gate.
    fn weights(&self) -> [Matrix<'_, T>; 2] {
        let (Network { cell, units, .. }, [input, recurrent, ..]) = (self.network, self.network.spans(self.index));
        [(input, self.network.width(self.index)), (recurrent, units)]
            .map(|(span, columns)| Matrix::new(&self.params[span], cell.gates() * units, columns))
    }

    /// The steps in the order of this direction.
    fn order(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.steps).map(|i| if self.index % self.network.directions == 1 { self.steps - 1 - i } else { i })
    }

    /// The (example, row) of the sequences that are still running at a step.
    fn running(&self, step: usize) -> impl Iterator<Item = (usize, usize)> {
        let batch = self.lengths.len();
        (0..batch)
            .filter(move |&example| step < self.lengths[example])
            .map(move |example| (example, step * batch + example))
    }

    /// Where this direction's part of a row of the layer's output starts.
    fn output_start(&self, row: usize) -> usize {
        (row * self.network.directions + self.index % self.network.directions) * self.network.units
    }

    /// Advances `state` through `x`, and writes this direction's columns of `output`.
    pub(super) fn forward(&self, x: &[T], state: &mut State<T>, output: &mut [T]) -> Result<Trace<T>> {
        let (Network { cell, units, .. }, batch) = (self.network, self.lengths.len());
        let ([input_weights, recurrent_weights], [.., input_bias, recurrent_bias]) =
            (self.weights(), self.network.spans(self.index));
        let (rows, width) = (self.steps * batch, cell.gates() * units);
        let mut gates = product(self.pool, Matrix::new(x, rows, input_weights.columns()), input_weights.transposed())?;
        T::add_bias(self.pool, &mut gates, &self.params[input_bias]);
        let mut trace =
            Trace { gates, before: [zeros(&[rows, units])?, zeros(&[rows, units])?], inner: zeros(&[rows, units])? };
        let (recur, mut recurrent) =
            (T::multiplier(self.pool, recurrent_weights.transposed()), zeros(&[batch, width])?);
        for step in self.order() {
            recur(Matrix::new(&state[0], batch, units), &mut recurrent);
            T::add_bias(self.pool, &mut recurrent, &self.params[recurrent_bias.clone()]);
            for (example, row) in self.running(step) {
                let [h, c] = state.each_mut().map(|values| &mut values[example * units..][..units]);
                trace.before[0][row * units..][..units].copy_from_slice(h);
                trace.before[1][row * units..][..units].copy_from_slice(c);
                let (gates, inner) =
                    (&mut trace.gates[row * width..][..width], &mut trace.inner[row * units..][..units]);
                advance(cell, gates, &recurrent[example * width..][..width], [h, c], inner);
                output[self.output_start(row)..][..units].copy_from_slice(h);
            }
        }
        Ok(trace)
    }

    /// Carries the gradient of the `state` back to the start, fills this pass's part of `of_params`, and returns
    /// the gradient of `x`.
    pub(super) fn backward(
        &self,
        (x, trace): (&[T], &Trace<T>),
        of_output: &[T],
        state: &mut State<T>,
        of_params: &mut [T],
    ) -> Result<Vec<T>> {
        let (Network { cell, units, .. }, batch, [input_weights, recurrent_weights]) =
            (self.network, self.lengths.len(), self.weights());
        let (rows, width) = (self.steps * batch, cell.gates() * units);
        let (mut of_input_sums, mut of_recurrent_sums) = (zeros::<T>(&[rows, width])?, zeros::<T>(&[rows, width])?);
        let (recur, mut carried) = (T::multiplier(self.pool, recurrent_weights), zeros(&[batch, units])?);
        for step in self.order().rev() {
            for (example, row) in self.running(step) {
                for unit in 0..units {
                    let (at, own) = (row * units + unit, example * units + unit);
                    let gates =
                        std::array::from_fn(|gate| trace.gates[row * width + gate % cell.gates() * units + unit]);
                    let gradient = [state[0][own] + of_output[self.output_start(row) + unit], state[1][own]];
                    let (sums, before) =
                        retreat(cell, gates, trace.before.each_ref().map(|all| all[at]), trace.inner[at], gradient);
                    [state[0][own], state[1][own]] = before;
                    for (gate, &sum) in sums[..cell.gates()].iter().enumerate() {
                        let at = row * width + gate * units + unit;
                        of_input_sums[at] = sum;
                        of_recurrent_sums[at] = if cell == Cell::Gru && gate == 2 { sum * gates[0] } else { sum };
                    }
                }
            }
            recur(Matrix::new(&of_recurrent_sums[step * batch * width..], batch, width), &mut carried);
            add(&mut state[0], &carried);
        }
        let spans = self.network.spans(self.index);
        let sides = [(&of_input_sums, x, input_weights.columns()), (&of_recurrent_sums, &trace.before[0], units)];
        for (side, (sums, operand, columns)) in sides.into_iter().enumerate() {
            let (lhs, rhs) = (Matrix::new(sums, rows, width).transposed(), Matrix::new(operand, rows, columns));
            T::matmul(self.pool, lhs, rhs, &mut of_params[spans[side].clone()]);
            of_params[spans[side + 2].clone()].copy_from_slice(&column_sums(self.pool, sums, width));
        }
        product(self.pool, Matrix::new(&of_input_sums, rows, width), input_weights)
    }
}

/// One step of one example. `gates` comes in as the input's sums and leaves activated.
fn advance<T: Real>(cell: Cell, gates: &mut [T], recurrent: &[T], [h, c]: [&mut [T]; 2], inner: &mut [T]) {
    let units = h.len();
    add(gates, if cell == Cell::Gru { &recurrent[..2 * units] } else { recurrent });
    match cell {
        Cell::Relu => gates.iter_mut().filter(|sum| **sum < T::zero()).for_each(|sum| *sum = T::zero()),
        Cell::Tanh => T::tanh_each(gates),
        Cell::Gru => {
            let (switches, candidate) = gates.split_at_mut(2 * units);
            T::sigmoid_each(switches);
            inner.copy_from_slice(&recurrent[2 * units..]);
            (0..units).for_each(|i| candidate[i] += switches[i] * inner[i]);
            T::tanh_each(candidate);
            return (0..units).for_each(|i| h[i] = switches[units + i] * (h[i] - candidate[i]) + candidate[i]);
        }
        Cell::Lstm => {
            T::sigmoid_each(&mut gates[..2 * units]);
            T::tanh_each(&mut gates[2 * units..3 * units]);
            T::sigmoid_each(&mut gates[3 * units..]);
            (0..units).for_each(|i| c[i] = gates[units + i] * c[i] + gates[i] * gates[2 * units + i]);
            inner.copy_from_slice(c);
            T::tanh_each(inner);
            return (0..units).for_each(|i| h[i] = gates[3 * units + i] * inner[i]);
        }
    }
    h.copy_from_slice(gates);
}

/// For one unit, the gradients of its gates' sums, and of the state before the step other than through those.
fn retreat<T: Real>(cell: Cell, gates: [T; 4], [h, c]: [T; 2], inner: T, [of_h, of_c]: [T; 2]) -> ([T; 4], [T; 2]) {
    let zero = T::zero();
    match cell {
        Cell::Relu => ([if gates[0] > zero { of_h } else { zero }; 4], [zero; 2]),
        Cell::Tanh => ([of_h * tanh_slope(gates[0]); 4], [zero; 2]),
        Cell::Gru => {
            let [reset, update, candidate, _] = gates;
            let of_candidate = of_h * (T::one() - update) * tanh_slope(candidate);
            let of_update = of_h * (h - candidate) * sigmoid_slope(update);
            ([of_candidate * inner * sigmoid_slope(reset), of_update, of_candidate, zero], [of_h * update, zero])
        }
        Cell::Lstm => {
            let [input, forget, candidate, output] = gates;
            let of_c = of_c + of_h * output * tanh_slope(inner);
            let (of_input, of_forget) = (of_c * candidate * sigmoid_slope(input), of_c * c * sigmoid_slope(forget));
            let (of_candidate, of_output) =
                (of_c * input * tanh_slope(candidate), of_h * inner * sigmoid_slope(output));
            ([of_input, of_forget, of_candidate, of_output], [zero, of_c * forget])
        }
    }
}
