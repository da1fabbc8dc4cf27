//! Neural-network and image ops.
