//! Checkpoints to and from npz and safetensors.

use std::io::Read;
use std::path::Path;

use tensorferry_formats::checkpoint::{Entry, OBJECT_GRAPH_KEY};
use tensorferry_formats::npz::{NpzReader, NpzWriter};
use tensorferry_formats::output::ensure_apart;
use tensorferry_formats::safetensors::{self, Item};
use tensorferry_formats::{Checkpoint, CheckpointWriter};
use tensorferry_tensor::{ByteString, Context, DType, Result, error};

use super::Progress;
use super::plan::listed;
use super::rename::check_prefix;

/// Writes `entries` of a checkpoint to an `.npz` or a `.safetensors` file, as the ending of `path` says, and returns
/// warnings about what that format cannot keep.
pub fn export(
    checkpoint: &Checkpoint,
    entries: &[&Entry],
    path: &Path,
    force: bool,
    progress: Progress,
) -> Result<Vec<String>> {
    ensure_apart(path, &checkpoint.files())?;
    let (mut done, total) = (0u64, entries.iter().fold(0u64, |sum, entry| sum.saturating_add(entry.size_in_bytes())));
    let mut advance = |name: &str| {
        progress(done, total);
        done = done.saturating_add(checkpoint.entry(name).map_or(0, Entry::size_in_bytes));
    };
    match path.extension().map(|ending| ending.to_ascii_lowercase()) {
        Some(ending) if ending == "npz" => export_npz(checkpoint, entries, path, force, &mut advance),
        Some(ending) if ending == "safetensors" => export_safetensors(checkpoint, entries, path, force, &mut advance),
        _ => Err(error!("cannot tell the format of {}", path.display()).hint("end the name in .npz or .safetensors")),
    }
}

fn names_where<'a>(entries: &[&'a Entry], test: impl Fn(&Entry) -> bool) -> Vec<&'a str> {
    entries.iter().filter(|entry| test(entry)).map(|entry| entry.name()).collect()
}

fn refuse(format: &str, names: &[&str]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    Err(error!(Unimplemented, "{format} has no type for {}", listed(names)).hint("leave them out with --drop REGEX"))
}

fn export_npz(
    checkpoint: &Checkpoint,
    entries: &[&Entry],
    path: &Path,
    force: bool,
    advance: &mut dyn FnMut(&str),
) -> Result<Vec<String>> {
    refuse("npz", &names_where(entries, |entry| entry.dtype().is_opaque()))?;
    let (mut writer, mut padded) = (NpzWriter::create(path, force)?, Vec::new());
    for entry in entries {
        let name = entry.name();
        advance(name);
        if entry.dtype() != DType::String {
            writer.add_stream(name, entry.dtype(), entry.shape(), &mut checkpoint.stream(name)?)?;
            continue;
        }
        let strings = checkpoint.read(name)?;
        if name != OBJECT_GRAPH_KEY && strings.as_slice::<ByteString>()?.iter().any(|string| string.ends_with(b"\0")) {
            padded.push(name);
        }
        writer.add(name, &strings)?;
    }
    writer.finish()?;
    let widened = names_where(entries, |entry| entry.dtype() == DType::BF16);
    let warnings = [
        ("NumPy has no bfloat16, so these are written as float32", widened),
        ("NumPy takes the zero bytes at the end of a string for padding, in", padded),
    ];
    Ok(warnings
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(text, names)| format!("{text}: {}", listed(names)))
        .collect())
}

fn export_safetensors(
    checkpoint: &Checkpoint,
    entries: &[&Entry],
    path: &Path,
    force: bool,
    advance: &mut dyn FnMut(&str),
) -> Result<Vec<String>> {
    let is_bookkeeping =
        |entry: &Entry| entry.name() == OBJECT_GRAPH_KEY || entry.name().ends_with("/.ATTRIBUTES/OBJECT_CONFIG_JSON");
    refuse(
        "safetensors",
        &names_where(entries, |entry| !safetensors::can_hold(entry.dtype()) && !is_bookkeeping(entry)),
    )?;
    let item = |entry: &&Entry| Item { name: entry.name().into(), dtype: entry.dtype(), shape: entry.shape().clone() };
    let items = entries.iter().filter(|entry| !is_bookkeeping(entry)).map(item).collect();
    safetensors::write(path, items, force, &mut |item| {
        advance(&item.name);
        checkpoint.stream(&item.name)
    })?;
    let skipped = names_where(entries, is_bookkeeping);
    Ok((!skipped.is_empty())
        .then(|| format!("safetensors has no strings, so these are left out: {}", listed(&skipped)))
        .into_iter()
        .collect())
}

/// Writes the arrays of an npz or safetensors file as a V2 checkpoint, and returns how many there are.
pub fn import(path: &Path, prefix: &Path, force: bool, progress: Progress) -> Result<usize> {
    check_prefix(prefix)?;
    let mut start = Vec::new();
    let total = std::fs::File::open(path)
        .and_then(|file| (&file).take(4).read_to_end(&mut start).and_then(|_| Ok(file.metadata()?.len())))
        .context(|| format!("cannot read {}", path.display()))?;
    let mut writer = CheckpointWriter::create(prefix, force)?;
    let (mut count, mut done) = (0, 0u64);
    let mut advance = |dtype: DType, elements: usize| {
        count += 1;
        done = done.saturating_add(elements as u64 * dtype.size().unwrap_or(1) as u64);
        progress(done, total.max(done));
    };
    if start == b"PK\x03\x04" || path.extension().is_some_and(|ending| ending == "npz") {
        NpzReader::open(path)?.for_each(&mut |mut array| {
            let (name, dtype, shape) = (array.name().to_owned(), array.dtype(), array.shape().clone());
            match array.bytes() {
                Some(bytes) => writer.add_stream(&name, dtype, &shape, bytes)?,
                None if name == OBJECT_GRAPH_KEY => writer.add(&name, &array.into_padded_string()?)?,
                None => writer.add(&name, &array.into_tensor()?)?,
            }
            advance(dtype, shape.elements());
            Ok(())
        })?;
    } else {
        safetensors::for_each(path, &mut |item, bytes| {
            writer.add_stream(&item.name, item.dtype, &item.shape, bytes)?;
            advance(item.dtype, item.shape.elements());
            Ok(())
        })?;
    }
    writer.finish()?;
    Ok(count)
}
