//! Element types, shapes, tensors and the error type of tensorferry.
