"""The layers, one file to a family, each with the functions that add it to the current Builder."""

# These two give Value its operators.
from tfgraph_import.layers import binary, slicing

__all__ = ["binary", "slicing"]
