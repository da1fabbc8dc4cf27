//! The files behind an argument, which no output may replace.

use std::path::{Path, PathBuf};

use tensorferry_formats::checkpoint::{meta_graph_path, state};
use tensorferry_formats::{Checkpoint, ModelFiles};

/// The file that `given` names or leads into, as a path into an archive does.
pub fn named_file(given: &Path) -> Option<PathBuf> {
    given.ancestors().find(|path| path.is_file()).map(Path::to_owned)
}

/// A checkpoint's files, its `.meta`, its state file, and the archive that it came from.
pub fn of_checkpoint(checkpoint: &Checkpoint, given: Option<&Path>) -> Vec<PathBuf> {
    let prefix = checkpoint.prefix();
    let mut files = checkpoint.files();
    files.extend([meta_graph_path(prefix), state::path_in(prefix.parent().unwrap_or(Path::new("")))]);
    files.extend(given.and_then(named_file));
    files
}

/// What `--like` reads. Of a `.meta` that is the graph alone, so the checkpoint beside it may be written.
pub fn of_like(given: &Path) -> Vec<PathBuf> {
    if given.extension().is_some_and(|ending| ending == "meta") {
        return Vec::from_iter(named_file(given));
    }
    match Checkpoint::open(given) {
        Ok(checkpoint) => of_checkpoint(&checkpoint, Some(given)),
        Err(_) => ModelFiles::open(given, None).map(|files| files.input_files()).unwrap_or_default(),
    }
}
