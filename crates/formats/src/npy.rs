//! NumPy's `.npy` format.
//!
//! Strings are `S` arrays, which cannot tell a trailing zero byte from padding. NumPy has no bfloat16, so that is
//! written as float32, exactly; quantized types are written as their integers.

use std::io::{BufReader, Read, Write};
use std::path::Path;

use bytes::Bytes;
use tensorferry_tensor::{ByteString, Context, DType, Result, Shape, Tensor, bail, dispatch_storage, ensure, error};

use crate::files::{expect_end, open_regular, pump};
use crate::output::OutputFile;

const MAGIC: &[u8; 6] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 16;
const CODES: [(DType, char); 14] = [
    (DType::Bool, 'b'),
    (DType::I8, 'i'),
    (DType::I16, 'i'),
    (DType::I32, 'i'),
    (DType::I64, 'i'),
    (DType::U8, 'u'),
    (DType::U16, 'u'),
    (DType::U32, 'u'),
    (DType::U64, 'u'),
    (DType::F16, 'f'),
    (DType::F32, 'f'),
    (DType::F64, 'f'),
    (DType::C64, 'c'),
    (DType::C128, 'c'),
];

/// Reads an array of either byte order and either layout. Unicode arrays become UTF-8 strings.
pub fn read(path: &Path) -> Result<Tensor> {
    let read = || {
        let file = open_regular(path)?;
        let size = file.metadata()?.len();
        let mut source = BufReader::new(file);
        Header::read(&mut source, size)?.read_tensor(&mut source)
    };
    read().context(|| format!("cannot read {}", path.display()))
}

/// Writes an array. `force` allows replacing an existing file.
pub fn write(path: &Path, tensor: &Tensor, force: bool) -> Result<()> {
    let mut file = OutputFile::create(path, force)?;
    write_tensor(&mut file, tensor)?;
    file.commit()
}

pub(crate) fn write_tensor(sink: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    if tensor.dtype() != DType::String {
        return write_stream(sink, tensor.dtype(), tensor.shape(), &mut tensor.as_bytes()?);
    }
    let strings = tensor.as_slice::<ByteString>()?;
    let width = string_width(strings);
    write_header(sink, &format!("|S{width}"), tensor.shape())?;
    let padding = vec![0; width];
    for string in strings {
        sink.write_all(string)?;
        sink.write_all(&padding[string.len()..])?;
    }
    Ok(())
}

pub(crate) fn string_width(strings: &[ByteString]) -> usize {
    strings.iter().map(ByteString::len).max().unwrap_or(0).max(1)
}

pub(crate) fn write_stream(sink: &mut dyn Write, dtype: DType, shape: &Shape, source: &mut dyn Read) -> Result<()> {
    let stored = if dtype == DType::BF16 { DType::F32 } else { dtype.representation() };
    let code = CODES.iter().find(|(known, _)| *known == stored);
    let (Some((_, code)), Some(size)) = (code, stored.size()) else { bail!("NumPy cannot hold a {dtype} tensor") };
    write_header(sink, &format!("{}{code}{size}", if size == 1 { '|' } else { '<' }), shape)?;
    if dtype != DType::BF16 {
        return pump(source, (shape.elements() as u64).saturating_mul(size as u64), &mut |chunk| sink.write_all(chunk));
    }
    pump(source, shape.elements() as u64 * 2, &mut |chunk| {
        sink.write_all(&chunk.chunks_exact(2).flat_map(|half| [0, 0, half[0], half[1]]).collect::<Vec<u8>>())
    })
}

fn write_header(sink: &mut dyn Write, descr: &str, shape: &Shape) -> Result<()> {
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let length = (width as u16 + 1).to_le_bytes();
    Ok(sink.write_all(&[MAGIC, &[1, 0][..], &length, format!("{text:width$}\n").as_bytes()].concat())?)
}

pub(crate) struct Header {
    pub dtype: DType,
    pub shape: Shape,
    /// Bytes per element.
    width: usize,
    unicode: bool,
    big_endian: bool,
    column_major: bool,
}

