//! The sorted table of LevelDB, which is the container of a V1 checkpoint and of a V2 index.
//!
//! A table is blocks of prefix-compressed records, a block that lists those blocks, and a footer that points to it.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};
use tensorferry_tensor::{Error, Result, ensure, error};

use crate::crc;
use crate::files::SharedFile;

const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57u64.to_le_bytes();
const FOOTER: u64 = 48;
/// After each block: its compression type and its checksum.
const TRAILER: u64 = 5;
/// A block ends with the first record that takes it past this size.
pub(super) const BLOCK_SIZE: usize = 256 << 10;
const RESTART_INTERVAL: usize = 16;
/// How many times larger than its stored form a block's keys, or a compressed block, may be.
pub(super) const MAX_EXPANSION: usize = 64;

pub(super) type Record = (Vec<u8>, Bytes);

#[derive(Clone, Copy)]
struct Handle {
    offset: u64,
    size: u64,
}

impl Handle {
    fn take(bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self { offset: varint(bytes)?, size: varint(bytes)? })
    }

    fn encode(self, out: &mut Vec<u8>) {
        encode_varint(self.offset, out);
        encode_varint(self.size, out);
    }
}

fn damaged() -> Error {
    error!(DataLoss, "its table of keys is damaged")
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    decode_varint(bytes).map_err(|_| damaged())
}

pub(super) fn is_table(path: &Path) -> bool {
    SharedFile::open(path).and_then(|file| footer(&file)).is_ok()
}

fn footer(file: &SharedFile) -> Result<Vec<u8>> {
    let footer = file.len.checked_sub(FOOTER).map(|start| file.read_range(start, FOOTER)).transpose()?;
    footer
        .filter(|footer| footer.ends_with(&MAGIC))
        .ok_or_else(|| error!(DataLoss, "it is not a checkpoint, or is cut short"))
}

pub(super) struct Table {
    pub file: SharedFile,
    /// Each block, with a key that none of its own exceeds.
    blocks: Vec<(Vec<u8>, Handle)>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        let file = SharedFile::open(path)?;
        let footer = footer(&file)?;
        let mut handles = &footer[..];
        let (_metadata, index) = (Handle::take(&mut handles)?, Handle::take(&mut handles)?);
        let (mut blocks, mut end) = (Vec::new(), 0);
        for (key, value) in read_block(&file, index)? {
            let handle = Handle::take(&mut &value[..])?;
            if handle.offset < end {
                return Err(damaged());
            }
            end = handle.offset.saturating_add(handle.size).saturating_add(TRAILER);
            blocks.push((key, handle));
        }
        Ok(Self { file, blocks })
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The block that holds `key` if any does.
    pub fn block_of(&self, key: &[u8]) -> usize {
        self.blocks.partition_point(|(last, _)| &last[..] < key)
    }

    /// The records of a block, in order; none past the last block.
    pub fn block(&self, index: usize) -> Result<Vec<Record>> {
        self.blocks.get(index).map_or(Ok(Vec::new()), |&(_, handle)| read_block(&self.file, handle))
    }

    /// The value of the empty key, which describes the rest.
    pub fn header(&self) -> Result<Bytes> {
        let first = self.block(0)?.into_iter().next().filter(|(key, _)| key.is_empty());
        Ok(first.ok_or_else(|| error!(DataLoss, "it is a LevelDB table, but not a checkpoint"))?.1)
    }
}

#[allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]
fn read_block(file: &SharedFile, handle: Handle) -> Result<Vec<Record>> {
    let mut bytes = file.read_range(handle.offset, handle.size.saturating_add(TRAILER))?;
    let (covered, stored) = bytes.split_last_chunk().ok_or_else(damaged)?;
    // A fuzzer cannot guess checksums, and would never reach the code behind them.
    let intact = cfg!(fuzzing) || crc::masked(covered) == u32::from_le_bytes(*stored);
    ensure!(
        intact,
        DataLoss,
        "the checksum of the block at byte {} does not match: the file is damaged",
        handle.offset
    );
    let compression = bytes[handle.size as usize];
    bytes.truncate(handle.size as usize);
    match compression {
        0 => {}
        1 if snap::raw::decompress_len(&bytes).is_ok_and(|size| size / MAX_EXPANSION <= bytes.len()) => {
            bytes = snap::raw::Decoder::new().decompress_vec(&bytes).map_err(|_| damaged())?;
        }
        _ => return Err(damaged()),
    }
    records(&bytes.into()).ok_or_else(damaged)
}

