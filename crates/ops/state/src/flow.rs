//! The primitives of 1.x control flow. The executor runs them itself; here are their shape rules.

use tensorferry_ops_api::prelude::*;

pub(crate) fn register(r: &mut Registry) {
    r.pure("Switch RefSwitch _SwitchN", each_output_is_first_input, built_in);
    r.pure("Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond", each_output_is_first_input, built_in);
    r.pure("Merge RefMerge", merge_shape, built_in);
    r.pure("ControlTrigger", shapes::unknown, built_in);
    r.with_effects("RefSelect", Effects::READS, shapes::unknown, |cx| {
        ensure!(cx.input(0).rank() == 0, "the index must be a scalar, but has shape {}", cx.input(0).shape());
        let (index, count) = (cx.input(0).to_i64()?, cx.inputs().len() as i64 - 1);
        ensure!((0..count).contains(&index), "index {index} is not in [0, {count})");
        one(cx.take(1 + index as usize))
    });
}

fn built_in(cx: &mut Cpu) -> Result<Outputs> {
    bail!(FailedPrecondition, "{} runs only in a session", cx.node.op())
}

fn each_output_is_first_input(cx: &mut Infer) -> Result<()> {
    (0..cx.outputs().len()).try_for_each(|output| cx.forward(0, output))
}

fn merge_shape(cx: &mut Infer) -> Result<()> {
    if let Some(merged) = cx.inputs().iter().cloned().reduce(|a, b| a.either(&b)) {
        cx.outputs()[0] = merged;
    }
    cx.set_shape(1, Vec::new())
}
