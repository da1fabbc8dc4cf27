//! Datasets that start from tensors or from nothing.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, Sampler};

use super::dataset::{Cursor, Dataset, Function, Item, add, argument};
use crate::strings::vector;

pub(super) fn register(r: &mut Registry) {
    add(r, "TensorDataset", |cx| Ok(Dataset::of_items([cx.inputs().to_vec()].into())));
    add(r, "TensorSliceDataset", |cx| slices(cx.inputs().to_vec()));
    add(r, "SparseTensorSliceDataset", sparse_slices);
    add(r, "RangeDataset", range);
    add(r, "RandomDataset ExperimentalRandomDataset", |cx| {
        let generator = Philox::for_node(&cx.node.name, argument(cx, "seed")?, argument(cx, "seed2")?);
        Ok(Dataset::new(move |_| {
            let mut sampler = Sampler::from(generator);
            Cursor::new(move |_| Ok(Some(vec![Tensor::scalar(i64::from(sampler.next_u32()))])))
        }))
    });
    add(r, "GeneratorDataset", generator);
}

/// One element for each entry of the components' first axis.
pub(super) fn slices(components: Item) -> Result<Dataset> {
    let length = |component: &Tensor| component.shape().first().copied();
    let count = components
        .first()
        .and_then(length)
        .filter(|&count| components.iter().all(|other| length(other) == Some(count)));
    let count = count.ok_or_else(|| {
        error!(
            "all components need one first size, but have shapes {:?}",
            components.iter().map(Tensor::shape).collect::<Vec<_>>()
        )
    })?;
    Ok(Dataset::new(move |_| {
        let (components, mut rows) = (components.clone(), 0..count);
        Cursor::new(move |_| {
            rows.next().map(|row| components.iter().map(|component| component.row(row)).collect()).transpose()
        })
    }))
}

fn sparse_slices(cx: &Cpu) -> Result<Dataset> {
    let [indices, values, shape] = cx.args().map(Tensor::clone);
    let sizes = vector::<i64>(&shape, "dense_shape")?;
    let (rank, count) = (sizes.len(), sizes.first().copied().unwrap_or(0));
    let fits = rank > 0 && values.rank() == 1 && *indices.shape() == [values.len(), rank];
    ensure!(fits, "indices {}, values {} and shape {shape} are no sparse tensor", indices.shape(), values.shape());
    let ordered = indices.as_slice::<i64>()?.iter().step_by(rank).is_sorted();
    ensure!(ordered, Unimplemented, "slicing a sparse tensor that is not ordered by its first axis is unsupported");
    Ok(Dataset::new(move |_| {
        let (indices, values, shape, mut rows, mut end) = (indices.clone(), values.clone(), shape.clone(), 0..count, 0);
        Cursor::new(move |_| {
            let Some(row) = rows.next() else { return Ok(None) };
            let entries = indices.as_slice::<i64>()?[end * rank..].chunks(rank).take_while(|index| index[0] == row);
            let (start, inner) = (end, entries.clone().flat_map(|index| &index[1..]).copied().collect());
            end += entries.count();
            Ok(Some(vec![
                Tensor::from_vec([end - start, rank - 1], inner)?,
                values.rows(start..end)?,
                shape.rows(1..rank)?,
            ]))
        })
    }))
}

fn range(cx: &Cpu) -> Result<Dataset> {
    let (start, stop, step): (i64, i64, i64) = (argument(cx, "start")?, argument(cx, "stop")?, argument(cx, "step")?);
    ensure!(step != 0, "the step must not be zero");
    let dtype = cx.attr::<Vec<DType>>("output_types")?.first().copied().unwrap_or(DType::I64);
    Ok(Dataset::new(move |_| {
        let mut numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
        Cursor::new(move |_| {
            let Some(number) = numbers.next().filter(|&number| if step > 0 { number < stop } else { number > stop })
            else {
                return Ok(None);
            };
            let value = if dtype.is_integer() {
                Tensor::from_i64s(dtype, [], &[number])
            } else {
                Tensor::from_f64s(dtype, [], &[number as f64])
            };
            Ok(Some(vec![value?]))
        })
    }))
}

/// `from_generator`. Its three functions call Python, so it runs only where a `PyFunc` does.
fn generator(cx: &Cpu) -> Result<Dataset> {
    let function = |name: &str| Function::new(cx, name, &format!("{name}_other_args"));
    let functions = [function("init_func")?, function("next_func")?, function("finalize_func")?];
    Ok(Dataset::new(move |_| {
        let ([init, next, finalize], mut started) = (functions.clone(), None::<Item>);
        Cursor::new(move |host| {
            let state = match &started {
                Some(state) => state,
                None => started.insert(init.call(host, Vec::new())?),
            };
            match next.call(host, state.clone()) {
                Err(error) if error.code() == Code::OutOfRange => finalize.call(host, state.clone()).map(|_| None),
                item => item.map(Some),
            }
        })
    }))
}
