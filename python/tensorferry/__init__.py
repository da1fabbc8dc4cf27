"""Carries TensorFlow 1.x models over to Keras 3, without TensorFlow."""

from tensorferry import _native
from tensorferry._convert import Conversion, ConversionError, convert

__all__ = ["Conversion", "ConversionError", "convert"]
__version__: str = _native.VERSION
