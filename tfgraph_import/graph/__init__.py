"""Dims, tensor types, graphs of layers, and the Builder that makes them."""
