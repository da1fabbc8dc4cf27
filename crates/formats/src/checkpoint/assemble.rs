//! Joining stored slices into the slice that was asked for.
//!
//! Walking the wanted slice in row-major order visits the elements of each stored slice in that slice's own order. So
//! joining is a merge of sequential readers, and needs no memory for the tensor even when it was cut along a later axis.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use tensorferry_tensor::{DType, Result, Shape, Tensor, ensure, error};

use super::{Checkpoint, Entry, Part, Slice};

/// Shared among the read buffers of one tensor's slices.
const BUFFER_BUDGET: usize = 8 << 20;

pub(super) fn read(checkpoint: &Checkpoint, entry: &Entry, wanted: &Slice) -> Result<Tensor> {
    let shape = wanted.shape_in(&entry.shape)?;
    if entry.dtype == DType::String {
        return read_strings(checkpoint, entry, wanted, shape);
    }
    let mut bytes = stream(checkpoint, entry, wanted)?;
    let mut tensor = Tensor::zeros(entry.dtype, shape)?;
    bytes.read_exact(tensor.as_bytes_mut()?)?;
    if entry.dtype == DType::Bool {
        tensor.as_bytes_mut()?.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(tensor)
}

fn read_strings(checkpoint: &Checkpoint, entry: &Entry, wanted: &Slice, shape: Shape) -> Result<Tensor> {
    let mut merge = Merge::new(checkpoint, entry, wanted)?;
    let parts = merge.overlaps.iter().map(|overlap| checkpoint.part_strings(entry, overlap.part));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let mut strings = Vec::new();
    while let Some(run) = merge.next_run()? {
        strings.extend_from_slice(&parts[run.overlap][run.source]);
    }
    Tensor::from_vec(shape, strings)
}

pub(super) fn stream<'a>(checkpoint: &'a Checkpoint, entry: &'a Entry, wanted: &Slice) -> Result<Box<dyn Read + 'a>> {
    let element_size = entry.dtype.size();
    let element_size =
        element_size.ok_or_else(|| error!(Unimplemented, "a {} tensor has no plain values", entry.dtype))?;
    let merge = Merge::new(checkpoint, entry, wanted)?;
    if let [only] = &merge.overlaps[..]
        && only.part.shape.elements() == wanted.shape_in(&entry.shape)?.elements()
    {
        return checkpoint.part_bytes(entry, only.part);
    }
    let sources = merge.overlaps.iter().map(|_| None).collect();
    Ok(Box::new(Joined { checkpoint, entry, element_size, merge, sources, current: None }))
}

/// The elements that one stored slice shares with the wanted one, as runs that are contiguous in both.
struct Overlap<'a> {
    part: &'a Part,
    /// For each axis outside a run, innermost first: its size, and its stride in the stored and the wanted slice.
    outer: Vec<[usize; 3]>,
    first: (usize, usize),
    run_length: usize,
    runs: usize,
}

impl<'a> Overlap<'a> {
    fn new(part: &'a Part, whole: &Shape, wanted: &Slice) -> Option<Self> {
        let axes: Vec<_> = part.slice.ranges(whole).zip(wanted.ranges(whole)).collect();
        let mut overlap = Self { part, outer: Vec::new(), first: (0, 0), run_length: 1, runs: 1 };
        let (mut source_stride, mut target_stride) = (1, 1);
        for (stored, wanted) in axes.into_iter().rev() {
            let shared = stored.start.max(wanted.start)..stored.end.min(wanted.end);
            if shared.is_empty() {
                return None;
            }
            overlap.first.0 += (shared.start - stored.start) * source_stride;
            overlap.first.1 += (shared.start - wanted.start) * target_stride;
            if (source_stride, target_stride) == (overlap.run_length, overlap.run_length) {
                overlap.run_length *= shared.len();
            } else {
                overlap.outer.push([shared.len(), source_stride, target_stride]);
                overlap.runs *= shared.len();
            }
            source_stride *= stored.len();
            target_stride *= wanted.len();
        }
        Some(overlap)
    }

    /// Where a run starts in the stored slice and in the wanted one.
    fn start_of(&self, mut run: usize) -> (usize, usize) {
        let (mut source, mut target) = self.first;
        for [size, source_stride, target_stride] in &self.outer {
            source += run % size * source_stride;
            target += run % size * target_stride;
            run /= size;
        }
        (source, target)
    }
}

