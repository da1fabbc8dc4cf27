"""Carries TensorFlow 1.x models over to Keras 3, without TensorFlow."""

from tensorferry import _native

__version__: str = _native.VERSION
