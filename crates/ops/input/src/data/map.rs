//! Datasets that compute each element from one of their input's.

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;

use super::dataset::{Dataset, Function, Item, add, box_sparse};
use crate::parse::example::decode;
use crate::parse::features::{Batch, Dense, Sparse};

pub(super) fn register(r: &mut Registry) {
    add(r, "MapDataset ExperimentalMapDataset ParallelMapDataset ParallelMapDatasetV2", map);
    add(r, "ScanDataset ExperimentalScanDataset", scan);
    add(r, "ParseExampleDataset ParseExampleDatasetV2 ExperimentalParseExampleDataset", parse_examples);
}

/// A function ends the dataset by failing with `OutOfRange`, unless the count of elements must be preserved.
fn may_end(result: Result<Item>, preserve_cardinality: bool) -> Result<Option<Item>> {
    match result {
        Err(error) if error.code() == Code::OutOfRange && preserve_cardinality => {
            bail!("the function ran out of input: {error}")
        }
        Err(error) if error.code() == Code::OutOfRange => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn map(cx: &Cpu) -> Result<Dataset> {
    let (function, preserve) = (Function::new(cx, "f", "other_arguments")?, cx.attr("preserve_cardinality")?);
    Ok(Dataset::input(cx)?.adapt(move |input, host| match input.next(host)? {
        Some(item) => may_end(function.call(host, item), preserve),
        None => Ok(None),
    }))
}

fn scan(cx: &Cpu) -> Result<Dataset> {
    let (function, preserve) = (Function::new(cx, "f", "other_arguments")?, cx.attr("preserve_cardinality")?);
    let mut state = cx.list("initial_state")?.to_vec();
    Ok(Dataset::input(cx)?.adapt(move |input, host| {
        let Some(item) = input.next(host)? else { return Ok(None) };
        let Some(mut results) = may_end(function.call(host, [state.clone(), item].concat()), preserve)? else {
            return Ok(None);
        };
        ensure!(
            results.len() >= state.len(),
            "the function returns {} tensors, but the state has {}",
            results.len(),
            state.len()
        );
        let output = results.split_off(state.len());
        state = results;
        Ok(Some(output))
    }))
}

fn parse_examples(cx: &Cpu) -> Result<Dataset> {
    let ragged: Vec<String> = cx.node.optional_attr("ragged_keys")?.unwrap_or_default();
    ensure!(ragged.is_empty(), Unimplemented, "ragged features in a dataset are unsupported: {ragged:?}");
    let features = Arc::new((Dense::all(cx, "")?, Sparse::all(cx, "")?));
    Ok(Dataset::input(cx)?.adapt(move |input, host| {
        let Some(item) = input.next(host)? else { return Ok(None) };
        let [records] = &item[..] else { bail!("examples must be one component, but there are {}", item.len()) };
        let records = records.clone().reshape([records.len()])?;
        let batch = Batch::new(&records, None)?;
        let examples = decode(&batch)?;
        let dense = features.0.iter().map(|spec| Ok((spec.key(), spec.collect(&batch, &examples)?)));
        let sparse = features.1.iter().map(|spec| Ok((&*spec.key, box_sparse(spec.collect(&batch, &examples)?))));
        let mut components = dense.chain(sparse).collect::<Result<Vec<_>>>()?;
        components.sort_by_key(|&(key, _)| key);
        Ok(Some(components.into_iter().map(|(_, component)| component).collect()))
    }))
}
