//! Distributions with parameters, drawn by rejection.

use tensorferry_ops_api::Sampler;
use tensorferry_ops_api::prelude::*;

use super::draw::{Block, Real, pop};
use super::fill::computed_as;
use super::{BLOCKS_PER_VALUE, Draw, add, given_shape};
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    add(r, "RandomGamma", samples_shape, |draw| per_parameter(draw, gamma));
    add(r, "RandomPoisson RandomPoissonV2", samples_shape, |draw| {
        let (rates, dtype) = (draw.cx.input(1), draw.dtype()?);
        let largest = Tensor::from_f64s(dtype, [], &[f64::MAX])?.to_f64()?.min(f32::MAX.into());
        if let Some(rate) = rates.to_f64s()?.into_iter().find(|rate| rate.is_nan() || *rate > largest) {
            bail!("the rate {rate} gives no {dtype} samples");
        }
        per_parameter(draw, |sampler, rate| poisson(sampler, rate, largest))
    });
    add(r, "ParameterizedTruncatedNormal", given_shape, |draw| {
        let dtype = draw.dtype()?;
        one(cast(dispatch!(computed_as(dtype), T in [float] => parameterized_truncated::<T>(draw))?, dtype)?)
    });
}

/// The given shape followed by that of the parameters.
fn samples_shape(cx: &mut Infer) -> Result<()> {
    let both = cx.input(0).as_shape().zip(cx.input(1).dims());
    cx.set_shape(0, both.map(|(samples, parameters)| [&samples, parameters].concat()))
}

/// Each value has blocks of its own, laid out parameter by parameter.
fn per_parameter(draw: &Draw, sample: impl Fn(&mut Sampler, f64) -> f64 + Sync) -> Result<Outputs> {
    const COST: usize = 200;
    let parameters = cast(draw.cx.input(1).clone(), DType::F64)?;
    let mut shape = draw.cx.input(0).to_shape()?;
    let samples = shape.elements();
    shape.extend(parameters.shape().iter().copied());
    let mut output = Tensor::zeros(DType::F64, shape)?;
    let (generator, parameters) = (draw.reserve_values(output.len())?, parameters.as_slice::<f64>()?);
    draw.cx.pool().for_each_rows(output.as_slice_mut::<f64>()?, 1, COST, |first, values| {
        for (index, value) in (first..).zip(values) {
            let (row, column) = (index / parameters.len(), index % parameters.len());
            let own = generator.skipped(BLOCKS_PER_VALUE * (column * samples + row) as u64);
            *value = sample(&mut own.into(), parameters[column]);
        }
    });
    one(cast(output, draw.dtype()?)?)
}

/// Marsaglia and Tsang (2000), with their boost for a shape below one.
fn gamma(sampler: &mut Sampler, alpha: f64) -> f64 {
    let (mut normals, mut uniforms) = (Block::new(), Block::new());
    let mut uniform = |sampler: &mut Sampler| pop(&mut uniforms, sampler, f64::uniforms);
    if alpha == 1.0 {
        return -(1.0 - uniform(sampler)).ln();
    }
    let d = alpha + if alpha < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
    let c = 1.0 / 3.0 / d.sqrt();
    loop {
        let x = pop(&mut normals, sampler, f64::normals);
        let v = (1.0 + c * x).powi(3);
        if v <= 0.0 {
            continue;
        }
        let u = uniform(sampler);
        if u < 1.0 - 0.0331 * x.powi(4) || u.ln() < 0.5 * x * x + d * (1.0 - v + v.ln()) {
            return d * v * if alpha < 1.0 { uniform(sampler).powf(1.0 / alpha) } else { 1.0 };
        }
    }
}

/// Knuth's product of uniform values for small rates, and Hörmann's transformed rejection (1993) for the rest.
fn poisson(sampler: &mut Sampler, rate: f64, largest: f64) -> f64 {
    let mut block = Block::new();
    let mut uniform = || pop(&mut block, sampler, f64::uniforms);
    if rate < 10.0 {
        let (mut product, mut count, limit) = (uniform(), 0.0, (-rate).exp());
        while product > limit {
            product *= uniform();
            count += 1.0;
        }
        return count;
    }
    let b = 0.931 + 2.53 * rate.sqrt();
    let a = -0.059 + 0.02483 * b;
    let hat_scale = 1.1239 + 1.1328 / (b - 3.4);
    let squeeze = 0.9277 - 3.6224 / (b - 2.0);
    loop {
        let (u, v) = (uniform() - 0.5, uniform());
        let margin = 0.5 - u.abs();
        let k = ((2.0 * a / margin + b) * u + rate + 0.43).floor();
        let under_curve = || {
            let log_factorial = libm::lgamma(k + 1.0);
            (v * hat_scale / (a / (margin * margin) + b)).ln() <= -rate + k * rate.ln() - log_factorial
        };
        let possible = k >= 0.0 && (margin >= 0.013 || v <= margin);
        if k <= largest && ((margin >= 0.07 && v <= squeeze) || (possible && under_curve())) {
            return k;
        }
    }
}

