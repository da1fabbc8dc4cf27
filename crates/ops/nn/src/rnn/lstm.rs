//! `LSTMBlockCell`, `BlockLSTM` and their gradients. The cell is the layer with a single step.

use tensorferry_cpu::Matrix;
use tensorferry_ops_api::prelude::*;

use super::{Inputs, add, column_sums, product, shapes_like, sigmoid_slope, tanh_slope, zeros};
use crate::numbers::{Multiplier, Real, dims_of, in_precision};

pub(super) fn register(registry: &mut Registry) {
    registry.pure(
        "LSTMBlockCell BlockLSTM BlockLSTMV2",
        infer,
        |cx| in_precision!(cx.input(1).dtype(), T => Lstm::<T>::new(&Inputs::new(cx)?)?.forward()),
    );
    registry.pure(
        "LSTMBlockCellGrad",
        infer_cell_gradient,
        |cx| in_precision!(cx.input(1).dtype(), T => Lstm::<T>::new(&Inputs::new(cx)?)?.backward()),
    );
    registry.pure(
        "BlockLSTMGrad BlockLSTMGradV2",
        |cx| shapes_like(cx, &["x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"]),
        |cx| in_precision!(cx.input(1).dtype(), T => Lstm::<T>::new(&Inputs::new(cx)?)?.backward()),
    );
}

fn is_cell(node: &Node) -> bool {
    node.op().contains("Cell")
}

fn infer(cx: &mut Infer) -> Result<()> {
    let [batch, units] = cx.input(2).dims_of_rank();
    let shape = if is_cell(cx.node) {
        vec![cx.input(0).dims_of_rank::<2>()[0].merge(&batch), units]
    } else {
        let [steps, own_batch, _] = cx.input(1).dims_of_rank();
        vec![steps, own_batch.merge(&batch), units]
    };
    (0..7).try_for_each(|output| cx.set_shape(output, shape.clone()))
}

fn infer_cell_gradient(cx: &mut Infer) -> Result<()> {
    shapes_like(cx, &["cs_prev", "cs_prev", "wci", "wcf", "wco"])?;
    let [batch, units] = cx.input(1).dims_of_rank();
    cx.set_shape(1, vec![batch, &units * &4_usize.into()])
}

struct Lstm<'a, T> {
    inputs: &'a Inputs<'a, T>,
    /// The steps that are computed; outputs for later ones are zero.
    steps: usize,
    batch: usize,
    units: usize,
    /// Of each activation over all steps.
    shape: Vec<usize>,
    /// A row for each step and example.
    x: Matrix<'a, T>,
    first_cell: &'a [T],
    first_state: &'a [T],
    input_weights: Matrix<'a, T>,
    state_weights: Matrix<'a, T>,
    /// Of the input, forget and output gates.
    peepholes: Option<[&'a [T]; 3]>,
    /// Where the input gate, candidate, forget gate and output gate start in a row of sums.
    order: [usize; 4],
}

impl<'a, T: Real> Lstm<'a, T> {
    fn new(inputs: &'a Inputs<T>) -> Result<Self> {
        let (node, x) = (inputs.cx.node, inputs.tensor("x")?);
        let ([all_steps, batch, width], steps) = match is_cell(node) {
            true => (dims_of(x, "x").map(|[batch, width]| [1, batch, width])?, 1),
            false => (dims_of(x, "x")?, inputs.tensor("seq_len_max")?.to_i64()?),
        };
        ensure!((0..=all_steps as i64).contains(&steps), "seq_len_max is {steps}, but x has {all_steps} steps");
        let (steps, [_, units]) = (steps as usize, dims_of(inputs.tensor("cs_prev")?, "cs_prev")?);
        ensure!(units > 0, "the cell must have a unit, but cs_prev has shape [{batch}, 0]");
        let weights = Matrix::new(inputs.get("w", &[width + units, 4 * units])?, width + units, 4 * units);
        let peephole = |name| inputs.get(name, &[units]);
        Ok(Self {
            inputs,
            steps,
            batch,
            units,
            shape: [&x.shape()[..x.rank() - 1], &[units]].concat(),
            x: Matrix::new(x.as_slice()?, steps * batch, width),
            first_cell: inputs.get("cs_prev", &[batch, units])?,
            first_state: inputs.get("h_prev", &[batch, units])?,
            input_weights: weights.block(0..width, 0..4 * units),
            state_weights: weights.block(width..width + units, 0..4 * units),
            peepholes: if node.attr("use_peephole")? {
                Some([peephole("wci")?, peephole("wcf")?, peephole("wco")?])
            } else {
                None
            },
            order: if node.op().ends_with("V2") { [0, 2, 1, 3] } else { [0, 1, 2, 3] }.map(|gate| gate * units),
        })
    }

