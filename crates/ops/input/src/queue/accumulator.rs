//! Conditional accumulators, in which `SyncReplicasOptimizer` averages the gradients that are not stale.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex};
use tensorferry_ops_api::prelude::*;

use crate::strings::{scalar, vector};

pub(super) fn register(r: &mut Registry) {
    r.with_effects(
        "ConditionalAccumulator ResourceConditionalAccumulator SparseConditionalAccumulator",
        Effects::WRITES,
        shapes::unknown,
        |cx| one(Tensor::resource(cx.shared_resource(|| Accumulator::new(cx.node))?)),
    );
    r.with_effects(
        "AccumulatorApplyGradient ResourceAccumulatorApplyGradient",
        Effects::WRITES,
        shapes::unknown,
        |cx| {
            let gradient = cx.input(2);
            apply(cx, gradient.shape(), &[0], gradient)
        },
    );
    r.with_effects("SparseAccumulatorApplyGradient", Effects::WRITES, shapes::unknown, |cx| {
        let (indices, values) = (vector::<i64>(cx.input(2), "gradient_indices")?, cx.input(3));
        let row = values.shape().strip_prefix(&[indices.len()]);
        apply(
            cx,
            row.ok_or_else(|| error!("{} indices do not fit values of shape {}", indices.len(), values.shape()))?,
            indices,
            values,
        )
    });
    r.with_effects("AccumulatorTakeGradient ResourceAccumulatorTakeGradient", Effects::BLOCKS, shapes::unknown, |cx| {
        one(take(cx)?.1.row(0)?)
    });
    r.with_effects("SparseAccumulatorTakeGradient", Effects::BLOCKS, shapes::unknown, |cx| {
        let (indices, values) = take(cx)?;
        let mut shape = values.shape().to_signed();
        let declared = cx.handle::<Accumulator>(0)?.shape.dims().and_then(|dims| *dims.first()?);
        shape[0] = declared.map_or(-1, |size| size as i64);
        Ok(smallvec![Tensor::vector(indices), values, Tensor::vector(shape)])
    });
    r.with_effects(
        "AccumulatorSetGlobalStep ResourceAccumulatorSetGlobalStep",
        Effects::WRITES,
        shapes::unknown,
        |cx| {
            cx.handle::<Accumulator>(0)?.state.lock().step = scalar(cx.input(1), "new_global_step")?;
            Ok(smallvec![])
        },
    );
    r.with_effects(
        "AccumulatorNumAccumulated ResourceAccumulatorNumAccumulated",
        Effects::READS,
        shapes::scalar,
        |cx| one(Tensor::scalar(cx.handle::<Accumulator>(0)?.state.lock().gradients)),
    );
}

struct Accumulator {
    dtype: DType,
    shape: PartialShape,
    sparse: bool,
    mean: bool,
    state: Mutex<State>,
    changed: Condvar,
}

/// A dense gradient is kept as the single row of a sparse one.
#[derive(Default)]
struct State {
    step: i64,
    gradients: i32,
    row_shape: Shape,
    /// The sum for each index, and how many gradients had that index.
    rows: BTreeMap<i64, (Vec<f64>, f64)>,
}

impl Accumulator {
    fn new(node: &Node) -> Result<Self> {
        let dtype: DType = node.attr("dtype")?;
        ensure!(dtype.is_float(), Unimplemented, "accumulating {dtype} is unsupported");
        Ok(Self {
            dtype,
            shape: node.attr("shape")?,
            sparse: node.op().starts_with("Sparse"),
            mean: node.attr::<String>("reduction_type")? == "MEAN",
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }
}

fn accumulator(cx: &Cpu) -> Result<std::sync::Arc<Accumulator>> {
    let (accumulator, dtype) = (cx.handle::<Accumulator>(0)?, cx.attr::<DType>("dtype")?);
    ensure!(dtype == accumulator.dtype, "the accumulator holds {}, not {dtype}", accumulator.dtype);
    ensure!(accumulator.sparse == cx.node.op().starts_with("Sparse"), "sparse and dense gradients cannot be mixed");
    Ok(accumulator)
}

fn apply(cx: &Cpu, row_shape: &[usize], indices: &[i64], values: &Tensor) -> Result<Outputs> {
    let accumulator = accumulator(cx)?;
    let mut state = accumulator.state.lock();
    if scalar::<i64>(cx.input(1), "local_step")? < state.step {
        return Ok(smallvec![]);
    }
    let declared = accumulator.shape.dims().and_then(|dims| dims.get(usize::from(accumulator.sparse)..));
    let fits = PartialShape(declared.map(<[_]>::to_vec)).admits(row_shape);
    ensure!(fits, "a gradient of shape {} does not fit an accumulator of shape {}", values.shape(), accumulator.shape);
    let same = state.gradients == 0 || state.row_shape[..] == *row_shape;
    ensure!(same, "a gradient of shape {row_shape:?} does not fit the earlier ones of shape {}", state.row_shape);
    state.row_shape = row_shape.into();
    let (values, width) = (values.to_f64s()?, state.row_shape.elements());
    for (position, &index) in indices.iter().enumerate() {
        let (sum, count) = state.rows.entry(index).or_insert_with(|| (vec![0.0; width], 0.0));
        sum.iter_mut().zip(&values[position * width..]).for_each(|(sum, value)| *sum += value);
        *count += 1.0;
    }
    state.gradients = state.gradients.saturating_add(1);
    accumulator.changed.notify_all();
    Ok(smallvec![])
}

/// Waits for enough gradients, then gives their indices and rows and starts the next step.
fn take(cx: &Cpu) -> Result<(Vec<i64>, Tensor)> {
    let (accumulator, required) = (accumulator(cx)?, scalar::<i32>(cx.input(1), "num_required")?);
    ensure!(required > 0, "num_required must be positive, but is {required}");
    let mut state = accumulator.state.lock();
    while state.gradients < required {
        cx.host.interrupt().wait(&accumulator.changed, &mut state)?;
    }
    let next = State { step: state.step.saturating_add(1), ..State::default() };
    let State { mut row_shape, rows, .. } = std::mem::replace(&mut *state, next);
    let mut values = Vec::new();
    for (sum, count) in rows.values() {
        values.extend(sum.iter().map(|sum| if accumulator.mean { sum / count } else { *sum }));
    }
    row_shape.insert(0, rows.len());
    Ok((rows.into_keys().collect(), Tensor::from_f64s(accumulator.dtype, row_shape, &values)?))
}
