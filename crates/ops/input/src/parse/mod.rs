//! From serialized records to tensors.

pub(crate) mod csv;
pub(crate) mod example;
pub(crate) mod features;
mod json;
mod raw;
mod sequence;

use tensorferry_ops_api::Registry;

pub(crate) fn register(r: &mut Registry) {
    csv::register(r);
    example::register(r);
    json::register(r);
    raw::register(r);
    sequence::register(r);
}
