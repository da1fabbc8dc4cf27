//! Stacks, on which a 1.x loop keeps its values for the backward pass.

use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_ops_api::prelude::*;

use crate::elements::scalar_int;

struct Stack {
    dtype: DType,
    max_len: Option<usize>,
    /// `None` once it is closed.
    values: Mutex<Option<Vec<Tensor>>>,
}

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("Stack StackV2", Effects::WRITES, shapes::unknown, |cx| {
        let max_len = cx.inputs().first().map_or(Ok(-1), |size| scalar_int(size, "the largest size"))?.try_into().ok();
        let stack = Stack { dtype: cx.attr("elem_type")?, max_len, values: Mutex::new(Some(Vec::new())) };
        one(Tensor::resource(Arc::new(stack)))
    });
    r.with_effects("StackPush StackPushV2", Effects::WRITES, shapes::like::<1>, |cx| {
        let (stack, value) = (cx.handle::<Stack>(0)?, cx.take(1));
        ensure!(value.dtype() == stack.dtype, "the stack holds {}, not {}", stack.dtype, value.dtype());
        let mut values = stack.values.lock();
        let values = values.as_mut().ok_or_else(closed)?;
        ensure!(stack.max_len != Some(values.len()), "the stack is full with {} values", values.len());
        values.push(value.clone());
        one(value)
    });
    r.add("StackPop StackPopV2", |node| Ok(Pop(node.attr("elem_type")?)));
    r.with_effects("StackClose StackCloseV2", Effects::WRITES, shapes::unknown, |cx| {
        cx.handle::<Stack>(0)?.values.lock().take();
        Ok(Outputs::new())
    });
}

fn closed() -> Error {
    error!("the stack is closed")
}

struct Pop(DType);

impl Op for Pop {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let stack = cx.handle::<Stack>(0)?;
        ensure!(self.0 == stack.dtype, "the stack holds {}, not {}", stack.dtype, self.0);
        let value = stack.values.lock().as_mut().ok_or_else(closed)?.pop();
        one(value.ok_or_else(|| error!("the stack is empty"))?)
    }
}
