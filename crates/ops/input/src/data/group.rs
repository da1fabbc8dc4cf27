//! Datasets that group elements by a key, as bucketing by sequence length does.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Function, Item, add};

pub(super) fn register(r: &mut Registry) {
    add(r, "GroupByWindowDataset ExperimentalGroupByWindowDataset", by_window);
    add(r, "GroupByReducerDataset ExperimentalGroupByReducerDataset", by_reducer);
}

fn function(cx: &Cpu, name: &str) -> Result<Function> {
    Function::new(cx, name, &format!("{name}_other_arguments"))
}

#[derive(Clone)]
struct Windows {
    key: Function,
    size: Function,
    sizes: BTreeMap<i64, usize>,
    open: BTreeMap<i64, Vec<Item>>,
}

impl Windows {
    /// The next window to fill up or, after the end of the input, the unfinished one with the lowest key.
    fn next(&mut self, input: &mut Cursor, host: &dyn Host) -> Result<Option<(i64, Vec<Item>)>> {
        while let Some(item) = input.next(host)? {
            let key: i64 = self.key.call_for_scalar(host, item.clone())?;
            let size = match self.sizes.entry(key) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let size: i64 = self.size.call_for_scalar(host, vec![Tensor::scalar(key)])?;
                    ensure!(size > 0, "the window size for key {key} must be positive, but is {size}");
                    *unknown.insert(size as usize)
                }
            };
            let window = self.open.entry(key).or_default();
            window.push(item);
            if window.len() == size {
                return Ok(self.open.remove_entry(&key));
            }
        }
        Ok(self.open.pop_first())
    }
}

fn by_window(cx: &Cpu) -> Result<Dataset> {
    let (input, reduce) = (Dataset::input(cx)?, function(cx, "reduce_func")?);
    let (key, size) = (function(cx, "key_func")?, function(cx, "window_size_func")?);
    let windows = Windows { key, size, sizes: BTreeMap::new(), open: BTreeMap::new() };
    Ok(Dataset::new(move |scope| {
        let (mut input, mut windows, mut reduced) = (input.start(scope), windows.clone(), Cursor::default());
        let (reduce, scope) = (reduce.clone(), scope.nested(0));
        Cursor::new(move |host| {
            loop {
                if let Some(item) = reduced.next(host)? {
                    return Ok(Some(item));
                }
                let Some((key, items)) = windows.next(&mut input, host)? else { return Ok(None) };
                let arguments = vec![Tensor::scalar(key), Dataset::of_items(items.into()).into_tensor()];
                reduced = reduce.call_for_dataset(host, arguments)?.start(&scope);
            }
        })
    }))
}

fn by_reducer(cx: &Cpu) -> Result<Dataset> {
    let (key_of, init) = (function(cx, "key_func")?, function(cx, "init_func")?);
    let (reduce, finalize) = (function(cx, "reduce_func")?, function(cx, "finalize_func")?);
    let mut states = BTreeMap::<i64, Item>::new();
    Ok(Dataset::input(cx)?.adapt(move |input, host| {
        while let Some(item) = input.next(host)? {
            let key = key_of.call_for_scalar(host, item.clone())?;
            let state = states.get(&key).cloned().map_or_else(|| init.call(host, vec![Tensor::scalar(key)]), Ok)?;
            states.insert(key, reduce.call(host, [state, item].concat())?);
        }
        states.pop_first().map(|(_, state)| finalize.call(host, state)).transpose()
    }))
}
