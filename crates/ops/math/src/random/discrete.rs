//! Random orders and classes.

use tensorferry_ops_api::Sampler;
use tensorferry_ops_api::prelude::*;

use super::{Draw, add};
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    add(r, "RandomShuffle StatelessShuffle", shapes::like::<0>, shuffle);
    add(
        r,
        "Multinomial StatelessMultinomial",
        |cx| {
            let [rows, _] = cx.input(0).dims_of_rank();
            cx.set_shape(0, vec![rows, crate::sequence::size_of_scalar(cx.input(1))])
        },
        multinomial,
    );
}

fn shuffle(draw: &Draw) -> Result<Outputs> {
    let x = draw.cx.input(0);
    if x.len() < 2 || x.shape()[0] < 2 {
        return one(x.clone());
    }
    let (rows, mut shuffled) = (x.shape()[0], x.clone());
    let mut sampler = Sampler::from(draw.reserve((rows as u64 - 1).div_ceil(4))?);
    let width = x.len() / rows;
    dispatch_storage!(x.dtype(), T => {
        let values = shuffled.raw_mut::<T>()?;
        for row in 0..rows - 1 {
            let other = row + sampler.below(rows - row);
            (0..width).for_each(|column| values.swap(row * width + column, other * width + column));
        }
    });
    one(shuffled)
}

/// A class whose logit is not finite is never drawn. A row without a finite logit gives the count of classes.
fn multinomial(draw: &Draw) -> Result<Outputs> {
    let [rows, classes] = draw.cx.input(0).dims().context(|| "logits must be a matrix")?;
    ensure!(classes > 0, "logits of shape [{rows}, 0] have no class to draw");
    let mut output =
        Tensor::zeros(DType::I64, Shape::from_signed(&[rows as i64, draw.scalar("num_samples")?.to_i64()?])?)?;
    let samples = output.shape()[1];
    if !output.is_empty() {
        let mut sampler = Sampler::from(draw.reserve_values(rows * samples.next_multiple_of(4) * 2)?);
        let mut logits = draw.cx.input(0).to_f64s()?;
        for (row, drawn) in logits.chunks_mut(classes).zip(output.as_slice_mut::<i64>()?.chunks_mut(samples)) {
            let largest = row.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
            let mut total = 0.0;
            for logit in &mut *row {
                total += if logit.is_finite() { (*logit - largest).exp() } else { 0.0 };
                *logit = total;
            }
            drawn.fill_with(|| {
                let point = sampler.next_f64() * total;
                row.partition_point(|&running| running <= point) as i64
            });
        }
    }
    one(cast(output, draw.dtype()?)?)
}
