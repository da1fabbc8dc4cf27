//! Input pipelines, strings, tables and codecs, through a session.

mod edges;
mod files;
mod recorded;
mod threads;

use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/input").join(name)
}
