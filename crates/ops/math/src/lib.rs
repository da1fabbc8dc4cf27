//! Element-wise, reducing, linear-algebra and random ops.

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(_registry: &mut Registry) {}
