//! The ops against real TensorFlow, their gradients against differences, their shape rules and their refusals.

mod errors;
mod gradients;
mod recorded;
mod shapes;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{Call, Ops};

fn ops() -> Ops {
    Ops::new(&[tensorferry_ops_nn::register, tensorferry_ops_array::register, tensorferry_ops_math::register])
}

fn list(values: &[i64]) -> Attr {
    values.to_vec().into()
}

fn sliding<'a>(ops: &'a Ops, op: &str, strides: &[i64], padding: &str) -> Call<'a> {
    ops.op(op).attr("strides", list(strides)).attr("padding", padding)
}
