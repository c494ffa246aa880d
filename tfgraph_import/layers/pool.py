"""Pooling over the middle axes of a channels-last tensor. Padding never counts."""

from typing import Any

import numpy as np

from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer, channels_first
from tfgraph_import.graph.types import Array, TensorType
from tfgraph_import.layers.operands import check_kind
from tfgraph_import.layers.reduce import lowest
from tfgraph_import.layers.window import Window


class Pool(Layer):
    """`op` is "max" or "mean"."""

    kind = "pool"
    op: str
    window: Window

    def infer(self, x: Value) -> TensorType:
        check_kind(x, "iuf" if self.op == "max" else "f")
        spatial = self.window.output(x.shape[1:-1])
        return x.type.with_shape((x.shape[0], *spatial, x.shape[-1]))

    def compute(self, x: Array) -> Any:
        if self.op == "max":
            return self.combined(np.maximum, x, lowest(x.dtype))
        return self.combined(np.add, x) / self.combined(np.add, np.ones((1, *x.shape[1:-1], 1), x.dtype))

    def combined(self, combine: np.ufunc, x: Array, fill: Any = 0) -> Array:
        patches: Any = self.window.patches(x, fill)
        result = np.full((*patches.shape[: x.ndim - 1], x.shape[-1]), fill, x.dtype)
        for tap in self.window.taps():
            combine(result, patches[..., *tap, :], out=result)
        return result

    def lower(self, w: Writer, x: Wire) -> Wire:
        layout = channels_first(x.rank)
        held, attributes = self.window.lower(w, x, lowest(x.dtype) if self.op == "max" else 0)
        result = w.op("MaxPool" if self.op == "max" else "AveragePool", held, **attributes)
        if self.op == "mean" and not attributes.keys() & {"pads", "auto_pad"}:
            # The padding is part of the input here, so take its share out again.
            shape = (1, *x.shape[1:-1], 1)
            ones = w.op("Expand", w.constant(1, x.dtype), shape)
            mask, _ = self.window.lower(w, Wire(w, ones.slot, x.dtype, TensorType(x.dtype, shape)))
            result = result / w.op("AveragePool", mask, **attributes)
        return result.laid_out(layout)


def pool(op: str, x: Value, window: Window) -> Value:
    return apply(Pool(op, window), x)
