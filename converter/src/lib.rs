//! Converts 1.x models to Keras 3, and renames checkpoints.

pub mod checkpoint;
pub mod overview;
pub mod repack;
