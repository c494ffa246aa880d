"""Matrix products."""

import math
from typing import Any

from tfgraph_import.errors import ModelError
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import Array, TensorType, same_dim
from tfgraph_import.layers.operands import broadcast_shape, check_kind, common_type
from tfgraph_import.layers.shape import move_axis


class MatMul(Layer):
    """Over the last two axes; the others broadcast."""

    kind = "matmul"

    def infer(self, a: Value, b: Value) -> TensorType:
        check_kind(a, "iufc")
        if min(a.rank, b.rank) < 2:
            raise ModelError(f"cannot multiply {a.type} by {b.type} as matrices")
        same_dim(a.shape[-1], b.shape[-2], f"the inner sizes of {list(a.shape)} and {list(b.shape)}")
        batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
        return TensorType(common_type(a, b).dtype, (*batch, a.shape[-2], b.shape[-1]))

    def compute(self, a: Array, b: Array) -> Any:
        if b.ndim == 2 < a.ndim:
            # One large BLAS call instead of one for each matrix.
            return (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
        return a @ b

    def lower(self, w: Writer, a: Wire, b: Wire) -> Wire:
        if a.shuffled and b.constant is not None:
            return w.op("MatMul", a.shuffled[0], b.constant.take(a.shuffled[1], axis=-2))
        return w.op("MatMul", a, b)


def matmul(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return apply(MatMul(), move_axis(a, -1, -2) if transpose_a else a, move_axis(b, -1, -2) if transpose_b else b)
