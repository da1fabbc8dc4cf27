//! The trait that every op implements.

use std::ops::BitOr;

use tensorferry_tensor::{Result, error};

use crate::{Builder, Cpu, Grad, GradCx, Infer, Outputs};

/// What running an op does besides computing its outputs. The planner's passes consult nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// Its outputs depend on state: a variable, a table, a file.
    pub reads: bool,
    /// It changes state, its own included, or the outside world.
    pub writes: bool,
    /// It draws from a random stream of its own.
    pub random: bool,
    /// It may wait for another op, as a dequeue does.
    pub blocks: bool,
}

impl Effects {
    pub const PURE: Self = Self { reads: false, writes: false, random: false, blocks: false };
    pub const READS: Self = Self { reads: true, ..Self::PURE };
    pub const WRITES: Self = Self { writes: true, ..Self::READS };
    pub const RANDOM: Self = Self { random: true, ..Self::PURE };
    pub const BLOCKS: Self = Self { blocks: true, ..Self::WRITES };

    pub fn is_pure(self) -> bool {
        self == Self::PURE
    }
}

impl BitOr for Effects {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self {
            reads: self.reads || other.reads,
            writes: self.writes || other.writes,
            random: self.random || other.random,
            blocks: self.blocks || other.blocks,
        }
    }
}

/// An op with its attributes read. A session makes one for each node and keeps it across plans, so state that
/// belongs to a node, such as a random stream or a queue, lives in the op behind a lock.
pub trait Op: Send + Sync {
    /// Its own effects. The planner adds those of the functions that its attributes name.
    fn effects(&self) -> Effects {
        Effects::PURE
    }

    /// Whether it has no inputs and always gives the same handle, so that a plan may ask for that once.
    #[doc(hidden)]
    fn gives_fixed_handle(&self) -> bool {
        false
    }

    /// Says what is known of the outputs before running. They start with their dtype and an unknown shape.
    /// A rule never claims what may be false, and need not validate: the kernel does.
    fn infer(&self, _cx: &mut Infer) -> Result<()> {
        Ok(())
    }

    /// The gradient of each input, given those of the outputs.
    fn grad(&self, _b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Err(error!(Unimplemented, "the gradient of {} is unsupported", cx.node.op()))
    }

    /// Computes the outputs. The inputs have the count and dtypes of the signature, and any shapes.
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs>;
}
