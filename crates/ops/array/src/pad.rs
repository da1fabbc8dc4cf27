//! Padding with a constant or with a mirror image.

use tensorferry_ops_api::prelude::*;

use crate::combine::Combine;
use crate::elements::{carry, dims_or_rank, unknown_dims};
use crate::inputs::{first_only, margins, shape_as, undo};
use crate::view::{View, filled, take_along};

pub(crate) fn register(r: &mut Registry) {
    r.add("Pad PadV2", |_| Ok(Pad));
    r.add("MirrorPad", |node| Ok(MirrorPad(Mirror::new(node)?)));
    r.add("MirrorPadGrad", |node| Ok(MirrorPadGrad(Mirror::new(node)?)));
}

/// `x` with a margin around each of its leading axes, of `value` or else of zeros.
pub(crate) fn pad(x: &Tensor, margins: &[[usize; 2]], value: Option<&Tensor>) -> Result<Tensor> {
    let mut shape = x.shape().clone();
    for (size, &[before, after]) in shape.iter_mut().zip(margins) {
        *size = size.saturating_add(before).saturating_add(after);
    }
    if shape == *x.shape() {
        return Ok(x.clone());
    }
    let mut result = value.map_or_else(|| Tensor::zeros(x.dtype(), &shape), |value| filled(value, &shape))?;
    inside(&shape, margins).write(&mut result, x)?;
    Ok(result)
}

/// What the margins leave of a tensor that is large enough for them.
pub(crate) fn inside(shape: &Shape, margins: &[[usize; 2]]) -> View {
    let trim = |view: View, (axis, &[before, after]): (usize, &[usize; 2])| {
        view.narrow(axis, before, shape[axis] - before - after)
    };
    margins.iter().enumerate().fold(View::of(shape), trim)
}

/// The sum of both margins of each of `count` axes.
pub(crate) fn symbolic_margins(margins: &Fact, count: usize) -> Vec<Dim> {
    match margins.elements().filter(|sizes| sizes.len() == 2 * count) {
        Some(sizes) => sizes.as_chunks::<2>().0.iter().map(|[before, after]| before.plus(after)).collect(),
        None => unknown_dims(count),
    }
}

fn infer_margins(cx: &mut Infer, apply: fn(&Dim, &Dim) -> Dim) -> Result<()> {
    let Some(dims) = dims_or_rank(cx.input(0), cx.input(1).dims_of_rank::<2>()[0].size()) else { return Ok(()) };
    let margins = symbolic_margins(cx.input(1), dims.len());
    cx.set_shape(0, dims.iter().zip(&margins).map(|(size, margin)| apply(size, margin)).collect::<Vec<_>>())
}

struct Pad;

impl Op for Pad {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_margins(cx, Dim::plus)?;
        if cx.inputs().len() == 2 { carry(self, cx, 0..1) } else { Ok(()) }
    }

    /// As in TensorFlow 1.x, the constant gets no gradient.
    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let before = b.op_with("Unpack", &[cx.inputs[1]], &[("num", 2i64.into()), ("axis", 1i64.into())])?;
        let (dy, size) = (cx.dy(b, 0)?, shape_as(b, cx.inputs[0], before)?);
        first_only(cx, b.op("Slice", [dy, before, size])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let ([x, paddings], value) = (cx.args(), cx.inputs().get(2));
        if let Some(value) = value {
            ensure!(value.rank() == 0, "constant_values must be a scalar, but has shape {}", value.shape());
        }
        one(pad(x, &margins(paddings, "paddings", x.rank())?, value)?)
    }
}

#[derive(Clone, Copy)]
struct Mirror {
    /// 1 if the image leaves out the edge itself.
    skip: usize,
}

impl Mirror {
    fn new(node: &Node) -> Result<Self> {
        match node.attr::<String>("mode")?.as_str() {
            "REFLECT" => Ok(Self { skip: 1 }),
            "SYMMETRIC" => Ok(Self { skip: 0 }),
            other => bail!("mode must be REFLECT or SYMMETRIC, but is '{other}'"),
        }
    }

    /// Which entry of an axis of `size` stands at each position of the padded one.
    fn sources(self, size: usize, [before, after]: [usize; 2]) -> Result<Vec<usize>> {
        let most = size.saturating_sub(self.skip);
        ensure!(before.max(after) <= most, "paddings [{before}, {after}] exceed {most}, for an axis of size {size}");
        let mut sources = vec_with_capacity(before + size + after)?;
        sources.extend((self.skip..self.skip + before).rev().chain(0..size).chain((most - after..most).rev()));
        Ok(sources)
    }
}

struct MirrorPad(Mirror);

impl Op for MirrorPad {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_margins(cx, Dim::plus)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, "MirrorPadGrad", &["mode"])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let mut x = cx.take(0);
        for (axis, margin) in margins(cx.input(1), "paddings", x.rank())?.into_iter().enumerate() {
            if margin != [0, 0] {
                x = take_along(&x, axis, &self.0.sources(x.shape()[axis], margin)?, cx.pool())?;
            }
        }
        one(x)
    }
}

struct MirrorPadGrad(Mirror);

impl Op for MirrorPadGrad {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_margins(cx, Dim::minus)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, "MirrorPad", &["mode"])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let mut x = cx.take(0);
        for (axis, [before, after]) in margins(cx.input(1), "paddings", x.rank())?.into_iter().enumerate() {
            if before + after == 0 {
                continue;
            }
            let mut shape = x.shape().clone();
            let (outer, padded, _) = shape.around(axis);
            ensure!(before + after <= padded, "paddings [{before}, {after}] exceed axis {axis} of shape {shape}");
            let size = padded - before - after;
            shape[axis] = size;
            let sources = self.0.sources(size, [before, after])?;
            let mut folded = Tensor::zeros(x.dtype(), shape)?;
            if !x.is_empty() {
                let rows = (0..outer).flat_map(|block| sources.iter().map(move |source| block * size + source));
                Combine::Add.scatter(&mut folded, &rows.collect::<Vec<_>>(), &x)?;
            }
            x = folded;
        }
        one(x)
    }
}
