//! Fractional pooling: regions of uneven size, drawn at random.

use std::ops::Range;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, Sampler};

use super::first_maximum;
use crate::differentiable::{apply_alike, leading};
use crate::numbers::{compute, dims_of, expect_shape};

pub(super) fn register(registry: &mut Registry) {
    registry.add("FractionalMaxPool FractionalAvgPool", Fractional::new);
    registry
        .pure("FractionalMaxPoolGrad", shapes::like::<0>, |cx| gradient(cx, cx.input(0).shape(), Some(cx.input(0))));
    registry.pure("FractionalAvgPoolGrad", shapes::given_by::<0>, |cx| gradient(cx, &cx.input(0).to_shape()?, None));
}

struct Fractional {
    maximum: bool,
    ratios: [f32; 2],
    pseudo_random: bool,
    /// Where every run starts, if all are to draw the same regions.
    start: Option<Philox>,
}

impl Fractional {
    fn new(node: &Node) -> Result<Self> {
        let ratios = match node.attr::<Vec<f32>>("pooling_ratio")?[..] {
            [1.0, rows, columns, 1.0] if rows >= 1.0 && columns >= 1.0 => [rows, columns],
            ref other => bail!("pooling_ratio must be [1, rows, columns, 1] with no ratio below 1, but is {other:?}"),
        };
        let (seeds, deterministic) = ((node.attr("seed")?, node.attr("seed2")?), node.attr::<bool>("deterministic")?);
        ensure!(deterministic || seeds == (0, 0), "seeds {seeds:?} need deterministic=true");
        let start = deterministic.then(|| Philox::for_node(&node.name, seeds.0, seeds.1));
        Ok(Self { maximum: node.op().contains("Max"), ratios, pseudo_random: node.attr("pseudo_random")?, start })
    }

    fn pooled_size(&self, axis: usize, size: usize) -> usize {
        ((size as f32 / self.ratios[axis]) as usize).min(size)
    }

    /// The `count + 1` boundaries of regions whose sizes differ by one at most.
    fn boundaries(&self, size: usize, count: usize, stream: &mut Philox) -> Vec<i64> {
        let (mut sampler, least) = (Sampler::from(*stream), size / count);
        *stream = stream.skipped(if self.pseudo_random { 1 } else { count.div_ceil(4) as u64 });
        if self.pseudo_random {
            let step = size as f64 / count as f64;
            let room = ((least + 2) as f64 / step - 1.0).min((size + 1 - least) as f64 / step - (count - 1) as f64);
            let shift = sampler.next_f64() * room;
            let inner = (1..count).map(|i| (step * (i as f64 + shift)).ceil() as i64 - 1);
            return [0].into_iter().chain(inner).chain([size as i64]).collect();
        }
        let mut sizes: Vec<_> = (0..count).map(|i| (least + usize::from(i < size % count)) as i64).collect();
        (0..count - 1).for_each(|i| sizes.swap(i, i + sampler.below(count - i)));
        sizes.into_iter().fold(vec![0], |mut ends, size| {
            ends.push(ends[ends.len() - 1] + size);
            ends
        })
    }
}

