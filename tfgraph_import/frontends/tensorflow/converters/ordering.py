"""Ops on the order of values: the largest ones, places in sorted rows, and evenly spaced ones."""

from __future__ import annotations

from functools import partial

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT32, INT64, DType
from tfgraph_import.layers.binary import equal, maximum, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import arange, expand_dims, reshape
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.searching import bucketize, search_sorted


# Without `sorted`, any order is allowed, so the sorted one is too.
@converter("TopKV2", outputs=["values", "indices"], ignore=["sorted", "Tk"])
def top_k_v2(x: Value, k: Value, *, index_type: DType = INT32) -> list[Value]:
    check_rank(k, 0, "k")
    values, indices = top_k(x, k)
    return [values, cast(indices, index_type)]


@converter("TopK", outputs=["values", "indices"], ignore=["sorted"])
def top_k_v1(x: Value, *, k: int) -> list[Value]:
    return top_k_v2(x, as_value(k, INT64))


@converter("InTopKV2")
def in_top_k_v2(predictions: Value, targets: Value, k: Value) -> Value:
    """Ties count in the target's favour. A row that is not all finite, or a target outside it, gives false."""
    check_rank(predictions, 2, "the predictions")
    check_rank(k, 0, "k")
    require_shape(targets.shape, predictions.shape[:1], "the shape of the targets")
    is_target = equal(expand_dims(cast(targets, INT64), 1), arange(0, predictions.shape[1]))
    own = reduce("sum", select(is_target, predictions, 0), [1], keep_dims=True)
    better = reduce("sum", cast(predictions > own, INT64), [1])
    finite = reduce("min", unary("abs", predictions) < float("inf"), [1])
    return (better < cast(k, INT64)) & finite & reduce("max", is_target, [1])


@converter("InTopK")
def in_top_k(predictions: Value, targets: Value, *, k: int) -> Value:
    return in_top_k_v2(predictions, targets, as_value(k, INT64))


@converter("Bucketize")
def bucketize_(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    return bucketize(x, boundaries)


def bound(right: bool, rows: Value, values: Value, *, out_type: DType = INT32) -> Value:
    check_rank(rows, 2, "the sorted input")
    check_rank(values, 2, "the values")
    require_shape(values.shape[:1], rows.shape[:1], "the number of rows of values")
    return cast(reshape(search_sorted(rows, values, right), values.shape), out_type)


converter("LowerBound")(partial(bound, False))
converter("UpperBound")(partial(bound, True))


@converter("LinSpace")
def lin_space(start: Value, stop: Value, count: Value) -> Value:
    for scalar in start, stop, count:
        check_rank(scalar, 0, "each input")
    require(count > 0, "the number of values must be positive")
    places, last = arange(0, count), cast(count, INT64) - 1
    spaced = start + (stop - start) / cast(maximum(last, 1), start.dtype) * cast(places, start.dtype)
    return select(equal(places, 0), start, select(equal(places, last), stop, spaced))
