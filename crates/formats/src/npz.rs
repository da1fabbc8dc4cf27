//! NumPy's `.npz` format: a zip file of [`npy`](crate::npy) arrays.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tensorferry_tensor::{ByteString, Context, DType, Result, Shape, Tensor, ensure};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::archive::zip_error;
use crate::files::open_regular;
use crate::npy::{self, Header};
use crate::output::OutputFile;

/// Deflate cannot shrink anything by more than this.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Reads every array, in the order of the file.
pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let mut arrays = Vec::new();
    NpzReader::open(path)?.for_each(&mut |array| {
        arrays.push((array.name.clone(), array.into_tensor()?));
        Ok(())
    })?;
    Ok(arrays)
}

/// Writes arrays under their names. `force` allows replacing an existing file.
pub fn write(path: &Path, arrays: &[(String, Tensor)], force: bool) -> Result<()> {
    let mut writer = NpzWriter::create(path, force)?;
    arrays.iter().try_for_each(|(name, tensor)| writer.add(name, tensor))?;
    writer.finish()
}

/// Reads arrays one at a time.
pub struct NpzReader {
    archive: ZipArchive<BufReader<File>>,
    path: PathBuf,
    size: u64,
}

/// An array whose elements have not been read yet.
pub struct Array<'a> {
    name: String,
    header: Header,
    source: &'a mut dyn Read,
}

impl NpzReader {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let file = open_regular(path)?;
            let size = file.metadata()?.len();
            let archive = ZipArchive::new(BufReader::new(file))
                .map_err(zip_error)
                .context(|| "it is not an npz file, or is cut short")?;
            Ok(Self { archive, path: path.into(), size })
        };
        open().context(|| format!("cannot read {}", path.display()))
    }

    pub fn for_each(&mut self, visit: &mut dyn FnMut(Array) -> Result<()>) -> Result<()> {
        for index in 0..self.archive.len() {
            let file = self.path.display();
            let mut member =
                self.archive.by_index(index).map_err(zip_error).context(|| format!("cannot read {file}"))?;
            if member.is_dir() {
                continue;
            }
            let name = member.name().map_err(zip_error)?;
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
            let bound = member.size().min(member.compressed_size().min(self.size).saturating_mul(ratio));
            Header::read(&mut member, bound)
                .and_then(|header| visit(Array { name: name.clone(), header, source: &mut member }))
                .context(|| format!("cannot take the array {name:?} from {file}"))?;
        }
        Ok(())
    }
}

impl Array<'_> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dtype(&self) -> DType {
        self.header.dtype
    }

    pub fn shape(&self) -> &Shape {
        &self.header.shape
    }

    /// The elements as row-major, little-endian bytes, if that is how they are stored.
    pub fn bytes(&mut self) -> Option<&mut dyn Read> {
        self.header.is_plain().then_some(&mut *self.source)
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        self.header.read_tensor(self.source)
    }

    /// The one string of a scalar `S` array with its trailing zero bytes, which NumPy takes for padding.
    pub fn into_padded_string(self) -> Result<Tensor> {
        ensure!(self.dtype() == DType::String && self.shape().is_empty(), "it is not a scalar string");
        let mut bytes = Vec::new();
        self.source.read_to_end(&mut bytes)?;
        Ok(Tensor::string(bytes))
    }
}

/// Writes arrays one at a time, uncompressed. The file appears on [`finish`](Self::finish).
pub struct NpzWriter {
    // Dropped before `zip`, on purpose.
    abandon: Abandon,
    zip: ZipWriter<Sink>,
}

impl NpzWriter {
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        let abandoned = Rc::new(Cell::new(false));
        let sink = Sink { file: OutputFile::create(path, force)?, position: 0, end: 0, abandoned: abandoned.clone() };
        Ok(Self { abandon: Abandon(abandoned), zip: ZipWriter::new(sink) })
    }

    pub fn add(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        let width = tensor.as_slice::<ByteString>().map_or(16, npy::string_width);
        self.start(name, tensor.len().saturating_mul(width))?;
        npy::write_tensor(&mut self.zip, tensor)
    }

    /// Adds an array from its row-major, little-endian bytes.
    pub fn add_stream(&mut self, name: &str, dtype: DType, shape: &Shape, bytes: &mut dyn Read) -> Result<()> {
        self.start(name, shape.elements().saturating_mul(16))?;
        npy::write_stream(&mut self.zip, dtype, shape, bytes)
    }

    fn start(&mut self, name: &str, size_bound: usize) -> Result<()> {
        let is_safe = !name.contains('\0') && !name.split(['/', '\\']).any(|part| part == "..") && name.len() < 65_000;
        ensure!(is_safe, "the name {name:?} is not safe as a path in a zip file");
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.zip.start_file(format!("{name}.npy"), options.large_file(size_bound >= 1 << 31)).map_err(zip_error)
    }

    pub fn finish(self) -> Result<()> {
        let Self { abandon: _abandon, zip } = self;
        let sink = zip.finish().map_err(zip_error)?;
        ensure!(!sink.abandoned.get(), DataLoss, "an earlier write failed");
        sink.file.commit()
    }
}

/// A dropped `ZipWriter` tries to complete its file and complains on standard error if it cannot, as on a full disk.
/// So once a write has failed or the output is given up, the sink only pretends.
struct Sink {
    file: OutputFile,
    position: u64,
    end: u64,
    abandoned: Rc<Cell<bool>>,
}

struct Abandon(Rc<Cell<bool>>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.set(true);
    }
}

impl Sink {
    fn attempt(&mut self, action: impl FnOnce(&mut OutputFile) -> io::Result<()>) -> io::Result<()> {
        if self.abandoned.get() { Ok(()) } else { action(&mut self.file).inspect_err(|_| self.abandoned.set(true)) }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes))?;
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(OutputFile::flush)
    }
}

impl Seek for Sink {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.end.saturating_add_signed(step),
        };
        if position != self.position {
            self.attempt(|file| file.seek(SeekFrom::Start(position)).map(drop))?;
            self.position = position;
        }
        Ok(position)
    }
}
