//! Work on checkpoints as a whole: renaming, comparing, and exchange with other formats.
//!
//! Renaming has two steps. [`Rules::plan`] decides every new name from the list of tensors alone, and
//! [`rename`] then streams the values.

mod converted;
mod diff;
mod exchange;
mod like;
mod meta_graph;
mod object_graph;
mod plan;
mod rename;
mod rules;
mod slots;

pub use converted::Converted;
pub use diff::{Change, Diff, Difference, diff};
pub use exchange::{export, import};
pub use like::Wanted;
pub use plan::{Plan, Reason, Step};
pub use rename::{Destination, check_prefix, rename};
pub use rules::{Preset, Rules, Substitution, read_map};
pub(crate) use slots::is_optimizer_state;

/// Told the count of bytes done and the count in all, after each tensor.
pub type Progress<'a> = &'a dyn Fn(u64, u64);
