"""Reductions, running totals, softmax and the losses made of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT64, INT64, DType, normal_axis
from tfgraph_import.layers.binary import equal, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.complex import conjugate, real
from tfgraph_import.layers.operands import as_value, check_rank, static_axis
from tfgraph_import.layers.reduce import arg_extreme, cumprod, cumsum, reduce, softmax
from tfgraph_import.layers.shape import arange, broadcast, expand_dims
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.activations import widened
from tfgraph_import.recipes.computed import REPEATED_AXIS, Reducer, over_computed_axes


def reduction(reducer: Reducer, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    if axes.constant is None:
        return over_computed_axes(reducer, x, axes, keep_dims)
    chosen = [normal_axis(axis, x.rank) for axis in axes.constant.ravel().tolist()]
    if len(set(chosen)) < len(chosen):
        raise ModelError(REPEATED_AXIS)
    return reducer(x, chosen, keep_dims)


def _mean(x: Value, axes: Sequence[int], keep_dims: bool) -> Value:
    """Integers are summed in 64 bits and round toward zero; their mean over nothing is 0."""
    if x.dtype.kind not in "iu":
        return reduce("mean", x, axes, keep_dims)
    total = reduce("sum", cast(x, np.dtype(f"{x.dtype.kind}8")), axes, keep_dims)
    count = dims.maximum(dims.product([x.shape[axis] for axis in axes]), 1)
    return cast(total / as_value(count, total.dtype), x.dtype)


def _euclidean_norm(x: Value, axes: Sequence[int], keep_dims: bool) -> Value:
    wide = widened(x)
    squares = real(wide * conjugate(wide)) if x.dtype.kind == "c" else wide * wide
    total = reduce("sum", squares, axes, keep_dims)
    return cast(unary("sqrt", cast(total, FLOAT64) if x.dtype.kind in "iu" else total), x.dtype)


for _op, _name in {"Sum": "sum", "Prod": "prod", "Max": "max", "Min": "min", "Any": "max", "All": "min"}.items():
    converter(_op)(partial(reduction, partial(reduce, _name)))
converter("Mean")(partial(reduction, _mean))
converter("EuclideanNorm")(partial(reduction, _euclidean_norm))


@converter("L2Loss")
def l2_loss(x: Value) -> Value:
    wide = widened(x)
    return cast(reduce("sum", wide * wide * 0.5), x.dtype)


def arg_reduction(largest: bool, x: Value, axis: Value, *, output_type: DType = INT64) -> Value:
    return cast(arg_extreme(x, static_axis(axis, x.rank), largest), output_type)


def running(
    total: Callable[..., Value], x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    return total(x, static_axis(axis, x.rank), exclusive, reverse)


converter("ArgMax")(partial(arg_reduction, True))
converter("ArgMin")(partial(arg_reduction, False))
converter("Cumsum")(partial(running, cumsum))
converter("Cumprod")(partial(running, cumprod))
converter("Softmax")(lambda x: softmax(x))
converter("LogSoftmax")(lambda x: softmax(x, log=True))


@converter("SoftmaxCrossEntropyWithLogits", outputs=["loss", "backprop"])
def cross_entropy(logits: Value, labels: Value) -> list[Value]:
    wide, weights = broadcast(widened(logits), labels.shape), widened(labels)
    check_rank(wide, 2, "the logits, broadcast against the labels,")
    loss = -reduce("sum", weights * softmax(wide, log=True), [1])
    return [cast(loss, logits.dtype), cast(softmax(wide) - weights, logits.dtype)]


@converter("SparseSoftmaxCrossEntropyWithLogits", outputs=["loss", "backprop"], ignore=["Tlabels"])
def sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    check_rank(logits, 2, "the logits")
    require_shape(labels.shape, logits.shape[:1], "the shape of the labels")
    wide, labels, classes = widened(logits), cast(labels, INT64), logits.shape[1]
    require((labels >= 0) & (labels < classes), "a label is not one of the classes")
    is_label = equal(expand_dims(labels, 1), arange(0, classes))
    loss = -reduce("sum", select(is_label, softmax(wide, log=True), 0), [1])
    return [cast(loss, logits.dtype), cast(softmax(wide) - cast(is_label, wide.dtype), logits.dtype)]
