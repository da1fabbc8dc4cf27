//! Constants, placeholders and the ops that pass their inputs on.

use tensorferry_ops_api::prelude::*;

pub(crate) fn register(r: &mut Registry) {
    r.add("Const HostConst", |node| {
        let (value, dtype): (Tensor, DType) = (node.attr("value")?, node.attr("dtype")?);
        ensure!(value.dtype() == dtype, "its value is {}, but its dtype is {dtype}", value.dtype());
        Ok(Const(value))
    });
    r.pure("Placeholder PlaceholderV2", declared, |cx| {
        bail!("no value is fed to it ({} {})", cx.attr::<DType>("dtype")?, cx.attr::<PartialShape>("shape")?)
    });
    r.pure("FakeParam", shapes::unknown, |cx| one(Tensor::zeros(cx.attr("dtype")?, [0])?));
    r.add(
        "Identity IdentityN RefIdentity Snapshot DeepCopy GuaranteeConst Copy CopyHost DebugIdentity DebugIdentityV2 \
         DebugIdentityV3 DebugGradientIdentity DebugGradientRefIdentity _ArrayToList _ListToArray PlaceholderWithDefault",
        |_| Ok(Identity(Gradient::Passed)),
    );
    r.add("StopGradient", |_| Ok(Identity(Gradient::Stopped)));
    r.add("PreventGradient", |_| Ok(Identity(Gradient::Refused)));
    r.pure("NoOp", shapes::unknown, |_| Ok(Outputs::new()));
}

/// The output has the node's `shape` attribute.
pub(crate) fn declared(cx: &mut Infer) -> Result<()> {
    cx.outputs()[0] = Fact::declared(cx.attr("dtype")?, &cx.attr("shape")?);
    Ok(())
}

/// Takes all inputs from `first` on.
pub(crate) fn take_inputs<C: FromIterator<Tensor>>(cx: &mut Cpu, first: usize) -> C {
    (first..cx.inputs().len()).map(|index| cx.take(index)).collect()
}

struct Const(Tensor);

impl Op for Const {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.outputs()[0] = Fact::constant(self.0.clone());
        Ok(())
    }

    fn cpu(&self, _: &mut Cpu) -> Result<Outputs> {
        one(self.0.clone())
    }
}

enum Gradient {
    Passed,
    Stopped,
    Refused,
}

/// Tensors copy on write, so even the ops that promise a copy need not make one.
struct Identity(Gradient);

impl Op for Identity {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        ensure!(cx.inputs().len() == cx.outputs().len(), "it needs as many outputs as inputs");
        (0..cx.inputs().len()).try_for_each(|index| cx.forward(index, index))
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        match self.0 {
            Gradient::Passed => Ok(cx.grads.to_vec()),
            Gradient::Stopped => Ok(vec![Grad::None]),
            Gradient::Refused => bail!("the graph forbids this gradient: {}", cx.node.attr::<String>("message")?),
        }
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        Ok(take_inputs(cx, 0))
    }
}
