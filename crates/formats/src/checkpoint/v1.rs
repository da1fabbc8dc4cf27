//! The V1 format: tables whose first record lists the tensors, and whose other records each hold one slice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use tensorferry_proto::{
    Message, SavedSlice, SavedSliceMeta, SavedTensorSliceMeta, SavedTensorSlices, TensorProto, VersionDef,
};
use tensorferry_tensor::{ByteString, Context, DType, Result, Shape, Tensor, bail, ensure, error};

use super::table::{BLOCK_SIZE, MAX_EXPANSION, Record, Table, TableWriter};
use super::v2::decode;
use super::{Entry, Part, Slice, dtype_from_proto, shape_from_proto, shape_to_proto, unreadable};
use crate::output::OutputFile;

pub(super) struct Shard {
    path: PathBuf,
    table: Table,
    /// The small records of the last block read. Without it, thousands of tensors would each read the same block.
    cache: Mutex<Vec<Record>>,
}

pub(super) fn open(paths: Vec<PathBuf>) -> Result<(Vec<Entry>, Vec<Shard>)> {
    let (mut entries, mut shards) = (BTreeMap::new(), Vec::new());
    for path in paths {
        let table = Table::open(&path).and_then(|table| list(&table, shards.len(), &mut entries).map(|()| table));
        shards.push(Shard { table: table.map_err(|error| unreadable(&path, error))?, path, cache: Mutex::default() });
    }
    Ok((entries.into_values().collect(), shards))
}

fn list(table: &Table, shard: usize, entries: &mut BTreeMap<String, Entry>) -> Result<()> {
    let header = table.header()?;
    // The first field of a V2 header is a number, and of a V1 header a message.
    ensure!(header.first() != Some(&8), "it is the index of a V2 checkpoint, whose name must end in .index");
    let mut room = table.file.len.saturating_mul(MAX_EXPANSION as u64);
    for tensor in decode::<SavedTensorSlices>(header)?.meta.unwrap_or_default().tensor {
        let name = tensor.name;
        let described =
            dtype_from_proto(tensor.r#type).and_then(|dtype| Ok((dtype, shape_from_proto(tensor.shape.as_ref())?)));
        let (dtype, shape) = described.context(|| format!("the record of {name:?} is unusable"))?;
        let fresh = || Entry { name: name.clone(), dtype, shape: shape.clone(), parts: Vec::new() };
        let entry = entries.entry(name.clone()).or_insert_with(fresh);
        ensure!((entry.dtype, &entry.shape) == (dtype, &shape), DataLoss, "the shards disagree about {name:?}");
        for slice in &tensor.slice {
            let slice = Slice::from_proto(slice)?;
            let shape = slice.shape_in(&shape)?;
            let left = room.checked_sub(shape.elements() as u64);
            room = left.ok_or_else(|| error!(DataLoss, "the file is too small for {name:?} of shape {shape}"))?;
            entry.parts.push(Part { slice, shape, shard, offset: 0, size: 0, checksum: 0 });
        }
    }
    Ok(())
}

impl Shard {
    fn record(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let find = |records: &[Record]| {
            records.binary_search_by(|record| record.0[..].cmp(key)).ok().map(|at| records[at].1.clone())
        };
        let mut cache = self.cache.lock();
        if let Some(value) = find(&cache) {
            return Ok(Some(value));
        }
        let block = self.table.block(self.table.block_of(key))?;
        let value = find(&block);
        let small = block.into_iter().filter(|(_, value)| value.len() < BLOCK_SIZE);
        *cache = small.map(|(key, value)| (key, Bytes::copy_from_slice(&value))).collect();
        Ok(value)
    }

    fn values(&self, entry: &Entry, part: &Part) -> Result<TensorProto> {
        let record = self.record(&part.slice.key(&entry.name)).map_err(|error| unreadable(&self.path, error))?;
        let record =
            record.ok_or_else(|| error!(DataLoss, "{} lists it, but does not hold it", self.path.display()))?;
        Ok(decode::<SavedTensorSlices>(record)?.data.and_then(|slice| slice.data).unwrap_or_default())
    }

    pub fn read_strings(&self, entry: &Entry, part: &Part) -> Result<Vec<ByteString>> {
        let strings = self.values(entry, part)?.string_val;
        ensure!(
            strings.len() == part.shape.elements(),
            DataLoss,
            "{} strings do not fill shape {}",
            strings.len(),
            part.shape
        );
        Ok(strings)
    }

    /// Unlike a graph's constant, a saved slice has no short form: too few values mean damage.
    pub fn read_bytes(&self, entry: &Entry, part: &Part) -> Result<Vec<u8>> {
        let values = self.values(entry, part)?;
        let width = entry.dtype.size().unwrap_or(0);
        let narrow =
            |values: &[i32]| values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect();
        let bytes: Vec<u8> = match entry.dtype.representation() {
            DType::F32 => bytemuck::cast_slice(&values.float_val).to_vec(),
            DType::F64 => bytemuck::cast_slice(&values.double_val).to_vec(),
            DType::C64 => bytemuck::cast_slice(&values.scomplex_val).to_vec(),
            DType::C128 => bytemuck::cast_slice(&values.dcomplex_val).to_vec(),
            DType::I64 => bytemuck::cast_slice(&values.int64_val).to_vec(),
            DType::U32 => bytemuck::cast_slice(&values.uint32_val).to_vec(),
            DType::U64 => bytemuck::cast_slice(&values.uint64_val).to_vec(),
            DType::Bool => bytemuck::cast_slice(&values.bool_val).to_vec(),
            DType::F16 | DType::BF16 => narrow(&values.half_val),
            DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 => narrow(&values.int_val),
            other => bail!(Unimplemented, "a V1 checkpoint cannot hold {other}"),
        };
        let fits = part.shape.elements().checked_mul(width) == Some(bytes.len());
        ensure!(fits, DataLoss, "{} bytes do not make a {} tensor of shape {}", bytes.len(), entry.dtype, part.shape);
        Ok(bytes)
    }
}

/// A tensor, or one slice of a tensor, for [`write_v1`].
pub struct V1Tensor<'a> {
    pub name: &'a str,
    /// The shape of the whole and the place in it, as [`Slice::parse_spec`] gives them.
    pub slice: Option<(Shape, Slice)>,
    pub tensor: &'a Tensor,
}

