//! The ops of `tf.train.Saver`. A prefix stands for several files, and the user must allow each of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorferry_formats::checkpoint::{V1Tensor, existing_files, merge, write_v1};
use tensorferry_formats::{Checkpoint, CheckpointWriter, Slice};
use tensorferry_ops_api::prelude::*;

use crate::elements::scalar_int;

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("Save SaveSlices SaveV2", Effects::WRITES, shapes::unknown, save);
    r.with_effects("Restore RestoreSlice RestoreV2", Effects::READS, shapes::unknown, restore);
    r.with_effects("MergeV2Checkpoints", Effects::WRITES, shapes::unknown, |cx| {
        let shards = cx.input(0).as_slice::<ByteString>()?.iter().map(|shard| writable_prefix(cx, shard));
        let mut shards = shards.collect::<Result<Vec<_>>>()?;
        if cx.attr("allow_missing_files")? {
            shards.retain(|shard| !existing_files(shard).is_empty());
        }
        merge(&shards, &writable_prefix(cx, &cx.input(1).item::<ByteString>()?)?, cx.attr("delete_old_dirs")?)?;
        Ok(Outputs::new())
    });
    r.pure("ShardedFilename", shapes::scalar, |cx| {
        sharded(cx, &format!("{:05}", scalar_int(cx.input(1), "the shard")?), cx.input(2))
    });
    r.pure("ShardedFilespec", shapes::scalar, |cx| sharded(cx, "?????", cx.input(1)));
}

fn sharded(cx: &Cpu, shard: &str, count: &Tensor) -> Result<Outputs> {
    let suffix = format!("-{shard}-of-{:05}", scalar_int(count, "the count of shards")?);
    one(Tensor::string([&cx.input(0).item::<ByteString>()?[..], suffix.as_bytes()].concat()))
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn writable_prefix(cx: &Cpu, prefix: &[u8]) -> Result<PathBuf> {
    let prefix = cx.host.writable_path(prefix)?;
    cx.host.writable_path(&[bytes(&prefix), b".index"].concat())?;
    existing_files(&prefix).iter().try_for_each(|file| cx.host.writable_path(bytes(file)).map(drop))?;
    cx.host.step_resources().remove::<Checkpoint>("", &prefix.to_string_lossy());
    Ok(prefix)
}

/// Old savers have a restore op for each variable, so a run opens each checkpoint once.
fn open(cx: &Cpu) -> Result<Arc<Checkpoint>> {
    let prefix = cx.host.readable_path(&cx.input(0).item::<ByteString>()?)?;
    cx.host.step_resources().get_or_create("", &prefix.to_string_lossy(), || {
        let checkpoint = Checkpoint::open_prefix(&prefix)?;
        checkpoint.files().iter().try_for_each(|file| cx.host.readable_path(bytes(file)).map(drop))?;
        Ok(checkpoint)
    })
}

type Key = (String, Option<(Shape, Slice)>);

/// The names and slices of the op's `count` tensors. The first versions of the ops have no slices.
fn keys(cx: &Cpu, count: usize) -> Result<Vec<Key>> {
    let texts = |input: usize| -> Result<Vec<String>> {
        let strings = cx.input(input).as_slice::<ByteString>()?;
        ensure!(strings.len() == count, "input {input} has {} strings for {count} tensors", strings.len());
        Ok(strings.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect())
    };
    let specs = if matches!(cx.node.op(), "Save" | "Restore") { vec![String::new(); count] } else { texts(2)? };
    texts(1)?.into_iter().zip(specs).map(|(name, spec)| Ok((name, Slice::parse_spec(&spec)?))).collect()
}

fn save(cx: &mut Cpu) -> Result<Outputs> {
    let is_v2 = cx.node.op() == "SaveV2";
    let tensors = cx.list(if is_v2 { "tensors" } else { "data" })?;
    let keys = keys(cx, tensors.len())?;
    let prefix = writable_prefix(cx, &cx.input(0).item::<ByteString>()?)?;
    if is_v2 {
        let mut writer = CheckpointWriter::create(&prefix, true)?;
        for ((name, slice), tensor) in keys.iter().zip(tensors) {
            match slice {
                Some((whole, slice)) => writer.add_slice(name, whole, slice, tensor)?,
                None => writer.add(name, tensor)?,
            }
        }
        writer.finish()?;
    } else {
        let entries =
            keys.iter().zip(tensors).map(|((name, slice), tensor)| V1Tensor { name, slice: slice.clone(), tensor });
        write_v1(&prefix, &entries.collect::<Vec<_>>(), true)?;
    }
    Ok(Outputs::new())
}

fn restore(cx: &mut Cpu) -> Result<Outputs> {
    let ports = cx.node.output_ports()?;
    let (keys, checkpoint) = (keys(cx, ports.len())?, open(cx)?);
    let missing = keys.iter().filter(|(name, _)| checkpoint.entry(name).is_none());
    let missing: Vec<_> = missing.map(|(name, slice)| (&name[..], slice.as_ref().map(|(whole, _)| whole))).collect();
    if !missing.is_empty() {
        return Err(checkpoint.missing_keys(&missing));
    }
    let entries = keys.iter().filter_map(|(name, slice)| Some((checkpoint.entry(name)?, slice)));
    let read = entries.zip(ports).map(|((entry, slice), port)| {
        cx.host.interrupt().check()?;
        let (name, dtype, shape) = (entry.name(), entry.dtype(), entry.shape());
        ensure!(dtype == port.dtype, "{name:?} is {dtype} in the checkpoint, but {} in the graph", port.dtype);
        let Some((whole, slice)) = slice else { return checkpoint.read(name) };
        ensure!(whole == shape, "{name:?} has shape {shape} in the checkpoint, but {whole} in the graph");
        checkpoint.read_slice(name, slice)
    });
    read.collect()
}
