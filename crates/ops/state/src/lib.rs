//! Variables, optimizers, control flow and containers.
