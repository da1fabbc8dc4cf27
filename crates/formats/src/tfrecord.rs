//! TFRecord files, which are also the container of event files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use tensorferry_tensor::{Context, Result, bail, ensure, error};

use crate::crc;

/// A record is a protobuf message, and those end at 2 GiB.
const MAX_RECORD: u64 = i32::MAX as u64;

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Zlib,
}

impl Compression {
    /// From TensorFlow's `compression_type`: empty, `GZIP` or `ZLIB`.
    pub fn from_name(name: &[u8]) -> Result<Self> {
        match name {
            b"" => Ok(Self::None),
            b"GZIP" => Ok(Self::Gzip),
            b"ZLIB" => Ok(Self::Zlib),
            _ => bail!("compression type \"{}\" is not \"\", \"GZIP\" or \"ZLIB\"", name.escape_ascii()),
        }
    }

    /// Opens a file of any kind for reading its uncompressed bytes.
    pub fn open(self, path: &Path) -> Result<Box<dyn BufRead + Send>> {
        let file = BufReader::new(File::open(path).context(|| format!("cannot open {}", path.display()))?);
        Ok(match self {
            Self::None => Box::new(file),
            Self::Gzip => Box::new(BufReader::new(MultiGzDecoder::new(file))),
            Self::Zlib => Box::new(BufReader::new(ZlibDecoder::new(file))),
        })
    }
}

/// Iterates over records, verifying both checksums of each. It ends after the first error.
pub struct RecordReader {
    source: Box<dyn BufRead + Send>,
    name: String,
    offset: u64,
    failed: bool,
}

impl RecordReader {
    pub fn open(path: &Path, compression: Compression) -> Result<Self> {
        Ok(Self::new(compression.open(path)?, path.display().to_string()))
    }

    /// Reads uncompressed records from anywhere; `name` is for error messages.
    pub fn new(source: Box<dyn BufRead + Send>, name: String) -> Self {
        Self { source, name, offset: 0, failed: false }
    }

    /// Where the next record starts in the uncompressed file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn read_record(&mut self) -> Result<Option<Vec<u8>>> {
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let length = self.read_checked(8).map_err(|error| match self.offset {
            0 => error.hint("check that it is a TFRecord file, and its compression type"),
            _ => error,
        })?;
        let length = length.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        ensure!(length <= MAX_RECORD, DataLoss, "its length of {length} bytes is above the limit of 2 GiB");
        let record = self.read_checked(length)?;
        self.offset += length + 16;
        Ok(Some(record))
    }

    fn read_checked(&mut self, length: u64) -> Result<Vec<u8>> {
        // The vector grows with what really arrives, not with what the file declares.
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize + 4);
        self.source.by_ref().take(length + 4).read_to_end(&mut bytes)?;
        let (content, stored) = bytes
            .split_last_chunk()
            .filter(|(content, _)| content.len() as u64 == length)
            .ok_or_else(|| error!(DataLoss, "the file ends inside it"))?;
        ensure!(crc::masked(content) == u32::from_le_bytes(*stored), DataLoss, "its checksum does not match");
        bytes.truncate(length as usize);
        Ok(bytes)
    }
}

impl Iterator for RecordReader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let record =
            self.read_record().context(|| format!("corrupted record at byte {} of {}", self.offset, self.name));
        self.failed = record.is_err();
        record.transpose()
    }
}

/// Writes records to any sink, such as an [`OutputFile`](crate::output::OutputFile).
pub struct RecordWriter<W: Write>(Sink<W>);

enum Sink<W: Write> {
    Plain(W),
    Gzip(GzEncoder<W>),
    Zlib(ZlibEncoder<W>),
}

impl<W: Write> RecordWriter<W> {
    pub fn new(sink: W, compression: Compression) -> Self {
        Self(match compression {
            Compression::None => Sink::Plain(sink),
            Compression::Gzip => Sink::Gzip(GzEncoder::new(sink, Default::default())),
            Compression::Zlib => Sink::Zlib(ZlibEncoder::new(sink, Default::default())),
        })
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        for part in [&(record.len() as u64).to_le_bytes(), record] {
            self.sink().write_all(part)?;
            self.sink().write_all(&crc::masked(part).to_le_bytes())?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.sink().flush()?)
    }

    /// Ends the compressed stream and returns the sink.
    pub fn finish(self) -> Result<W> {
        let mut sink = match self.0 {
            Sink::Plain(sink) => sink,
            Sink::Gzip(encoder) => encoder.finish()?,
            Sink::Zlib(encoder) => encoder.finish()?,
        };
        sink.flush()?;
        Ok(sink)
    }

    fn sink(&mut self) -> &mut dyn Write {
        match &mut self.0 {
            Sink::Plain(sink) => sink,
            Sink::Gzip(sink) => sink,
            Sink::Zlib(sink) => sink,
        }
    }
}
