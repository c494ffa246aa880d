"""The builtins whose arithmetic on quantised tensors is their own. Importing this package registers them."""

from tfgraph_import.frontends.tflite.integer import operators, recurrent, tables

__all__ = ["operators", "recurrent", "tables"]
