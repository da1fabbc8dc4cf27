//! Parsing `tf.SequenceExample` records: a context like an example's, and lists with a feature for each step.

use tensorferry_ops_api::prelude::*;
use tensorferry_proto::{Feature, FeatureLists, Features, SequenceExample};

use super::features::{
    Batch, Sparse, append, batch_dims, batch_of, collect_all, infer_all, keyed, keys, pad_rows, sparse_outputs,
};
use crate::column::{Column, SparseRows};

pub(super) fn register(r: &mut Registry) {
    r.pure("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample", infer, parse);
}

fn infer(cx: &mut Infer) -> Result<()> {
    let Some(batch) = batch_dims(cx) else { return Ok(()) };
    infer_all(cx, "context_", &|| batch.clone())?;
    infer_all(cx, "feature_list_", &|| batch.iter().cloned().chain([Dim::unknown()]).collect())?;
    let mut lengths = cx.node.output_range("feature_list_dense_lengths").unwrap_or_default();
    lengths.try_for_each(|output| cx.set_shape(output, batch.clone()))
}

fn steps<'a>(lists: &'a FeatureLists, key: &str) -> Option<&'a [Feature]> {
    lists.feature_list.get(key).map(|list| &list.feature[..])
}

fn sparse_list(batch: &Batch, lists: &[FeatureLists], spec: &Sparse) -> Result<[Tensor; 3]> {
    let (mut values, mut layout) = (Column::new(spec.dtype)?, SparseRows::new(batch.axes(&[batch.len(), 0])));
    batch.each(&spec.key, &mut |row| {
        for (step, feature) in steps(&lists[row], &spec.key).unwrap_or_default().iter().enumerate() {
            let count = append(&mut values, Some(feature)).context(|| format!("step {step} is invalid"))?;
            layout.push(batch.axes(&[row, step]), count.unwrap_or(0));
        }
        Ok(())
    })?;
    layout.finish(values.into_vector()?)
}

struct DenseList {
    key: String,
    dtype: DType,
    shape: Shape,
    may_be_missing: bool,
}

impl DenseList {
    fn all(cx: &Cpu) -> Result<Vec<Self>> {
        const OPTIONAL: &str = "feature_list_dense_missing_assumed_empty";
        let shapes = keyed::<Shape>(cx, "feature_list_dense_keys", cx.attr("feature_list_dense_shapes")?)?;
        let dtypes: Vec<DType> = cx.attr("feature_list_dense_types")?;
        let optional: Vec<bool> = if cx.node.op().ends_with("V2") {
            cx.list(OPTIONAL)?[0].as_slice()?.to_vec()
        } else {
            let named = keys(cx, OPTIONAL)?;
            shapes.iter().map(|(key, _)| named.contains(key)).collect()
        };
        let count = shapes.len();
        ensure!(
            dtypes.len() == count && optional.len() == count,
            "each of the {count} dense lists needs a type and a flag"
        );
        let described = shapes.into_iter().zip(dtypes).zip(optional);
        Ok(described
            .map(|(((key, shape), dtype), may_be_missing)| Self { key, dtype, shape, may_be_missing })
            .collect())
    }

    /// The padded values, and the count of steps in each example.
    fn collect(&self, batch: &Batch, lists: &[FeatureLists]) -> Result<(Tensor, Tensor)> {
        let (mut values, mut lengths, width) = (Column::new(self.dtype)?, Vec::new(), self.shape.checked_elements()?);
        batch.each(&self.key, &mut |row| {
            let steps = steps(&lists[row], &self.key);
            ensure!(steps.is_some() || self.may_be_missing, "the list is missing, and allow_missing is not set");
            for (step, feature) in steps.unwrap_or_default().iter().enumerate() {
                let count =
                    append(&mut values, Some(feature)).context(|| format!("step {step} is invalid"))?.unwrap_or(0);
                ensure!(count == width, "step {step} has {count} values, but its shape is {}", self.shape);
            }
            lengths.push(steps.map_or(0, <[Feature]>::len));
            Ok(())
        })?;
        let padded = pad_rows(batch, &values, &lengths, &self.shape, &Column::new(self.dtype)?)?;
        Ok((
            padded,
            Tensor::from_vec(batch.axes(&[batch.len()]), lengths.iter().map(|&length| length as i64).collect())?,
        ))
    }
}

fn parse(cx: &mut Cpu) -> Result<Outputs> {
    for attr in ["context_ragged_value_types", "feature_list_ragged_value_types"] {
        let ragged: Vec<DType> = cx.node.optional_attr(attr)?.unwrap_or_default();
        ensure!(ragged.is_empty(), Unimplemented, "ragged features of sequence examples are unsupported");
    }
    let batch = batch_of(cx, "debug_name")?;
    let split =
        |example: SequenceExample| (example.context.unwrap_or_default(), example.feature_lists.unwrap_or_default());
    let (contexts, lists): (Vec<Features>, Vec<FeatureLists>) = batch.decode()?.into_iter().map(split).unzip();
    let mut outputs = collect_all(cx, "context_", &batch, &contexts)?;
    let sparse: Result<Vec<_>> =
        Sparse::all(cx, "feature_list_")?.iter().map(|spec| sparse_list(&batch, &lists, spec)).collect();
    outputs.extend(sparse_outputs(&sparse?));
    let dense: Result<(Vec<_>, Vec<_>)> = DenseList::all(cx)?.iter().map(|spec| spec.collect(&batch, &lists)).collect();
    let (values, lengths) = dense?;
    outputs.extend(values);
    if cx.node.op() != "ParseSingleSequenceExample" {
        outputs.extend(lengths);
    }
    Ok(outputs)
}
