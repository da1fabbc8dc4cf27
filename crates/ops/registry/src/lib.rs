//! The registry of all built-in ops.
