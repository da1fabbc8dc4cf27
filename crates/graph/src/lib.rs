//! The graph IR. It uses TensorFlow's op names and attributes, so a loaded graph can be written back.

mod attr;
mod control;
mod function;
mod graph;
mod node;
mod op_def;
mod pattern;
mod tensor_proto;
mod wire;

pub use attr::{Attr, Attrs, Constant, FromAttr, FuncRef, PartialShape};
pub use control::{Carried, Choice, ControlFlow, WhileLoop};
pub use function::{Function, Library};
pub use graph::{Graph, nearest_names, split_tensor_name};
pub use node::{Node, NodeId, Output, Port};
pub use op_def::{ArgDef, ArgType, AttrDef, OpDef, op_def, op_names};
pub use pattern::{Dataflow, Match, Pattern};
pub use tensor_proto::{tensor_from_proto, tensor_to_proto};
