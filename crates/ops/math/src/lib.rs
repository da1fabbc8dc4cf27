//! Element-wise, reducing, linear-algebra and random ops.

mod cast;
mod elementwise;
mod formula;
mod reduce;
mod sequence;
mod validate;

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(registry: &mut Registry) {
    cast::register(registry);
    elementwise::register(registry);
    reduce::register(registry);
    sequence::register(registry);
}
