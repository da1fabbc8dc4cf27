//! The `checkpoint` state file, which names the latest checkpoint of a folder.

use std::path::{Path, PathBuf};

use tensorferry_proto::{CheckpointState, text};
use tensorferry_tensor::{Result, error};

use crate::files::{open_regular, read_text};

/// The state file of a folder, whether or not it exists.
pub fn path_in(folder: &Path) -> PathBuf {
    folder.join("checkpoint")
}

/// Reads a state file. Backslashes in its paths become slashes, also those that a Windows user did not double.
pub fn read(path: &Path) -> Result<CheckpointState> {
    open_regular(path)?;
    let content = read_text(path)?;
    let paths = |state: &CheckpointState| state.all_model_checkpoint_paths.concat() + &state.model_checkpoint_path;
    let mut state = match text::parse::<CheckpointState>(&content) {
        // `C:\new\train` parses, to a newline and a tab.
        Ok(state) if !paths(&state).contains(char::is_control) => state,
        first => text::parse(content.replace('\\', "/")).map_err(|cause| {
            error!("{}", first.err().unwrap_or(cause)).context(format!("cannot parse {}", path.display()))
        })?,
    };
    for path in state.all_model_checkpoint_paths.iter_mut().chain([&mut state.model_checkpoint_path]) {
        *path = path.replace('\\', "/");
    }
    Ok(state)
}

/// The text of a state file that makes `name`, in the same folder, the latest, and keeps the other entries of `old`.
pub fn with_latest(old: CheckpointState, name: &str) -> String {
    let mut state = CheckpointState { model_checkpoint_path: name.into(), ..old };
    let is_listed = state.all_model_checkpoint_paths.last().is_some_and(|last| last == name);
    if !is_listed {
        state.all_model_checkpoint_paths.retain(|path| path.rsplit('/').next() != Some(name));
        state.all_model_checkpoint_paths.push(name.into());
        // TensorFlow needs one timestamp for each path, or none.
        state.all_model_checkpoint_timestamps.clear();
    }
    text::print(&state)
}
