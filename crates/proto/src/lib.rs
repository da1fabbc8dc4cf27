//! TensorFlow's wire messages and their text format.
