//! Parsing `tf.Example` records.

use tensorferry_ops_api::prelude::*;
use tensorferry_proto::{Example, Features};

use super::features::{Batch, batch_dims, batch_of, collect_all, collect_lists, infer_all, keyed};

pub(super) fn register(r: &mut Registry) {
    r.pure("ParseExample ParseExampleV2 ParseSingleExample", infer, parse);
}

fn infer(cx: &mut Infer) -> Result<()> {
    batch_dims(cx).map_or(Ok(()), |batch| infer_all(cx, "", &|| batch.clone()))
}

pub(crate) fn decode(batch: &Batch) -> Result<Vec<Features>> {
    Ok(batch.decode::<Example>()?.into_iter().map(|example| example.features.unwrap_or_default()).collect())
}

fn parse(cx: &mut Cpu) -> Result<Outputs> {
    let batch = batch_of(cx, "names")?;
    let examples = decode(&batch)?;
    let mut outputs = collect_all(cx, "", &batch, &examples)?;
    if cx.node.op() == "ParseExampleV2" {
        let (mut splits, split_types) = (Vec::new(), cx.attr::<Vec<DType>>("ragged_split_types")?);
        for ((key, dtype), split_type) in
            keyed(cx, "ragged_keys", cx.attr("ragged_value_types")?)?.iter().zip(split_types)
        {
            let (values, counts) = collect_lists(&batch, &examples, key, *dtype)?;
            let mut bounds = vec![0];
            counts.iter().for_each(|&count| bounds.push(bounds[bounds.len() - 1] + count as i64));
            outputs.push(values);
            splits.push(Tensor::from_i64s(split_type, [bounds.len()], &bounds)?);
        }
        outputs.extend(splits);
    }
    Ok(outputs)
}
