//! Input pipelines, strings, tables and codecs.

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(_registry: &mut Registry) {}
