"""The largest elements along the last axis."""

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply_all
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import INT64, Array, TensorType, normal_axis
from tfgraph_import.layers.integers import from_order_keys, to_order_keys
from tfgraph_import.layers.operands import check_kind, shape_from
from tfgraph_import.layers.shape import reshape, vector


class TopK(Layer):
    """The k largest values in falling order, and their int64 indices. Of equal values, the first comes first."""

    kind = "top_k"

    def infer(self, x: Value, k: Value) -> list[TensorType]:
        check_kind(x, "iuf")
        (count,) = shape_from(k)
        self._check(count, x.shape[normal_axis(-1, x.rank)])
        shape = (*x.shape[:-1], count)
        return [x.type.with_shape(shape), TensorType(INT64, shape)]

    def compute(self, x: Array, k: Array) -> list[Array]:
        self._check(k.item(), x.shape[-1])
        # Sorting the reversed row and reading it backward puts NaN first, as ONNX Runtime does, with ties in order.
        rising = np.argsort(x[..., ::-1], kind="stable").astype(INT64, copy=False)
        indices = x.shape[-1] - 1 - rising[..., ::-1][..., : k.item()]
        return [np.take_along_axis(x, indices, -1), indices]

    def lower(self, w: Writer, x: Wire, k: Wire) -> list[Wire]:
        if k.constant is not None and k.constant.item() == 0:
            # ONNX wants a constant k to be positive.
            nothing = w.op("Slice", x, [0], [0], [x.rank - 1])
            return [nothing, w.cast(nothing, INT64)]
        keys, indices = w.ops("TopK", [to_order_keys(w, x), k], 2, axis=-1)
        return [from_order_keys(w, keys, x), indices]

    @staticmethod
    def _check(k: Dim, size: Dim) -> None:
        if dims.at_least(-1, k) or dims.at_least(k, size + 1):
            raise ModelError(f"cannot take the {k} largest of {size} elements")


def top_k(x: Value, k: Value | Dim) -> list[Value]:
    """Values and int64 indices."""
    return apply_all(TopK(), x, reshape(vector([k]), [1]))
