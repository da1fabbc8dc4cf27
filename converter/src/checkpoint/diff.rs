//! Comparing two checkpoints, a chunk at a time.

use serde::Serialize;
use tensorferry_formats::Checkpoint;
use tensorferry_formats::checkpoint::Entry;
use tensorferry_tensor::{ByteString, DType, Result, Tensor};

use super::Progress;

/// A multiple of every element size.
const CHUNK: u64 = 256 << 10;

/// How two checkpoints differ.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The count of tensors that are the same, bit for bit.
    pub identical: usize,
    /// Sorted by name.
    pub differences: Vec<Difference>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub name: String,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    OnlyInFirst,
    OnlyInSecond,
    Dtype {
        first: &'static str,
        second: &'static str,
    },
    Shape {
        first: Vec<usize>,
        second: Vec<usize>,
    },
    /// `largest` is the largest absolute difference; `None` for strings, or where a differing value is not finite.
    Values {
        differing: u64,
        of: u64,
        largest: Option<f64>,
    },
    /// Both are variants, such as the state of an iterator, whose values cannot be read.
    NotCompared,
}

/// Compares tensors of the same name. How they are sharded or sliced, and the format, make no difference.
pub fn diff(first: &Checkpoint, second: &Checkpoint, progress: Progress) -> Result<Diff> {
    let mut diff = Diff::default();
    let (mut done, total) = (0u64, first.entries().iter().map(Entry::size_in_bytes).fold(0, u64::saturating_add));
    for entry in first.entries() {
        let change = match second.entry(entry.name()) {
            None => Some(Change::OnlyInFirst),
            Some(other) if other.shape() != entry.shape() => {
                Some(Change::Shape { first: entry.shape().to_vec(), second: other.shape().to_vec() })
            }
            Some(other) if other.dtype() != entry.dtype() => {
                Some(Change::Dtype { first: entry.dtype().name(), second: other.dtype().name() })
            }
            Some(_) => compare_values(first, second, entry)?,
        };
        match change {
            Some(change) => diff.differences.push(Difference { name: entry.name().into(), change }),
            None => diff.identical += 1,
        }
        done = done.saturating_add(entry.size_in_bytes());
        progress(done, total);
    }
    let added = second.entries().iter().filter(|entry| first.entry(entry.name()).is_none());
    diff.differences.extend(added.map(|entry| Difference { name: entry.name().into(), change: Change::OnlyInSecond }));
    diff.differences.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(diff)
}

fn compare_values(first: &Checkpoint, second: &Checkpoint, entry: &Entry) -> Result<Option<Change>> {
    let (name, of) = (entry.name(), entry.shape().elements() as u64);
    let (differing, largest) = match entry.dtype().size() {
        Some(width) => compare_streams(first, second, entry, width)?,
        None if entry.dtype() == DType::String => {
            let (ours, theirs) = (first.read(name)?, second.read(name)?);
            let pairs = ours.as_slice::<ByteString>()?.iter().zip(theirs.as_slice::<ByteString>()?);
            (pairs.filter(|(a, b)| a != b).count() as u64, f64::INFINITY)
        }
        None => return Ok(Some(Change::NotCompared)),
    };
    Ok((differing > 0).then_some(Change::Values { differing, of, largest: largest.is_finite().then_some(largest) }))
}

fn compare_streams(first: &Checkpoint, second: &Checkpoint, entry: &Entry, width: usize) -> Result<(u64, f64)> {
    let mut streams = [first.stream(entry.name())?, second.stream(entry.name())?];
    let mut left = entry.shape().elements() as u64 * width as u64;
    let mut chunks = [Vec::new(), Vec::new()];
    let (mut differing, mut largest) = (0, 0f64);
    while left > 0 {
        for (stream, chunk) in streams.iter_mut().zip(&mut chunks) {
            chunk.resize(left.min(CHUNK) as usize, 0);
            stream.read_exact(chunk)?;
        }
        left -= left.min(CHUNK);
        let [ours, theirs] = &chunks;
        if ours == theirs {
            continue;
        }
        let (numbers, others) = (numbers(entry.dtype(), ours)?, numbers(entry.dtype(), theirs)?);
        let parts = 1 + usize::from(entry.dtype().is_complex());
        let elements =
            ours.chunks(width).zip(theirs.chunks(width)).zip(numbers.chunks(parts).zip(others.chunks(parts)));
        for (_, (a, b)) in elements.filter(|((a, b), _)| a != b) {
            let distance = a.iter().zip(b).fold(0f64, |distance, (a, b)| distance.hypot(a - b));
            differing += 1;
            largest = largest.max(if distance.is_nan() { f64::INFINITY } else { distance });
        }
    }
    Ok((differing, largest))
}

/// The values in `bytes`; two for each complex element.
fn numbers(dtype: DType, bytes: &[u8]) -> Result<Vec<f64>> {
    let dtype = match dtype {
        DType::C64 => DType::F32,
        DType::C128 => DType::F64,
        other => other.representation(),
    };
    Tensor::from_bytes(dtype, [bytes.len() / dtype.size().unwrap_or(1)], bytes.to_vec().into())?.to_f64s()
}
