//! What the Rust and Python APIs share: executing one op, recording it on tapes, and calling a traced graph.

mod batch;
mod builder;
mod context;
mod rows;
mod tape;
mod traced;
mod value;

pub use batch::{Batch, Row};
pub use context::{Context, Kernel};
pub use tape::{Backward, Tape, record, unrecorded};
pub use traced::{Rule, Traced};
pub use value::{Gradient, Value};
