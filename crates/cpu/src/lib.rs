//! Vectorised, threaded CPU kernels on plain slices.
