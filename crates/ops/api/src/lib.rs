//! What an op is: effects, shape rule, gradient and kernel.
