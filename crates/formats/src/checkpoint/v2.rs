//! Reading the V2 format: an index table whose records point into plain data files.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};
use tensorferry_proto::{BundleEntryProto, BundleHeaderProto, Message};
use tensorferry_tensor::{ByteString, Context, DType, Error, Result, ensure, error};

use super::locate::{data_path, index_path};
use super::table::Table;
use super::{Entry, Part, Slice, dtype_from_proto, shape_from_proto, unreadable};
use crate::crc;
use crate::files::SharedFile;

/// File names have five digits for it.
const MAX_SHARDS: i32 = 99_999;

pub(super) struct Bundle {
    prefix: PathBuf,
    shard_count: usize,
    /// Opened on first use, so an index can be listed without its data.
    shards: BTreeMap<usize, OnceLock<Result<SharedFile>>>,
}

/// How many data files the index at `prefix` names.
pub(super) fn shard_count(prefix: &Path) -> Result<usize> {
    read_header(&Table::open(&index_path(prefix))?)
}

fn read_header(table: &Table) -> Result<usize> {
    let header: BundleHeaderProto = decode(table.header()?)?;
    ensure!(header.endianness == 0, Unimplemented, "it was written on a big-endian machine");
    let needed = header.version.map_or(0, |version| version.min_consumer);
    ensure!(needed <= 1, Unimplemented, "it needs version {needed} of the checkpoint format, and 1 is the last known");
    ensure!((0..=MAX_SHARDS).contains(&header.num_shards), DataLoss, "it declares {} shards", header.num_shards);
    Ok(header.num_shards as usize)
}

pub(super) fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|cause| error!(DataLoss, "{cause}"))
}

pub(super) fn open(prefix: &Path) -> Result<(Vec<Entry>, Bundle)> {
    let table = Table::open(&index_path(prefix))?;
    let shard_count = read_header(&table)?;
    // The keys of slices start with a zero byte, so they all come before the tensors that they belong to.
    let (mut entries, mut slices) = (Vec::<Entry>::new(), HashMap::new());
    for block in 0..table.block_count() {
        for (key, value) in table.block(block)? {
            match key.first() {
                None => {}
                Some(0) => drop(slices.insert(key, value)),
                Some(_) => {
                    let name =
                        str::from_utf8(&key).map_err(|_| error!("the key \"{}\" is not UTF-8", key.escape_ascii()))?;
                    let in_order = entries.last().is_none_or(|last| last.name.as_str() < name);
                    ensure!(in_order, DataLoss, "the key {name:?} is out of order");
                    entries.push(
                        entry(name, value, &mut slices).context(|| format!("the record of {name:?} is unusable"))?,
                    );
                }
            }
        }
    }

    // Tensors that share bytes would let a small file ask for any amount of memory or disk.
    let mut usage = BTreeMap::<usize, (u64, u64)>::new();
    for part in entries.iter().flat_map(|entry| &entry.parts) {
        ensure!(part.shard < shard_count, DataLoss, "it refers to shard {} of {shard_count}", part.shard);
        let (total, end) = usage.entry(part.shard).or_default();
        (*total, *end) = (total.saturating_add(part.size), (*end).max(part.offset + part.size));
    }
    ensure!(usage.values().all(|(total, end)| total <= end), DataLoss, "its tensors overlap in their data file");
    let shards = usage.into_keys().map(|shard| (shard, OnceLock::new())).collect();
    Ok((entries, Bundle { prefix: prefix.into(), shard_count, shards }))
}

fn entry(name: &str, record: Bytes, slices: &mut HashMap<Vec<u8>, Bytes>) -> Result<Entry> {
    let record: BundleEntryProto = decode(record)?;
    let (dtype, shape) = (dtype_from_proto(record.dtype)?, shape_from_proto(record.shape.as_ref())?);
    let part = |slice: Slice, stored: &BundleEntryProto| {
        let part_shape = slice.shape_in(&shape)?;
        let (Ok(shard), Ok(offset), Ok(size)) =
            (stored.shard_id.try_into(), stored.offset.try_into(), stored.size.try_into())
        else {
            return Err(error!(DataLoss, "its shard, offset or size is negative"));
        };
        let count = part_shape.elements() as u64;
        let fits = dtype.size().map_or(count <= size, |width| count.checked_mul(width as u64) == Some(size));
        ensure!(fits, DataLoss, "{size} bytes do not make a {dtype} tensor of shape {part_shape}");
        Ok(Part { slice, shape: part_shape, shard, offset, size, checksum: stored.crc32c })
    };
    let sliced = |proto| {
        let slice = Slice::from_proto(proto)?;
        let stored = slices.remove(&slice.key(name)).ok_or_else(|| error!(DataLoss, "its slice {slice} is missing"))?;
        part(slice, &decode(stored)?)
    };
    let parts = match &record.slices[..] {
        [] => vec![part(Slice::whole(shape.rank()), &record)?],
        listed => listed.iter().map(sliced).collect::<Result<_>>()?,
    };
    Ok(Entry { name: name.into(), dtype, shape, parts })
}

