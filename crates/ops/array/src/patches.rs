//! The sliding windows of an image or a volume, laid out along its channels.

use tensorferry_ops_api::prelude::*;

use crate::elements::{dims_or_rank, quotient};
use crate::pad::pad;
use crate::view::View;

pub(crate) fn register(r: &mut Registry) {
    r.add("ExtractImagePatches", |node| Patches::new(node, 4));
    r.add("ExtractVolumePatches", |node| Patches::new(node, 5));
}

/// The windows along one spatial axis.
#[derive(Clone, Copy)]
struct Window {
    size: usize,
    stride: usize,
    rate: usize,
    same: bool,
}

impl Window {
    fn span(self) -> usize {
        (self.size - 1) * self.rate + 1
    }

    fn count(self, length: usize) -> Option<usize> {
        let starts =
            if self.same { length + self.stride - 1 } else { (length + self.stride).checked_sub(self.span())? };
        Some(starts / self.stride)
    }

    fn margins(self, length: usize, count: usize) -> [usize; 2] {
        let total = count.checked_sub(1).map_or(0, |steps| (steps * self.stride + self.span()).saturating_sub(length));
        [total / 2, total - total / 2]
    }
}

struct Patches(Vec<Window>);

impl Patches {
    fn new(node: &Node, rank: usize) -> Result<Self> {
        let spatial = |name: &str| -> Result<Vec<usize>> {
            let sizes = node.optional_attr::<Vec<usize>>(name)?.unwrap_or_else(|| vec![1; rank]);
            let valid = sizes.len() == rank && sizes.iter().all(|size| (1..=i32::MAX as usize).contains(size));
            ensure!(valid, "{name} must be {rank} positive numbers, but is {sizes:?}");
            let flat = sizes[0] == 1 && sizes[rank - 1] == 1;
            ensure!(flat, Unimplemented, "{name} {sizes:?} across the batch or the channels are unsupported");
            Ok(sizes[1..rank - 1].to_vec())
        };
        let (sizes, strides, rates) = (spatial("ksizes")?, spatial("strides")?, spatial("rates")?);
        let padding: String = node.attr("padding")?;
        ensure!(padding == "SAME" || padding == "VALID", "padding must be SAME or VALID, but is '{padding}'");
        let window =
            |at: usize| Window { size: sizes[at], stride: strides[at], rate: rates[at], same: padding == "SAME" };
        Ok(Self((0..rank - 2).map(window).collect()))
    }
}

impl Op for Patches {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let rank = self.0.len() + 2;
        let Some(mut dims) = dims_or_rank(cx.input(0), Some(rank)).filter(|dims| dims.len() == rank) else {
            return Ok(());
        };
        for (axis, window) in (1..).zip(&self.0) {
            dims[axis] = match dims[axis].size() {
                None if window.same => quotient(&dims[axis], &window.stride.into()),
                length => length.and_then(|length| window.count(length)).into(),
            };
            dims[rank - 1] = &dims[rank - 1] * &window.size.into();
        }
        cx.set_shape(0, dims)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (x, axes) = (cx.input(0), self.0.len());
        ensure!(x.rank() == axes + 2, "the input must have rank {}, but has shape {}", axes + 2, x.shape());
        let (mut shape, mut margins) = (x.shape().clone(), vec![[0, 0]]);
        for (axis, window) in (1..).zip(&self.0) {
            let (length, span) = (shape[axis], window.span());
            shape[axis] =
                window.count(length).ok_or_else(|| error!("a window of {span} exceeds shape {}", x.shape()))?;
            shape[axes + 1] = shape[axes + 1].saturating_mul(window.size);
            margins.push(window.margins(length, shape[axis]));
        }
        if shape.checked_elements()? == 0 {
            return one(Tensor::zeros(x.dtype(), shape)?);
        }
        let padded = pad(x, &margins, None)?;
        let mut view = View::of(padded.shape());
        for (at, window) in self.0.iter().enumerate() {
            view = view.windows(2 * at + 1, [shape[at + 1], window.stride], [window.size, window.rate]);
        }
        let (starts, within) = ((0..axes).map(|at| 2 * at + 1), (0..axes).map(|at| 2 * at + 2));
        let order: Shape = [0].into_iter().chain(starts).chain(within).chain([2 * axes + 1]).collect();
        one(view.permute(&order).read(&padded, shape, cx.pool())?)
    }
}
