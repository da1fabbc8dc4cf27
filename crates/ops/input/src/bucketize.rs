//! The bucketing op of contrib's boosted trees, which tf.Transform puts in the models that it exports.

use tensorferry_ops_api::prelude::*;

pub(crate) fn register(r: &mut Registry) {
    r.pure("BucketizeWithInputBoundaries", shapes::like::<0>, bucketize);
}

fn bucketize(cx: &mut Cpu) -> Result<Outputs> {
    let [input, boundaries] = cx.args();
    let sorted = boundaries.as_slice::<f32>()?.windows(2).all(|pair| pair[0] <= pair[1]);
    ensure!(sorted, "the boundaries must be sorted, but are {boundaries}");
    // The boundaries are compared in the input's dtype, so integer inputs truncate them.
    let boundaries = Tensor::from_f64s(input.dtype(), [boundaries.len()], &boundaries.to_f64s()?)?.to_f64s()?;
    let bucket = |value: f64| boundaries.partition_point(|&boundary| value.is_nan() || boundary <= value) as i32;
    one(Tensor::from_vec(input.shape(), input.to_f64s()?.into_iter().map(bucket).collect())?)
}
