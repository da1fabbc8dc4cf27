//! The summary writer of `tf.contrib.summary`: a resource that appends events to a file.

use std::fs::{self, File};
use std::io::BufWriter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use tensorferry_formats::tfrecord::{Compression, RecordWriter};
use tensorferry_ops_api::prelude::*;
use tensorferry_proto::event::What;
use tensorferry_proto::summary::Value as Entry;
use tensorferry_proto::{Event, Message, Summary};

use super::{entries, values};
use crate::strings::scalar;

/// Holds nothing before it is created and after it is closed.
#[derive(Default)]
struct SummaryWriter(Mutex<Option<RecordWriter<BufWriter<File>>>>);

pub(super) fn register(r: &mut Registry) {
    r.with_effects("SummaryWriter", Effects::WRITES, shapes::scalar, |cx| {
        one(Tensor::resource(cx.shared_resource(|| Ok(SummaryWriter::default()))?))
    });
    let mut add = |name, kernel| r.with_effects(name, Effects::WRITES, shapes::unknown, kernel);
    add("CreateSummaryFileWriter", create);
    add("FlushSummaryWriter", |cx| append(cx, None));
    add("CloseSummaryWriter", |cx| {
        *cx.handle::<SummaryWriter>(0)?.0.lock() = None;
        Ok(smallvec![])
    });
    add("WriteScalarSummary", |cx| write(cx, values::scalars(cx.input(2), cx.input(3))?));
    add("WriteHistogramSummary", |cx| write(cx, values::histogram(cx.input(2), cx.input(3))?));
    add("WriteImageSummary", |cx| {
        write(cx, values::images(cx.input(2), cx.input(3), cx.attr("max_images")?, cx.input(4))?)
    });
    add("WriteAudioSummary", |cx| {
        write(
            cx,
            values::audio(cx.input(2), cx.input(3), scalar(cx.input(4), "sample_rate")?, cx.attr("max_outputs")?)?,
        )
    });
    add("WriteSummary", |cx| write(cx, values::tensor(cx.input(3), cx.input(2), cx.input(4))?));
    add("WriteRawProtoSummary", |cx| write(cx, entries(cx.input(2))?));
    add("WriteGraphSummary", |cx| {
        append(cx, Some(event(scalar(cx.input(1), "step")?, What::GraphDef(scalar(cx.input(2), "the graph")?))))
    });
    add("ImportEvent", |cx| {
        let event = Event::decode(scalar::<ByteString>(cx.input(1), "event")?);
        append(cx, Some(event.map_err(|cause| error!(DataLoss, "the input is not an event: {cause}"))?))
    });
}

fn event(step: i64, what: What) -> Event {
    let wall_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    Event { wall_time, step, what: Some(what), ..Event::default() }
}

fn create(cx: &mut Cpu) -> Result<Outputs> {
    static FILES: AtomicU64 = AtomicU64::new(0);
    let writer = cx.handle::<SummaryWriter>(0)?;
    let mut records = writer.0.lock();
    if records.is_none() {
        let version = event(0, What::FileVersion("brain.Event:2".into()));
        let (process, number) = (std::process::id(), FILES.fetch_add(1, Ordering::Relaxed));
        let name = format!("/events.out.tfevents.{:010}.{process}.{number}", version.wall_time as u64);
        let (folder, suffix) =
            (scalar::<ByteString>(cx.input(1), "logdir")?, scalar::<ByteString>(cx.input(4), "filename_suffix")?);
        let path = cx.host.writable_path(&[&folder, name.as_bytes(), &suffix].concat())?;
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&path));
        let file = BufWriter::new(file.context(|| format!("cannot create {}", path.display()))?);
        let records = records.insert(RecordWriter::new(file, Compression::None));
        records.write(&version.encode_to_vec())?;
        records.flush()?;
    }
    Ok(smallvec![])
}

fn write(cx: &Cpu, value: Vec<Entry>) -> Result<Outputs> {
    append(cx, Some(event(scalar(cx.input(1), "step")?, What::Summary(Summary { value }))))
}

/// Every event is flushed at once, so none is lost however the process ends.
fn append(cx: &Cpu, event: Option<Event>) -> Result<Outputs> {
    let writer = cx.handle::<SummaryWriter>(0)?;
    let mut records = writer.0.lock();
    let records =
        records.as_mut().ok_or_else(|| error!(NotFound, "the summary writer is not initialized, or is closed"))?;
    event.into_iter().try_for_each(|event| records.write(&event.encode_to_vec()))?;
    records.flush().map(|()| smallvec![])
}
