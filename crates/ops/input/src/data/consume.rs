//! Ops that run through a whole dataset at once.

use tensorferry_formats::output::OutputFile;
use tensorferry_formats::tfrecord::{Compression, RecordWriter};
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Function, Scope, Signature, argument};
use crate::strings::scalar;

pub(super) fn register(r: &mut Registry) {
    r.with_effects("ReduceDataset", Effects::WRITES, Signature::infer, |cx| {
        let (mut input, function) = (start(cx)?, Function::new(cx, "f", "other_arguments")?);
        let mut state = cx.list("initial_state")?.to_vec();
        while let Some(item) = input.next(cx.host)? {
            state.extend(item);
            state = function.call(cx.host, state)?;
        }
        Ok(Signature::of(cx.node)?.check(state)?.into())
    });
    r.with_effects("DatasetToSingleElement", Effects::WRITES, Signature::infer, |cx| {
        let mut items = start(cx)?.take(cx.host, 2)?;
        ensure!(items.len() < 2, "the dataset has more than one element");
        Ok(Signature::of(cx.node)?.check(items.pop().ok_or_else(|| error!("the dataset is empty"))?)?.into())
    });
    r.with_effects("DatasetToTFRecord ExperimentalDatasetToTFRecord", Effects::WRITES, shapes::unknown, write_records);
}

fn start(cx: &Cpu) -> Result<Cursor> {
    Ok(Dataset::input(cx)?.start(&Scope::default()))
}

fn write_records(cx: &mut Cpu) -> Result<Outputs> {
    let path = cx.host.writable_path(&argument::<ByteString>(cx, "filename")?)?;
    let compression = Compression::from_name(&argument::<ByteString>(cx, "compression_type")?)?;
    let (mut input, mut writer) = (start(cx)?, RecordWriter::new(OutputFile::create(&path, true)?, compression));
    while let Some(item) = input.next(cx.host)? {
        let [record] = &item[..] else { bail!("a record must be one component, but there are {}", item.len()) };
        writer.write(&scalar::<ByteString>(record, "a record")?)?;
    }
    writer.finish()?.commit().map(|()| smallvec![])
}
