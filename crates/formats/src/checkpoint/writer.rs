//! Writing the V2 format.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use tensorferry_proto::{BundleEntryProto, BundleHeaderProto, Message, VersionDef};
use tensorferry_tensor::{Context, DType, Result, Shape, Tensor, ensure, error};

use super::locate::{data_path, existing_files, index_path};
use super::table::TableWriter;
use super::{Checkpoint, Entry, Explained, Slice, Store, shape_to_proto, v2};
use crate::crc;
use crate::files::{folder_of, pump};
use crate::output::{OutputFile, StagedFile, already_exists};

/// Writes a V2 checkpoint of one shard, a tensor at a time. It appears on [`finish`](Self::finish).
pub struct CheckpointWriter {
    prefix: PathBuf,
    force: bool,
    data: OutputFile,
    offset: u64,
    records: BTreeMap<Vec<u8>, BundleEntryProto>,
    /// Set while a tensor is being written, and so still set after a failure that left part of one in the data.
    incomplete: bool,
}

/// Which tensor, or slice of one, some bytes belong to.
struct Place<'a> {
    name: &'a str,
    dtype: DType,
    whole: &'a Shape,
    slice: &'a Slice,
}

impl CheckpointWriter {
    /// `force` allows replacing a checkpoint of either format at `prefix`, even one that is being read. At every
    /// moment the prefix then holds the whole old checkpoint or the whole new one.
    pub fn create(prefix: &Path, force: bool) -> Result<Self> {
        if !force && let Some(file) = existing_files(prefix).first() {
            return Err(already_exists(file));
        }
        let data = OutputFile::create(&data_path(prefix, 0, 1), force)?;
        Ok(Self { prefix: prefix.into(), force, data, offset: 0, records: BTreeMap::new(), incomplete: false })
    }

    pub fn add(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.add_slice(name, tensor.shape(), &Slice::whole(tensor.rank()), tensor)
    }

    /// Adds one slice of a partitioned tensor of shape `whole`.
    pub fn add_slice(&mut self, name: &str, whole: &Shape, slice: &Slice, tensor: &Tensor) -> Result<()> {
        let fits = slice.shape_in(whole)? == *tensor.shape();
        ensure!(fits, "{name:?} has shape {}, which is not the slice {slice} of {whole}", tensor.shape());
        let place = Place { name, dtype: tensor.dtype(), whole, slice };
        if tensor.dtype() == DType::String {
            let (stored, checksum) = v2::encode_strings(tensor.as_slice()?);
            return self.append(place, &mut &stored[..], stored.len() as u64, Some(checksum));
        }
        let mut bytes = tensor.as_bytes().context(|| format!("cannot save {name:?}"))?;
        let size = bytes.len() as u64;
        self.append(place, &mut bytes, size, None)
    }

    /// Adds a tensor of fixed-size elements from its row-major, little-endian bytes.
    pub fn add_stream(&mut self, name: &str, dtype: DType, shape: &Shape, bytes: &mut dyn Read) -> Result<()> {
        let width = dtype.size().ok_or_else(|| error!("a {dtype} tensor is not plain bytes"))?;
        let size = (shape.checked_elements()? as u64).saturating_mul(width as u64);
        self.append(Place { name, dtype, whole: shape, slice: &Slice::whole(shape.rank()) }, bytes, size, None)
    }

    /// Streams a tensor of another checkpoint into this one as `new_name`, slice for slice, verifying its checksums.
    pub fn copy(&mut self, source: &Checkpoint, name: &str, new_name: &str) -> Result<()> {
        self.copy_entry(source, source.require(name)?, new_name)
    }

    fn copy_entry(&mut self, source: &Checkpoint, entry: &Entry, name: &str) -> Result<()> {
        let failed = || source.cannot_read(entry);
        ensure!(!entry.parts.is_empty(), DataLoss, "{}: it has no slices", failed());
        for part in &entry.parts {
            let place = Place { name, dtype: entry.dtype, whole: &entry.shape, slice: &part.slice };
            match (&source.store, entry.dtype.size()) {
                (store, Some(width)) => {
                    let reader = source.part_bytes(entry, part).context(failed)?;
                    let known = matches!(store, Store::V2(_)).then_some(part.checksum);
                    let size = (part.shape.elements() * width) as u64;
                    self.append(place, &mut Explained { reader, checkpoint: source, entry }, size, known)?;
                }
                (Store::V2(bundle), None) if entry.dtype != DType::String => {
                    let stored = bundle.read_opaque(entry.dtype, part).context(failed)?;
                    self.append(place, &mut &stored[..], part.size, Some(part.checksum))?;
                }
                _ => {
                    let strings = Tensor::from_vec(&part.shape, source.part_strings(entry, part).context(failed)?)?;
                    self.add_slice(name, &entry.shape, &part.slice, &strings)?;
                }
            }
        }
        Ok(())
    }

