//! Optional values, in which a functional `If` passes a branch's tensors to its gradient.

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::variant::Optional;

use crate::source::take_inputs;

pub(crate) fn register(r: &mut Registry) {
    r.pure("OptionalNone", shapes::scalar, |_| one(Tensor::variant(Arc::<Optional>::new(None))));
    r.pure("OptionalFromValue", shapes::scalar, |cx| {
        one(Tensor::variant(Arc::<Optional>::new(Some(take_inputs(cx, 0)))))
    });
    r.pure("OptionalHasValue", shapes::scalar, |cx| one(Tensor::scalar(optional(cx)?.is_some())));
    r.pure("OptionalGetValue", crate::functional::declared_outputs, |cx| {
        let values = optional(cx)?.as_ref().ok_or_else(|| error!("the optional has no value"))?;
        let (dtypes, shapes): (Vec<DType>, Vec<PartialShape>) = (cx.attr("output_types")?, cx.attr("output_shapes")?);
        let held: Vec<_> = values.iter().map(Tensor::dtype).collect();
        ensure!(held == dtypes, "the optional holds {held:?}, not {dtypes:?}");
        for (value, shape) in values.iter().zip(shapes) {
            ensure!(shape.admits(value.shape()), "the optional holds a value of shape {}, not {shape}", value.shape());
        }
        Ok(values.iter().cloned().collect())
    });
}

fn optional<'a>(cx: &'a Cpu) -> Result<&'a Optional> {
    cx.input(0).handle().ok_or_else(|| error!("the input is not an optional"))
}