impl Header {
    /// `file_size` bounds the size that the header may declare.
    pub fn read(source: &mut dyn Read, file_size: u64) -> Result<Self> {
        let mut start = [0; 8];
        ensure!(source.read_exact(&mut start).is_ok() && start.starts_with(MAGIC), "it is not a NumPy array");
        let mut length = [0; 4];
        source.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }])?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= MAX_HEADER, "its header of {length} bytes is above the limit of {MAX_HEADER}");
        let mut text = vec![0; length];
        source.read_exact(&mut text)?;
        let header = Self::parse(&String::from_utf8_lossy(&text))?;
        let needed = (header.shape.elements() as u64).saturating_mul(header.width.max(1) as u64);
        ensure!(
            needed <= file_size,
            DataLoss,
            "shape {} needs {needed} bytes, and there are {file_size}",
            header.shape
        );
        Ok(header)
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed = || error!(DataLoss, "cannot understand the header {:?}", text.trim());
        let compact: String =
            text.chars().filter(|c| !c.is_whitespace()).map(|c| if c == '"' { '\'' } else { c }).collect();
        let between = |start: &str, end: char| Some(compact.split_once(start)?.1.split_once(end)?.0);
        ensure!(!compact.contains("'descr':["), "it is a structured array; save each field as an array of its own");
        let descr = between("'descr':'", '\'').ok_or_else(malformed)?;
        let sizes = between("'shape':(", ')').ok_or_else(malformed)?.split_terminator(',');
        // Python 2 wrote `3L`.
        let sizes: Option<Vec<i64>> = sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect();

        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (code, count) = (letters.next(), letters.as_str().parse::<u32>().ok().map(|count| count as usize));
        let known = CODES.iter().find(|(dtype, known)| Some(*known) == code && dtype.size() == count);
        let (dtype, width) = match (code, count, known) {
            (_, Some(size), Some(&(dtype, _))) => (dtype, size),
            (Some('S'), Some(count), _) => (DType::String, count),
            (Some('U'), Some(count), _) => (DType::String, count * 4),
            (Some('O'), ..) => {
                return Err(error!("it holds pickled Python objects").hint("save strings as array.astype('S')"));
            }
            _ => bail!("TensorFlow has no type for NumPy's {descr:?}"),
        };
        Ok(Self {
            dtype,
            shape: Shape::from_signed(&sizes.ok_or_else(malformed)?)?,
            width,
            unicode: code == Some('U'),
            big_endian: descr.starts_with('>'),
            column_major: compact.contains("'fortran_order':True"),
        })
    }

    /// Whether the bytes that follow are already the tensor's own.
    pub fn is_plain(&self) -> bool {
        self.dtype != DType::String && !self.big_endian && !self.column_major
    }

    pub fn read_tensor(&self, source: &mut dyn Read) -> Result<Tensor> {
        let size = self.shape.elements() * self.width;
        let mut bytes = tensorferry_tensor::vec_with_capacity(size)?;
        source.take(size as u64).read_to_end(&mut bytes)?;
        ensure!(bytes.len() == size, DataLoss, "it is cut short, at {} of {size} bytes", bytes.len());
        expect_end(source)?;
        if self.big_endian && (self.unicode || self.dtype != DType::String) {
            let unit = if self.unicode { 4 } else { self.width / (1 + usize::from(self.dtype.is_complex())) };
            bytes.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
        let tensor = match self.dtype {
            DType::String => Tensor::from_vec(&self.shape, self.strings(bytes.into())?)?,
            dtype => Tensor::from_bytes(dtype, &self.shape, bytes.into())?,
        };
        if self.column_major { from_column_major(&tensor) } else { Ok(tensor) }
    }

    fn strings(&self, bytes: Bytes) -> Result<Vec<ByteString>> {
        let string = |index: usize| {
            let mut cell = bytes.slice(index * self.width..(index + 1) * self.width);
            if self.unicode {
                let text: Option<String> =
                    cell.as_chunks().0.iter().map(|&c| char::from_u32(u32::from_le_bytes(c))).collect();
                cell = text.ok_or_else(|| error!("string {index} is not valid Unicode"))?.into();
            }
            cell.truncate(cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
            Ok(cell)
        };
        (0..self.shape.elements()).map(string).collect()
    }
}

fn from_column_major(stored: &Tensor) -> Result<Tensor> {
    let shape = stored.shape();
    let reversed: Shape = shape.iter().rev().copied().collect();
    let strides = reversed.strides();
    let position = |mut index: usize| {
        let mut position = 0;
        for (size, stride) in reversed.iter().zip(strides.iter()) {
            position += index % size * stride;
            index /= size;
        }
        position
    };
    dispatch_storage!(stored.dtype(), T => {
        let values = stored.raw::<T>()?;
        Tensor::from_raw(stored.dtype(), shape, (0..values.len()).map(|index| T::clone(&values[position(index)])).collect())
    })
}
