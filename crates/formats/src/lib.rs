//! Checkpoints, model files and array files.
