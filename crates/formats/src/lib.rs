//! Checkpoints, model files and array files.
//!
//! Every reader treats its file as untrusted: checksums are verified, and a declared size is held against the size of
//! the file before anything is allocated. Every writer goes through [`output`], so its result is whole or absent.

mod archive;
pub mod checkpoint;
mod crc;
mod files;
mod model;
pub mod npy;
pub mod npz;
pub mod output;
pub mod safetensors;
mod sniff;
pub mod tfrecord;

pub use checkpoint::{Checkpoint, CheckpointWriter, Slice};
pub use files::{read_text, resolve_inside};
pub use model::{Asset, ModelFiles, ModelKind};
