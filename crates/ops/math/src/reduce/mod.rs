//! Ops that combine the elements along some axes.

mod arg;
mod axes;
mod fold;
mod scan;
mod segment;

use tensorferry_ops_api::Registry;

pub(crate) use self::fold::{Number, dispatch_number};

pub(crate) fn register(r: &mut Registry) {
    arg::register(r);
    axes::register(r);
    scan::register(r);
    segment::register(r);
}