    /// Packs the weights only if there are steps to reuse them.
    fn multiplier(&self, weights: Matrix<'a, T>) -> Multiplier<'a, T> {
        let pool = self.inputs.cx.pool();
        if self.steps > 1 {
            T::multiplier(pool, weights)
        } else {
            Box::new(move |lhs, out| T::matmul(pool, lhs, weights, out))
        }
    }

    /// The activation one step before `step`.
    fn before<'b>(&self, step: usize, first: &'b [T], all: &'b [T]) -> &'b [T] {
        step.checked_sub(1).map_or(first, |step| &all[step * first.len()..][..first.len()])
    }

    /// Fills a gate of the batch from its columns of `sums`, through its peephole onto `cell`.
    fn gate(&self, out: &mut [T], sums: &[T], gate: usize, peephole: Option<(usize, &[T])>) {
        for (out, sums) in out.chunks_mut(self.units).zip(sums.chunks(4 * self.units)) {
            out.copy_from_slice(&sums[self.order[gate]..][..self.units]);
        }
        if let Some((weights, (index, cell))) = self.peepholes.zip(peephole) {
            T::add_scaled(self.inputs.cx.pool(), out, cell, weights[index]);
        }
        if gate == 1 { T::tanh_each(out) } else { T::sigmoid_each(out) }
    }

    fn forward(&self) -> Result<Outputs> {
        let (cx, units, len) = (self.inputs.cx, self.units, self.first_cell.len());
        let forget_bias = T::of(cx.node.optional_attr::<f32>("forget_bias")?.unwrap_or(0.0).into());
        let (clip, mut bias) =
            (T::of(cx.attr::<f32>("cell_clip")?.into()), self.inputs.get("b", &[4 * units])?.to_vec());
        bias[self.order[2]..][..units].iter_mut().for_each(|bias| *bias += forget_bias);
        let mut projected = product(cx.pool(), self.x, self.input_weights)?;
        T::add_bias(cx.pool(), &mut projected, &bias);

        let empty = zeros::<T>(&self.shape)?;
        let mut outputs: [Vec<T>; 7] = std::array::from_fn(|_| empty.clone());
        let (recur, mut sums) = (self.multiplier(self.state_weights), zeros(&[4, len])?);
        let (mut last_cell, mut last_state) = (self.first_cell, self.first_state);
        let mut slices = outputs.each_mut().map(|output| output.chunks_mut(len.max(1)));
        for projected in projected.chunks((4 * len).max(1)) {
            let [input, cell, forget, output, candidate, squashed, state] =
                slices.each_mut().map(|steps| steps.next().unwrap_or_default());
            recur(Matrix::new(last_state, self.batch, units), &mut sums);
            add(&mut sums, projected);
            self.gate(input, &sums, 0, Some((0, last_cell)));
            self.gate(candidate, &sums, 1, None);
            self.gate(forget, &sums, 2, Some((1, last_cell)));
            for i in 0..len {
                let sum = candidate[i] * input[i] + last_cell[i] * forget[i];
                cell[i] = if clip > T::zero() && sum.abs() > clip { clip.copysign(sum) } else { sum };
            }
            self.gate(output, &sums, 3, Some((2, cell)));
            squashed.copy_from_slice(cell);
            T::tanh_each(squashed);
            (0..len).for_each(|i| state[i] = squashed[i] * output[i]);
            (last_cell, last_state) = (cell, state);
        }
        outputs.into_iter().map(|values| self.inputs.output(&self.shape, values)).collect()
    }

    /// Like TensorFlow's, this gradient passes through a clipped cell as if it were not clipped.
    fn backward(&self) -> Result<Outputs> {
        let (&Self { inputs, batch, units, .. }, len, cell_only) =
            (self, self.first_cell.len(), is_cell(self.inputs.cx.node));
        let get = |name| inputs.get(name, &self.shape);
        let (input, cell, forget, output) = (get("i")?, get("cs")?, get("f")?, get("o")?);
        let (candidate, squashed, of_cells, of_states) = (get("ci")?, get("co")?, get("cs_grad")?, get("h_grad")?);
        let (mut of_sums, mut of_cell, mut of_state) =
            (zeros::<T>(&[self.steps, 4, len])?, zeros::<T>(&[len])?, zeros::<T>(&[len])?);
        let mut of_peepholes = [(); 3].map(|()| vec![T::zero(); units]);
        let recur = self.multiplier(self.state_weights.transposed());
        for (step, of_sums) in of_sums.chunks_mut((4 * len).max(1)).enumerate().rev() {
            let last_cell = self.before(step, self.first_cell, cell);
            for j in 0..len {
                let (i, unit) = (step * len + j, j % units);
                let [in_peep, forget_peep, out_peep] =
                    self.peepholes.map_or([T::zero(); 3], |all| all.map(|weights| weights[unit]));
                let of_h = of_states[i] + of_state[j];
                let of_output = sigmoid_slope(output[i]) * of_h * squashed[i];
                let of_c = tanh_slope(squashed[i]) * of_h * output[i] + of_cells[i] + of_cell[j] + of_output * out_peep;
                let of_input = sigmoid_slope(input[i]) * of_c * candidate[i];
                let of_forget = sigmoid_slope(forget[i]) * of_c * last_cell[j];
                let gates = [of_input, tanh_slope(candidate[i]) * of_c * input[i], of_forget, of_output];
                self.order
                    .into_iter()
                    .zip(gates)
                    .for_each(|(start, value)| of_sums[4 * (j - unit) + start + unit] = value);
                of_cell[j] = of_c * forget[i] + of_input * in_peep + of_forget * forget_peep;
                if self.peepholes.is_some() {
                    let terms = [of_input * last_cell[j], of_forget * last_cell[j], of_output * cell[i]];
                    of_peepholes.iter_mut().zip(terms).for_each(|(sums, term)| sums[unit] += term);
                }
            }
            if !cell_only {
                recur(Matrix::new(of_sums, batch, 4 * units), &mut of_state);
            }
        }
        let of_cell = inputs.output(&[batch, units], of_cell);
        let of_peepholes = of_peepholes.map(|values| inputs.output(&[units], values));
        if cell_only {
            return [of_cell, inputs.output(&[batch, 4 * units], of_sums)].into_iter().chain(of_peepholes).collect();
        }
        let [of_x, of_weights, of_bias] = self.through_weights(&of_sums)?;
        let first = [Ok(of_x), of_cell, inputs.output(&[batch, units], of_state), Ok(of_weights)];
        first.into_iter().chain(of_peepholes).chain([Ok(of_bias)]).collect()
    }

    /// The gradients of the input, the weights and the bias, given those of every step's sums.
    fn through_weights(&self, of_sums: &[T]) -> Result<[Tensor; 3]> {
        let (&Self { inputs, units, x, .. }, pool) = (self, self.inputs.cx.pool());
        let (sums, states) = (Matrix::new(of_sums, x.rows(), 4 * units), inputs.get("h", &self.shape)?);
        let mut of_x = product(pool, sums, self.input_weights.transposed())?;
        of_x.resize(inputs.tensor("x")?.len(), T::zero());
        let last_states =
            (0..self.steps).map(|step| self.before(step, self.first_state, states)).collect::<Vec<_>>().concat();
        let mut of_weights = product(pool, x.transposed(), sums)?;
        of_weights.extend(product(pool, Matrix::new(&last_states, x.rows(), units).transposed(), sums)?);
        Ok([
            inputs.output(inputs.tensor("x")?.shape(), of_x)?,
            inputs.output(&[x.columns() + units, 4 * units], of_weights)?,
            inputs.output(&[4 * units], column_sums(pool, of_sums, 4 * units))?,
        ])
    }
}
