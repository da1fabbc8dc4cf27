//! Naming files that are not what the user took them for.

use std::path::Path;

use tensorferry_tensor::{Error, error};

use crate::files::head;

/// An error that says what the file is, if it is of a kind that people mistake for a model or a checkpoint.
pub(crate) fn foreign_file(path: &Path) -> Option<Error> {
    let start = head(path);
    let lower = start.trim_ascii_start().to_ascii_lowercase();
    let (what, hint) = if path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        ("empty", "copy or download it again")
    } else if start.starts_with(b"version https://git-lfs") {
        ("a Git LFS pointer, not the file that it stands for", "run `git lfs pull` in its repository")
    } else if lower.starts_with(b"<!doctype html") || lower.starts_with(b"<html") {
        ("a web page", "download the file itself, not the page that shows it")
    } else if start.starts_with(b"\x89HDF") {
        ("an HDF5 file, such as Keras writes", "open it with keras.models.load_model or Model.load_weights")
    } else if start.get(4..8) == Some(b"TFL3") {
        ("a TensorFlow Lite model", "use the graph or SavedModel that it was made from")
    } else if start.starts_with(b"\x93NUMPY") {
        ("a NumPy array", "name a graph, a SavedModel or a checkpoint")
    } else if start.starts_with(b"\xfd7zXZ") || start.starts_with(b"BZh") || start.starts_with(b"7z\xbc") {
        ("an xz, bzip2 or 7z archive", "unpack it first; only tar, gzip and zip open as they are")
    } else if start.get(12..48).is_some_and(|record| record.windows(11).any(|part| part == b"brain.Event")) {
        ("a TensorBoard event file", "name the folder that holds it")
    } else {
        return None;
    };
    Some(error!("{} is {what}", path.display()).hint(hint))
}
