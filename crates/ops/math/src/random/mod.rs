//! Random ops. Seeded, they give the numbers that TensorFlow gives on one thread, run after run.

mod candidates;
mod crop;
mod discrete;
mod draw;
mod fill;
mod rejection;
mod source;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, ShapeRule};

use self::source::Source;

pub(crate) fn register(r: &mut Registry) {
    candidates::register(r);
    crop::register(r);
    discrete::register(r);
    fill::register(r);
    rejection::register(r);
    source::register(r);
}

/// The blocks that most ops reserve for each value they produce.
const BLOCKS_PER_VALUE: u64 = 256;

/// A random op that keeps nothing but its source of bits.
struct Random {
    source: Source,
    shape: ShapeRule,
    kernel: fn(&Draw) -> Result<Outputs>,
}

fn add(r: &mut Registry, names: &'static str, shape: ShapeRule, kernel: fn(&Draw) -> Result<Outputs>) {
    r.add(names, move |node| Ok(Random { source: Source::of(node)?, shape, kernel }));
}

impl Op for Random {
    fn effects(&self) -> Effects {
        self.source.effects()
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        (self.shape)(cx)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let differentiable = ["alpha", "means", "value", "image"].iter().any(|arg| position(cx.node, arg).is_ok());
        ensure!(!differentiable, Unimplemented, "the gradient of {} is unsupported", cx.node.op());
        Ok(vec![Grad::None; cx.inputs.len()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        (self.kernel)(&Draw { cx, source: &self.source })
    }
}

/// Where an argument is among the inputs. The seeded, stateless and stateful forms of an op share the names only.
fn position(node: &Node, arg: &str) -> Result<usize> {
    let found = node.def()?.inputs.iter().position(|input| input.name == arg);
    found.ok_or_else(|| error!("{} has no argument '{arg}'", node.op()))
}

/// One run of a random op.
struct Draw<'a> {
    cx: &'a Cpu<'a>,
    source: &'a Source,
}

impl Draw<'_> {
    fn arg(&self, name: &str) -> Result<&Tensor> {
        Ok(self.cx.input(position(self.cx.node, name)?))
    }

    fn scalar(&self, name: &str) -> Result<&Tensor> {
        crate::validate::scalar(self.cx, position(self.cx.node, name)?)
    }

    fn dtype(&self) -> Result<DType> {
        Ok(self.cx.node.output_ports()?[0].dtype)
    }

    fn reserve(&self, blocks: u64) -> Result<Philox> {
        self.source.reserve(self.cx, blocks)
    }

    fn reserve_values(&self, count: usize) -> Result<Philox> {
        self.reserve(BLOCKS_PER_VALUE.wrapping_mul(count as u64))
    }
}

fn given_shape(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, cx.input(position(cx.node, "shape")?).as_shape())
}
