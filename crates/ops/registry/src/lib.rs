//! The registry of all built-in ops, and the API that they implement.

use std::sync::{Arc, LazyLock};

pub use tensorferry_ops_api::*;
#[doc(hidden)]
pub use tensorferry_ops_nn::fused;

/// The built-in ops. Clone the registry to add your own.
pub fn builtin() -> Arc<Registry> {
    static BUILTIN: LazyLock<Arc<Registry>> = LazyLock::new(|| {
        let mut registry = Registry::default();
        tensorferry_ops_array::register(&mut registry);
        tensorferry_ops_input::register(&mut registry);
        tensorferry_ops_linalg::register(&mut registry);
        tensorferry_ops_math::register(&mut registry);
        tensorferry_ops_nn::register(&mut registry);
        tensorferry_ops_state::register(&mut registry);
        tensorferry_ops_math::register_quantized(&mut registry);
        Arc::new(registry)
    });
    BUILTIN.clone()
}
