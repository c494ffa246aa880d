"""Reductions, and functions along one axis."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import BOOL, INT32, INT64, Array, DType, Ints, TensorType, normal_axis
from tfgraph_import.layers.operands import check_kind
from tfgraph_import.layers.shape import squeeze


def lowest(dtype: DType) -> Any:
    return False if dtype == BOOL else np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: DType) -> Any:
    return True if dtype == BOOL else np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


def _sum(x: Array, axes: Ints) -> Any:
    # NumPy adds pairwise only along the last axis; elsewhere float32 error would grow with the length.
    wide = np.float64 if x.dtype == np.float32 and axes != (x.ndim - 1,) else x.dtype
    return x.sum(axes, wide, keepdims=True).astype(x.dtype)


class Reduction(NamedTuple):
    kinds: str
    compute: Callable[[Array, Ints], Any]
    onnx: str


REDUCTIONS = {
    "sum": Reduction("iufc", _sum, "ReduceSum"),
    "prod": Reduction("iufc", lambda x, axes: x.prod(axes, x.dtype, keepdims=True), "ReduceProd"),
    "mean": Reduction("fc", lambda x, axes: _sum(x, axes) / dims.product([x.shape[a] for a in axes]), "ReduceMean"),
    "max": Reduction("biuf", lambda x, axes: x.max(axes, keepdims=True, initial=lowest(x.dtype)), "ReduceMax"),
    "min": Reduction("biuf", lambda x, axes: x.min(axes, keepdims=True, initial=highest(x.dtype)), "ReduceMin"),
}


class Reduce(Layer):
    """The reduced axes stay, with size 1. On bools, "max" is any and "min" is all."""

    kind = "reduce"
    op: str
    axes: Ints

    def infer(self, x: Value) -> TensorType:
        check_kind(x, REDUCTIONS[self.op].kinds)
        return TensorType(x.dtype, tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape)))

    def compute(self, x: Array) -> Any:
        return REDUCTIONS[self.op].compute(x, self.axes)

    def compute_sizes(self, *arrays: Array) -> Any:
        if self.op not in ("sum", "prod"):
            raise dims.Undecided
        return self.compute(*arrays)

    def lower(self, w: Writer, x: Wire) -> Wire:
        held, axes = w.stored(x, x.layout), sorted(map(x.axis, self.axes))
        if x.dtype == BOOL:
            result = w.op(REDUCTIONS[self.op].onnx, w.cast(held, INT32), axes) > 0
        elif self.op == "mean" and x.layout and x.dtype.itemsize == 4 and axes == list(range(2, x.rank)):
            result = w.op("GlobalAveragePool", held)
        else:
            result = w.op(REDUCTIONS[self.op].onnx, held, axes)
        return result.laid_out(x.layout)


class ArgExtreme(Layer):
    """The first index of the largest or smallest element; the axis stays, with size 1."""

    kind = "arg_extreme"
    largest: bool
    axis: int

    def infer(self, x: Value) -> TensorType:
        check_kind(x, "biuf")
        return TensorType(INT64, (*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :]))

    def compute(self, x: Array) -> Any:
        return (np.argmax if self.largest else np.argmin)(x, self.axis, keepdims=True).astype(INT64)

    def lower(self, w: Writer, x: Wire) -> Wire:
        op = "ArgMax" if self.largest else "ArgMin"
        return w.op(op, w.stored(x, x.layout), axis=x.axis(self.axis)).laid_out(x.layout)


class Cumulative(Layer):
    """Running sums or products. An exclusive one leaves each element out of its own result."""

    kind = "cumulative"
    op: str
    axis: int
    exclusive: bool
    reverse: bool

    def infer(self, x: Value) -> TensorType:
        check_kind(x, "iufc")
        return TensorType(x.dtype, x.shape)

    def compute(self, x: Array) -> Array:
        function = np.add if self.op == "sum" else np.multiply
        result = np.full(x.shape, function.identity, x.dtype)
        source, target = (np.moveaxis(each, self.axis, 0)[:: -1 if self.reverse else 1] for each in (x, result))
        if self.exclusive:
            source, target = source[:-1], target[1:]
        function.accumulate(source, 0, x.dtype, target)
        return result

    def lower(self, w: Writer, x: Wire) -> Wire:
        held, axis = w.stored(x, x.layout), np.array(x.axis(self.axis), INT64)
        return w.op("CumSum", held, axis, exclusive=int(self.exclusive), reverse=int(self.reverse)).laid_out(x.layout)


class Softmax(Layer):
    """Over the last axis."""

    kind = "softmax"
    log: bool = False

    def infer(self, x: Value) -> TensorType:
        check_kind(x, "f")
        normal_axis(-1, x.rank)
        return TensorType(x.dtype, x.shape)

    def compute(self, x: Array) -> Any:
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        total = powers.sum(-1, keepdims=True)
        return shifted - np.log(total) if self.log else powers / total

    def lower(self, w: Writer, x: Wire) -> Wire:
        op = "LogSoftmax" if self.log else "Softmax"
        return w.op(op, w.stored(x, x.layout), axis=x.axis(x.rank - 1)).laid_out(x.layout)


def reduce(op: str, x: Value, axes: Iterable[int] | None = None, keep_dims: bool = False) -> Value:
    """Over `axes`, or over all for None. Over no axes it is the identity."""
    chosen = tuple(range(x.rank) if axes is None else sorted({normal_axis(axis, x.rank) for axis in axes}))
    if not chosen:
        return x
    result = apply(Reduce(op, chosen), x)
    return result if keep_dims else squeeze(result, chosen)


def arg_extreme(x: Value, axis: int, largest: bool) -> Value:
    axis = normal_axis(axis, x.rank)
    return squeeze(apply(ArgExtreme(largest, axis), x), [axis])


def cumsum(x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    return apply(Cumulative("sum", normal_axis(axis, x.rank), exclusive, reverse), x)


def softmax(x: Value, log: bool = False) -> Value:
    return apply(Softmax(log), x)
