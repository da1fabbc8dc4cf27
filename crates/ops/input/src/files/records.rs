//! The ways to cut a file into records, shared by readers and datasets.

use std::io::{self, BufRead, Read};

use tensorferry_formats::tfrecord::{Compression, RecordReader};
use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use crate::strings::quoted;

pub(crate) type Stream = Box<dyn BufRead + Send>;

pub(crate) fn open(host: &dyn Host, name: &[u8], compression: Compression) -> Result<Stream> {
    compression.open(&host.readable_path(name)?)
}

pub(crate) fn read_whole(host: &dyn Host, name: &[u8]) -> Result<ByteString> {
    let path = host.readable_path(name)?;
    Ok(std::fs::read(&path).context(|| format!("cannot read {}", path.display()))?.into())
}

/// The next line, without its LF or CRLF.
pub(crate) fn read_line(stream: &mut Stream) -> Result<Option<ByteString>> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line)?;
    let ended = line.pop_if(|byte| *byte == b'\n').is_some();
    line.pop_if(|byte| *byte == b'\r');
    Ok((ended || !line.is_empty()).then(|| line.into()))
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    TfRecord,
    /// Datasets, unlike readers, also drop the carriage returns inside a line.
    Lines {
        header: usize,
        drops_returns: bool,
    },
    Fixed(FixedLayout),
}

/// Records of one size, which start `hop` bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct FixedLayout {
    pub(crate) header: usize,
    pub(crate) record: usize,
    pub(crate) footer: usize,
    pub(crate) hop: usize,
}

/// Gives each record with the number that a reader's key names it by: its offset, its line or its index.
pub(crate) type Records = Box<dyn FnMut() -> Result<Option<(u64, ByteString)>> + Send>;

impl Format {
    pub(crate) fn open(self, host: &dyn Host, name: &[u8], compression: Compression) -> Result<Records> {
        let (mut stream, shown) = (open(host, name, compression)?, quoted(name));
        let mut records: Records = match self {
            Self::TfRecord => {
                let (mut reader, mut failure) = (RecordReader::new(stream, shown), None);
                return Ok(Box::new(move || {
                    let offset = reader.offset();
                    match reader.next() {
                        Some(Ok(record)) => Ok(Some((offset, record.into()))),
                        Some(Err(error)) => Err(failure.insert(error).clone()),
                        // Damage is no end of the file, however often it is asked for.
                        None => failure.clone().map_or(Ok(None), Err),
                    }
                }));
            }
            Self::Lines { header, drops_returns } => {
                let mut number = 0;
                Box::new(move || {
                    while let Some(mut line) = read_line(&mut stream)? {
                        number += 1;
                        if drops_returns && line.contains(&b'\r') {
                            line = line.into_iter().filter(|&byte| byte != b'\r').collect();
                        }
                        if number > header as u64 {
                            return Ok(Some((number, line)));
                        }
                    }
                    Ok(None)
                })
            }
            Self::Fixed(layout) => fixed_records(stream, layout)?,
        };
        Ok(Box::new(move || records().context(|| format!("cannot read {shown}"))))
    }
}

fn fixed_records(mut stream: Stream, FixedLayout { header, record, footer, hop }: FixedLayout) -> Result<Records> {
    ensure!(record > 0, "record_bytes must be positive");
    // Reading a footer's length ahead finds the end of a compressed file too.
    let (mut ahead, mut skip, mut index) = (Vec::new(), header, 0);
    Ok(Box::new(move || {
        let buffered = skip.min(ahead.len());
        ahead.drain(..buffered);
        io::copy(&mut stream.by_ref().take((skip - buffered) as u64), &mut io::sink())?;
        let wanted = record.saturating_add(footer);
        stream.by_ref().take((wanted - ahead.len()) as u64).read_to_end(&mut ahead)?;
        (skip, index) = (hop, index + 1);
        Ok((ahead.len() == wanted).then(|| (index - 1, ByteString::copy_from_slice(&ahead[..record]))))
    }))
}
