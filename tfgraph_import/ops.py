"""What a user's converter builds with. Each function adds layers to the graph that is being imported."""

from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.binary import binary, equal, maximum, minimum, select
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.control import cond, for_loop, while_loop
from tfgraph_import.layers.convolution import conv, conv_transpose, depthwise_conv
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import shape_of, static
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.pool import pool
from tfgraph_import.layers.reduce import arg_extreme, cumsum, reduce, softmax
from tfgraph_import.layers.shape import (
    arange,
    broadcast,
    concat,
    expand_dims,
    full,
    reshape,
    split,
    squeeze,
    stack,
    transpose,
)
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, clip, unary
from tfgraph_import.layers.window import window
from tfgraph_import.recipes.einsum import einsum
from tfgraph_import.recipes.scatter import scatter_nd
from tfgraph_import.recipes.slicing import gather_nd

__all__ = [
    "Value", "arange", "arg_extreme", "binary", "broadcast", "cast", "clip", "concat", "cond", "constant", "conv",
    "conv_transpose", "cumsum", "depthwise_conv", "einsum", "equal", "expand_dims", "for_loop", "full", "gather",
    "gather_nd", "matmul", "maximum", "minimum", "pad", "pool", "reduce", "require", "reshape", "scatter_nd", "select",
    "shape_of", "softmax", "split", "squeeze", "stack", "static", "top_k", "transpose", "unary", "while_loop", "window",
]  # fmt: skip