    fn append(&mut self, place: Place, bytes: &mut dyn Read, size: u64, checksum: Option<u32>) -> Result<()> {
        let Place { name, dtype, whole, slice } = place;
        ensure!(!name.is_empty() && !name.starts_with('\0'), "a checkpoint cannot hold a tensor named {name:?}");
        self.ensure_complete()?;
        self.incomplete = true;
        let (shape, dtype) = (slice.shape_in(whole)?, dtype.number());
        let mut key = name.as_bytes().to_vec();
        if shape != *whole {
            let shape = Some(shape_to_proto(whole));
            let is_new = !self.records.contains_key(&key);
            let fresh = || BundleEntryProto { dtype, shape: shape.clone(), ..Default::default() };
            let record = self.records.entry(key).or_insert_with(fresh);
            ensure!(is_new || !record.slices.is_empty(), "{name:?} is saved both whole and in slices");
            ensure!(
                record.dtype == dtype && record.shape == shape,
                "the slices of {name:?} disagree in shape or dtype"
            );
            record.slices.push(slice.to_proto());
            key = slice.key(name);
        }
        ensure!(!self.records.contains_key(&key), "{name:?} is saved twice");

        let mut crc = 0;
        pump(bytes, size, &mut |chunk| {
            if checksum.is_none() {
                crc = crc32c::crc32c_append(crc, chunk);
            }
            self.data.write_all(chunk)
        })?;
        let record = BundleEntryProto {
            dtype,
            shape: Some(shape_to_proto(&shape)),
            offset: self.offset as i64,
            size: size as i64,
            crc32c: checksum.unwrap_or(crc::mask(crc)),
            ..Default::default()
        };
        self.records.insert(key, record);
        self.offset += size;
        self.incomplete = false;
        Ok(())
    }

    fn ensure_complete(&self) -> Result<()> {
        ensure!(!self.incomplete, FailedPrecondition, "an earlier write to {} failed", self.prefix.display());
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.stage()?.publish()
    }

    /// Writes everything to the disk without touching what is at the prefix.
    pub fn stage(self) -> Result<StagedCheckpoint> {
        self.ensure_complete()?;
        let index = self.index(1)?;
        let shares_data_name = v2::shard_count(&self.prefix).is_ok_and(|count| count == 1);
        let interim_index = shares_data_name.then(|| self.index(2)).transpose()?;
        Ok(StagedCheckpoint { data: self.data.stage()?, index, interim_index, prefix: self.prefix, force: self.force })
    }

    fn index(&self, num_shards: i32) -> Result<StagedFile> {
        let mut file = OutputFile::create(&index_path(&self.prefix), self.force)?;
        let mut table = TableWriter::new(&mut file);
        let version = Some(VersionDef { producer: 1, ..Default::default() });
        table.add(b"", &BundleHeaderProto { num_shards, endianness: 0, version }.encode_to_vec())?;
        self.records.iter().try_for_each(|(key, record)| table.add(key, &record.encode_to_vec()))?;
        table.finish()?;
        file.stage()
    }
}

/// A complete checkpoint on the disk that only lacks its names.
pub struct StagedCheckpoint {
    prefix: PathBuf,
    force: bool,
    data: StagedFile,
    index: StagedFile,
    /// The same index, declaring two shards.
    interim_index: Option<StagedFile>,
}

impl StagedCheckpoint {
    /// The index decides what a prefix holds, so it is named last.
    ///
    /// When the old index uses the very name that the new data needs, no order of two renames is safe. But that name
    /// includes the count of shards: so the new checkpoint first takes over as shard 0 of 2, which frees the name.
    pub fn publish(self) -> Result<()> {
        self.publish_in_steps(&mut || {})
    }

    /// `stopped` is called wherever a crash could leave the files.
    fn publish_in_steps(mut self, stopped: &mut dyn FnMut()) -> Result<()> {
        stopped();
        if let Some(interim_index) = self.interim_index {
            self.data.duplicate(&data_path(&self.prefix, 0, 2))?;
            stopped();
            interim_index.publish()?;
            stopped();
        }
        self.data.publish()?;
        stopped();
        self.index.publish()?;
        stopped();
        if self.force {
            let current = [index_path(&self.prefix), data_path(&self.prefix, 0, 1)];
            for old in existing_files(&self.prefix).iter().filter(|file| !current.contains(file)) {
                fs::remove_file(old)
                    .context(|| format!("the checkpoint is written, but {} cannot be removed", old.display()))?;
            }
        }
        Ok(())
    }
}

/// Joins the checkpoints of a sharded save into one at `prefix`, as `MergeV2Checkpoints` does. Their files are then
/// removed, and with `delete_old_folders` so is each of their folders that is left empty.
pub fn merge(shards: &[PathBuf], prefix: &Path, delete_old_folders: bool) -> Result<()> {
    let mut writer = CheckpointWriter::create(prefix, true)?;
    for shard in shards {
        let source = Checkpoint::open_prefix(shard)?;
        source.entries.iter().try_for_each(|entry| writer.copy_entry(&source, entry, &entry.name))?;
    }
    writer.finish()?;
    let merged = index_path(prefix).canonicalize()?;
    for shard in shards.iter().filter(|shard| index_path(shard).canonicalize().is_ok_and(|index| index != merged)) {
        existing_files(shard).iter().try_for_each(fs::remove_file)?;
        if delete_old_folders {
            // It stays while it holds anything else, such as the next shard.
            let _ = fs::remove_dir(folder_of(shard));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_between_any_two_renames_leaves_the_old_or_the_new_checkpoint() {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path().join("model");
        let staged = |step: i32| {
            let mut writer = CheckpointWriter::create(&prefix, true).unwrap();
            writer.add("step", &Tensor::scalar(step)).unwrap();
            writer.stage().unwrap()
        };
        let mut seen = Vec::new();
        let mut look =
            || seen.push(Checkpoint::open(&prefix).ok().map(|found| found.read("step").unwrap().to_i64().unwrap()));
        staged(1).publish_in_steps(&mut look).unwrap();
        staged(2).publish_in_steps(&mut look).unwrap();
        assert_eq!(seen, [None, None, Some(1), Some(1), Some(1), Some(2), Some(2), Some(2)]);
    }
}
