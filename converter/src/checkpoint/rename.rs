//! Carrying out a plan.

use std::io::Write;
use std::path::{Path, PathBuf};

use tensorferry_formats::checkpoint::{OBJECT_GRAPH_KEY, existing_files, meta_graph_path, state};
use tensorferry_formats::output::{OutputFile, StagedFile, ensure_apart};
use tensorferry_formats::{Checkpoint, CheckpointWriter, ModelFiles, ModelKind};
use tensorferry_proto::{Message, text};
use tensorferry_tensor::{Context, Result, ensure, error};

use super::{Plan, Progress, meta_graph, object_graph};

/// Where a renamed checkpoint goes, and what is rewritten with it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Destination {
    /// `None` replaces the checkpoint itself.
    pub prefix: Option<PathBuf>,
    /// Allows replacing another checkpoint at `prefix`.
    pub force: bool,
    /// Also writes the `.meta` file, with its saver and variables renamed.
    pub meta_graph: bool,
    /// Also makes the result the latest checkpoint in its folder's state file.
    pub state_file: bool,
}

/// Writes the checkpoint that `plan` describes, in the V2 format, and returns warnings for the user.
///
/// Everything is on the disk before anything is replaced, so a failure leaves all files as they were.
pub fn rename(checkpoint: &Checkpoint, plan: &Plan, to: &Destination, progress: Progress) -> Result<Vec<String>> {
    plan.check()?;
    let (prefix, force) = match &to.prefix {
        Some(prefix) => (check_new_prefix(prefix, checkpoint)?, to.force),
        None => {
            ensure!(!checkpoint.is_from_archive(), "a checkpoint inside an archive cannot be changed in place");
            (checkpoint.prefix(), true)
        }
    };
    let mut warnings = Vec::new();
    let mut writer = CheckpointWriter::create(prefix, force)?;
    let mut companions = Vec::new();
    if to.meta_graph {
        ensure!(!plan.object_based, "an object-based checkpoint has no .meta file");
        let content = rewritten_meta_graph(checkpoint, plan, &mut warnings)?;
        companions.push(stage(&meta_graph_path(prefix), &content, force)?);
    } else if plan.steps.iter().any(|step| step.new.as_ref() != Some(&step.old)) {
        warnings.extend(stale_graph(prefix, to.prefix.is_none()));
    }
    if to.state_file {
        let path = state::path_in(prefix.parent().unwrap_or(Path::new("")));
        ensure!(path != prefix, "a checkpoint named {} leaves no room for the state file", prefix.display());
        let old = if path.exists() { state::read(&path)? } else { Default::default() };
        let name = prefix.file_name().unwrap_or_default().to_string_lossy();
        companions.push(stage(&path, state::with_latest(old, &name).as_bytes(), true)?);
    }
    copy_tensors(checkpoint, plan, &mut writer, progress)?;
    writer.finish()?;
    companions.into_iter().try_for_each(StagedFile::publish)?;
    Ok(warnings)
}

fn copy_tensors(checkpoint: &Checkpoint, plan: &Plan, writer: &mut CheckpointWriter, progress: Progress) -> Result<()> {
    let size = |old: &str| checkpoint.entry(old).map_or(0, |entry| entry.size_in_bytes());
    let mut kept: Vec<(&str, &str)> =
        plan.steps.iter().filter_map(|step| Some((step.new.as_deref()?, &*step.old))).collect();
    let old_graph = kept.iter().position(|&names| names == (OBJECT_GRAPH_KEY, OBJECT_GRAPH_KEY));
    if plan.object_based {
        kept.retain(|(new, _)| *new != OBJECT_GRAPH_KEY);
        object_graph::write_new(writer, &kept)?;
    } else if let Some(at) = old_graph
        && let Some(graph) = object_graph::with_new_keys(checkpoint, plan)?
    {
        writer.add(OBJECT_GRAPH_KEY, &graph)?;
        kept.remove(at);
    }
    let (mut done, total) = (0u64, kept.iter().fold(0u64, |sum, (_, old)| sum.saturating_add(size(old))));
    for (new, old) in kept {
        writer.copy(checkpoint, old, new)?;
        done = done.saturating_add(size(old));
        progress(done, total);
    }
    Ok(())
}

/// Fails if `prefix` is a folder, for which users often take it.
pub fn check_prefix(prefix: &Path) -> Result<()> {
    let text = prefix.to_string_lossy();
    if prefix.is_dir() || text.is_empty() || text.ends_with(std::path::is_separator) {
        let example = prefix.join("model.ckpt");
        return Err(error!("{text:?} is a folder, not a prefix")
            .hint(format!("name the files too, as in {}", example.display())));
    }
    Ok(())
}

pub(super) fn check_new_prefix<'a>(prefix: &'a Path, input: &Checkpoint) -> Result<&'a Path> {
    check_prefix(prefix)?;
    let mut inputs = input.files();
    inputs.push(meta_graph_path(input.prefix()));
    for output in existing_files(prefix) {
        ensure_apart(&output, &inputs).map_err(|error| error.hint("or pass --in-place instead of NEW_PREFIX"))?;
    }
    Ok(prefix)
}

fn stale_graph(prefix: &Path, in_place: bool) -> Option<String> {
    let meta_graph = meta_graph_path(prefix);
    if meta_graph.exists() {
        let remedy = match in_place {
            true => "`ckpt rename --like` with that file pairs the tensors with them again",
            false => "to rewrite it too, repeat the command with --meta --force",
        };
        return Some(format!("{} still has the old names; {remedy}", meta_graph.display()));
    }
    let saved_model = prefix.parent()?.parent()?.join("saved_model.pb");
    (prefix.ends_with("variables/variables") && saved_model.exists())
        .then(|| format!("{} still has the old names", saved_model.display()))
}

fn rewritten_meta_graph(checkpoint: &Checkpoint, plan: &Plan, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
    let path = meta_graph_path(checkpoint.prefix());
    ensure!(path.is_file(), NotFound, "there is no {} to rewrite", path.display());
    let mut files = ModelFiles::open(&path, None)?;
    ensure!(files.kind == ModelKind::MetaGraph, "{} is a {}, not a MetaGraphDef", path.display(), files.kind);
    meta_graph::rewrite(&mut files.meta_graph, plan, warnings)
        .context(|| format!("cannot rewrite {}", path.display()))?;
    Ok(if files.is_text { text::print(&files.meta_graph).into_bytes() } else { files.meta_graph.encode_to_vec() })
}

fn stage(path: &Path, content: &[u8], force: bool) -> Result<StagedFile> {
    let mut file = OutputFile::create(path, force)?;
    file.write_all(content)?;
    file.stage()
}
