//! Variables, optimizers, control flow and containers.

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(_registry: &mut Registry) {}
