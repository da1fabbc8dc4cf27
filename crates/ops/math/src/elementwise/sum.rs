//! The sum of any number of tensors of one shape.

use tensorferry_ops_api::prelude::*;

use super::Kernel;
use super::arithmetic::addition;
use super::kernel::CHEAP;
use crate::validate;

pub(super) fn register(r: &mut Registry) {
    r.add("AddN AccumulateNV2", |node| Ok(AddN { add: Kernel::choose(&addition, node.attr("T")?) }));
}

/// The best known shape of tensors that must all have the same.
pub(super) fn merge(facts: &[Fact]) -> Option<Vec<Dim>> {
    let shapes = facts.iter().filter_map(|fact| fact.shape.clone());
    shapes.reduce(|ours, theirs| ours.iter().zip(&theirs).map(|(a, b)| a.merge(b)).collect())
}

pub(super) fn merged_shape(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, merge(cx.inputs()))
}

struct AddN {
    add: Result<Kernel>,
}

impl Op for AddN {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        merged_shape(cx)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok(vec![cx.grads[0]; cx.inputs.len()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        ensure!(!cx.inputs().is_empty(), "there is nothing to add");
        validate::same_shapes(cx.inputs())?;
        let mut sum = cx.take(0);
        let dtype = sum.dtype();
        for index in 1..cx.inputs().len() {
            let add = self.add.as_ref().map_err(Error::clone)?;
            sum = add.run(cx.pool(), smallvec![sum, cx.take(index)], dtype, CHEAP)?;
        }
        one(sum)
    }
}
