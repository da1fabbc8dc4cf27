//! Ops that move data, dense and sparse.
