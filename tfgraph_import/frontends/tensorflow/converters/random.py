"""Random numbers."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import DType
from tfgraph_import.layers.random import random_uniform


@converter("RandomUniform", ignore=["seed", "seed2"])
def uniform(shape: Value, *, dtype: DType) -> Value:
    return random_uniform(shape, dtype)
