//! Joining strings.

use tensorferry_ops_api::prelude::*;

use crate::strings::vector;

pub(super) fn register(r: &mut Registry) {
    r.pure("StringJoin", shapes::broadcast, string_join);
    r.pure("ReduceJoin", infer_reduce_join, reduce_join);
    r.pure("UnsortedSegmentJoin", infer_segment_join, segment_join);
    r.pure("StringNGrams", infer_ngrams, ngrams);
}

fn join(parts: &mut dyn Iterator<Item = &ByteString>, separator: &[u8]) -> ByteString {
    let mut joined = parts.next().map(|first| first.to_vec()).unwrap_or_default();
    for part in parts {
        joined.extend_from_slice(separator);
        joined.extend_from_slice(part);
    }
    joined.into()
}

fn string_join(cx: &mut Cpu) -> Result<Outputs> {
    let separator: ByteString = cx.attr("separator")?;
    let mut shapes = cx.inputs().iter().map(Tensor::shape).filter(|shape| shape.rank() > 0);
    let shape = shapes.next().cloned().unwrap_or_default();
    if let Some(other) = shapes.find(|other| **other != shape) {
        bail!("the inputs must be scalars or have one shape, but there are {shape} and {other}");
    }
    let inputs = cx.inputs().iter().map(Tensor::as_slice).collect::<Result<Vec<&[ByteString]>>>()?;
    let joined = |index: usize| join(&mut inputs.iter().map(|input| &input[index % input.len()]), &separator);
    one(Tensor::from_vec(&shape, (0..shape.elements()).map(joined).collect())?)
}

fn reduced_axes(indices: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &index in indices {
        let axis = normalize_axis(index, rank)?;
        ensure!(!axes.contains(&axis), "axis {axis} is in the reduction indices {indices:?} twice");
        axes.push(axis);
    }
    Ok(axes)
}

fn reduced_shape<T: Clone + From<usize>>(sizes: &[T], axes: &[usize], keep_dims: bool) -> Vec<T> {
    let size =
        |(axis, size): (usize, &T)| if axes.contains(&axis) { keep_dims.then(|| 1.into()) } else { Some(size.clone()) };
    sizes.iter().enumerate().filter_map(size).collect()
}

fn infer_reduce_join(cx: &mut Infer) -> Result<()> {
    let Some((dims, indices)) = cx.input(0).dims().zip(cx.input(1).ints()) else { return Ok(()) };
    cx.set_shape(0, reduced_shape(dims, &reduced_axes(&indices, dims.len())?, cx.attr("keep_dims")?))
}

/// The offset of each element of the block that `axes` span, with the first of them changing fastest.
fn offsets(shape: &Shape, axes: &[usize]) -> Result<Vec<usize>> {
    let strides = shape.strides();
    let count = axes.iter().map(|&axis| shape[axis]).product();
    let mut offsets = vec_with_capacity(count)?;
    offsets.extend((0..count).map(|number| {
        let step = |(rest, offset), &axis: &usize| (rest / shape[axis], offset + rest % shape[axis] * strides[axis]);
        axes.iter().fold((number, 0), step).1
    }));
    Ok(offsets)
}

fn reduce_join(cx: &mut Cpu) -> Result<Outputs> {
    let [input, indices] = cx.args();
    let (strings, separator) = (input.as_slice::<ByteString>()?, cx.attr::<ByteString>("separator")?);
    let axes = reduced_axes(&indices.to_i64s()?, input.rank())?;
    let kept: Vec<_> = (0..input.rank()).rev().filter(|axis| !axes.contains(axis)).collect();
    let members = offsets(input.shape(), &axes)?;
    let joined = |start: usize| join(&mut members.iter().map(|offset| &strings[start + offset]), &separator);
    let values = offsets(input.shape(), &kept)?.into_iter().map(joined).collect();
    one(Tensor::from_vec(reduced_shape(input.shape(), &axes, cx.attr("keep_dims")?), values)?)
}

