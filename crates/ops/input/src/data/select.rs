//! Datasets that pass on some of their input's elements, or all of them.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Function, Item, add, argument, count, positive};
use crate::column::Column;

pub(super) fn register(r: &mut Registry) {
    // These only tune or measure TensorFlow's threads.
    add(
        r,
        "ModelDataset MaxIntraOpParallelismDataset ExperimentalMaxIntraOpParallelismDataset PrivateThreadPoolDataset \
         ExperimentalPrivateThreadPoolDataset LatencyStatsDataset ExperimentalLatencyStatsDataset \
         BytesProducedStatsDataset ExperimentalBytesProducedStatsDataset NonSerializableDataset \
         ExperimentalNonSerializableDataset ChooseFastestDataset ExperimentalChooseFastestDataset OptionsDataset \
         FinalizeDataset WrapDatasetVariant UnwrapDatasetVariant",
        Dataset::input,
    );
    add(r, "PrefetchDataset", |cx| {
        let (input, size) = (Dataset::input(cx)?, argument::<i64>(cx, "buffer_size")?);
        ensure!(size >= -1, "buffer_size cannot be {size}");
        // TensorFlow removes a stage that does nothing, here and below, before it looks for stages to fuse.
        Ok(if size == 0 { input } else { input.adapt(Cursor::next) })
    });
    add(r, "OptimizeDataset OptimizeDatasetV2", optimize);
    add(r, "TakeDataset", take);
    add(r, "SkipDataset", skip);
    add(r, "RepeatDataset", |cx| Ok(repeat(Dataset::input(cx)?, count(cx)?)));
    add(r, "ShardDataset", shard);
    add(r, "FilterDataset ParallelFilterDataset", |cx| {
        let predicate = Function::new(cx, "predicate", "other_arguments")?;
        Ok(filter(Dataset::input(cx)?, move |host, item| predicate.call_for_scalar(host, item.clone())))
    });
    add(r, "UniqueDataset ExperimentalUniqueDataset", |cx| {
        let mut seen = HashSet::new();
        Ok(filter(Dataset::input(cx)?, move |_, item| {
            let [value] = &item[..] else { bail!("unique needs one component, but there are {}", item.len()) };
            let elements = Column::of(value)?;
            Ok(seen.insert((
                value.shape().clone(),
                (0..value.len()).map(|at| elements.get(at).to_vec()).collect::<Vec<_>>(),
            )))
        }))
    });
    add(r, "TakeWhileDataset ExperimentalTakeWhileDataset", |cx| {
        let predicate = Function::new(cx, "predicate", "other_arguments")?;
        Ok(Dataset::input(cx)?.adapt(move |input, host| match input.next(host)? {
            Some(item) if predicate.call_for_scalar(host, item.clone())? => Ok(Some(item)),
            _ => Ok(None),
        }))
    });
    add(r, "IgnoreErrorsDataset ExperimentalIgnoreErrorsDataset", ignore_errors);
    add(r, "CacheDataset CacheDatasetV2", cache);
}

fn optimize(cx: &Cpu) -> Result<Dataset> {
    let input = Dataset::input(cx)?;
    let lists = |index: usize| {
        let names = cx.inputs().get(index).and_then(|names| names.as_slice::<ByteString>().ok());
        names.is_some_and(|names| names.iter().any(|name| name == "shuffle_and_repeat_fusion"))
    };
    let (enabled, disabled, default) = (lists(1), lists(2), lists(3));
    Ok(Dataset::new(move |scope| {
        let mut scope = scope.clone();
        scope.fuses_shuffle_and_repeat = enabled || (default && !disabled);
        input.start(&scope)
    }))
}

fn filter<F>(input: Dataset, mut keeps: F) -> Dataset
where
    F: FnMut(&dyn Host, &Item) -> Result<bool> + Clone + Send + Sync + 'static,
{
    input.adapt(move |input, host| {
        while let Some(item) = input.next(host)? {
            if keeps(host, &item)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    })
}

fn take(cx: &Cpu) -> Result<Dataset> {
    let (input, mut left) = (Dataset::input(cx)?, count(cx)?);
    if left == u64::MAX {
        return Ok(input);
    }
    Ok(input.adapt(move |input, host| {
        let item = if left > 0 { input.next(host)? } else { None };
        left = left.saturating_sub(1);
        Ok(item)
    }))
}

fn skip(cx: &Cpu) -> Result<Dataset> {
    let (input, mut left) = (Dataset::input(cx)?, count(cx)?);
    Ok(match left {
        0 => input,
        u64::MAX => Dataset::new(|_| Cursor::default()),
        _ => filter(input, move |_, _| {
            let keeps = left == 0;
            left = left.saturating_sub(1);
            Ok(keeps)
        }),
    })
}

fn shard(cx: &Cpu) -> Result<Dataset> {
    let (shards, index) = (positive(cx, "num_shards")? as i64, argument::<i64>(cx, "index")?);
    ensure!((0..shards).contains(&index), "the index {index} is not in [0, {shards})");
    let mut position = -1;
    Ok(filter(Dataset::input(cx)?, move |_, _| {
        position += 1;
        Ok(position % shards == index)
    }))
}

/// Runs `count` passes, one after the other. An endless repeat stops at a pass without elements.
pub(super) fn passes(count: u64, mut start: impl FnMut() -> Cursor + Send + 'static) -> Cursor {
    let (mut pass, mut started, mut fruitful) = (Cursor::default(), 0, true);
    Cursor::new(move |host| {
        loop {
            if let Some(item) = pass.next(host)? {
                fruitful = true;
                return Ok(Some(item));
            }
            if started == count || (count == u64::MAX && !fruitful) {
                return Ok(None);
            }
            (pass, started, fruitful) = (start(), started + 1, false);
        }
    })
}

fn repeat(input: Dataset, count: u64) -> Dataset {
    if count == 1 {
        return input;
    }
    Dataset::new(move |scope| match &input.fusable {
        Some(shuffle) if scope.fuses_shuffle_and_repeat => shuffle.repeated(scope, count),
        _ => {
            let (input, scope) = (input.clone(), scope.clone());
            passes(count, move || input.start(&scope))
        }
    })
}

fn ignore_errors(cx: &Cpu) -> Result<Dataset> {
    Ok(Dataset::input(cx)?.adapt(|input, host| {
        loop {
            match input.next(host) {
                // What we cannot or may not do is no fault of the data, and must not look like an empty dataset.
                Err(error) if !matches!(error.code(), Code::Unimplemented | Code::PermissionDenied) => {
                    host.interrupt().check()?
                }
                result => return result,
            }
        }
    }))
}

/// Keeps the first complete pass in memory, also where the graph names a cache file.
fn cache(cx: &Cpu) -> Result<Dataset> {
    let (input, cached) = (Dataset::input(cx)?, Arc::new(OnceLock::<Dataset>::new()));
    Ok(Dataset::new(move |scope| {
        if let Some(complete) = cached.get() {
            return complete.start(scope);
        }
        let (mut input, cached, mut items) = (input.start(scope), cached.clone(), Vec::new());
        Cursor::new(move |host| {
            let item = input.next(host)?;
            match &item {
                Some(item) => items.push(item.clone()),
                None => drop(cached.set(Dataset::of_items(std::mem::take(&mut items).into()))),
            }
            Ok(item)
        })
    }))
}
