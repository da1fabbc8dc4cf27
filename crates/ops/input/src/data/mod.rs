//! `tf.data`. A dataset is a recipe in a variant tensor, and an iterator pulls elements through it on the thread
//! that asks for them. The parallel and prefetching datasets therefore give the order of the plain ones.

mod batch;
mod combine;
mod consume;
mod dataset;
mod files;
mod group;
mod iterator;
mod map;
mod select;
mod shuffle;
mod source;

use tensorferry_ops_api::Registry;

pub(crate) fn register(r: &mut Registry) {
    batch::register(r);
    combine::register(r);
    consume::register(r);
    files::register(r);
    group::register(r);
    iterator::register(r);
    map::register(r);
    select::register(r);
    shuffle::register(r);
    source::register(r);
}
