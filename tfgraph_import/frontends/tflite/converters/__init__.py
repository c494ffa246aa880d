"""One module for each family of builtins. Importing this package registers them all."""

from tfgraph_import.frontends.tflite.converters import control, detection, math, nn, recurrent, shapes

__all__ = ["control", "detection", "math", "nn", "recurrent", "shapes"]
