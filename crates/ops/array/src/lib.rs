//! Ops that move data, dense and sparse.

mod blocks;
mod combine;
mod concat;
mod elements;
mod fill;
mod gather;
mod inputs;
mod pad;
mod repeat;
mod reshape;
mod reverse;
mod scatter;
mod search;
mod shape;
mod slice;
mod split;
mod strided_slice;
mod transpose;
mod view;

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(r: &mut Registry) {
    blocks::register(r);
    concat::register(r);
    fill::register(r);
    gather::register(r);
    pad::register(r);
    repeat::register(r);
    reshape::register(r);
    reverse::register(r);
    scatter::register(r);
    search::register(r);
    shape::register(r);
    slice::register(r);
    split::register(r);
    strided_slice::register(r);
    transpose::register(r);
}
