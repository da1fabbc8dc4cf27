//! Ops whose results depend on the values that they find: true elements, distinct ones, missing ones.

use std::collections::{HashMap, HashSet};

use tensorferry_ops_api::prelude::*;

use crate::elements::{known_axis, unknown_dims};
use crate::inputs::{coordinates, vector};
use crate::transpose::transpose;
use crate::view::take_along;

pub(crate) fn register(r: &mut Registry) {
    r.pure("Where", |cx| cx.set_shape(0, vec![Dim::unknown(), cx.input(0).rank().into()]), where_true);
    r.pure("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", infer_unique, unique);
    r.pure("ListDiff", infer_list_diff, list_diff);
}

fn where_true(cx: &mut Cpu) -> Result<Outputs> {
    fn nonzero<T: Element>(x: &Tensor) -> Result<Vec<usize>> {
        let (values, zero) = (x.as_slice::<T>()?, T::default());
        Ok((0..values.len()).filter(|&at| values[at] != zero).collect())
    }
    let x = cx.input(0);
    let found = dispatch!(x.dtype().representation(), T in [bool, float, half, int, complex] => nonzero::<T>(x))?;
    let mut indices = vec_with_capacity(found.len() * x.rank())?;
    for &position in &found {
        indices.extend(coordinates(position, x.shape()).iter().map(|&index| index as i64));
    }
    one(Tensor::from_vec([found.len(), x.rank()], indices)?)
}

/// A number for each element, the same for those that compare equal: both zeros share one, and no NaN does.
/// The tensors have one dtype, and their numbers can be compared with each other.
pub(crate) fn identities<const N: usize>(tensors: [&Tensor; N]) -> Result<[Vec<i64>; N]> {
    let mut strings: HashMap<&[u8], i64> = HashMap::new();
    let mut nan = f64::NAN.to_bits() as i64;
    let mut numbers = std::array::from_fn(|_| Vec::new());
    for (numbers, x) in numbers.iter_mut().zip(tensors) {
        *numbers = match x.dtype() {
            DType::String => {
                let texts = x.as_slice::<ByteString>()?.iter();
                texts
                    .map(|text| {
                        let next = strings.len() as i64;
                        *strings.entry(text).or_insert(next)
                    })
                    .collect()
            }
            dtype if dtype.is_integer() => x.to_i64s()?,
            _ => {
                let number = |value: f64| {
                    nan += 1;
                    if value.is_nan() { nan } else { (value + 0.0).to_bits() as i64 }
                };
                x.to_f64s()?.into_iter().map(number).collect()
            }
        };
    }
    Ok(numbers)
}

fn infer_unique(cx: &mut Infer) -> Result<()> {
    let (x, count) = (cx.input(0), Dim::unknown());
    let (mut distinct, mut entries) = (Some(vec![count.clone()]), x.dims_of_rank::<1>()[0].clone());
    if let Some(axis) = cx.inputs().get(1).filter(|_| x.rank() != Some(1)) {
        distinct = x.rank().map(unknown_dims);
        if let Some((dims, axis)) = x.dims().and_then(|dims| Some((dims, known_axis(axis, dims.len())?))) {
            entries = dims[axis].clone();
            distinct = Some([&dims[..axis], std::slice::from_ref(&count), &dims[axis + 1..]].concat());
        }
    }
    cx.set_shape(0, distinct)?;
    cx.set_shape(1, vec![entries])?;
    if cx.outputs().len() == 3 { cx.set_shape(2, vec![count]) } else { Ok(()) }
}

/// The distinct entries of an axis, in the order in which they first occur.
fn unique(cx: &mut Cpu) -> Result<Outputs> {
    let x = cx.input(0);
    let axis = match cx.inputs().get(1).map_or(Ok(Vec::new()), |axis| vector(axis, "axis"))?[..] {
        [] => x.dims::<1>().map(|_| 0)?,
        [axis] => normalize_axis(axis, x.rank())?,
        ref axes => bail!("at most one axis may be given, but got {axes:?}"),
    };
    let order: Shape = [axis].into_iter().chain((0..x.rank()).filter(|&other| other != axis)).collect();
    let [numbers] = identities([&transpose(x, &order, cx.pool())?])?;
    let entries = x.shape()[axis];
    let width = numbers.len() / entries.max(1);
    let (mut firsts, mut counts, mut labels) = (Vec::new(), Vec::new(), vec_with_capacity(entries)?);
    let mut seen = HashMap::new();
    for entry in 0..entries {
        let label = *seen.entry(&numbers[entry * width..][..width]).or_insert_with(|| {
            firsts.push(entry);
            counts.push(0);
            firsts.len() - 1
        });
        counts[label] += 1;
        labels.push(label as i64);
    }
    let dtype = cx.attr("out_idx")?;
    let mut outputs =
        smallvec![take_along(x, axis, &firsts, cx.pool())?, Tensor::from_i64s(dtype, [entries], &labels)?];
    if cx.node.op().contains("WithCounts") {
        Outputs::push(&mut outputs, Tensor::from_i64s(dtype, [counts.len()], &counts)?);
    }
    Ok(outputs)
}

fn infer_list_diff(cx: &mut Infer) -> Result<()> {
    let shape = unknown_dims(1);
    cx.set_shape(0, shape.clone())?;
    cx.set_shape(1, shape)
}

fn list_diff(cx: &mut Cpu) -> Result<Outputs> {
    let [x, y] = cx.args();
    ensure!(x.rank() == 1 && y.rank() == 1, "x and y must be vectors, but have shapes {} and {}", x.shape(), y.shape());
    let [ours, theirs] = identities([x, y])?;
    let theirs: HashSet<i64> = theirs.into_iter().collect();
    let kept: Vec<usize> = (0..ours.len()).filter(|&at| !theirs.contains(&ours[at])).collect();
    let positions: Vec<i64> = kept.iter().map(|&at| at as i64).collect();
    Ok(smallvec![
        take_along(x, 0, &kept, cx.pool())?,
        Tensor::from_i64s(cx.attr("out_idx")?, [kept.len()], &positions)?
    ])
}
