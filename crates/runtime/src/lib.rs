//! The planner and executor.