/// Writes one V1 file, as the `Save` and `SaveSlices` ops do. `force` allows replacing an existing one.
pub fn write_v1(path: &Path, tensors: &[V1Tensor], force: bool) -> Result<()> {
    let (mut listed, mut slices) = (BTreeMap::<&str, SavedSliceMeta>::new(), BTreeMap::new());
    for &V1Tensor { name, ref slice, tensor } in tensors {
        let (whole, slice) = slice.clone().unwrap_or_else(|| (tensor.shape().clone(), Slice::whole(tensor.rank())));
        let fits = slice.shape_in(&whole)? == *tensor.shape();
        ensure!(fits, "{name:?} has shape {}, which is not the slice {slice} of {whole}", tensor.shape());
        let (shape, r#type) = (Some(shape_to_proto(&whole)), tensor.dtype().number());
        let fresh = || SavedSliceMeta { name: name.into(), shape: shape.clone(), r#type, slice: Vec::new() };
        let meta = listed.entry(name).or_insert_with(fresh);
        ensure!(meta.shape == shape && meta.r#type == r#type, "the slices of {name:?} disagree in shape or dtype");
        meta.slice.push(slice.to_proto());
        ensure!(slices.insert(slice.key(name), (name, slice, tensor)).is_none(), "{name:?} is saved twice");
    }

    let mut file = OutputFile::create(path, force)?;
    let mut table = TableWriter::new(&mut file);
    let versions = Some(VersionDef { producer: 1, ..Default::default() });
    let meta = Some(SavedTensorSliceMeta { tensor: listed.into_values().collect(), versions });
    table.add(b"", &SavedTensorSlices { meta, data: None }.encode_to_vec())?;
    for (key, (name, slice, tensor)) in slices {
        let data =
            Some(SavedSlice { name: name.into(), slice: Some(slice.to_proto()), data: Some(typed_values(tensor)?) });
        let record = SavedTensorSlices { meta: None, data };
        ensure!(record.encoded_len() <= i32::MAX as usize, "{name:?} is above the 2 GiB that a V1 checkpoint allows");
        table.add(&key, &record.encode_to_vec())?;
    }
    table.finish()?;
    file.commit()
}

fn typed_values(tensor: &Tensor) -> Result<TensorProto> {
    let mut values = TensorProto::default();
    let narrow = |tensor: Tensor| Ok(tensor.to_i64s()?.into_iter().map(|value| value as i32).collect());
    match tensor.dtype().representation() {
        DType::F32 => values.float_val = tensor.as_slice()?.to_vec(),
        DType::F64 => values.double_val = tensor.as_slice()?.to_vec(),
        DType::C64 => values.scomplex_val = bytemuck::pod_collect_to_vec(tensor.as_bytes()?),
        DType::C128 => values.dcomplex_val = bytemuck::pod_collect_to_vec(tensor.as_bytes()?),
        DType::I64 => values.int64_val = tensor.as_slice()?.to_vec(),
        DType::Bool => values.bool_val = tensor.as_slice()?.to_vec(),
        DType::String => values.string_val = tensor.as_slice()?.to_vec(),
        DType::F16 => values.half_val = tensor.clone().reinterpret(DType::U16).and_then(narrow)?,
        plain @ (DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16) => {
            values.int_val = tensor.clone().reinterpret(plain).and_then(narrow)?;
        }
        _ => bail!(Unimplemented, "a V1 checkpoint cannot hold {}", tensor.dtype()),
    }
    Ok(values)
}
