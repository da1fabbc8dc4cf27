//! What an op is: its effects, shape rule, gradient and kernel. The family crates implement [`Op`].

mod dim;
mod fact;
#[doc(hidden)]
pub mod formula;
mod grad;
mod host;
mod infer;
mod kernel;
mod op;
mod random;
mod registry;
#[doc(hidden)]
pub mod testing;
mod variable;
pub mod variant;

pub use dim::Dim;
pub use fact::Fact;
pub use grad::{Builder, Grad, GradCx, Value};
pub use host::{Callable, Detached, Host, Interrupt, Resources};
pub use infer::{Facts, Infer, ShapeRule, infer_node, shapes};
pub use kernel::{Cpu, Outputs, cannot_run, evaluate, one};
pub use op::{Effects, Op};
pub use random::{Philox, RandomStream, Sampler, set_default_seed};
pub use registry::Registry;
pub use variable::{Reference, Variable};

/// What nearly every file of ops needs.
pub mod prelude {
    pub use smallvec::smallvec;
    pub use tensorferry_graph::{Attr, FuncRef, Node, PartialShape};
    pub use tensorferry_tensor::{
        ByteString, Code, Complex32, Complex64, Context, DType, Element, Error, Opaque, Result, Shape, Storage, Tensor,
        bail, bf16, dispatch, dispatch_storage, ensure, error, f16, filled_vec, normalize_axis, vec_with_capacity,
    };

    pub use crate::{Builder, Cpu, Dim, Effects, Fact, Grad, GradCx, Infer, Op, Outputs, Registry, Value, one, shapes};
}
