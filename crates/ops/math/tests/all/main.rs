//! Tests of the math and linear-algebra ops.

mod errors;
mod gradients;
mod large;
mod recorded;
mod symbolic;

use std::sync::{Arc, LazyLock};

use tensorferry_ops_api::prelude::{PartialShape, Tensor};
use tensorferry_ops_api::testing::{Call, Ops};
use tensorferry_ops_api::{Reference, Variable};

static OPS: LazyLock<Ops> = LazyLock::new(|| {
    Ops::new(&[
        tensorferry_ops_array::register,
        tensorferry_ops_linalg::register,
        tensorferry_ops_math::register,
        tensorferry_ops_nn::register,
        tensorferry_ops_math::register_quantized,
    ])
});

fn op(name: &str) -> Call<'static> {
    OPS.op(name)
}

/// A new variable and a handle to it, as a reference or as a resource.
fn variable(value: Tensor, is_ref: bool) -> (Arc<Variable>, Tensor) {
    let variable = Arc::new(Variable::new("v", value.dtype(), PartialShape::UNKNOWN));
    variable.assign(value).unwrap();
    let handle = if is_ref {
        Tensor::resource(Arc::new(Reference(variable.clone())))
    } else {
        Tensor::resource(variable.clone())
    };
    (variable, handle)
}
