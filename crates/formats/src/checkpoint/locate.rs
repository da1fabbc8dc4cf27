//! From what a user named to a checkpoint's prefix, and from a prefix to its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tensorferry_tensor::{Error, Result, ensure, error};

use super::{state, table};
use crate::files::{folder_of, join_plain, name_of, names_in, resolve_inside, with_suffix};
use crate::sniff::foreign_file;

pub(super) fn index_path(prefix: &Path) -> PathBuf {
    with_suffix(prefix, ".index")
}

pub(super) fn data_path(prefix: &Path, shard: usize, count: usize) -> PathBuf {
    with_suffix(prefix, &format!(".data-{shard:05}-of-{count:05}"))
}

/// Where a saver puts the graph that goes with the checkpoint at `prefix`.
pub fn meta_graph_path(prefix: &Path) -> PathBuf {
    with_suffix(prefix, ".meta")
}

/// Splits `stem-00001-of-00003` to the stem and the count. The shard's number may be `?????`.
fn split_shard(name: &str) -> Option<(&str, usize)> {
    let (rest, count) = name.rsplit_once("-of-")?;
    let (stem, shard) = rest.rsplit_once('-')?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|c| c.is_ascii_digit());
    (is_number(count) && (is_number(shard) || shard == "?????")).then_some((stem, count.parse().ok()?))
}

/// The prefix that a file of this name belongs to. A name with no known ending is its own prefix.
fn strip_ending(name: &str) -> &str {
    match split_shard(name) {
        Some((stem, _)) => stem.strip_suffix(".data").unwrap_or(stem),
        None => name.strip_suffix(".index").or(name.strip_suffix(".meta")).unwrap_or(name),
    }
}

/// TensorFlow names sharded V1 checkpoints by a pattern.
pub(super) fn without_pattern(prefix: &Path) -> PathBuf {
    let name = name_of(prefix);
    let stem = split_shard(&name).filter(|_| name.contains("-?????-")).map(|(stem, _)| stem);
    stem.or(name.strip_suffix("-?????-of-?????"))
        .or(name.strip_suffix("-*"))
        .map_or(prefix.into(), |stem| prefix.with_file_name(stem))
}

/// The files of either format that exist for a prefix, without its `.meta`.
pub fn existing_files(prefix: &Path) -> Vec<PathBuf> {
    let name = name_of(prefix);
    let shards = std::fs::read_dir(folder_of(prefix)).into_iter().flatten().flatten();
    let shards = shards.filter_map(|file| file.file_name().into_string().ok());
    let shards = shards.filter(|file| split_shard(file).is_some() && strip_ending(file) == name);
    let mut files: Vec<PathBuf> = shards.map(|file| prefix.with_file_name(file)).collect();
    // `train-00000-of-00004` may well be TFRecords beside a checkpoint named `train`.
    files.retain(|file| name_of(file)[name.len()..].starts_with(".data") || table::is_table(file));
    files.sort();
    files.extend(Some(index_path(prefix)).filter(|index| index.exists()));
    files.extend(table::is_table(prefix).then(|| prefix.into()));
    files
}

pub(crate) fn exists(prefix: &Path) -> bool {
    index_path(prefix).exists() || existing_files(prefix).iter().any(|file| table::is_table(file))
}

pub(super) fn v1_shards(prefix: &Path) -> Result<Vec<PathBuf>> {
    if prefix.is_file() {
        return Ok(vec![prefix.into()]);
    }
    let name = name_of(prefix);
    let names = names_in(folder_of(prefix));
    let counts: BTreeSet<usize> = names
        .iter()
        .filter_map(|file| split_shard(file))
        .filter(|(stem, _)| *stem == name)
        .map(|(_, count)| count)
        .collect();
    ensure!(counts.len() <= 1, "the shards of {} come from different saves: remove the old ones", prefix.display());
    let count = counts.into_iter().find(|&count| count > 0).ok_or_else(|| not_found(prefix))?;
    Ok((0..count).map(|shard| with_suffix(prefix, &format!("-{shard:05}-of-{count:05}"))).collect())
}

fn not_found(prefix: &Path) -> Error {
    if let Some(data) = existing_files(prefix).first() {
        return error!(NotFound, "{} is missing", index_path(prefix).display())
            .hint(format!("get it from where {} came from: only the index has the names and shapes", name_of(data)));
    }
    let error = error!(NotFound, "there is no checkpoint at {}", prefix.display());
    match &prefixes_in(folder_of(prefix))[..] {
        [] => error.hint("name a prefix such as model.ckpt-1000, one of its files, or its folder"),
        others => error.hint(format!("its folder has {}", listed(others))),
    }
}

