//! Datasets that join consecutive elements, or take them apart.

use std::collections::VecDeque;

use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Item, Scope, add, argument_or, box_sparse, positive};
use super::{map, source};
use crate::column::Column;
use crate::padding::stack_padded;
use crate::strings::vector;

pub(super) fn register(r: &mut Registry) {
    add(r, "BatchDataset BatchDatasetV2 ParallelBatchDataset", |cx| batches(cx, Dataset::input(cx)?, stack));
    add(r, "MapAndBatchDataset ExperimentalMapAndBatchDataset", |cx| batches(cx, map::map(cx)?, stack));
    add(r, "PaddedBatchDataset PaddedBatchDatasetV2", padded_batches);
    add(r, "DenseToSparseBatchDataset ExperimentalDenseToSparseBatchDataset", |cx| {
        let row_shape = vector::<i64>(&cx.list("row_shape")?[0], "row_shape")?.to_vec();
        batches(cx, Dataset::input(cx)?, move |_, parts| stack_sparse(parts, &row_shape))
    });
    add(r, "UnbatchDataset ExperimentalUnbatchDataset", unbatch);
    add(r, "WindowDataset", |cx| {
        let nest = |_, parts: &[Tensor]| {
            Ok(Dataset::of_items(parts.iter().map(|part| vec![part.clone()]).collect()).into_tensor())
        };
        windows(cx, ["size", "shift", "stride"], argument_or(cx, "drop_remainder", false)?, nest)
    });
    add(r, "SlidingWindowDataset ExperimentalSlidingWindowDataset", |cx| {
        let whole = cx.node.optional_attr("drop_remainder")?.unwrap_or(true);
        windows(cx, ["window_size", "window_shift", "window_stride"], whole, stack)
    });
}

/// Joins the items' values of each component; `join` also gets the component's index. There is at least one item.
fn by_component(items: &[Item], join: &dyn Fn(usize, &[Tensor]) -> Result<Tensor>) -> Result<Option<Item>> {
    let count = items[0].len();
    ensure!(items.iter().all(|item| item.len() == count), "the elements have different counts of components");
    let component = |index| {
        let parts: Vec<_> = items.iter().map(|item: &Item| Tensor::clone(&item[index])).collect();
        join(index, &parts).context(|| format!("cannot batch component {index}"))
    };
    (0..count).map(component).collect::<Result<_>>().map(Some)
}

fn stack(_: usize, parts: &[Tensor]) -> Result<Tensor> {
    Tensor::stack(parts[0].dtype(), parts[0].shape(), parts)
}

fn batches<F>(cx: &Cpu, input: Dataset, join: F) -> Result<Dataset>
where
    F: Fn(usize, &[Tensor]) -> Result<Tensor> + Clone + Send + Sync + 'static,
{
    let size = positive(cx, "batch_size")?;
    let least = if argument_or(cx, "drop_remainder", false)? { size } else { 1 };
    Ok(input.adapt(move |input, host| {
        let items = input.take(host, size)?;
        if items.len() < least { Ok(None) } else { by_component(&items, &join) }
    }))
}

fn padded_batches(cx: &Cpu) -> Result<Dataset> {
    let mut paddings = Vec::new();
    for (shape, filler) in cx.list("padded_shapes")?.iter().zip(cx.list("padding_values")?) {
        ensure!(filler.rank() == 0, "a padding value must be a scalar, but has shape {}", filler.shape());
        paddings.push((PartialShape::from_signed(vector(shape, "a padded shape")?), filler.clone()));
    }
    batches(cx, Dataset::input(cx)?, move |index, parts| {
        let (shape, filler) = paddings.get(index).ok_or_else(|| error!("it has no padded shape"))?;
        stack_padded(parts, shape.dims().unwrap_or_default(), filler)
    })
}

fn stack_sparse(parts: &[Tensor], row_shape: &[i64]) -> Result<Tensor> {
    let (mut indices, mut values) = (Vec::new(), Column::new(parts[0].dtype())?);
    let mut shape: Vec<i64> = row_shape.iter().map(|&size| size.max(0)).collect();
    for (row, part) in parts.iter().enumerate() {
        let sizes = part.shape().to_signed();
        let fits =
            sizes.len() == shape.len() && sizes.iter().zip(row_shape).all(|(size, limit)| *limit < 0 || size <= limit);
        ensure!(fits && part.dtype() == values.dtype(), DataLoss, "{part:?} does not fit the row shape {row_shape:?}");
        shape.iter_mut().zip(sizes).for_each(|(largest, size)| *largest = size.max(*largest));
        values.extend(&Column::of(part)?, 0..part.len());
        let strides = part.shape().strides();
        for element in 0..part.len() {
            indices.push(row as i64);
            indices
                .extend(strides.iter().zip(part.shape().iter()).map(|(stride, size)| (element / stride % size) as i64));
        }
    }
    shape.insert(0, parts.len() as i64);
    Ok(box_sparse([
        Tensor::from_vec([values.len(), shape.len()], indices)?,
        values.into_vector()?,
        Tensor::vector(shape),
    ]))
}

fn unbatch(cx: &Cpu) -> Result<Dataset> {
    let input = Dataset::input(cx)?;
    Ok(Dataset::new(move |scope| {
        let (mut input, mut rows) = (input.start(scope), Cursor::default());
        Cursor::new(move |host| {
            loop {
                if let Some(row) = rows.next(host)? {
                    return Ok(Some(row));
                }
                let Some(batch) = input.next(host)? else { return Ok(None) };
                rows = source::slices(batch)?.start(&Scope::default());
            }
        })
    }))
}

fn windows(cx: &Cpu, names: [&str; 3], whole: bool, join: fn(usize, &[Tensor]) -> Result<Tensor>) -> Result<Dataset> {
    let (size, shift, stride) = (positive(cx, names[0])?, positive(cx, names[1])?, positive(cx, names[2])?);
    let span = (size - 1).saturating_mul(stride).saturating_add(1);
    let (mut buffer, mut to_skip) = (VecDeque::new(), 0);
    Ok(Dataset::input(cx)?.adapt(move |input: &mut Cursor, host: &dyn Host| {
        while buffer.len() < span
            && let Some(item) = input.next(host)?
        {
            if to_skip > 0 { to_skip -= 1 } else { buffer.push_back(item) }
        }
        if buffer.len() < if whole { span } else { 1 } {
            return Ok(None);
        }
        let items: Vec<Item> = buffer.iter().step_by(stride).cloned().collect();
        to_skip = shift.saturating_sub(buffer.len());
        buffer.drain(..shift - to_skip);
        by_component(&items, &join)
    }))
}
