"""Reductions, running totals, softmax and the losses made of it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT64, INT64, DType, normal_axis
from tfgraph_import.layers.binary import binary, equal, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.complex import conjugate, real
from tfgraph_import.layers.control import switch
from tfgraph_import.layers.operands import NotConstant, as_value, check_rank, static_axis
from tfgraph_import.layers.reduce import arg_extreme, cumprod, cumsum, reduce, softmax
from tfgraph_import.layers.shape import arange, broadcast, expand_dims, vector
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.activations import widened

Reducer = Callable[[Value, Sequence[int], bool], Value]

_MOST_AXIS_SETS = 128
_REPEATED_AXIS = "an axis to reduce is listed twice"


def reduction(reducer: Reducer, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    if axes.constant is None:
        return _over_computed_axes(reducer, x, axes, keep_dims)
    chosen = [normal_axis(axis, x.rank) for axis in axes.constant.ravel().tolist()]
    if len(set(chosen)) < len(chosen):
        raise ModelError(_REPEATED_AXIS)
    return reducer(x, chosen, keep_dims)


def _over_computed_axes(reducer: Reducer, x: Value, axes: Value, keep_dims: bool) -> Value:
    """One branch for each set of axes that the run might name."""
    count = dims.product(axes.shape)
    counts = [count] if isinstance(count, int) else range(x.rank + 1)
    every_set = (chosen for each in counts for chosen in itertools.combinations(range(x.rank), each))
    sets = list(itertools.islice(every_set, _MOST_AXIS_SETS + 1))
    if len(sets) > _MOST_AXIS_SETS or not (keep_dims or isinstance(count, int)):
        raise NotConstant(axes, "the axes")
    if not sets:
        raise ModelError(f"cannot reduce {count} axes of {list(x.shape)}")
    listed = vector(axes)
    require((listed >= -x.rank) & (listed < x.rank), f"an axis to reduce is outside a tensor of rank {x.rank}")
    normal = expand_dims(select(listed < 0, listed + x.rank, listed), 1)
    times = reduce("sum", cast(equal(normal, arange(0, x.rank)), INT64), [0])
    require(times <= 1, _REPEATED_AXIS)
    mask = reduce("sum", binary("left_shift", times, arange(0, x.rank)))
    matches = [equal(mask, sum(1 << axis for axis in chosen)) for chosen in sets[:-1]]

    def branch(chosen: Sequence[int]) -> list[Value]:
        return [reducer(x, chosen, keep_dims)]

    return switch(matches, [partial(branch, chosen) for chosen in sets])[0]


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
