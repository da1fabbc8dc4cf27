//! Feature crosses: every combination of one value from each feature, as a string or a hash.

use std::ops::Range;

use tensorferry_ops_api::prelude::*;

use crate::column::{Column, SparseRows, infer_sparse};
use crate::farm_hash::fingerprint64;
use crate::hash::{DEFAULT_SEED, GOLDEN_RATIO, concatenate_fingerprints};
use crate::strings::{scalar, vector};

pub(crate) fn register(r: &mut Registry) {
    r.pure("SparseCross SparseCrossV2 SparseFeatureCross SparseFeatureCrossV2", infer, cross);
}

/// One input: its values, and which of them belong to each row of the batch.
struct Feature<'a> {
    values: &'a Tensor,
    rows: Vec<Range<usize>>,
}

impl<'a> Feature<'a> {
    fn sparse(indices: &Tensor, values: &'a Tensor, shape: &Tensor, batch: usize) -> Result<Self> {
        let fits = values.rank() == 1 && *indices.shape() == [values.len(), 2];
        ensure!(fits, "indices of shape {} do not fit values of shape {}", indices.shape(), values.shape());
        let shape = vector::<i64>(shape, "a dense shape")?;
        ensure!(shape.len() == 2 && shape[0] == batch as i64, "expected {batch} rows, but a shape is {shape:?}");
        let indices = indices.as_slice::<i64>()?;
        let mut rows = vec_with_capacity(batch)?;
        let mut start = 0;
        for row in 0..batch as i64 {
            let length = indices[2 * start..].iter().step_by(2).take_while(|&&index| index == row).count();
            rows.push(start..start + length);
            start += length;
        }
        Ok(Self { values, rows })
    }

    fn dense(values: &'a Tensor, batch: usize) -> Result<Self> {
        let [count, width] = values.dims()?;
        ensure!(count == batch, "expected {batch} rows, but a dense input has shape {}", values.shape());
        let mut rows = vec_with_capacity(batch)?;
        rows.extend((0..batch).map(|row| row * width..(row + 1) * width));
        Ok(Self { values, rows })
    }

    fn hashes(&self) -> Result<Vec<u64>> {
        Ok(match self.values.dtype() {
            DType::String => self.values.as_slice::<ByteString>()?.iter().map(|value| fingerprint64(value)).collect(),
            _ => self.values.to_i64s()?.into_iter().map(|value| value as u64).collect(),
        })
    }

    fn texts(&self) -> Result<Vec<ByteString>> {
        Ok(match self.values.dtype() {
            DType::String => self.values.as_slice()?.to_vec(),
            _ => self.values.to_i64s()?.into_iter().map(|value| value.to_string().into()).collect(),
        })
    }
}

fn dense_argument(node: &Node) -> &'static str {
    if node.op().starts_with("SparseFeatureCross") { "dense" } else { "dense_inputs" }
}

fn infer(cx: &mut Infer) -> Result<()> {
    let shape = cx.node.input_range("shapes")?.next().map(|shape| cx.input(shape).as_shape());
    let shape = shape.or_else(|| Some(cx.inputs().first()?.shape.clone())).flatten();
    infer_sparse(cx, [0, 1, 2], &[shape.and_then(|dims| dims.first().cloned()).unwrap_or_else(Dim::unknown)])
}

fn features<'a>(cx: &'a Cpu) -> Result<Vec<Feature<'a>>> {
    let (indices, values, shapes) = (cx.list("indices")?, cx.list("values")?, cx.list("shapes")?);
    let dense = cx.list(dense_argument(cx.node))?;
    ensure!(values.len() == indices.len(), "there are {} indices, but {} values", indices.len(), values.len());
    let leading = shapes.first().map(Tensor::to_shape).transpose()?.or(dense.first().map(|x| x.shape().clone()));
    let batch = leading.and_then(|shape| shape.first().copied()).unwrap_or(0);
    let sparse = (0..values.len()).map(|at| Feature::sparse(&indices[at], &values[at], &shapes[at], batch));
    sparse.chain(dense.iter().map(|values| Feature::dense(values, batch))).collect()
}

/// Calls `visit` with the position of one value of each feature; the last feature changes fastest.
fn combinations(cx: &Cpu, features: &[Feature], visit: &mut dyn FnMut(&[usize])) -> Result<SparseRows> {
    let batch = features.first().map_or(0, |feature| feature.rows.len());
    let mut layout = SparseRows::new(&[batch]);
    let mut choice = vec![0; features.len()];
    for row in 0..batch {
        cx.host.interrupt().check()?;
        let count = features.iter().map(|feature| feature.rows[row].len()).collect::<Shape>().elements();
        ensure!(count <= i32::MAX as usize, ResourceExhausted, "row {row} would have {count} crosses");
        for mut number in 0..count {
            for (position, feature) in choice.iter_mut().zip(features).rev() {
                let values = &feature.rows[row];
                *position = values.start + number % values.len();
                number /= values.len();
            }
            visit(&choice);
        }
        layout.push(&[row], count);
    }
    Ok(layout)
}

/// How contrib's first version mixes hashes. Its right shift is signed.
fn combine_weakly(state: u64, hash: u64) -> u64 {
    state ^ hash.wrapping_add(GOLDEN_RATIO).wrapping_add(state << 10).wrapping_add((state as i64 >> 4) as u64)
}

fn cross(cx: &mut Cpu) -> Result<Outputs> {
    let features = features(cx)?;
    let mut values = Column::new(cx.node.output_ports()?[1].dtype)?;
    let layout = if values.dtype() == DType::String {
        let separator = match cx.node.op() {
            "SparseCrossV2" => scalar(&cx.list("sep")?[0], "sep")?,
            _ => ByteString::from("_X_"),
        };
        let texts = features.iter().map(Feature::texts).collect::<Result<Vec<_>>>()?;
        combinations(cx, &features, &mut |choice| {
            let parts: Vec<&[u8]> = texts.iter().zip(choice).map(|(texts, &at)| &texts[at][..]).collect();
            values.push_string(parts.join(&separator[..]).into());
        })?
    } else {
        ensure!(values.dtype() == DType::I64, "out_type must be int64 or string, but is {}", values.dtype());
        let buckets = Some(cx.attr::<i64>("num_buckets")?).filter(|&count| count > 0).unwrap_or(i64::MAX) as u64;
        let (seed, combine): (u64, fn(u64, u64) -> u64) = match cx.node.op() {
            "SparseFeatureCross" => (DEFAULT_SEED, combine_weakly),
            _ => (cx.attr::<i64>("hash_key")? as u64, concatenate_fingerprints),
        };
        let hashes = features.iter().map(Feature::hashes).collect::<Result<Vec<_>>>()?;
        combinations(cx, &features, &mut |choice| {
            let hash = hashes.iter().zip(choice).fold(seed, |state, (hashes, &at)| combine(state, hashes[at]));
            values.push_number(&(hash % buckets).to_le_bytes());
        })?
    };
    Ok(layout.finish(values.into_vector()?)?.into_iter().collect())
}
