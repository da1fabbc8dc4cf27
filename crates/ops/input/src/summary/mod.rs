//! Summaries for TensorBoard.

mod values;
mod writer;

use std::collections::HashSet;

use tensorferry_ops_api::prelude::*;
use tensorferry_proto::summary::Value as Entry;
use tensorferry_proto::{Message, Summary};

use crate::strings::scalar;

pub(crate) fn register(r: &mut Registry) {
    r.pure("ScalarSummary", shapes::scalar, |cx| serialized(values::scalars(cx.input(0), cx.input(1))?));
    r.pure("HistogramSummary", shapes::scalar, |cx| serialized(values::histogram(cx.input(0), cx.input(1))?));
    r.pure("ImageSummary", shapes::scalar, |cx| {
        serialized(values::images(cx.input(0), cx.input(1), cx.attr("max_images")?, &cx.attr("bad_color")?)?)
    });
    r.pure("AudioSummary AudioSummaryV2", shapes::scalar, |cx| {
        let rate = cx.inputs().get(2).map_or_else(|| cx.attr("sample_rate"), |rate| scalar(rate, "sample_rate"))?;
        serialized(values::audio(cx.input(0), cx.input(1), rate, cx.attr("max_outputs")?)?)
    });
    r.pure("TensorSummaryV2", shapes::scalar, |cx| serialized(values::tensor(cx.input(0), cx.input(1), cx.input(2))?));
    // Its output holds the node's name, so two such nodes are never the same computation.
    r.with_effects("TensorSummary", Effects::READS, shapes::scalar, |cx| {
        serialized(vec![Entry { node_name: cx.node.name.clone(), ..values::untagged_tensor(cx.input(0))? }])
    });
    r.pure("MergeSummary", shapes::scalar, merge);
    writer::register(r);
}

fn serialized(value: Vec<Entry>) -> Result<Outputs> {
    one(Tensor::string(Summary { value }.encode_to_vec()))
}

/// The entries of all the serialized summaries in a tensor.
fn entries(summaries: &Tensor) -> Result<Vec<Entry>> {
    let mut all = Vec::new();
    for summary in summaries.as_slice::<ByteString>()? {
        all.extend(
            Summary::decode(summary.clone()).map_err(|cause| error!("an input is not a summary: {cause}"))?.value,
        );
    }
    Ok(all)
}

fn merge(cx: &mut Cpu) -> Result<Outputs> {
    let merged = cx.inputs().iter().map(entries).collect::<Result<Vec<_>>>()?.concat();
    let mut tags = HashSet::new();
    if let Some(repeated) = merged.iter().find(|entry| !entry.tag.is_empty() && !tags.insert(&entry.tag)) {
        bail!("two summaries have the tag {:?}", repeated.tag);
    }
    serialized(merged)
}
