//! Repeating a tensor along its axes.

use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, dims_or_rank, length, unknown_dims};
use crate::inputs::{first_only, flatten, int, per_axis, shape_as};
use crate::view::{View, broadcast_to};

pub(crate) fn register(r: &mut Registry) {
    r.add("Tile", |_| Ok(Tile));
    r.add("BroadcastTo", |_| Ok(BroadcastTo));
}

struct Tile;

impl Op for Tile {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(dims) = dims_or_rank(cx.input(0), length(cx.input(1))) else { return Ok(()) };
        let multiples = cx.input(1).as_shape().filter(|multiples| multiples.len() == dims.len());
        let multiples = multiples.unwrap_or_else(|| unknown_dims(dims.len()));
        cx.set_shape(0, dims.iter().zip(&multiples).map(|(size, times)| size * times).collect::<Vec<_>>())?;
        carry(self, cx, 0..1)
    }

    /// Gives the repetitions of each axis an axis of their own, and sums over those.
    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, multiples) = (cx.dy(b, 0)?, cx.inputs[1]);
        let sizes = shape_as(b, cx.inputs[0], multiples)?;
        let pairs = b.op_with("Pack", &[multiples, sizes], &[("axis", 1i64.into())])?;
        let shape = flatten(b, pairs)?;
        let (zero, rank, two) = (int(b, 0), b.op("Size", [shape])?, int(b, 2));
        let (separated, axes) = (b.op("Reshape", [dy, shape])?, b.op("Range", [zero, rank, two])?);
        first_only(cx, b.op("Sum", [separated, axes])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.input(0);
        let multiples = per_axis(cx.input(1), "multiples", x)?;
        ensure!(multiples.iter().all(|&times| times >= 0), "multiples {multiples:?} must not be negative");
        let (mut view, mut shape) = (View::of(x.shape()), x.shape().clone());
        for (axis, &times) in multiples.iter().enumerate() {
            view = view.repeat(2 * axis, times as usize);
            shape[axis] = shape[axis].saturating_mul(times as usize);
        }
        one(view.read(x, shape, cx.pool())?)
    }
}

struct BroadcastTo;

impl Op for BroadcastTo {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(1).as_shape() else { return Ok(()) };
        let given = cx.input(0).dims().unwrap_or_default();
        for (size, given) in dims.iter_mut().rev().zip(given.iter().rev()).filter(|(_, given)| !given.is(1)) {
            *size = size.merge(given);
        }
        cx.set_shape(0, dims)?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        first_only(cx, b.unbroadcast(dy, cx.inputs[0])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        one(broadcast_to(cx.input(0), &cx.input(1).to_shape()?, cx.pool())?)
    }
}
