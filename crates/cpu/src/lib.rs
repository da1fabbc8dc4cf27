//! Vectorised, threaded CPU kernels on plain slices.
#![allow(unsafe_code)]

mod pool;

pub use pool::Pool;
