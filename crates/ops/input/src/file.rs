//! Opening the files that a graph names, and reading them as TensorFlow does.

use std::fs::File;
use std::io::{BufRead, BufReader};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use crate::strings::quoted;

pub(crate) type Stream = Box<dyn BufRead + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Zlib,
    Gzip,
}

impl Compression {
    pub(crate) fn named(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"" => Self::None,
            b"ZLIB" => Self::Zlib,
            b"GZIP" => Self::Gzip,
            _ => bail!("the compression must be \"\", \"ZLIB\" or \"GZIP\", but is {}", quoted(name)),
        })
    }

    pub(crate) fn decode(self, source: impl BufRead + Send + 'static) -> Stream {
        let source: Stream = Box::new(source);
        match self {
            Self::None => source,
            Self::Zlib => Box::new(BufReader::new(ZlibDecoder::new(source))),
            Self::Gzip => Box::new(BufReader::new(MultiGzDecoder::new(source))),
        }
    }
}

pub(crate) fn open(host: &dyn Host, name: &[u8], compression: Compression) -> Result<Stream> {
    let path = host.readable_path(name)?;
    let file = File::open(&path).context(|| format!("cannot open {}", path.display()))?;
    Ok(compression.decode(BufReader::with_capacity(1 << 16, file)))
}

/// The next line, without its line feed. TensorFlow also drops every carriage return, wherever it is.
pub(crate) fn read_line(stream: &mut Stream) -> Result<Option<ByteString>> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line)?;
    line.retain(|&byte| byte != b'\r');
    let ended = line.pop_if(|byte| *byte == b'\n').is_some();
    Ok((ended || !line.is_empty()).then(|| line.into()))
}
