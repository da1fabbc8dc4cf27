//! Ops on strings.

pub(crate) mod edit;
mod format;
mod join;
pub(crate) mod number;
mod pattern;
mod split;
mod unicode;

use tensorferry_ops_api::Registry;

pub(crate) fn register(r: &mut Registry) {
    edit::register(r);
    format::register(r);
    join::register(r);
    number::register(r);
    pattern::register(r);
    split::register(r);
    unicode::register(r);
}
