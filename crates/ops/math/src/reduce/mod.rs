//! Ops that combine the elements along some axes.

mod arg;
mod axes;
mod fold;
mod scan;

use tensorferry_ops_api::Registry;

pub(crate) use self::fold::Number;

pub(crate) fn register(r: &mut Registry) {
    arg::register(r);
    axes::register(r);
    scan::register(r);
}