impl Bundle {
    fn path_of(&self, part: &Part) -> PathBuf {
        data_path(&self.prefix, part.shard, self.shard_count)
    }

    pub fn file_of(&self, part: &Part) -> Result<&SharedFile> {
        let file = self.shards[&part.shard].get_or_init(|| SharedFile::open(&self.path_of(part)));
        let file = file
            .as_ref()
            .map_err(Error::clone)
            .and_then(|file| file.check_range(part.offset, part.size).map(|()| file));
        file.map_err(|error| unreadable(&self.path_of(part), error))
    }

    fn mismatch(&self, part: &Part) -> Error {
        error!(
            DataLoss,
            "its checksum does not match: {} is damaged, or belongs to another index",
            self.path_of(part).display()
        )
    }

    pub fn reader<'a>(&'a self, part: &'a Part) -> Result<PartReader<'a>> {
        Ok(PartReader { bundle: self, file: self.file_of(part)?, part, done: 0, crc: 0 })
    }

    pub fn read_strings(&self, part: &Part) -> Result<Vec<ByteString>> {
        let stored = self.file_of(part)?.read_range(part.offset, part.size)?.into();
        let decoded = decode_strings(&stored, part.shape.elements());
        Ok(decoded.filter(|(_, checksum)| *checksum == part.checksum).ok_or_else(|| self.mismatch(part))?.0)
    }

    /// The verified bytes of a variant tensor, which can be copied but not understood.
    pub fn read_opaque(&self, dtype: DType, part: &Part) -> Result<Vec<u8>> {
        ensure!(dtype == DType::Variant, Unimplemented, "a {dtype} tensor cannot be stored");
        let stored = self.file_of(part)?.read_range(part.offset, part.size)?;
        if variant_checksum(&stored) == Some(part.checksum) { Ok(stored) } else { Err(self.mismatch(part)) }
    }
}

pub(super) struct PartReader<'a> {
    bundle: &'a Bundle,
    file: &'a SharedFile,
    part: &'a Part,
    done: u64,
    crc: u32,
}

impl Read for PartReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.part.size - self.done).min(buffer.len() as u64) as usize;
        // In pieces, so that the checksum finds the bytes still in the cache.
        for piece in buffer[..count].chunks_mut(crate::files::CHUNK) {
            self.file.read_exact_at(piece, self.part.offset + self.done)?;
            self.crc = crc32c::crc32c_append(self.crc, piece);
            self.done += piece.len() as u64;
        }
        if self.done == self.part.size && crc::mask(self.crc) != self.part.checksum {
            return Err(io::Error::other(self.bundle.mismatch(self.part)));
        }
        Ok(count)
    }
}

/// The checksum takes each length as a fixed-width integer, although the file has varints.
fn lengths_crc(lengths: impl Iterator<Item = u64>) -> u32 {
    let width = |length| if length > u64::from(u32::MAX) { 8 } else { 4 };
    lengths.fold(0, |crc, length| crc32c::crc32c_append(crc, &length.to_le_bytes()[..width(length)]))
}

/// Strings are stored as all their lengths, a checksum of those, and then all their bytes.
pub(super) fn encode_strings(strings: &[ByteString]) -> (Vec<u8>, u32) {
    let mut stored = Vec::new();
    let lengths = strings.iter().map(|string| string.len() as u64);
    lengths.clone().for_each(|length| encode_varint(length, &mut stored));
    let (crc, after_lengths) = (lengths_crc(lengths), stored.len());
    stored.extend(crc::mask(crc).to_le_bytes());
    strings.iter().for_each(|string| stored.extend_from_slice(string));
    let checksum = crc::mask(crc32c::crc32c_append(crc, &stored[after_lengths..]));
    (stored, checksum)
}

fn decode_strings(stored: &Bytes, count: usize) -> Option<(Vec<ByteString>, u32)> {
    let mut rest = &stored[..];
    let lengths: Vec<u64> = (0..count).map(|_| decode_varint(&mut rest).ok()).collect::<Option<_>>()?;
    let checksum = crc::mask(crc32c::crc32c_append(lengths_crc(lengths.iter().copied()), rest));
    rest.split_off(..4)?;
    let strings =
        lengths.iter().map(|&length| Some(stored.slice_ref(rest.split_off(..usize::try_from(length).ok()?)?)));
    Some((strings.collect::<Option<_>>()?, checksum))
}

/// Each element of a variant tensor is its length, its bytes and a running checksum.
fn variant_checksum(mut stored: &[u8]) -> Option<u32> {
    let mut crc = 0;
    while !stored.is_empty() {
        let length = decode_varint(&mut stored).ok()?;
        crc = crc32c::crc32c_append(crc, &length.to_le_bytes());
        crc = crc32c::crc32c_append(crc, stored.split_off(..usize::try_from(length).ok()?.checked_add(4)?)?);
    }
    Some(crc::mask(crc))
}
