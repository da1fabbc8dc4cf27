//! Datasets that read files.

use std::sync::Arc;

use tensorferry_formats::tfrecord::Compression;
use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Scope, add, argument, argument_or, positive};
use super::source::slices;
use crate::files::records::{FixedLayout, Format, Stream, open};
use crate::files::{file_names, matching_files};
use crate::parse::csv::Dialect;
use crate::strings::{quoted, vector};

pub(super) fn register(r: &mut Registry) {
    add(r, "TFRecordDataset", |cx| records(cx, Format::TfRecord));
    add(r, "TextLineDataset", |cx| records(cx, Format::Lines { header: 0, drops_returns: true }));
    add(r, "FixedLengthRecordDataset FixedLengthRecordDatasetV2", |cx| {
        let size = |name| {
            argument::<i64>(cx, name)
                .and_then(|size| usize::try_from(size).map_err(|_| error!("{name} cannot be {size}")))
        };
        let record = positive(cx, "record_bytes")?;
        records(
            cx,
            Format::Fixed(FixedLayout {
                header: size("header_bytes")?,
                record,
                footer: size("footer_bytes")?,
                hop: record,
            }),
        )
    });
    add(r, "CSVDataset ExperimentalCSVDataset", csv);
    add(r, "MatchingFilesDataset ExperimentalMatchingFilesDataset", |cx| {
        each_file(cx, |host, pattern| {
            let names = matching_files(host, pattern)?;
            ensure!(!names.is_empty(), NotFound, "no file matches {}", quoted(pattern));
            Ok(slices(vec![Tensor::vector(names)])?.start(&Scope::default()))
        })
    });
}

/// The elements of each file that the first input names, one file after the other.
fn each_file(cx: &Cpu, open: impl Fn(&dyn Host, &[u8]) -> Result<Cursor> + Send + Sync + 'static) -> Result<Dataset> {
    let (names, open) = (file_names(cx.input(0))?, Arc::new(open));
    Ok(Dataset::new(move |_| {
        let (mut names, open, mut file) = (names.clone().into_iter(), open.clone(), Cursor::default());
        Cursor::new(move |host| {
            loop {
                if let Some(item) = file.next(host)? {
                    return Ok(Some(item));
                }
                let Some(name) = names.next() else { return Ok(None) };
                file = open(host, &name)?;
            }
        })
    }))
}

fn compression(cx: &Cpu) -> Result<Compression> {
    Compression::from_name(&argument_or(cx, "compression_type", ByteString::new())?)
}

fn records(cx: &Cpu, format: Format) -> Result<Dataset> {
    let compression = compression(cx)?;
    each_file(cx, move |host, name| {
        let mut records = Some(format.open(host, name, compression)?);
        if let (Format::Fixed(FixedLayout { header, record, footer, .. }), Compression::None) = (format, compression) {
            let size = host.readable_path(name)?.metadata()?.len();
            let body = size.checked_sub(header.saturating_add(footer) as u64);
            let whole = body.is_some_and(|body| body.is_multiple_of(record as u64));
            ensure!(
                whole,
                "{} has {size} bytes: not a header of {header}, records of {record} and a footer of {footer}",
                quoted(name)
            );
        }
        Ok(Cursor::new(move |_| {
            // An error ends the file, so that ignoring errors moves on to the next.
            let Some(mut reader) = records.take() else { return Ok(None) };
            let record = reader()?;
            records = Some(reader);
            Ok(record.map(|(_, record)| vec![Tensor::scalar(record)]))
        }))
    })
}

/// The next record: up to a line break that is not inside a quoted field.
fn read_csv_record(stream: &mut Stream, dialect: &Dialect) -> Result<Option<ByteString>> {
    let (mut record, mut in_quotes, mut may_open) = (Vec::new(), false, true);
    while let Some(&byte) = stream.fill_buf()?.first() {
        stream.consume(1);
        if !in_quotes && matches!(byte, b'\n' | b'\r') {
            if byte == b'\r' && stream.fill_buf()?.starts_with(b"\n") {
                stream.consume(1);
            }
            return Ok(Some(record.into()));
        }
        // A doubled quote closes the field and opens it again.
        let toggles = dialect.quotes && byte == b'"' && (in_quotes || may_open);
        in_quotes ^= toggles;
        may_open = toggles || byte == dialect.delimiter;
        record.push(byte);
    }
    Ok((!record.is_empty()).then(|| record.into()))
}

fn csv(cx: &Cpu) -> Result<Dataset> {
    let (compression, header, delimiter) =
        (compression(cx)?, argument::<bool>(cx, "header")?, argument::<ByteString>(cx, "field_delim")?);
    let selected = vector(&cx.list("select_cols")?[0], "select_cols")?.to_vec();
    let (quotes, missing) = (argument(cx, "use_quote_delim")?, argument(cx, "na_value")?);
    let dialect = Arc::new(Dialect::new(&delimiter, quotes, missing, selected, cx.list("record_defaults")?)?);
    each_file(cx, move |host, name| {
        let (mut stream, dialect, name) = (open(host, name, compression)?, dialect.clone(), quoted(name));
        ensure!(!header || read_csv_record(&mut stream, &dialect)?.is_some(), "{name} has no header");
        let (mut number, mut broken) = (usize::from(header), false);
        Ok(Cursor::new(move |_| {
            let record = if broken { Ok(None) } else { read_csv_record(&mut stream, &dialect) };
            (number, broken) = (number + 1, record.is_err());
            let Some(record) = record.context(|| format!("cannot read {name}"))? else { return Ok(None) };
            let mut columns = dialect.columns()?;
            dialect
                .parse(&record, &mut columns)
                .context(|| format!("cannot parse record {number} of {name}, {}", quoted(&record)))?;
            columns.into_iter().map(|column| column.into_tensor([])).collect::<Result<_>>().map(Some)
        }))
    })
}
