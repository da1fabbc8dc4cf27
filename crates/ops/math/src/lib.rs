//! Element-wise, reducing, linear-algebra and random ops.

mod bins;
mod cast;
mod elementwise;
mod formula;
mod optimizer;
mod random;
mod reduce;
mod sequence;
mod special;
mod validate;

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(registry: &mut Registry) {
    bins::register(registry);
    cast::register(registry);
    elementwise::register(registry);
    optimizer::register(registry);
    random::register(registry);
    reduce::register(registry);
    sequence::register(registry);
}
