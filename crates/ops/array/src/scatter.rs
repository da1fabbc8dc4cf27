//! Writing rows or slices at given indices: into a variable, a copy of a tensor, or zeros.

use tensorferry_ops_api::prelude::*;

use crate::combine::Combine;
use crate::inputs::{Addresses, first_only, indices, only, require_strict_indices};
use crate::view::filled;

pub(crate) fn register(r: &mut Registry) {
    r.add(
        "ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax \
         ResourceScatterUpdate ResourceScatterAdd ResourceScatterSub ResourceScatterMul ResourceScatterDiv \
         ResourceScatterMin ResourceScatterMax",
        |node| Scatter::new(node, Indexing::Rows),
    );
    r.add(
        "ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax ScatterNdNonAliasingAdd \
         ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin ResourceScatterNdMax \
         TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax",
        |node| Scatter::new(node, Indexing::Slices),
    );
    r.add("InplaceUpdate InplaceAdd InplaceSub", |node| Scatter::new(node, Indexing::WrappingRows));
    r.add("ScatterNd", |node| require_strict_indices(node).map(|()| ScatterNd));
}

/// What the first input of an updating op is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// The op passes the reference on.
    Reference,
    /// The op has no output.
    Resource,
    /// The op returns a changed copy.
    Value,
}

impl Target {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        Ok(match node.def()?.outputs.first() {
            None => Self::Resource,
            Some(output) if output.is_ref => Self::Reference,
            Some(_) => Self::Value,
        })
    }

    pub(crate) fn effects(self) -> Effects {
        if self == Self::Value { Effects::PURE } else { Effects::WRITES }
    }

    pub(crate) fn infer(self, cx: &mut Infer) -> Result<()> {
        if self == Self::Resource { Ok(()) } else { shapes::like::<0>(cx) }
    }

    pub(crate) fn require_gradient(self, cx: &GradCx) -> Result<()> {
        ensure!(self == Self::Value, Unimplemented, "the gradient of {} is unsupported", cx.node.op());
        Ok(())
    }

    pub(crate) fn change(self, cx: &mut Cpu, change: impl FnOnce(&Cpu, &mut Tensor) -> Result<()>) -> Result<Outputs> {
        if self == Self::Value {
            let mut value = cx.take(0);
            change(cx, &mut value)?;
            return one(value);
        }
        cx.variable(0)?.update(|value| change(cx, value))?;
        if self == Self::Reference { one(cx.take(0)) } else { Ok(Outputs::new()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Indexing {
    /// Each index is a row.
    Rows,
    /// Each index is a row, modulo their count.
    WrappingRows,
    /// The last axis of the indices addresses the leading axes of the target.
    Slices,
}

struct Scatter {
    target: Target,
    combine: Combine,
    indexing: Indexing,
}

impl Scatter {
    fn new(node: &Node, indexing: Indexing) -> Result<Self> {
        require_strict_indices(node)?;
        Ok(Self { target: Target::of(node)?, combine: Combine::named_by(node.op()), indexing })
    }

    fn rows(&self, target: &mut Tensor, at: &Tensor, updates: &Tensor) -> Result<()> {
        let Some((&count, row)) = target.shape().split_first() else { bail!("cannot scatter into a scalar") };
        let shape: Shape = at.shape().iter().chain(row).copied().collect();
        let rows = if self.indexing == Indexing::WrappingRows && count > 0 {
            at.to_i64s()?.into_iter().map(|index| index.rem_euclid(count as i64) as usize).collect()
        } else {
            indices(at, "indices", count)?
        };
        if updates.rank() == 0 {
            return self.combine.scatter(target, &rows, &filled(updates, shape)?);
        }
        // The resource ops of 1.x take any shape with the right count of elements.
        let loose = self.target == Target::Resource && (rows.is_empty() || updates.len() == shape.elements());
        ensure!(loose || *updates.shape() == shape, "updates must have shape {shape}, but have {}", updates.shape());
        if rows.is_empty() { Ok(()) } else { self.combine.scatter(target, &rows, updates) }
    }
}

impl Op for Scatter {
    fn effects(&self) -> Effects {
        self.target.effects()
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        self.target.infer(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        self.target.require_gradient(cx)?;
        let linear = matches!(self.combine, Combine::Assign | Combine::Add | Combine::Sub);
        let op = cx.node.op();
        ensure!(linear && self.indexing == Indexing::Slices, Unimplemented, "the gradient of {op} is unsupported");
        let (dy, at) = (cx.dy(b, 0)?, cx.inputs[1]);
        let picked = b.op("GatherNd", [dy, at])?;
        let mut grads = first_only(cx, dy)?;
        grads[2] = if self.combine == Combine::Sub { b.op("Neg", [picked])? } else { picked }.into();
        if self.combine == Combine::Assign {
            let zeros = b.op("ZerosLike", [picked])?;
            grads[0] = b.op(op, [dy, at, zeros])?.into();
        }
        Ok(grads)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        self.target.change(cx, |cx, target| match self.indexing {
            Indexing::Slices => scatter_slices(self.combine, target, cx.input(1), cx.input(2)),
            _ => self.rows(target, cx.input(1), cx.input(2)),
        })
    }
}

fn scatter_slices(combine: Combine, target: &mut Tensor, at: &Tensor, updates: &Tensor) -> Result<()> {
    ensure!(target.rank() > 0, "cannot scatter into a scalar");
    if at.is_empty() && updates.is_empty() {
        return Ok(());
    }
    ensure!(!target.is_empty(), "cannot scatter into an empty tensor of shape {}", target.shape());
    // A vector of indices is a list of rows here, unlike in a gather.
    let at = if at.rank() == 1 { at.clone().reshape([at.len(), 1])? } else { at.clone() };
    let Addresses { rows, shape, .. } = Addresses::new(&at, target.shape())?;
    ensure!(*updates.shape() == shape, "updates must have shape {shape}, but have {}", updates.shape());
    combine.scatter(target, &rows, updates)
}

/// Sums updates into zeros.
struct ScatterNd;

impl Op for ScatterNd {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::given_by::<2>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        only(cx, 1, b.op("GatherNd", [dy, cx.inputs[0]])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [at, updates, shape] = cx.args();
        let mut result = Tensor::zeros(updates.dtype(), shape.to_shape()?)?;
        scatter_slices(Combine::Add, &mut result, at, updates)?;
        one(result)
    }
}
