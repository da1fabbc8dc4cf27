//! Ops that are three functions: a shape rule, a kernel and a gradient rule.

use tensorferry_graph::op_def;
use tensorferry_ops_api::ShapeRule;
use tensorferry_ops_api::prelude::*;

type Kernel = fn(&mut Cpu) -> Result<Outputs>;
type GradRule = fn(&mut dyn Builder, &GradCx) -> Result<Vec<Grad>>;

#[derive(Clone, Copy)]
struct Differentiable(ShapeRule, Kernel, GradRule);

impl Op for Differentiable {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        (self.0)(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        (self.1)(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        (self.2)(b, cx)
    }
}

/// Registers a pure op that keeps nothing.
pub(crate) fn differentiable(
    registry: &mut Registry,
    names: &'static str,
    infer: ShapeRule,
    kernel: Kernel,
    grad: GradRule,
) {
    registry.add(names, move |_| Ok(Differentiable(infer, kernel, grad)));
}

/// Applies `op` with the settings (the attributes other than types) that it shares with the op being derived.
pub(crate) fn apply_alike(b: &mut dyn Builder, cx: &GradCx, op: &str, inputs: &[Value]) -> Result<Vec<Value>> {
    let def = op_def(op).ok_or_else(|| error!(Internal, "{op} has no signature"))?;
    let settings = def.attrs.iter().filter(|attr| attr.kind != "type");
    let attrs: Vec<_> =
        settings.filter_map(|attr| Some((&*attr.name, cx.node.raw_attr(&attr.name)?.clone()))).collect();
    b.apply(op, inputs, &attrs)
}

/// The gradients of an op's inputs, when only the first few have one.
pub(crate) fn leading(cx: &GradCx, grads: &[Value]) -> Result<Vec<Grad>> {
    Ok((0..cx.inputs.len()).map(|i| grads.get(i).map_or(Grad::None, |&grad| grad.into())).collect())
}
