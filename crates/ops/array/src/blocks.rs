//! Moving blocks of an image's pixels to its batch or its channels, and back.

use tensorferry_ops_api::prelude::*;

use crate::elements::{quotient, unknown_dims};
use crate::inputs::{margins, undo, vector};
use crate::pad::{inside, pad, symbolic_margins};
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("SpaceToBatch SpaceToBatchND", |node| Batch::new(node, true));
    r.add("BatchToSpace BatchToSpaceND", |node| Batch::new(node, false));
    r.add("SpaceToDepth", |node| Depth::new(node, true));
    r.add("DepthToSpace", |node| Depth::new(node, false));
}

fn block_size(node: &Node) -> Result<usize> {
    let size = node.attr("block_size")?;
    ensure!((2..=i32::MAX as usize).contains(&size), "block_size must be at least 2 and fit int32, but is {size}");
    Ok(size)
}

struct Batch {
    from_space: bool,
    /// The first versions take square blocks from an attribute.
    square: Option<usize>,
}

impl Batch {
    fn new(node: &Node, from_space: bool) -> Result<Self> {
        Ok(Self { from_space, square: (!node.op().ends_with("ND")).then(|| block_size(node)).transpose()? })
    }

    fn block(&self, cx: &Cpu) -> Result<Shape> {
        let shape = cx.input(0).shape();
        if let Some(size) = self.square {
            ensure!(shape.rank() == 4, "the input must have rank 4, but has shape {shape}");
            return Ok([size, size].into());
        }
        let block = vector(cx.input(1), "block_shape")?;
        ensure!(block.iter().all(|&size| size > 0), "block_shape {block:?} must be positive");
        ensure!(block.len() < shape.rank(), "block_shape {block:?} is too long for shape {shape}");
        Shape::from_signed(&block)
    }
}

impl Op for Batch {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let Some(mut dims) = cx.input(0).shape.clone() else { return Ok(()) };
        let block = match self.square {
            Some(size) => Some(vec![size.into(); 2]),
            None => cx.input(1).as_shape(),
        };
        let Some(block) = block.filter(|block| block.len() < dims.len()) else {
            return cx.set_shape(0, unknown_dims(dims.len()));
        };
        let margins = symbolic_margins(cx.input(cx.inputs().len() - 1), block.len());
        for ((size, block), margin) in dims[1..].iter_mut().zip(&block).zip(&margins) {
            *size = if self.from_space { quotient(&size.plus(margin), block) } else { (&*size * block).minus(margin) };
        }
        let cells = Dim::product(&block);
        dims[0] = if self.from_space { &dims[0] * &cells } else { quotient(&dims[0], &cells) };
        cx.set_shape(0, dims)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let inverse = if self.from_space { "BatchToSpace" } else { "SpaceToBatch" };
        undo(b, cx, &format!("{inverse}{}", if self.square.is_some() { "" } else { "ND" }), &["block_size"])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (x, block, sides) = (cx.input(0), self.block(cx)?, cx.input(cx.inputs().len() - 1));
        let (axes, cells) = (block.rank(), block.elements());
        let rest = [x.shape()[axes + 1..].iter().product()];
        let margins =
            [vec![[0, 0]], margins(sides, if self.from_space { "paddings" } else { "crops" }, axes)?].concat();
        if self.from_space {
            let padded = pad(x, &margins, None)?;
            let mut shape = padded.shape().clone();
            let divides = shape[1..].iter().zip(block.iter()).all(|(size, block)| size % block == 0);
            ensure!(divides, "the padded shape {shape} does not divide into blocks of {block}");
            shape[1..].iter_mut().zip(block.iter()).for_each(|(size, block)| *size /= block);
            // [batch, rows, block height, columns, block width, rest] becomes
            // [block height, block width, batch, rows, columns, rest].
            let pairs = (0..axes).flat_map(|axis| [shape[axis + 1], block[axis]]);
            let split: Shape = [shape[0]].into_iter().chain(pairs).chain(rest).collect();
            let within = (0..axes).map(|axis| 2 * axis + 2);
            let order: Shape = within.chain([0]).chain((0..=axes).map(|axis| 2 * axis + 1)).collect();
            shape[0] = shape[0].saturating_mul(cells);
            return one(View::of(&split).permute(&order).read(&padded, shape, cx.pool())?);
        }
        let mut shape = x.shape().clone();
        ensure!(shape[0] % cells == 0, "the batch of shape {shape} does not divide into blocks of {block}");
        shape[0] /= cells;
        let split: Shape = block.iter().chain(&shape[..=axes]).copied().chain(rest).collect();
        let pairs = (0..axes).flat_map(|axis| [axes + 1 + axis, axis]);
        let order: Shape = [axes].into_iter().chain(pairs).chain([2 * axes + 1]).collect();
        shape[1..].iter_mut().zip(block.iter()).for_each(|(size, &block)| *size = size.saturating_mul(block));
        let fits = margins.iter().zip(shape.iter()).all(|([before, after], &size)| before + after <= size);
        ensure!(fits, "crops {:?} exceed shape {shape}", &margins[1..]);
        let whole = View::of(&split).permute(&order).read(x, shape, cx.pool())?;
        let kept = inside(whole.shape(), &margins);
        one(kept.read(&whole, kept.shape(), cx.pool())?)
    }
}

