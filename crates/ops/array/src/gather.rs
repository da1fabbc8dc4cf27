//! Picking entries by index, from a tensor or a resource variable.

use tensorferry_ops_api::prelude::*;

use crate::elements::{carry, known_axis, unknown_dims};
use crate::inputs::{Addresses, cast, first_only, flatten, indices, int, ints, require_strict_indices, with_rows};
use crate::view::{Picks, take};

pub(crate) fn register(r: &mut Registry) {
    r.add("Gather GatherV2 ResourceGather", |node| {
        Ok(Gather { source: Source::of(node), batch_dims: node.optional_attr("batch_dims")?.unwrap_or(0) })
    });
    r.add("GatherNd ResourceGatherNd", |node| require_strict_indices(node).map(|()| GatherNd(Source::of(node))));
}

/// What the first input is.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Value,
    Variable,
}

impl Source {
    fn of(node: &Node) -> Self {
        if node.op().starts_with("Resource") { Self::Variable } else { Self::Value }
    }

    fn effects(self) -> Effects {
        if self == Self::Variable { Effects::READS } else { Effects::PURE }
    }

    fn dims(self, input: &Fact) -> Option<&[Dim]> {
        if self == Self::Variable { input.content.as_ref()?.dims() } else { input.dims() }
    }

    fn shape(self, b: &mut dyn Builder, input: Value) -> Result<Value> {
        b.op(if self == Self::Variable { "VariableShape" } else { "Shape" }, [input])
    }

    fn read(self, cx: &Cpu) -> Result<Tensor> {
        if self == Self::Value {
            return Ok(cx.input(0).clone());
        }
        let (variable, dtype) = (cx.variable(0)?, cx.attr::<DType>("dtype")?);
        ensure!(variable.dtype == dtype, "variable '{}' is {}, not {dtype}", variable.name, variable.dtype);
        variable.read()
    }
}

/// The gradient of picking the rows `at`, which stays sparse.
fn row_slices(b: &mut dyn Builder, dy: Value, at: Value, dense_shape: Value) -> Result<Grad> {
    let shape = with_rows(b, dense_shape, at)?;
    Ok(Grad::Slices { values: b.op("Reshape", [dy, shape])?, indices: flatten(b, at)?, dense_shape })
}

struct Gather {
    source: Source,
    batch_dims: i64,
}

impl Gather {
    fn batch_rank(&self, indices_rank: usize) -> Result<usize> {
        let (given, rank) = (self.batch_dims, indices_rank as i64);
        ensure!((-rank..=rank).contains(&given), "batch_dims {given} is not in [{}, {rank}]", -rank);
        Ok(if given < 0 { given + rank } else { given } as usize)
    }

    /// Gathers the position of each slice along with it, and sums the gradient by position.
    fn dense_grad(&self, b: &mut dyn Builder, cx: &GradCx, shape: Value, axis: Value) -> Result<Value> {
        let (zero, unit, origin, rank) = (int(b, 0), int(b, 1), ints(b, &[0]), b.op("Size", [shape])?);
        let axis = b.op("FloorMod", [axis, rank])?;
        let depth = b.op("AddV2", [axis, unit])?;
        let depth = flatten(b, depth)?;
        let leading = b.op("Slice", [shape, origin, depth])?;
        let count = b.op("Prod", [leading, zero])?;
        let positions = b.op("Range", [zero, count, unit])?;
        let positions = b.op("Reshape", [positions, leading])?;
        let picked =
            b.op_with("GatherV2", &[positions, cx.inputs[1], axis], &[("batch_dims", self.batch_dims.into())])?;
        let dy = cx.dy(b, 0)?;
        let sums = b.op("UnsortedSegmentSum", [dy, picked, count])?;
        b.op("Reshape", [sums, shape])
    }
}

