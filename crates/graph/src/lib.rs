//! The graph IR, with TensorFlow's op names and attributes.