struct Depth {
    from_space: bool,
    block: usize,
    channels_first: bool,
}

impl Depth {
    fn new(node: &Node, from_space: bool) -> Result<Self> {
        let format: String = node.attr("data_format")?;
        ensure!(format == "NHWC" || format == "NCHW", Unimplemented, "data_format {format} is unsupported");
        Ok(Self { from_space, block: block_size(node)?, channels_first: format == "NCHW" })
    }

    /// The positions of height, width and channels.
    fn axes(&self) -> [usize; 3] {
        if self.channels_first { [2, 3, 1] } else { [1, 2, 3] }
    }

    /// Each axis that changes, the factor, and whether it shrinks rather than grows.
    fn changes(&self) -> [(usize, usize, bool); 3] {
        let ([height, width, channels], edge) = (self.axes(), self.block);
        [(height, edge, self.from_space), (width, edge, self.from_space), (channels, edge * edge, !self.from_space)]
    }
}

impl Op for Depth {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut dims = cx.input(0).dims_of_rank::<4>();
        for (axis, factor, shrinks) in self.changes() {
            dims[axis] = if shrinks { quotient(&dims[axis], &factor.into()) } else { &dims[axis] * &factor.into() };
        }
        cx.set_shape(0, dims.to_vec())
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, if self.from_space { "DepthToSpace" } else { "SpaceToDepth" }, &["block_size", "data_format"])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (x, edge) = (cx.input(0), self.block);
        let (mut shape, [height, width, channels]) = (x.dims::<4>()?, self.axes());
        for (axis, factor, shrinks) in self.changes() {
            if shrinks {
                ensure!(shape[axis] % factor == 0, "axis {axis} of shape {} is no multiple of {factor}", x.shape());
                shape[axis] /= factor;
            } else {
                shape[axis] = shape[axis].saturating_mul(factor);
            }
        }
        let least = |axis: usize| shape[axis].min(x.shape()[axis]);
        // Both layouts order the same six axes: batch, rows, block height, columns, block width and channels.
        let sizes = [shape[0], least(height), edge, least(width), edge, least(channels)];
        let (space, depth) = match self.channels_first {
            true => ([0, 5, 1, 2, 3, 4], [0, 2, 4, 5, 1, 3]),
            false => ([0, 1, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5]),
        };
        let (from, to) = if self.from_space { (space, depth) } else { (depth, space) };
        let mut position = [0; 6];
        from.iter().enumerate().for_each(|(at, &axis)| position[axis] = at);
        let view = View::of(&from.map(|axis| sizes[axis])).permute(&to.map(|axis| position[axis]));
        one(view.read(x, shape, cx.pool())?)
    }
}