fn infer_segment_join(cx: &mut Infer) -> Result<()> {
    let rest = cx.input(0).dims().zip(cx.input(1).rank()).and_then(|(dims, rank)| dims.get(rank..));
    let segments = cx.input(2).int().map_or_else(Dim::unknown, Dim::from);
    cx.set_shape(0, rest.map(|rest| [&[segments], rest].concat()))
}

fn segment_join(cx: &mut Cpu) -> Result<Outputs> {
    let [input, ids, segments] = cx.args();
    let separator: ByteString = cx.attr("separator")?;
    ensure!(segments.rank() == 0, "num_segments must be a scalar, but has shape {}", segments.shape());
    let rest = input.shape().strip_prefix(&ids.shape()[..]);
    let rest =
        rest.ok_or_else(|| error!("shape {} does not start with that of the ids, {}", input.shape(), ids.shape()))?;
    let mut shape = segments.to_shape()?;
    shape.extend(rest.iter().copied());
    let (strings, width) = (input.as_slice::<ByteString>()?, rest.iter().product::<usize>());
    let mut joined = filled_vec(shape.checked_elements()?, Vec::new())?;
    for (row, id) in ids.to_i64s()?.into_iter().enumerate() {
        ensure!((0..shape[0] as i64).contains(&id), "segment id {id} is not in [0, {})", shape[0]);
        for (target, string) in joined[id as usize * width..][..width].iter_mut().zip(&strings[row * width..]) {
            // Leading empty strings get no separator.
            if !target.is_empty() {
                target.extend_from_slice(&separator);
            }
            target.extend_from_slice(string);
        }
    }
    one(Tensor::from_vec(shape, joined.into_iter().map(ByteString::from).collect())?)
}

fn infer_ngrams(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, vec![Dim::unknown()])?;
    cx.set_shape(1, cx.input(1).shape.clone())
}

/// The rows that the splits of a ragged tensor cut out of `values`.
pub(super) fn ragged_rows<'a, T>(values: &'a [T], splits: &Tensor) -> Result<Vec<&'a [T]>> {
    let bounds = splits.to_i64s()?;
    let valid = bounds.first().is_none_or(|&first| first == 0)
        && bounds.is_sorted()
        && bounds.last().copied().unwrap_or(0) == values.len() as i64;
    ensure!(valid, "the splits {splits} do not rise from 0 to the count of values, {}", values.len());
    Ok(bounds.windows(2).map(|pair| &values[pair[0] as usize..pair[1] as usize]).collect())
}

fn ngrams(cx: &mut Cpu) -> Result<Outputs> {
    const MAX_WIDTH: usize = 1 << 16;
    let [data, splits] = cx.args();
    let text = |name| cx.attr::<ByteString>(name);
    let (separator, left, right) = (text("separator")?, text("left_pad")?, text("right_pad")?);
    let (widths, keep_short) = (cx.attr::<Vec<usize>>("ngram_widths")?, cx.attr::<bool>("preserve_short_sequences")?);
    ensure!(
        widths.iter().all(|width| (1..=MAX_WIDTH).contains(width)),
        "widths {widths:?} are not in [1, {MAX_WIDTH}]"
    );
    let most_padding = usize::try_from(cx.attr::<i64>("pad_width")?).unwrap_or(MAX_WIDTH).min(MAX_WIDTH);
    let (mut grams, mut bounds) = (Vec::new(), vec![0i64; splits.len().min(1)]);
    for row in ragged_rows(vector::<ByteString>(data, "data")?, splits)? {
        let padded = |count| [vec![left.clone(); count], row.to_vec(), vec![right.clone(); count]].concat();
        let start = grams.len();
        for &width in widths.iter().filter(|_| !data.is_empty()) {
            grams.extend(
                padded(most_padding.min(width - 1)).windows(width).map(|gram| join(&mut gram.iter(), &separator)),
            );
        }
        if keep_short && grams.len() == start && !row.is_empty() {
            grams.push(join(&mut padded(most_padding).iter(), &separator));
        }
        bounds.push(grams.len() as i64);
    }
    Ok(smallvec![Tensor::vector(grams), Tensor::from_i64s(splits.dtype(), splits.shape(), &bounds)?])
}
