//! The formats, against files that TensorFlow 1.15 wrote and against their own output.

mod arrays;
mod checkpoints;
mod locating;
mod models;
mod outputs;
mod round_trips;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tensorferry_formats::CheckpointWriter;
use tensorferry_tensor::{Result, Tensor};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/checkpoints").join(name)
}

/// A fixture's files in a folder that a test may change.
fn copy_of(name: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A checkpoint whose one tensor, `step`, tells it from others.
fn save_step(prefix: &Path, step: i64) {
    let mut writer = CheckpointWriter::create(prefix, true).unwrap();
    writer.add("step", &Tensor::scalar(step)).unwrap();
    writer.finish().unwrap();
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "{expected:?} is not in: {message}");
}
