//! Neural-network and image ops.

mod batch_norm;
mod bias;
mod cache;
mod conv;
mod differentiable;
mod einsum;
#[doc(hidden)]
pub mod fused;
#[doc(hidden)]
pub mod geometry;
mod gradients;
mod image;
mod layout;
mod lookahead;
mod lrn;
mod matmul;
mod numbers;
mod pool;
mod rnn;
mod sequence;
mod sliding;
mod softmax;
mod top_k;

use tensorferry_ops_api::Registry;

/// Adds this family's ops.
pub fn register(registry: &mut Registry) {
    batch_norm::register(registry);
    bias::register(registry);
    conv::register(registry);
    einsum::register(registry);
    image::register(registry);
    layout::register(registry);
    lrn::register(registry);
    matmul::register(registry);
    pool::register(registry);
    rnn::register(registry);
    sequence::register(registry);
    softmax::register(registry);
    top_k::register(registry);
    gradients::register(registry);
}
