//! Tensors of independent uniform and normal values.

use tensorferry_ops_api::Sampler;
use tensorferry_ops_api::prelude::*;

use super::draw::Real;
use super::{Draw, add, given_shape};
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    add(r, "RandomUniform StatelessRandomUniform StatelessRandomUniformV2 StatefulUniform", given_shape, |draw| {
        let mantissa = |digits: u32| {
            let steps = 1 << (digits - 1);
            each(draw, |sampler| (sampler.next_u32() % steps) as f32 / steps as f32)
        };
        let values = match draw.dtype()? {
            DType::F16 => mantissa(f16::MANTISSA_DIGITS),
            DType::BF16 => mantissa(bf16::MANTISSA_DIGITS),
            dtype => dispatch!(dtype, T in [float] => each(draw, T::uniform)),
        };
        one(cast(values?, draw.dtype()?)?)
    });
    add(
        r,
        "RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2 StatefulStandardNormal \
         StatefulStandardNormalV2",
        given_shape,
        |draw| one(cast(dispatch!(computed_as(draw.dtype()?), T in [float] => normal::<T>(draw))?, draw.dtype()?)?),
    );
    add(
        r,
        "TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2 StatefulTruncatedNormal",
        given_shape,
        |draw| one(cast(dispatch!(computed_as(draw.dtype()?), T in [float] => truncated::<T>(draw))?, draw.dtype()?)?),
    );
    add(
        r,
        "RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2 StatefulUniformInt",
        given_shape,
        |draw| {
            let (low, high) = (draw.scalar("minval")?.to_i64()?, draw.scalar("maxval")?.to_i64()?);
            let is_empty = draw.arg("shape")?.to_shape()?.elements() == 0;
            ensure!(low < high || is_empty, "minval must be below maxval, but they are {low} and {high}");
            integers(draw, |bits| low.wrapping_add_unsigned(bits % high.abs_diff(low)))
        },
    );
    add(
        r,
        "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatefulUniformFullInt",
        given_shape,
        |draw| integers(draw, |bits| bits as i64),
    );
}

pub(super) fn computed_as(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// Fills runs of whole groups of values. A group is what one block makes, and starts `stride` blocks after the last.
fn groups<T: Element>(draw: &Draw, stride: u64, fill: &(dyn Fn(Sampler, &mut [T]) + Sync)) -> Result<Tensor> {
    const COST: usize = 50;
    let mut output = Tensor::zeros(T::DTYPE, draw.arg("shape")?.to_shape()?)?;
    let (generator, group) = (draw.reserve_values(output.len())?, 16 / size_of::<T>());
    draw.cx.pool().for_each_rows(output.as_slice_mut()?, group, COST, |first, values| {
        let run = if stride == 1 { values.len() } else { group };
        for (index, values) in (first as u64..).zip(values.chunks_mut(run)) {
            fill(generator.skipped(index * stride).into(), values);
        }
    });
    Ok(output)
}

fn each<T: Element>(draw: &Draw, value: impl Fn(&mut Sampler) -> T + Sync) -> Result<Tensor> {
    groups(draw, 1, &|mut sampler, values: &mut [T]| values.fill_with(|| value(&mut sampler)))
}

fn integers(draw: &Draw, from_bits: impl Fn(u64) -> i64 + Sync) -> Result<Outputs> {
    let dtype = draw.dtype()?;
    let values = match dtype {
        DType::I32 | DType::U32 => each(draw, |sampler| from_bits(sampler.next_u32().into()) as i32),
        DType::I64 | DType::U64 => each(draw, |sampler| from_bits(sampler.next_u64())),
        _ => bail!(Unimplemented, "random integers of dtype {dtype} are unsupported"),
    };
    one(values?.reinterpret(dtype)?)
}

fn normal<T: Real>(draw: &Draw) -> Result<Tensor> {
    groups(draw, 1, &|mut sampler, values: &mut [T]| {
        for pair in values.chunks_mut(2) {
            pair.copy_from_slice(&T::normal_pair(&mut sampler)[..pair.len()]);
        }
    })
}

/// Normal values, without those that are two deviations or more from the mean.
fn truncated<T: Real>(draw: &Draw) -> Result<Tensor> {
    groups(draw, 64 * T::PER_BLOCK as u64, &|mut sampler, values: &mut [T]| {
        let kept = std::iter::repeat_with(|| T::normal_pair(&mut sampler)).flatten().filter(|x| x.abs() < T::of(2.0));
        values.iter_mut().zip(kept).for_each(|(value, kept)| *value = kept);
    })
}
