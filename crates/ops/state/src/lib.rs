//! Sources, variables, control flow, containers and checkpoint ops.

mod arithmetic;
mod debug;
mod flow;
mod source;
mod variable;

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(registry: &mut Registry) {
    debug::register(registry);
    flow::register(registry);
    source::register(registry);
    variable::register(registry);
}
