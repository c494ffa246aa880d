"""Distributions, made from uniform values."""

import math
from typing import Any

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, FLOAT64, DType
from tfgraph_import.layers.binary import maximum, select
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.control import while_loop
from tfgraph_import.layers.operands import as_value, check_kind, check_rank
from tfgraph_import.layers.random import random_uniform
from tfgraph_import.layers.reduce import cumsum, reduce
from tfgraph_import.layers.shape import Vector, as_dims, reshape
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.searching import search_sorted

UINT64: DType = np.dtype(np.uint64)
WORD = 1 << 32


def normal_dtype(dtype: DType) -> DType:
    """The dtype in which normal values are worked out."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def box_muller(first: Value, second: Value) -> tuple[Value, Value]:
    """Two standard normal values from two uniform ones."""
    radius = unary("sqrt", unary("log", maximum(first, 1e-7)) * -2)
    angle = second * (2 * math.pi)
    return unary("sin", angle) * radius, unary("cos", angle) * radius


def random_normal(shape: Vector, dtype: Any = FLOAT32) -> Value:
    sizes, working = as_dims(shape, "a size"), normal_dtype(np.dtype(dtype))
    return cast(box_muller(random_uniform(sizes, working), random_uniform(sizes, working))[0], dtype)


def truncated_normal(shape: Vector, dtype: DType) -> Value:
    """Values two or more standard deviations out are drawn again."""
    first = random_normal(shape, normal_dtype(dtype))

    def redrawn(x: Value) -> list[Value]:
        return [select(unary("abs", x) < 2, x, random_normal(x.shape, x.dtype))]

    (accepted,) = while_loop(lambda x: reduce("sum", cast(unary("abs", x) >= 2, FLOAT32)) > 0, redrawn, [first])
    return cast(accepted, dtype)


def bounded(bits: Value, low: Value, high: Value) -> Value:
    """Random uint64 bits as integers from `low` up to, but without, `high`."""
    check_kind(low, "i", "minval")
    low, high = reshape(low, ()), reshape(high, ())
    require((low < high) | (as_value(dims.product(bits.shape)) < 1), "minval must be below maxval")
    start = cast(low, UINT64)
    return cast(start + bits % (cast(select(low < high, high, low + 1), UINT64) - start), low.dtype)


def random_integers(shape: Vector, low: Value, high: Value) -> Value:
    sizes = as_dims(shape, "a size")
    upper, lower = (cast(random_uniform(sizes, FLOAT64) * WORD, UINT64) for _ in range(2))
    return bounded(upper * WORD + lower, low, high)


def shuffle(x: Value) -> Value:
    """Along the first axis."""
    if not x.rank:
        return x
    return gather(x, top_k(random_uniform(x.shape[:1], FLOAT64), x.shape[0])[1], trusted=True)


def multinomial(logits: Value, samples: Value, dtype: Any) -> Value:
    """From [batch, classes] to [batch, samples]. A class whose logit is not finite is never drawn."""
    check_rank(logits, 2, "the logits")
    require(as_value(logits.shape[1]) > 0, "there must be at least one class")
    (count,) = as_dims(reshape(samples, [1]), "num_samples")
    wide = cast(logits, FLOAT64)
    wide = select(unary("abs", wide) < math.inf, wide, -math.inf)
    largest = maximum(reduce("max", wide, [1], keep_dims=True), float(np.finfo(FLOAT64).min))
    totals = cumsum(unary("exp", wide - largest), 1)
    drawn = random_uniform([logits.shape[0], count], FLOAT64) * totals[:, -1:]
    return cast(search_sorted(totals, drawn, right=True), dtype)
