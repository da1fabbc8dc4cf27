//! Reordering the entries of an axis: reversing and rotating.

use tensorferry_ops_api::prelude::*;

use crate::elements::carry;
use crate::inputs::{first_only, indices, undo, vector};
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("Reverse ReverseV2", |_| Ok(Reverse));
    r.add("ReverseSequence", |node| {
        Ok(ReverseSequence { time: node.attr("seq_dim")?, batch: node.attr("batch_dim")? })
    });
    r.add("Roll", |_| Ok(Roll));
}

/// The first version takes a flag for each axis, the second a list of axes.
struct Reverse;

impl Op for Reverse {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, cx.node.op(), &[])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [x, axes] = cx.args();
        if x.rank() == 0 {
            return one(x.clone());
        }
        let mut flags = vec![false; x.rank()];
        if axes.dtype() == DType::Bool {
            ensure!(*axes.shape() == [x.rank()], "dims of shape {} do not fit shape {}", axes.shape(), x.shape());
            flags.copy_from_slice(axes.as_slice()?);
        } else {
            for axis in vector(axes, "axis")? {
                let repeated = std::mem::replace(&mut flags[normalize_axis(axis, x.rank())?], true);
                ensure!(!repeated, "axis {axis} is given more than once");
            }
        }
        let view = (0..x.rank()).filter(|&axis| flags[axis]).fold(View::of(x.shape()), View::reverse);
        one(view.read(x, x.shape(), cx.pool())?)
    }
}

struct ReverseSequence {
    time: i64,
    batch: i64,
}

impl Op for ReverseSequence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, "ReverseSequence", &["seq_dim", "batch_dim"])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [x, lengths] = cx.args();
        let (time, batch) = (normalize_axis(self.time, x.rank())?, normalize_axis(self.batch, x.rank())?);
        ensure!(time != batch, "seq_dim and batch_dim are both {time}");
        let count = x.shape()[batch];
        ensure!(*lengths.shape() == [count], "seq_lengths must have shape [{count}], but has {}", lengths.shape());
        let mut result = x.clone();
        for (member, length) in indices(lengths, "seq_lengths", x.shape()[time] + 1)?.into_iter().enumerate() {
            let sequence = View::of(x.shape()).narrow(batch, member, 1).narrow(time, 0, length);
            sequence.copy_from(&mut result, &sequence.clone().reverse(time), x)?;
        }
        one(result)
    }
}

struct Roll;

impl Op for Roll {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, back) = (cx.dy(b, 0)?, b.op("Neg", [cx.inputs[1]])?);
        first_only(cx, b.op("Roll", [dy, back, cx.inputs[2]])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let mut x = cx.take(0);
        ensure!(x.rank() > 0, "cannot roll a scalar");
        let (shifts, axes) = (vector(cx.input(1), "shift")?, vector(cx.input(2), "axis")?);
        ensure!(shifts.len() == axes.len(), "shift {shifts:?} and axis {axes:?} must have the same length");
        for (shift, axis) in shifts.into_iter().zip(axes) {
            let axis = normalize_axis(axis, x.rank())?;
            let size = x.shape()[axis];
            let shift = shift.rem_euclid(size.max(1) as i64) as usize;
            let part = |start, len| View::of(x.shape()).narrow(axis, start, len);
            let mut rolled = Tensor::zeros(x.dtype(), x.shape())?;
            part(shift, size - shift).copy_from(&mut rolled, &part(0, size - shift), &x)?;
            part(0, shift).copy_from(&mut rolled, &part(size - shift, shift), &x)?;
            x = rolled;
        }
        one(x)
    }
}