struct Run {
    overlap: usize,
    /// Elements of the stored slice.
    source: Range<usize>,
    is_last: bool,
}

/// Yields the runs of all overlaps in the order of the wanted slice.
struct Merge<'a> {
    overlaps: Vec<Overlap<'a>>,
    /// The next run of each overlap: its place in the wanted slice, the overlap, and its number there.
    pending: BinaryHeap<Reverse<(usize, usize, usize)>>,
    position: usize,
}

impl<'a> Merge<'a> {
    /// Checks the declared sizes against the files, so that the caller may allocate for them.
    fn new(checkpoint: &Checkpoint, entry: &'a Entry, wanted: &Slice) -> Result<Self> {
        let needed = wanted.shape_in(&entry.shape)?.elements();
        let overlaps: Vec<_> = entry.parts.iter().filter_map(|part| Overlap::new(part, &entry.shape, wanted)).collect();
        let found = overlaps.iter().fold(0usize, |sum, overlap| sum.saturating_add(overlap.runs * overlap.run_length));
        ensure!(found == needed, DataLoss, "its stored slices hold {found} of the {needed} elements wanted");
        overlaps.iter().try_for_each(|overlap| checkpoint.check_part(overlap.part))?;
        let pending =
            overlaps.iter().enumerate().map(|(index, overlap)| Reverse((overlap.first.1, index, 0))).collect();
        Ok(Self { overlaps, pending, position: 0 })
    }

    fn next_run(&mut self) -> Result<Option<Run>> {
        let Some(Reverse((target, index, run))) = self.pending.pop() else { return Ok(None) };
        ensure!(target == self.position, DataLoss, "its stored slices overlap or leave a gap");
        let overlap = &self.overlaps[index];
        self.position += overlap.run_length;
        let is_last = run + 1 == overlap.runs;
        if !is_last {
            self.pending.push(Reverse((overlap.start_of(run + 1).1, index, run + 1)));
        }
        let start = overlap.start_of(run).0;
        Ok(Some(Run { overlap: index, source: start..start + overlap.run_length, is_last }))
    }
}

struct Source<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    /// Elements consumed once the current run is done.
    position: usize,
}

struct Joined<'a> {
    checkpoint: &'a Checkpoint,
    entry: &'a Entry,
    element_size: usize,
    merge: Merge<'a>,
    /// Open only from an overlap's first run to its last.
    sources: Vec<Option<Source<'a>>>,
    /// The run being delivered, with its source and the bytes left of it.
    current: Option<(Run, Source<'a>, usize)>,
}

impl<'a> Joined<'a> {
    fn start_run(&mut self) -> Result<Option<(Run, Source<'a>, usize)>> {
        let Some(run) = self.merge.next_run()? else { return Ok(None) };
        let mut source = match self.sources[run.overlap].take() {
            Some(source) => source,
            None => {
                let part = self.merge.overlaps[run.overlap].part;
                let capacity = (BUFFER_BUDGET / self.sources.len()).clamp(256, 64 << 10);
                let reader = BufReader::with_capacity(capacity, self.checkpoint.part_bytes(self.entry, part)?);
                Source { reader, position: 0 }
            }
        };
        let gap = (run.source.start - source.position) * self.element_size;
        if gap > 0 {
            io::copy(&mut source.reader.by_ref().take(gap as u64), &mut io::sink())?;
        }
        source.position = run.source.end;
        let size = run.source.len() * self.element_size;
        Ok(Some((run, source, size)))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.current.is_none() {
                self.current = self.start_run()?;
            }
            let Some((run, mut source, left)) = self.current.take() else { break };
            let count = left.min(buffer.len() - filled);
            source.reader.read_exact(&mut buffer[filled..filled + count])?;
            filled += count;
            if count < left {
                self.current = Some((run, source, left - count));
            } else if run.is_last {
                // The checksum covers the whole stored slice, also what was not asked for.
                io::copy(&mut source.reader, &mut io::sink())?;
            } else {
                self.sources[run.overlap] = Some(source);
            }
        }
        Ok(filled)
    }
}

impl Read for Joined<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill(buffer).map_err(io::Error::other)
    }
}
