//! Ops that make a tensor of one or two repeated values.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::variant;

use crate::elements::carry;
use crate::inputs::{flatten, int, only};
use crate::view::filled;

pub(crate) fn register(r: &mut Registry) {
    r.add("Fill", |_| Ok(Fill));
    r.add("ZerosLike", |_| Ok(Like { ones: false }));
    r.add("OnesLike", |_| Ok(Like { ones: true }));
    r.add("OneHot", |node| Ok(OneHot { axis: node.attr("axis")? }));
    r.pure("Empty", shapes::given_by::<0>, |cx| one(Tensor::zeros(cx.attr("dtype")?, cx.input(0).to_shape()?)?));
}

struct Fill;

impl Op for Fill {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::given_by::<0>(cx)?;
        carry(self, cx, 1..2)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        let (flat, axis) = (flatten(b, dy)?, int(b, 0));
        only(cx, 1, b.op("Sum", [flat, axis])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [dims, value] = cx.args();
        ensure!(value.rank() <= 1, "the value must be a scalar, but has shape {}", value.shape());
        one(filled(value, dims.to_shape()?)?)
    }
}

struct Like {
    ones: bool,
}

impl Op for Like {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let input = cx.input(0);
        match input.known_shape().zip(input.elements()) {
            Some((shape, elements)) => cx.set_elements(0, shape, vec![i64::from(self.ones).into(); elements.len()]),
            None => {
                cx.outputs()[0] = input.without_value();
                Ok(())
            }
        }
    }

    fn grad(&self, _: &mut dyn Builder, _: &GradCx) -> Result<Vec<Grad>> {
        Ok(vec![Grad::None])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.input(0);
        one(match x.dtype() {
            DType::Variant if !self.ones => variant::zeros_like(x)?,
            dtype if dtype.is_opaque() => bail!(Unimplemented, "dtype {dtype} is unsupported here"),
            dtype if !self.ones => Tensor::zeros(dtype, x.shape())?,
            DType::C64 => Tensor::full(x.shape(), Complex32::ONE)?,
            DType::C128 => Tensor::full(x.shape(), Complex64::ONE)?,
            dtype => filled(&Tensor::from_f64s(dtype, [], &[1.0])?, x.shape())?,
        })
    }
}

struct OneHot {
    axis: i64,
}

impl OneHot {
    fn axis(&self, rank: usize) -> Result<usize> {
        ensure!(self.axis >= -1, "axis must be -1 or more, but is {}", self.axis);
        normalize_axis(self.axis, rank + 1)
    }
}

impl Op for OneHot {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
        let depth = cx.input(1).elements().and_then(|mut depth| depth.pop()).unwrap_or_else(Dim::unknown);
        ensure!(depth.value().is_none_or(|depth| depth >= 0), "depth {depth:?} is negative");
        dims.insert(self.axis(dims.len())?, depth);
        cx.set_shape(0, dims)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok(vec![Grad::None; cx.inputs.len()])
    }

    /// An index outside the depth leaves its whole line off.
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [indices, depth, on, off] = cx.args();
        for (name, scalar) in [("depth", depth), ("on_value", on), ("off_value", off)] {
            ensure!(scalar.rank() == 0, "{name} must be a scalar, but has shape {}", scalar.shape());
        }
        let depth = depth.to_i64()?;
        ensure!(depth >= 0, "depth {depth} is negative");
        let axis = self.axis(indices.rank())?;
        let mut shape = indices.shape().clone();
        shape.insert(axis, depth as usize);
        let mut result = filled(off, shape)?;
        let (_, size, inner) = result.shape().around(axis);
        let hot = indices.to_i64s()?.into_iter().enumerate().filter(|(_, index)| (0..depth).contains(index));
        let hot: Vec<usize> =
            hot.map(|(at, index)| (at / inner * size + index as usize) * inner + at % inner).collect();
        dispatch_storage!(on.dtype(), T => {
            let (values, on) = (result.raw_mut::<T>()?, &on.raw::<T>()?[0]);
            for position in hot {
                values[position].clone_from(on);
            }
        });
        one(result)
    }
}
