//! Resampling along one axis as a sparse matrix, and the matrices of each resizing method.
//!
//! Positions are computed in single precision, in TensorFlow's order: a last bit decides which pixel is read.

use std::f32::consts::PI;

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::numbers::compute;

/// Weights that sum to less than this are not normalised.
const TINY_SUM: f32 = 1000.0 * f32::MIN_POSITIVE;

/// The (source position, weight) pairs of each output position.
pub(super) struct Filter(Vec<Vec<(usize, f32)>>);

impl Filter {
    pub(super) fn new(size: usize, taps: impl Fn(usize) -> Vec<(usize, f32)>) -> Result<Self> {
        let mut rows = vec_with_capacity(size)?;
        rows.extend((0..size).map(taps));
        Ok(Self(rows))
    }

    /// The filter that carries gradients back to a source of this size.
    pub(super) fn transposed(&self, size: usize) -> Result<Self> {
        let mut rows = filled_vec(size, Vec::new())?;
        for (output, taps) in self.0.iter().enumerate() {
            taps.iter().for_each(|&(source, weight)| rows[source].push((output, weight)));
        }
        Ok(Self(rows))
    }

    /// Resamples one axis of a `float` tensor.
    pub(super) fn apply(&self, pool: &Pool, input: &Tensor, axis: usize) -> Result<Tensor> {
        let ((_, size, inner), mut shape) = (input.shape().around(axis), input.shape().clone());
        shape[axis] = self.0.len();
        compute::<f32>(DType::F32, shape, |out| {
            let input = input.as_slice::<f32>()?;
            pool.for_each_chunk(out, inner, 4 * inner + 16, |i, out| {
                for &(source, weight) in &self.0[i % self.0.len()] {
                    let row = &input[(i / self.0.len() * size + source) * inner..];
                    out.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * weight);
                }
            });
            Ok(())
        })
    }
}

fn normalised(mut taps: Vec<(usize, f32)>) -> Vec<(usize, f32)> {
    let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
    let scale = if total.abs() >= TINY_SUM { total.recip() } else { 0.0 };
    taps.iter_mut().for_each(|(_, weight)| *weight *= scale);
    taps
}

/// How the `Resize` ops map the output positions of one axis to a source that is not empty.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    source: usize,
    scale: f32,
    align_corners: bool,
    half_pixel: bool,
}

impl Axis {
    pub(super) fn new(source: usize, size: usize, align_corners: bool, half_pixel: bool) -> Self {
        let scale = if align_corners && size > 1 {
            (source - 1) as f32 / (size - 1) as f32
        } else {
            source as f32 / size as f32
        };
        Self { source, scale, align_corners, half_pixel }
    }

    fn position(&self, i: usize) -> f32 {
        if self.half_pixel { (i as f32 + 0.5) * self.scale - 0.5 } else { i as f32 * self.scale }
    }

    fn clamp(&self, position: f32) -> usize {
        (position as usize).min(self.source - 1)
    }

    pub(super) fn nearest(&self, i: usize) -> usize {
        let position = (i as f32 + if self.half_pixel { 0.5 } else { 0.0 }) * self.scale;
        self.clamp(if self.align_corners { position.round() } else { position })
    }

    /// The two neighbours, and the share of the second.
    pub(super) fn between(&self, i: usize) -> ([usize; 2], f32) {
        let position = self.position(i);
        ([self.clamp(position), self.clamp(position.ceil())], position - position.floor())
    }

    pub(super) fn linear(&self, i: usize) -> Vec<(usize, f32)> {
        let ([low, high], share) = self.between(i);
        vec![(low, 1.0 - share), (high, share)]
    }

    /// The legacy form repeats the edge and has a sharper kernel. Both round the position to 1/1024 of a pixel.
    pub(super) fn cubic(&self, i: usize) -> Vec<(usize, f32)> {
        let (position, a) = (self.position(i), if self.half_pixel { -0.5 } else { -0.75 });
        let fraction = ((position - position.floor()) * 1024.0).round_ties_even() / 1024.0;
        let taps =
            [-1.0, 0.0, 1.0, 2.0].into_iter().map(|step| (position.floor() + step, keys((step - fraction).abs(), a)));
        let taps = taps.filter(|(at, _)| !self.half_pixel || (0.0..self.source as f32).contains(at));
        let taps = taps.map(|(at, weight)| (self.clamp(at), weight)).collect();
        if self.half_pixel { normalised(taps) } else { taps }
    }

    pub(super) fn area(&self, i: usize) -> Vec<(usize, f32)> {
        let (start, end) = (i as f32 * self.scale, (i + 1) as f32 * self.scale);
        let overlap =
            |at: f32| if at < start && at + 1.0 > end { self.scale } else { end.min(at + 1.0) - start.max(at) };
        (start as usize..end.ceil() as usize)
            .map(|at| (self.clamp(at as f32), overlap(at as f32) / self.scale))
            .collect()
    }
}

/// Keys's cubic at distance `x`, with slope `a` at distance 1.
fn keys(x: f32, a: f64) -> f32 {
    let value = match f64::from(x) {
        x @ ..=1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x @ ..2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    };
    value as f32
}

fn mitchell(x: f32, _: f32) -> f32 {
    match x {
        ..1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
        1.0..2.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
        _ => 0.0,
    }
}

fn lanczos(x: f32, radius: f32) -> f32 {
    match x {
        ..=1e-3 => 1.0,
        _ if x > radius => 0.0,
        _ => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
    }
}

/// A kernel of `ScaleAndTranslate`: its radius, and its value given the distance and that radius.
#[derive(Clone, Copy)]
pub(super) struct Kernel(f32, fn(f32, f32) -> f32);

impl Kernel {
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match &*name.to_lowercase() {
            "lanczos1" => Self(1.0, lanczos),
            "lanczos3" => Self(3.0, lanczos),
            "lanczos5" => Self(5.0, lanczos),
            "gaussian" => Self(1.5, |x, radius| if x < radius { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => Self(1.0, |x, _| f32::from(x < 0.5) + f32::from(x == 0.5) / 2.0),
            "triangle" => Self(1.0, |x, _| (1.0 - x).max(0.0)),
            "keyscubic" => Self(2.0, |x, _| keys(x, -0.5)),
            "mitchellcubic" => Self(2.0, mitchell),
            _ => bail!("kernel type '{name}' is unknown"),
        })
    }

    pub(super) fn filter(
        self,
        [source, size]: [usize; 2],
        scale: f32,
        translation: f32,
        antialias: bool,
    ) -> Result<Filter> {
        let (Self(radius, value), step) = (self, scale.recip());
        let spread = if antialias { step.max(1.0) } else { 1.0 };
        Filter::new(size, |i| {
            let centre = (i as f32 + 0.5) * step - step * translation;
            if source == 0 || !(0.0..=source as f32).contains(&centre) {
                return Vec::new();
            }
            let ends = [(centre - radius * spread - 0.5).ceil(), (centre + radius * spread - 0.5).floor()];
            let [first, last] = ends.map(|end| (end as usize).min(source - 1));
            let weight = |at: usize| value(((at as f32 + 0.5 - centre) * spread.recip()).abs(), radius);
            normalised((first..=last).map(|at| (at, weight(at))).collect())
        })
    }
}