pub(crate) fn listed(names: &[String]) -> String {
    match names.split_at_checked(10) {
        Some((first, more)) if !more.is_empty() => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

/// The prefix for any spelling of a checkpoint.
pub(crate) fn prefix_of(path: &Path, notes: &mut Vec<String>) -> Result<PathBuf> {
    // A folder and a prefix may share a name; a trailing slash then picks the folder.
    if index_path(path).is_file() && !index_path(path).ends_with(".index") {
        return Ok(path.into());
    }
    if path.is_dir() {
        let missing = || {
            error!(NotFound, "there is no checkpoint in {}", path.display())
                .hint("name the folder with the .index or .ckpt files")
        };
        return latest_in(path, notes)?.map_or_else(|| in_subfolder(path, notes)?.ok_or_else(missing), Ok);
    }
    let (plain, name) = (without_pattern(path), name_of(path));
    let mut candidates = vec![path.with_file_name(strip_ending(&name)), plain];
    // What the shell completes `model.ckpt` to.
    candidates.extend(name.strip_suffix('.').map(|stem| path.with_file_name(stem)));
    if let Some(prefix) = candidates.iter().find(|prefix| exists(prefix)) {
        return Ok(prefix.clone());
    }
    if !path.is_file() || strip_ending(&name) != name {
        return Err(foreign_file(path).unwrap_or_else(|| not_found(&candidates[0])));
    }
    let is_state = name == "checkpoint"
        || (path.metadata()?.len() < 1 << 20
            && state::read(path).is_ok_and(|state| !state.model_checkpoint_path.is_empty()));
    if is_state {
        return latest_by_state(path, notes)?.ok_or_else(|| not_found(path));
    }
    Err(foreign_file(path).unwrap_or_else(|| {
        error!("{} is not a checkpoint, or is cut short", path.display())
            .hint("name a prefix such as model.ckpt-1000, one of its files, or its folder")
    }))
}

/// A SavedModel keeps its checkpoint in `variables`, and may itself be in a version's folder.
fn in_subfolder(folder: &Path, notes: &mut Vec<String>) -> Result<Option<PathBuf>> {
    let inner = crate::model::innermost_folder(folder, notes);
    let variables = inner.join("variables").join("variables");
    if exists(&variables) {
        return Ok(Some(variables));
    }
    if inner == folder { Ok(None) } else { latest_in(&inner, notes) }
}

/// The checkpoint that a folder stands for, if it has any.
pub(crate) fn latest_in(folder: &Path, notes: &mut Vec<String>) -> Result<Option<PathBuf>> {
    latest_by_state(&state::path_in(folder), notes)
}

fn latest_by_state(state_file: &Path, notes: &mut Vec<String>) -> Result<Option<PathBuf>> {
    let (folder, file) = (folder_of(state_file), state_file.display());
    let mut fault = None;
    if state_file.is_file() && !table::is_table(state_file) {
        match state::read(state_file).map(|state| state.model_checkpoint_path) {
            Ok(named) => match follow(folder, &named) {
                Some((prefix, exact)) => {
                    if !exact {
                        notes.push(format!(
                            "{file} names {named:?}, which is not in its folder; using {}",
                            prefix.display()
                        ));
                    }
                    return Ok(Some(prefix));
                }
                None => fault = Some(format!("{file} names {named:?}, which is not in its folder")),
            },
            Err(error) => fault = Some(format!("{file} is unreadable ({})", error.root_cause())),
        }
    }

    let names = prefixes_in(folder);
    let Some(latest) = latest_of(&names) else {
        let hint = "name the checkpoint's prefix yourself";
        return match (fault, names.is_empty()) {
            (None, true) => Ok(None),
            (Some(fault), true) => Err(error!(NotFound, "{fault}").hint(format!("if it is somewhere else, {hint}"))),
            (fault, false) => {
                let several = format!("{} holds several checkpoints: {}", folder.display(), listed(&names));
                Err(fault.map_or(error!("{several}"), |fault| error!("{fault}").context(several.clone())).hint(hint))
            }
        };
    };
    let prefix = folder.join(latest);
    match fault {
        Some(fault) => notes.push(format!("{fault}; using {}", prefix.display())),
        None if names.len() > 1 => {
            notes.push(format!("using {}, the highest step of {}", prefix.display(), names.len()))
        }
        None => {}
    }
    Ok(Some(prefix))
}

/// The checkpoint in `folder` that a state file means, and whether its path was right. A state file is part of the
/// model, so a path that leaves the folder is not followed.
fn follow(folder: &Path, named: &str) -> Option<(PathBuf, bool)> {
    let real = [folder.canonicalize().ok()?, std::path::absolute(folder).ok()?];
    let relative = real.iter().find_map(|real| Path::new(named).strip_prefix(real).ok()?.to_str()).unwrap_or(named);
    let found = |path: PathBuf| (path != folder).then(|| without_pattern(&path)).filter(|prefix| exists(prefix));
    let inside = |relative: &str| {
        let (inner, name) = relative.rsplit_once('/').filter(|(inner, _)| !inner.is_empty()).unwrap_or((".", relative));
        found(join_plain(&resolve_inside(folder, inner).ok()?, name)?)
    };
    inside(relative).map(|prefix| (prefix, true)).or_else(|| Some((inside(named.rsplit('/').next()?)?, false)))
}

fn prefixes_in(folder: &Path) -> Vec<String> {
    let is_checkpoint =
        |name: &String| name.ends_with(".index") || (!name.contains(".data-") && table::is_table(&folder.join(name)));
    let names: BTreeSet<String> =
        names_in(folder).into_iter().filter(is_checkpoint).map(|name| strip_ending(&name).into()).collect();
    names.into_iter().collect()
}

/// The only name, or the highest step if all are steps of one run.
pub(crate) fn latest_of(names: &[String]) -> Option<&String> {
    fn step(name: &str) -> Option<(&str, u64)> {
        name.rsplit_once('-').and_then(|(run, step)| Some((run, step.parse().ok()?)))
    }
    if let [only] = names {
        return Some(only);
    }
    let run = step(names.first()?)?.0;
    let one_run = names.iter().all(|name| step(name).is_some_and(|step| step.0 == run));
    names.iter().max_by_key(|name| step(name)).filter(|_| one_run)
}