impl Op for Fractional {
    fn effects(&self) -> Effects {
        Effects::RANDOM
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut dims = cx.input(0).dims_of_rank::<4>();
        for (axis, dim) in (1..3).zip(&mut dims[1..]) {
            *dim = dim.map(|size| Some(self.pooled_size(axis - 1, size)));
            cx.set_shape(axis, vec![dim.map(|size| Some(size + 1))])?;
        }
        cx.set_shape(0, dims.to_vec())
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let original = match self.maximum {
            true => vec![cx.inputs[0], cx.outputs[0]],
            false => vec![b.op_with("Shape", cx.inputs, &[("out_type", DType::I64.into())])?],
        };
        let inputs = [original, vec![cx.dy(b, 0)?, cx.outputs[1], cx.outputs[2]]].concat();
        leading(cx, &apply_alike(b, cx, &format!("{}Grad", cx.node.op()), &inputs)?)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (input, mut stream) = (cx.input(0), self.start.unwrap_or_else(|| Philox::for_node(&cx.node.name, 0, 0)));
        let [_, height, width, _] = dims_of(input, "the input")?;
        let counts = [self.pooled_size(0, height), self.pooled_size(1, width)];
        ensure!(!counts.contains(&0), "ratios {:?} leave nothing of an input of shape {}", self.ratios, input.shape());
        let rows = Tensor::vector(self.boundaries(height, counts[0], &mut stream));
        let columns = Tensor::vector(self.boundaries(width, counts[1], &mut stream));
        let (regions, values) = (Regions::new(cx, input.shape(), [&rows, &columns])?, input.to_f64s()?);
        let output = compute::<f64>(input.dtype(), regions.pooled_shape(), |out| {
            regions.for_each(|at, members| {
                out[at] = match self.maximum {
                    true => first_maximum(&values, members.iter().copied()).map_or(0.0, |best| values[best]),
                    false => members.iter().map(|&i| values[i]).sum::<f64>() / members.len() as f64,
                };
            });
            Ok(())
        })?;
        Ok(smallvec![output, rows, columns])
    }
}

struct Regions {
    shape: [usize; 4],
    spans: [Vec<Range<usize>>; 2],
}

impl Regions {
    fn new(cx: &Cpu, shape: &[usize], boundaries: [&Tensor; 2]) -> Result<Self> {
        let shape: [usize; 4] =
            shape.try_into().map_err(|_| error!("the input must have rank 4, but has shape {shape:?}"))?;
        let overlap = usize::from(cx.attr::<bool>("overlapping")?);
        let spans = |axis: usize| {
            let (ends, size) = (boundaries[axis].to_i64s()?, shape[axis + 1]);
            let valid = ends.is_sorted() && ends.iter().all(|end| (0..=size as i64).contains(end));
            ensure!(valid, "the pooling sequence {ends:?} must rise within [0, {size}]");
            Ok::<_, Error>(ends.windows(2).map(|ends| ends[0] as usize..size.min(ends[1] as usize + overlap)).collect())
        };
        Ok(Self { shape, spans: [spans(0)?, spans(1)?] })
    }

    fn pooled_shape(&self) -> [usize; 4] {
        [self.shape[0], self.spans[0].len(), self.spans[1].len(), self.shape[3]]
    }

    /// Calls `visit(output_index, input_indices)` for each output element.
    fn for_each(&self, mut visit: impl FnMut(usize, &[usize])) {
        let ([batch, height, width, channels], [rows, columns]) = (self.shape, &self.spans);
        let mut members = Vec::new();
        for at in 0..batch * rows.len() * columns.len() * channels {
            let (row, x) = (at / channels / columns.len(), at / channels % columns.len());
            members.clear();
            for y in rows[row % rows.len()].clone() {
                let start = (row / rows.len() * height + y) * width;
                members.extend(columns[x].clone().map(|x| (start + x) * channels + at % channels));
            }
            visit(at, &members);
        }
    }
}

/// The gradient of maximum pooling if the `original` input is given, else of average pooling.
fn gradient(cx: &Cpu, shape: &Shape, original: Option<&Tensor>) -> Result<Outputs> {
    let [gradient, rows, columns] = [3, 2, 1].map(|back| cx.input(cx.inputs().len() - back));
    let regions = Regions::new(cx, shape, [rows, columns])?;
    expect_shape(gradient, "out_backprop", &regions.pooled_shape())?;
    let (shares, original) = (gradient.to_f64s()?, original.map(Tensor::to_f64s).transpose()?);
    one(compute::<f64>(gradient.dtype(), shape, |out| {
        regions.for_each(|at, members| match &original {
            Some(values) => {
                first_maximum(values, members.iter().copied()).into_iter().for_each(|i| out[i] += shares[at])
            }
            None => members.iter().for_each(|&i| out[i] += shares[at] / members.len() as f64),
        });
        Ok(())
    })?)
}
