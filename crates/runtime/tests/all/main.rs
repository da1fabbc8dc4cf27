//! The runtime, through its public API.

mod input;
mod session;
