//! `GRUBlockCell` and its gradient.

use tensorferry_cpu::Matrix;
use tensorferry_ops_api::prelude::*;

use super::{Inputs, add, product, shapes_like, sigmoid_slope, tanh_slope, zeros};
use crate::numbers::{Real, dims_of, in_precision};

pub(super) fn register(registry: &mut Registry) {
    registry.pure(
        "GRUBlockCell",
        |cx| shapes_like(cx, &["h_prev"; 4]),
        |cx| in_precision!(cx.input(0).dtype(), T => forward::<T>(&Inputs::new(cx)?)),
    );
    registry.pure(
        "GRUBlockCellGrad",
        infer_gradient,
        |cx| in_precision!(cx.input(0).dtype(), T => backward::<T>(&Inputs::new(cx)?)),
    );
}

fn infer_gradient(cx: &mut Infer) -> Result<()> {
    let [batch, units] = cx.input(1).dims_of_rank();
    cx.set_shape(3, vec![batch, units.plus(&units)])?;
    shapes_like(cx, &["x", "h_prev", "h_prev"])
}

/// The batch size, the width of the input and the count of units.
fn sizes<T: Real>(inputs: &Inputs<T>) -> Result<[usize; 3]> {
    let ([batch, width], [_, units]) =
        (dims_of(inputs.tensor("x")?, "x")?, dims_of(inputs.tensor("h_prev")?, "h_prev")?);
    Ok([batch, width, units])
}

/// The rows of a kernel that multiply the input, and those that multiply the state.
fn kernel<'a, T: Real>(inputs: &'a Inputs<T>, name: &str, gates: usize) -> Result<[Matrix<'a, T>; 2]> {
    let [_, width, units] = sizes(inputs)?;
    let whole = Matrix::new(inputs.get(name, &[width + units, gates * units])?, width + units, gates * units);
    Ok([0..width, width..width + units].map(|rows| whole.block(rows, 0..gates * units)))
}

fn forward<T: Real>(inputs: &Inputs<T>) -> Result<Outputs> {
    let (pool, [batch, width, units]) = (inputs.cx.pool(), sizes(inputs)?);
    let (x, previous) =
        (Matrix::new(inputs.get("x", &[batch, width])?, batch, width), inputs.get("h_prev", &[batch, units])?);
    let dense = |state: &[T], [weights, bias]: [&str; 2], gates: usize| -> Result<Vec<T>> {
        let [of_input, of_state] = kernel(inputs, weights, gates)?;
        let mut sums = product(pool, x, of_input)?;
        add(&mut sums, &product(pool, Matrix::new(state, batch, units), of_state)?);
        T::add_bias(pool, &mut sums, inputs.get(bias, &[gates * units])?);
        Ok(sums)
    };
    let mut gates = dense(previous, ["w_ru", "b_ru"], 2)?;
    T::sigmoid_each(&mut gates);
    let [reset, update] =
        [0, 1].map(|gate| gates.chunks(units.max(1)).skip(gate).step_by(2).collect::<Vec<_>>().concat());
    let mut candidate =
        dense(&reset.iter().zip(previous).map(|(&r, &h)| r * h).collect::<Vec<_>>(), ["w_c", "b_c"], 1)?;
    T::tanh_each(&mut candidate);
    let state = (0..previous.len()).map(|i| update[i] * (previous[i] - candidate[i]) + candidate[i]).collect();
    [reset, update, candidate, state].into_iter().map(|values| inputs.output(&[batch, units], values)).collect()
}

fn backward<T: Real>(inputs: &Inputs<T>) -> Result<Outputs> {
    let (pool, [batch, width, units]) = (inputs.cx.pool(), sizes(inputs)?);
    let get = |name| inputs.get(name, &[batch, units]);
    let (previous, reset, update, candidate, gradient) = (get("h_prev")?, get("r")?, get("u")?, get("c")?, get("d_h")?);
    let through = |sums: &[T], name, gates: usize| -> Result<[Vec<T>; 2]> {
        let (sums, [of_input, of_state]) = (Matrix::new(sums, batch, gates * units), kernel(inputs, name, gates)?);
        Ok([product(pool, sums, of_input.transposed())?, product(pool, sums, of_state.transposed())?])
    };
    let of_candidate: Vec<_> =
        (0..gradient.len()).map(|i| gradient[i] * (T::one() - update[i]) * tanh_slope(candidate[i])).collect();
    let [mut of_x, of_gated] = through(&of_candidate, "w_c", 1)?;
    let mut of_gates = zeros(&[batch, 2 * units])?;
    for i in 0..gradient.len() {
        let at = i + i / units * units;
        of_gates[at] = of_gated[i] * previous[i] * sigmoid_slope(reset[i]);
        of_gates[at + units] = gradient[i] * (previous[i] - candidate[i]) * sigmoid_slope(update[i]);
    }
    let [more_of_x, mut of_state] = through(&of_gates, "w_ru", 2)?;
    add(&mut of_x, &more_of_x);
    of_state.iter_mut().enumerate().for_each(|(i, sum)| *sum += of_gated[i] * reset[i] + gradient[i] * update[i]);
    let results = [(width, of_x), (units, of_state), (units, of_candidate), (2 * units, of_gates)];
    results.into_iter().map(|(columns, values)| inputs.output(&[batch, columns], values)).collect()
}
