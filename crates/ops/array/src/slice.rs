//! A box out of a tensor.

use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, dims_or_rank, length, unknown_dims};
use crate::inputs::{first_only, per_axis, shape_as};
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("Slice", |_| Ok(Slice));
}

struct Slice;

impl Op for Slice {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(dims) = dims_or_rank(cx.input(0), length(cx.input(1)).or(length(cx.input(2)))) else { return Ok(()) };
        let entries = |input: usize| {
            let entries = cx.input(input).elements().filter(|entries| entries.len() == dims.len());
            entries.unwrap_or_else(|| unknown_dims(dims.len()))
        };
        let size = |((dim, begin), size): ((&Dim, Dim), Dim)| if size.is(-1) { dim.minus(&begin) } else { size };
        let sizes: Vec<Dim> = dims.iter().zip(entries(1)).zip(entries(2)).map(size).collect();
        ensure!(sizes.iter().all(|size| size.value().is_none_or(|size| size >= 0)), "sizes {sizes:?} are negative");
        cx.set_shape(0, sizes)?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, before) = (cx.dy(b, 0)?, cx.inputs[1]);
        let (whole, part) = (shape_as(b, cx.inputs[0], before)?, shape_as(b, dy, before)?);
        let outside = b.op("Sub", [whole, part])?;
        let after = b.op("Sub", [outside, before])?;
        let paddings = b.op_with("Pack", &[before, after], &[("axis", 1i64.into())])?;
        first_only(cx, b.op("Pad", [dy, paddings])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [x, begin, size] = cx.args();
        let (begin, size) = (per_axis(begin, "begin", x)?, per_axis(size, "size", x)?);
        let mut view = View::of(x.shape());
        for (axis, &total) in x.shape().iter().enumerate() {
            let (start, total) = (begin[axis], total as i64);
            let len = if size[axis] == -1 { total.saturating_sub(start) } else { size[axis] };
            let inside = (0..=total).contains(&start) && (0..=total - start).contains(&len);
            ensure!(inside, "a slice of size {size:?} from {begin:?} leaves axis {axis} of shape {}", x.shape());
            view = view.narrow(axis, start as usize, len as usize);
        }
        one(view.read(x, view.shape(), cx.pool())?)
    }
}