fn records(block: &Bytes) -> Option<Vec<Record>> {
    let (rest, restarts) = block.split_last_chunk()?;
    let mut rest = &rest[..rest.len().checked_sub((u32::from_le_bytes(*restarts) as usize).checked_mul(4)?)?];
    let (mut records, mut room) = (Vec::<Record>::new(), block.len().saturating_mul(MAX_EXPANSION));
    while !rest.is_empty() {
        let mut number = || usize::try_from(varint(&mut rest).ok()?).ok();
        let (shared, fresh, size) = (number()?, number()?, number()?);
        let previous = records.last().map(|(key, _)| &key[..]);
        let key = [previous.unwrap_or(&[]).get(..shared)?, rest.split_off(..fresh)?].concat();
        room = room.checked_sub(key.len())?;
        if previous >= Some(&key) {
            return None;
        }
        records.push((key, block.slice_ref(rest.split_off(..size)?)));
    }
    Some(records)
}

#[derive(Default)]
struct BlockBuilder {
    bytes: Vec<u8>,
    restarts: Vec<u32>,
    count: usize,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        let mut shared = key.iter().zip(&self.last_key).take_while(|(a, b)| a == b).count();
        if self.count.is_multiple_of(RESTART_INTERVAL) {
            self.restarts.push(self.bytes.len() as u32);
            shared = 0;
        }
        for number in [shared, key.len() - shared, value.len()] {
            encode_varint(number as u64, &mut self.bytes);
        }
        self.bytes.extend_from_slice(&key[shared..]);
        self.bytes.extend_from_slice(value);
        self.count += 1;
        key.clone_into(&mut self.last_key);
    }

    fn write(mut self, sink: &mut dyn Write, offset: &mut u64) -> Result<Handle> {
        if self.restarts.is_empty() {
            self.restarts.push(0);
        }
        self.restarts.push(self.restarts.len() as u32);
        self.bytes.extend(self.restarts.iter().flat_map(|number| number.to_le_bytes()));
        let handle = Handle { offset: *offset, size: self.bytes.len() as u64 };
        self.bytes.push(0);
        sink.write_all(&self.bytes)?;
        sink.write_all(&crc::masked(&self.bytes).to_le_bytes())?;
        *offset += handle.size + TRAILER;
        Ok(handle)
    }
}

/// Writes a table. Keys must be added in ascending order.
pub(super) struct TableWriter<'a> {
    sink: &'a mut dyn Write,
    offset: u64,
    block: BlockBuilder,
    index: BlockBuilder,
}

impl<'a> TableWriter<'a> {
    pub fn new(sink: &'a mut dyn Write) -> Self {
        Self { sink, offset: 0, block: BlockBuilder::default(), index: BlockBuilder::default() }
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.block.add(key, value);
        if self.block.bytes.len() >= BLOCK_SIZE { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let block = std::mem::take(&mut self.block);
        let (last_key, mut handle) = (block.last_key.clone(), Vec::new());
        block.write(self.sink, &mut self.offset)?.encode(&mut handle);
        self.index.add(&last_key, &handle);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.block.count > 0 {
            self.end_block()?;
        }
        let mut footer = Vec::new();
        for block in [BlockBuilder::default(), self.index] {
            block.write(self.sink, &mut self.offset)?.encode(&mut footer);
        }
        footer.resize(FOOTER as usize - MAGIC.len(), 0);
        footer.extend(MAGIC);
        Ok(self.sink.write_all(&footer)?)
    }
}
