//! TensorFlow's wire messages and their text format.
//!
//! Message names, field names and field numbers are TensorFlow's. `bytes` fields are [`Bytes`], so a message decoded
//! from a `Bytes` shares its large constants with that buffer. Maps are ordered, so encoding is deterministic.

#[allow(clippy::all)]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}

pub mod text;

pub use bytes::Bytes;
pub use messages::*;
pub use prost::{DecodeError, Message};