/// The rejections in a row after which the bounds are taken to be out of reach.
const MAX_REJECTIONS: usize = 1000;

fn parameterized_truncated<T: Real>(draw: &Draw) -> Result<Tensor> {
    let mut output = Tensor::zeros(T::DTYPE, draw.arg("shape")?.to_shape()?)?;
    let rows = *output.shape().first().ok_or_else(|| error!("the shape must have at least one axis"))?;
    let inputs = &draw.cx.inputs()[1..];
    if let Some(odd) = inputs.iter().find(|x| x.rank() > 1 || (x.len() != 1 && x.len() != rows)) {
        bail!("a parameter must have 1 or {rows} values, but has shape {}", odd.shape());
    }
    // With one set of parameters, the stream is cut into batches of a fixed size instead of into rows.
    let shared = inputs[..2].iter().all(|x| x.len() == 1) && inputs[2..].iter().all(|x| x.rank() == 0);
    let length = if shared { 100 } else { output.len().checked_div(rows).unwrap_or(0).max(1) };
    let blocks = output.len().div_ceil(length) * 2 * MAX_REJECTIONS * (length + 3) / 4;
    let mut sampler = Sampler::from(draw.reserve(blocks as u64)?);
    let parameters = inputs.iter().map(Tensor::to_f64s).collect::<Result<Vec<_>>>()?;
    for (row, values) in output.as_slice_mut::<T>()?.chunks_mut(length).enumerate() {
        let own = std::array::from_fn(|index| T::of(parameters[index][row % parameters[index].len()]));
        fill_truncated(&mut sampler, own, values)?;
    }
    Ok(output)
}

/// Robert (1995): proposals are normal if the bounds hold the bulk, uniform if they are close together, and
/// exponential in a tail.
fn fill_truncated<T: Real>(sampler: &mut Sampler, [mean, deviation, min, max]: [T; 4], values: &mut [T]) -> Result<()> {
    let n = T::of;
    let valid = deviation > n(0.0) && min < max && (min.is_finite() || max.is_finite());
    ensure!(valid, "no normal distribution with deviation {deviation:?} can be cut to [{min:?}, {max:?}]");
    // A left tail is drawn as a right one.
    let (scale, near, far) =
        if min.is_infinite() || max < mean { (-deviation, max, min) } else { (deviation, min, max) };
    let (low, high) = ((near - mean) / scale, (far - mean) / scale);
    let root = (low * low + n(4.0)).sqrt();
    let holds_bulk = (low < n(-1.3) && high >= n(0.0)) || (high > n(1.3) && low <= n(0.0));
    let is_narrow = high - low < n(2.0) * (n(0.5) + low * (low - root) / n(4.0)).exp() / (low + root);
    let propose = |sampler: &mut Sampler| -> Block<(T, bool)> {
        if holds_bulk {
            return T::normals(sampler).into_iter().map(|z| (z, low <= z && z <= high)).collect();
        }
        let first = T::uniforms(sampler);
        if is_narrow {
            let peak = low.max(n(0.0)).powi(2);
            let pairs = first.into_iter().map(|u| u * (high - low) + low).zip(T::uniforms(sampler));
            return pairs.map(|(z, u)| (z, u <= ((peak - z * z) / n(2.0)).exp())).collect();
        }
        let rate = (low + root) / n(2.0);
        let pairs = first.chunks(2).map(|pair| (-pair[0].ln() / rate + low, pair[1]));
        pairs.map(|(z, u)| (z, z < high && u <= (-(rate - z).powi(2) / n(2.0)).exp())).collect()
    };
    let mut proposals = std::iter::repeat_with(|| propose(sampler)).flatten();
    for value in values {
        let accepted = proposals.by_ref().take(MAX_REJECTIONS).find(|(_, accepted)| *accepted);
        *value = accepted.ok_or_else(|| error!(Internal, "no sample fell in [{min:?}, {max:?}]"))?.0 * scale + mean;
    }
    Ok(())
}
