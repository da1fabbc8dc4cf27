//! Checkpoints: V1 and V2, sharded, sliced and object-based.
//!
//! ```
//! use tensorferry_formats::{Checkpoint, CheckpointWriter};
//! use tensorferry_tensor::Tensor;
//!
//! let folder = tempfile::tempdir()?;
//! let mut writer = CheckpointWriter::create(&folder.path().join("model.ckpt"), false)?;
//! writer.add("dense/bias", &Tensor::vector(vec![0.5f32, 2.0]))?;
//! writer.finish()?;
//! assert_eq!(Checkpoint::open(folder.path())?.read("dense/bias")?.as_slice::<f32>()?, [0.5, 2.0]);
//! # Ok::<(), tensorferry_tensor::Error>(())
//! ```

mod assemble;
pub(crate) mod locate;
mod missing;
mod slice;
pub mod state;
mod table;
mod v1;
mod v2;
mod writer;

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use locate::{existing_files, meta_graph_path};
pub use slice::Slice;
use tensorferry_proto::{TensorShapeProto, tensor_shape_proto::Dim};
use tensorferry_tensor::{Context, DType, Error, Result, Shape, Tensor, ensure, error};
pub use v1::{V1Tensor, write_v1};
pub use writer::{CheckpointWriter, StagedCheckpoint, merge};

use crate::archive::unpack_if_needed;

/// The key under which an object-based checkpoint describes its objects.
pub const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// TensorFlow's two checkpoint formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One file per shard: the default until TensorFlow 0.12.
    V1,
    /// An `.index` file and `.data-*` files.
    V2,
}

/// An open checkpoint. Opening reads only the list of tensors; each is read, and its checksum verified, on demand.
pub struct Checkpoint {
    prefix: PathBuf,
    /// Sorted by name.
    entries: Vec<Entry>,
    store: Store,
    notes: Vec<String>,
    unpacked: Option<Arc<tempfile::TempDir>>,
}

enum Store {
    V1(Vec<v1::Shard>),
    V2(v2::Bundle),
}

/// One tensor of a checkpoint. A partitioned variable is one entry with several slices.
#[derive(Debug)]
pub struct Entry {
    name: String,
    dtype: DType,
    shape: Shape,
    parts: Vec<Part>,
}

/// Where one slice is stored. V1 finds it by key and uses only the shard.
#[derive(Debug)]
struct Part {
    slice: Slice,
    shape: Shape,
    shard: usize,
    offset: u64,
    size: u64,
    checksum: u32,
}

impl Entry {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The pieces in which it is stored; one whole slice unless it was partitioned.
    pub fn slices(&self) -> impl ExactSizeIterator<Item = &Slice> {
        self.parts.iter().map(|part| &part.slice)
    }

    /// The size of its values. For strings that is as stored, and an estimate in V1.
    pub fn size_in_bytes(&self) -> u64 {
        let stored = self.parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.size));
        stored.max((self.shape.elements() as u64).saturating_mul(self.dtype.size().unwrap_or(1) as u64))
    }
}

impl Checkpoint {
    /// Opens what a user named: a prefix, any one of its files, a folder, or an archive of one.
    pub fn open(path: &Path) -> Result<Self> {
        let unpacked = unpack_if_needed(path)?;
        let mut notes = Vec::new();
        let prefix = locate::prefix_of(&unpacked.path, &mut notes)?;
        Ok(Self { notes, unpacked: unpacked.temporary, ..Self::open_prefix(&prefix)? })
    }

