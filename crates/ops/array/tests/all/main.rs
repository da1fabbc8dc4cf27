mod errors;
mod gradients;
mod large;
mod recorded;
mod state;
mod symbolic;

use std::sync::LazyLock;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{Call, Ops};

static OPS: LazyLock<Ops> =
    LazyLock::new(|| Ops::new(&[tensorferry_ops_array::register, tensorferry_ops_math::register]));

fn op(name: &str) -> Call<'static> {
    OPS.op(name)
}

fn int(value: i32) -> Tensor {
    Tensor::scalar(value)
}

fn ints(values: &[i32]) -> Tensor {
    Tensor::vector(values.to_vec())
}

/// 0, 1, 2... in row-major order.
fn counting(shape: impl Into<Shape>) -> Tensor {
    let shape = shape.into();
    Tensor::from_vec(&shape, (0..shape.elements() as i32).collect()).unwrap()
}