impl Op for Gather {
    fn effects(&self) -> Effects {
        self.source.effects()
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some((params, at)) = self.source.dims(cx.input(0)).zip(cx.input(1).dims()) else { return Ok(()) };
        let batch = self.batch_rank(at.len())?;
        ensure!(batch < params.len(), "params has too few axes");
        let axis = cx.inputs().get(2).map_or(Some(batch), |axis| known_axis(axis, params.len()));
        let Some(axis) = axis else { return cx.set_shape(0, unknown_dims(params.len() - 1 + at.len() - batch)) };
        let mut dims = [&params[..axis], &at[batch..], &params[axis + 1..]].concat();
        dims.iter_mut().zip(&at[..batch]).for_each(|(size, same)| *size = size.merge(same));
        cx.set_shape(0, dims)?;
        if self.source == Source::Value { carry(self, cx, 0..1) } else { Ok(()) }
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let shape = self.source.shape(b, cx.inputs[0])?;
        let axis = match cx.inputs.get(2) {
            Some(&axis) => axis,
            None if self.batch_dims < 0 => {
                let (rank, offset) = (b.op("Rank", [cx.inputs[1]])?, int(b, self.batch_dims as i32));
                b.op("AddV2", [rank, offset])?
            }
            None => int(b, self.batch_dims as i32),
        };
        if self.batch_dims == 0 && b.fact(axis).int() == Some(0) {
            let dy = cx.dy(b, 0)?;
            return first_only(cx, row_slices(b, dy, cx.inputs[1], shape)?);
        }
        let axis = cast(b, axis, DType::I32)?;
        first_only(cx, self.dense_grad(b, cx, shape, axis)?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (params, at) = (self.source.read(cx)?, cx.input(1));
        let (from, batch) = (params.shape(), self.batch_rank(at.rank())?);
        ensure!(from.rank() > 0, "cannot gather from a scalar");
        let axis = normalize_axis(cx.inputs().get(2).map_or(Ok(batch as i64), Tensor::to_i64)?, from.rank())?;
        ensure!(batch <= axis, "batch_dims {batch} is above axis {axis}");
        ensure!(from[..batch] == at.shape()[..batch], "shapes {from} and {} differ in their batch axes", at.shape());
        let shape = from[..axis].iter().chain(&at.shape()[batch..]).chain(&from[axis + 1..]).copied().collect();
        let picks = Picks {
            batch: from[..batch].iter().product(),
            outer: from[batch..axis].iter().product(),
            ..Picks::along(from, axis)
        };
        let at = if picks.outer == 0 { Vec::new() } else { indices(at, "indices", from[axis])? };
        one(take(&params, picks, &at, shape, cx.pool())?)
    }
}

struct GatherNd(Source);

impl Op for GatherNd {
    fn effects(&self) -> Effects {
        self.0.effects()
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let shape = || {
            let (depth, outer) = cx.input(1).dims()?.split_last()?;
            Some([outer, self.0.dims(cx.input(0))?.get(depth.size()?..)?].concat())
        };
        cx.set_shape(0, shape())
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, at, shape) = (cx.dy(b, 0)?, cx.inputs[1], self.0.shape(b, cx.inputs[0])?);
        if matches!(b.fact(at).dims(), Some([_, depth]) if depth.is(1)) {
            return first_only(cx, row_slices(b, dy, at, shape)?);
        }
        // A scatter would read a single index vector as a list of rows.
        let (front, dtype) = (int(b, 0), b.fact(at).dtype);
        let (at, dy) = (b.op("ExpandDims", [at, front])?, b.op("ExpandDims", [dy, front])?);
        let shape = cast(b, shape, dtype)?;
        first_only(cx, b.op("ScatterNd", [at, dy, shape])?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let params = self.0.read(cx)?;
        ensure!(params.rank() > 0, "cannot gather from a scalar");
        let Addresses { rows, shape, width } = Addresses::new(cx.input(1), params.shape())?;
        ensure!(
            rows.is_empty() || !params.is_empty(),
            "cannot gather from an empty tensor of shape {}",
            params.shape()
        );
        one(take(&params, Picks::rows(width), &rows, shape, cx.pool())?)
    }
}
