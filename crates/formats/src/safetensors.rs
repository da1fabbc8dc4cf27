//! The safetensors format: a JSON table of tensors, then their bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tensorferry_tensor::{Context, DType, Result, Shape, ensure, error};

use crate::files::{open_regular, pump};
use crate::output::OutputFile;

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";
const CODES: [(DType, &str); 14] = [
    (DType::Bool, "BOOL"),
    (DType::I8, "I8"),
    (DType::I16, "I16"),
    (DType::I32, "I32"),
    (DType::I64, "I64"),
    (DType::U8, "U8"),
    (DType::U16, "U16"),
    (DType::U32, "U32"),
    (DType::U64, "U64"),
    (DType::F16, "F16"),
    (DType::BF16, "BF16"),
    (DType::F32, "F32"),
    (DType::F64, "F64"),
    (DType::C64, "C64"),
];

/// One tensor of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
}

impl Item {
    fn size(&self) -> u64 {
        (self.shape.elements() as u64).saturating_mul(self.dtype.size().unwrap_or(0) as u64)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    dtype: String,
    shape: Vec<i64>,
    data_offsets: [u64; 2],
}

/// Whether the format has a type for `dtype`. It has none for strings and complex128.
pub fn can_hold(dtype: DType) -> bool {
    code(dtype).is_some()
}

fn code(dtype: DType) -> Option<&'static str> {
    CODES.iter().find(|(known, _)| *known == dtype.representation()).map(|&(_, code)| code)
}

/// Writes `items`, asking `bytes_of` for the row-major bytes of each in turn. `force` allows replacing a file.
pub fn write<'a>(
    path: &Path,
    mut items: Vec<Item>,
    force: bool,
    bytes_of: &mut dyn FnMut(&Item) -> Result<Box<dyn Read + 'a>>,
) -> Result<()> {
    // The widest types first, which keeps every tensor aligned for readers that map the file.
    items.sort_by_key(|item| std::cmp::Reverse(item.dtype.size()));
    let (mut records, mut start) = (BTreeMap::new(), 0u64);
    for item in &items {
        let name = &item.name;
        let dtype =
            code(item.dtype).ok_or_else(|| error!("safetensors cannot hold {name:?}, a {} tensor", item.dtype))?;
        let end = start.saturating_add(item.size());
        let record = Record { dtype: dtype.into(), shape: item.shape.to_signed(), data_offsets: [start, end] };
        ensure!(name != METADATA && records.insert(name, record).is_none(), "the name {name:?} is taken");
        start = end;
    }
    let mut header = serde_json::to_vec(&records).map_err(|cause| error!(Internal, "{cause}"))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    ensure!(header.len() as u64 <= MAX_HEADER, "the table of tensors is larger than safetensors allows");

    let mut file = OutputFile::create(path, force)?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for item in &items {
        pump(&mut bytes_of(item)?, item.size(), &mut |chunk| file.write_all(chunk))?;
    }
    file.commit()
}

/// Visits every tensor with its row-major bytes, in the order of the file.
pub fn for_each(path: &Path, visit: &mut dyn FnMut(&Item, &mut dyn Read) -> Result<()>) -> Result<()> {
    let failed = || format!("cannot read {}", path.display());
    let mut file = open_regular(path).context(failed)?;
    for (start, item) in read_table(&mut file).context(failed)? {
        file.seek(SeekFrom::Start(start))?;
        visit(&item, &mut (&file).take(item.size()))?;
    }
    Ok(())
}

/// Each tensor with its offset in the file.
fn read_table(file: &mut File) -> Result<Vec<(u64, Item)>> {
    let (file_size, mut length) = (file.metadata()?.len(), [0; 8]);
    let length = file.read_exact(&mut length).map_or(u64::MAX, |()| u64::from_le_bytes(length));
    ensure!(length <= MAX_HEADER.min(file_size.saturating_sub(8)), "it is not a safetensors file, or is cut short");
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    let malformed = |cause| error!(DataLoss, "its table of tensors is malformed: {cause}");
    let mut records: BTreeMap<String, &RawValue> = serde_json::from_slice(&header).map_err(malformed)?;
    records.remove(METADATA);

    let mut table = Vec::new();
    for (name, record) in records {
        let Record { dtype, shape, data_offsets: [start, end] } =
            serde_json::from_str(record.get()).map_err(malformed)?;
        let known = CODES.iter().find(|(_, code)| *code == dtype);
        let &(dtype, _) = known.ok_or_else(|| error!("{name:?} is {dtype:?}, for which TensorFlow 1.x has no type"))?;
        let item = Item { name, dtype, shape: Shape::from_signed(&shape)? };
        let fits = end.checked_sub(start) == Some(item.size());
        ensure!(fits, DataLoss, "bytes {start}..{end} do not fit the shape {} of {:?}", item.shape, item.name);
        table.push((start.saturating_add(8 + length), item));
    }
    table.sort_by_key(|(start, item)| (*start, item.size()));
    let mut end = 8 + length;
    for (start, item) in &table {
        ensure!(*start == end, DataLoss, "{:?} overlaps another tensor or leaves a gap", item.name);
        end = end.saturating_add(item.size());
    }
    ensure!(end == file_size, DataLoss, "its tensors end at byte {end}, and the file at {file_size}");
    Ok(table)
}
