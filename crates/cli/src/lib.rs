//! Carries TensorFlow 1.x models over to Keras 3, without TensorFlow.
