//! Readers, which take file names from a queue and give out the records of those files.

use parking_lot::Mutex;
use tensorferry_formats::tfrecord::Compression;
use tensorferry_ops_api::prelude::*;

use super::records::{FixedLayout, Format, Records, read_whole};
use crate::queue::{Queue, lock_interruptibly};
use crate::strings::scalar;

pub(super) fn register(r: &mut Registry) {
    r.with_effects(
        "TFRecordReader TFRecordReaderV2 TextLineReader TextLineReaderV2 FixedLengthRecordReader \
         FixedLengthRecordReaderV2 WholeFileReader WholeFileReaderV2 IdentityReader IdentityReaderV2",
        Effects::WRITES,
        shapes::unknown,
        |cx| one(Tensor::resource(cx.shared_resource(|| Reader::new(cx.node))?)),
    );
    r.with_effects("ReaderRead ReaderReadV2", Effects::BLOCKS, shapes::scalar, |cx| {
        read(cx, 1)?.into_iter().map(|batch| Tensor::vector(batch).reshape([])).collect()
    });
    r.with_effects("ReaderReadUpTo ReaderReadUpToV2", Effects::BLOCKS, infer_batch, |cx| {
        let most: i64 = scalar(cx.input(2), "num_records")?;
        Ok(read(cx, usize::try_from(most).unwrap_or(0))?.map(Tensor::vector).into())
    });
    r.with_effects("ReaderNumRecordsProduced ReaderNumRecordsProducedV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(cx.handle::<Reader>(0)?.counts.lock().records))
    });
    r.with_effects("ReaderNumWorkUnitsCompleted ReaderNumWorkUnitsCompletedV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(cx.handle::<Reader>(0)?.counts.lock().files))
    });
    r.with_effects("ReaderReset ReaderResetV2", Effects::WRITES, shapes::unknown, |cx| {
        let reader = cx.handle::<Reader>(0)?;
        *lock_interruptibly(&reader.current, cx.host)? = None;
        *reader.counts.lock() = Counts::default();
        Ok(smallvec![])
    });
}

fn infer_batch(cx: &mut Infer) -> Result<()> {
    let count = Dim::unknown();
    (0..2).try_for_each(|output| cx.set_shape(output, vec![count.clone()]))
}

enum Kind {
    /// The name is the record.
    Identity,
    WholeFile,
    Records(Format, Compression),
}

#[derive(Default)]
struct Counts {
    records: i64,
    files: i64,
}

struct Reader {
    kind: Kind,
    /// The file being read. A read holds this lock while it waits for the queue.
    current: Mutex<Option<(ByteString, Records)>>,
    counts: Mutex<Counts>,
}

impl Reader {
    fn new(node: &Node) -> Result<Self> {
        let compression = |attr| Compression::from_name(&node.optional_attr::<ByteString>(attr)?.unwrap_or_default());
        let kind = match node.op().trim_end_matches("V2") {
            "IdentityReader" => Kind::Identity,
            "WholeFileReader" => Kind::WholeFile,
            "TFRecordReader" => Kind::Records(Format::TfRecord, compression("compression_type")?),
            "TextLineReader" => Kind::Records(
                Format::Lines { header: node.attr("skip_header_lines")?, drops_returns: false },
                Compression::None,
            ),
            _ => {
                let (header, record, footer) =
                    (node.attr("header_bytes")?, node.attr("record_bytes")?, node.attr("footer_bytes")?);
                let hop = Some(node.attr("hop_bytes")?).filter(|&hop| hop > 0).unwrap_or(record);
                Kind::Records(Format::Fixed(FixedLayout { header, record, footer, hop }), compression("encoding")?)
            }
        };
        Ok(Self { kind, current: Mutex::default(), counts: Mutex::default() })
    }
}

fn next_name(cx: &Cpu) -> Result<ByteString> {
    match &cx.handle::<Queue>(1)?.dequeue(cx.host)?[..] {
        [name] => name.item().context(|| "a reader's queue must hold one file name at a time"),
        tuple => bail!("a reader's queue must hold file names, but it holds tuples of {}", tuple.len()),
    }
}

/// The keys and the values of up to `most` records, all from one file.
fn read(cx: &Cpu, most: usize) -> Result<[Vec<ByteString>; 2]> {
    let reader = cx.handle::<Reader>(0)?;
    let mut current = lock_interruptibly(&reader.current, cx.host)?;
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    while keys.len() < most {
        cx.host.interrupt().check()?;
        match (&mut *current, &reader.kind) {
            (Some((name, records)), _) => match records()? {
                Some((position, value)) => {
                    keys.push([name, format!(":{position}").as_bytes()].concat().into());
                    values.push(value);
                    continue;
                }
                None => *current = None,
            },
            (None, Kind::Records(format, compression)) => {
                let name = next_name(cx)?;
                *current = Some((name.clone(), format.open(cx.host, &name, *compression)?));
                continue;
            }
            (None, kind) => {
                let name = next_name(cx)?;
                values.push(if matches!(kind, Kind::Identity) { name.clone() } else { read_whole(cx.host, &name)? });
                keys.push(name);
            }
        }
        reader.counts.lock().files += 1;
        if !keys.is_empty() {
            break;
        }
    }
    reader.counts.lock().records += keys.len() as i64;
    Ok([keys, values])
}