    /// Opens exactly this prefix, as TensorFlow's restore ops do. `name-?????-of-00002` names V1 shards.
    pub fn open_prefix(prefix: &Path) -> Result<Self> {
        let prefix = locate::without_pattern(prefix);
        let index = locate::index_path(&prefix);
        let (entries, store) = if index.exists() {
            let (entries, bundle) = v2::open(&prefix).map_err(|error| unreadable(&index, error))?;
            (entries, Store::V2(bundle))
        } else {
            let (entries, shards) = v1::open(locate::v1_shards(&prefix)?)?;
            (entries, Store::V1(shards))
        };
        Ok(Self { prefix, entries, store, notes: Vec::new(), unpacked: None })
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn format(&self) -> Format {
        match self.store {
            Store::V1(_) => Format::V1,
            Store::V2(_) => Format::V2,
        }
    }

    /// The files that hold it, without the `.meta` and the state file.
    pub fn files(&self) -> Vec<PathBuf> {
        existing_files(&self.prefix)
    }

    /// Whether it was unpacked from an archive, to a folder that lasts only as long as this value.
    pub fn is_from_archive(&self) -> bool {
        self.unpacked.is_some()
    }

    /// What the user should be told about how it was found.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Every tensor, sorted by name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok().map(|at| &self.entries[at])
    }

    fn require(&self, name: &str) -> Result<&Entry> {
        self.entry(name).ok_or_else(|| self.missing_keys(&[(name, None)]))
    }

    /// Reads a whole tensor, joining its slices.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        self.read_slice(name, &Slice::whole(self.require(name)?.shape.rank()))
    }

    /// Reads part of a tensor, however it was sliced when saved.
    pub fn read_slice(&self, name: &str, slice: &Slice) -> Result<Tensor> {
        let entry = self.require(name)?;
        assemble::read(self, entry, slice).context(|| self.cannot_read(entry))
    }

    /// Streams a whole tensor of fixed-size elements as row-major, little-endian bytes. A checksum that does not match
    /// fails the read that would deliver the last byte that it covers.
    pub fn stream(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let entry = self.require(name)?;
        let reader =
            assemble::stream(self, entry, &Slice::whole(entry.shape.rank())).context(|| self.cannot_read(entry))?;
        Ok(Box::new(Explained { reader, checkpoint: self, entry }))
    }

    fn cannot_read(&self, entry: &Entry) -> String {
        format!("cannot read {:?} from the checkpoint {}", entry.name, self.prefix.display())
    }

    /// Fails unless the file is large enough for what the part declares.
    fn check_part(&self, part: &Part) -> Result<()> {
        match &self.store {
            Store::V1(_) => Ok(()),
            Store::V2(bundle) => bundle.file_of(part).map(drop),
        }
    }

    fn part_bytes<'a>(&'a self, entry: &Entry, part: &'a Part) -> Result<Box<dyn Read + 'a>> {
        Ok(match &self.store {
            Store::V1(shards) => Box::new(Cursor::new(shards[part.shard].read_bytes(entry, part)?)),
            Store::V2(bundle) => Box::new(bundle.reader(part)?),
        })
    }

    fn part_strings(&self, entry: &Entry, part: &Part) -> Result<Vec<tensorferry_tensor::ByteString>> {
        match &self.store {
            Store::V1(shards) => shards[part.shard].read_strings(entry, part),
            Store::V2(bundle) => bundle.read_strings(part),
        }
    }
}

/// Names the tensor in the errors of its stream.
struct Explained<'a> {
    reader: Box<dyn Read + 'a>,
    checkpoint: &'a Checkpoint,
    entry: &'a Entry,
}

impl Read for Explained<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.reader.read(buffer).context(|| self.checkpoint.cannot_read(self.entry)).map_err(std::io::Error::other)
    }
}

/// Says what the file really is where that is known, and otherwise adds its name to `error`.
fn unreadable(path: &Path, error: Error) -> Error {
    crate::sniff::foreign_file(path).unwrap_or_else(|| error.context(format!("cannot read {}", path.display())))
}

fn dtype_from_proto(number: i32) -> Result<DType> {
    DType::from_number(number).ok_or_else(|| error!(Unimplemented, "TensorFlow 1.x has no dtype number {number}"))
}

fn shape_from_proto(proto: Option<&TensorShapeProto>) -> Result<Shape> {
    ensure!(proto.is_none_or(|shape| !shape.unknown_rank), DataLoss, "its shape is unknown");
    Shape::from_signed(&proto.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect::<Vec<_>>())
}

fn shape_to_proto(shape: &Shape) -> TensorShapeProto {
    let dim = shape.iter().map(|&size| Dim { size: size as i64, name: String::new() }).collect();
    TensorShapeProto { dim, unknown_rank: false }
}
