//! Dealing rows out to several tensors, and putting them together again.

use tensorferry_ops_api::prelude::*;

use crate::combine::Combine;
use crate::elements::carry;
use crate::inputs::{first_only, indices, int, reshape_like};
use crate::view::{Picks, take};

pub(crate) fn register(r: &mut Registry) {
    r.add("DynamicPartition", |node| Ok(Partition { count: node.output_ports()?.len() }));
    r.add("DynamicStitch ParallelDynamicStitch", |node| Ok(Stitch { count: node.attr("N")? }));
}

/// The shape of the slices of `data`, of which there is one for each element of `at`.
fn slice_shape<'a>(data: &'a Tensor, at: &Tensor) -> Result<&'a [usize]> {
    let rest = data.shape().strip_prefix(&at.shape()[..]);
    rest.ok_or_else(|| {
        error!("the shape {} of the data must start with {}, that of its indices", data.shape(), at.shape())
    })
}

fn with_slices(rows: Dim, data: &Fact, at: &Fact) -> Option<Vec<Dim>> {
    Some([&[rows], data.dims()?.get(at.rank()?..)?].concat())
}

struct Partition {
    count: usize,
}

impl Op for Partition {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let partitions = cx.input(1).ints();
        for output in 0..self.count {
            let rows = partitions.as_ref().map(|all| all.iter().filter(|&&part| part == output as i64).count());
            cx.set_shape(output, with_slices(rows.into(), cx.input(0), cx.input(1)))?;
        }
        Ok(())
    }

    /// Deals out the rows' positions too, and stitches the gradients together by them.
    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (partitions, zero, unit) = (cx.inputs[1], int(b, 0), int(b, 1));
        let count = b.op("Size", [partitions])?;
        let positions = b.op("Range", [zero, count, unit])?;
        let positions = reshape_like(b, positions, partitions)?;
        let mut inputs =
            b.apply("DynamicPartition", &[positions, partitions], &[("num_partitions", self.count.into())])?;
        for output in 0..self.count {
            inputs.push(cx.dy(b, output)?);
        }
        let rows = b.op_with("DynamicStitch", &inputs, &[("N", self.count.into())])?;
        first_only(cx, reshape_like(b, rows, cx.inputs[0])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let [data, partitions] = cx.args();
        let slice = slice_shape(data, partitions)?;
        let mut parts = vec![Vec::new(); self.count];
        for (row, part) in indices(partitions, "partitions", self.count)?.into_iter().enumerate() {
            parts[part].push(row);
        }
        let picks = Picks::rows(slice.iter().product());
        parts.iter().map(|rows| take(data, picks, rows, [&[rows.len()], slice].concat().into(), cx.pool())).collect()
    }
}

/// The inputs are `count` tensors of indices and then as many of data. A later row replaces an earlier one.
struct Stitch {
    count: usize,
}

impl Op for Stitch {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (at, data) = cx.inputs().split_at(self.count);
        let last = at.iter().try_fold(-1, |last, at| Some(at.ints()?.into_iter().fold(last, i64::max)));
        let rows = last.map_or_else(Dim::unknown, |last| (last + 1).into());
        cx.set_shape(0, data.iter().zip(at).find_map(|(data, at)| with_slices(rows.clone(), data, at)))?;
        carry(self, cx, self.count..2 * self.count)
    }

    /// As in TensorFlow, a row that was replaced gets the gradient too.
    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, mut grads) = (cx.dy(b, 0)?, vec![Grad::None; self.count]);
        for &at in &cx.inputs[..self.count] {
            grads.push(b.op("Gather", [dy, at])?.into());
        }
        Ok(grads)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        ensure!(self.count > 0, "there are no tensors to stitch");
        let (at, data) = cx.inputs().split_at(self.count);
        let slice = slice_shape(&data[0], &at[0])?;
        let mut rows = Vec::with_capacity(self.count);
        for (data, at) in data.iter().zip(at) {
            let ours = slice_shape(data, at)?;
            ensure!(ours == slice, "cannot stitch slices of shapes {slice:?} and {ours:?}");
            rows.push(indices(at, "indices", i32::MAX as usize)?);
        }
        let count = rows.iter().flatten().max().map_or(0, |last| last + 1);
        let mut result = Tensor::zeros(data[0].dtype(), [&[count], slice].concat())?;
        for (rows, data) in rows.iter().zip(data) {
            Combine::Assign.scatter(&mut result, rows, data)?;
        }
        one(result)
    }
}
