//! Cutting a tensor into parts along an axis.

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, known_axis, quotient, unknown_dims};
use crate::inputs::{only, vector};
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("Split", |node| Split::new(node, 1, 0, None));
    r.add("SplitV", |node| Split::new(node, 0, 2, Some(1)));
    r.add("Unpack", |node| Ok(Unpack { axis: node.attr("axis")?, count: node.attr("num")? }));
}

fn all_grads(b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Value>> {
    (0..cx.outputs.len()).map(|output| cx.dy(b, output)).collect()
}

/// `value`, `axis` and `sizes` are positions among the inputs. Without sizes the parts are equal.
struct Split {
    count: usize,
    value: usize,
    axis: usize,
    sizes: Option<usize>,
}

impl Split {
    fn new(node: &Node, value: usize, axis: usize, sizes: Option<usize>) -> Result<Self> {
        let count = node.output_ports()?.len();
        ensure!(count > 0, "num_split must be positive");
        Ok(Self { count, value, axis, sizes })
    }

    fn symbolic_sizes(&self, cx: &Infer, total: &Dim) -> Vec<Dim> {
        let Some(sizes) = self.sizes else { return vec![quotient(total, &self.count.into()); self.count] };
        let sizes = cx.input(sizes).elements().filter(|sizes| sizes.len() == self.count);
        let sizes = sizes.unwrap_or_else(|| unknown_dims(self.count));
        let open = |size: &Dim| size.value().is_some_and(|size| size < 0);
        let rest = sizes.iter().filter(|size| !open(size)).fold(total.clone(), |rest, size| rest.minus(size));
        let rest = if open(&rest) { Dim::unknown() } else { rest };
        sizes.into_iter().map(|size| if open(&size) { rest.clone() } else { size }).collect()
    }

    fn sizes(&self, cx: &Cpu, total: usize) -> Result<Vec<usize>> {
        let count = self.count;
        let Some(sizes) = self.sizes else {
            ensure!(total.is_multiple_of(count), "an axis of size {total} does not divide into {count} equal parts");
            return Ok(vec![total / count; count]);
        };
        let sizes = vector(cx.input(sizes), "size_splits")?;
        ensure!(sizes.len() == count, "size_splits {sizes:?} must have {count} entries");
        let open = sizes.iter().filter(|&&size| size == -1).count();
        let take = |rest: usize, &size: &i64| rest.checked_sub(size.try_into().ok()?);
        match (open, sizes.iter().filter(|&&size| size != -1).try_fold(total, take)) {
            (0, Some(rest @ 0)) | (1, Some(rest)) => Ok(sizes.iter().map(|&s| s.try_into().unwrap_or(rest)).collect()),
            _ => bail!("size_splits {sizes:?} must add up to {total}, with at most one -1"),
        }
    }
}

impl Op for Split {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(self.value).shape.clone() else { return Ok(()) };
        let Some(axis) = known_axis(cx.input(self.axis), dims.len()) else {
            return (0..self.count).try_for_each(|output| cx.set_shape(output, unknown_dims(dims.len())));
        };
        for (output, size) in self.symbolic_sizes(cx, &dims[axis]).into_iter().enumerate() {
            dims[axis] = size;
            cx.set_shape(output, dims.clone())?;
        }
        carry(self, cx, self.value..self.value + 1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let mut inputs = all_grads(b, cx)?;
        if let [whole] = inputs[..] {
            return only(cx, self.value, whole);
        }
        inputs.push(cx.inputs[self.axis]);
        only(cx, self.value, b.op_with("ConcatV2", &inputs, &[])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.input(self.value);
        let axis = normalize_axis(cx.input(self.axis).to_i64()?, x.rank())?;
        split(x, axis, &self.sizes(cx, x.shape()[axis])?, cx.pool())
    }
}

/// Consecutive parts of an axis, whose sizes add up to no more than its own.
pub(crate) fn split(x: &Tensor, axis: usize, sizes: &[usize], pool: &Pool) -> Result<Outputs> {
    let mut start = 0;
    let part = |&size: &usize| {
        let view = View::of(x.shape()).narrow(axis, start, size);
        start += size;
        view.read(x, view.shape(), pool)
    };
    sizes.iter().map(part).collect()
}

struct Unpack {
    axis: i64,
    count: usize,
}

impl Op for Unpack {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
        dims.remove(normalize_axis(self.axis, dims.len())?);
        (0..self.count).try_for_each(|output| cx.set_shape(output, dims.clone()))?;
        carry(self, cx, 0..1)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let parts = all_grads(b, cx)?;
        Ok(vec![b.op_with("Pack", &parts, &[("axis", self.axis.into())])?.into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (x, count) = (cx.input(0), self.count);
        let axis = normalize_axis(self.axis, x.rank())?;
        let mut shape = x.shape().clone();
        ensure!(shape.remove(axis) == count, "axis {axis} of shape {} does not have {count} entries", x.shape());
        (0..count).map(|index| View::of(x.shape()).narrow(axis, index, 1).read(x, &shape, cx.pool())).collect()
    }
}
