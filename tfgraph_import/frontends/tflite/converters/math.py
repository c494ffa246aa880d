"""Elementwise arithmetic, reductions and random numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from functools import partial

from tfgraph_import.frontends.tflite.call import RANGES, Call, activated
from tfgraph_import.frontends.tflite.registry import builtin
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64, normal_axis
from tfgraph_import.layers import complex as complex_parts
from tfgraph_import.layers.binary import binary, equal, select
from tfgraph_import.layers.bitcast import bitcast
from tfgraph_import.layers.fourier import rfft
from tfgraph_import.layers.operands import static_axis
from tfgraph_import.layers.random import random_uniform
from tfgraph_import.layers.reduce import Reduce, arg_extreme, cumsum, reduce
from tfgraph_import.layers.shape import reshape, squeeze
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, leaky_relu, unary
from tfgraph_import.recipes import activations
from tfgraph_import.recipes.computed import over_computed_axes
from tfgraph_import.recipes.fake_quant import fake_quant
from tfgraph_import.recipes.random import multinomial, random_normal
from tfgraph_import.recipes.searching import bucketize
from tfgraph_import.recipes.shapes import select_rows

_UNARY = {op.upper(): op for op in ("abs", "sign", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos")}
_UNARY |= {"TANH": "tanh", "LOGISTIC": "sigmoid", "ELU": "elu", "LOGICAL_NOT": "not"}
_BINARY = {op.upper(): op for op in ("add", "sub", "mul", "div", "pow", "floor_div", "floor_mod", "atan2")}
_BINARY |= {"LOGICAL_AND": "and", "LOGICAL_OR": "or", "BITWISE_XOR": "xor", "RIGHT_SHIFT": "right_shift"}
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "EQUAL": lambda a, b: equal(a, b),
    "NOT_EQUAL": lambda a, b: ~equal(a, b),
}

for _op, _name in _UNARY.items():
    builtin(_op)(partial(unary, _name))
for _op, _name in _BINARY.items():
    builtin(_op)(partial(binary, _name))
for _op, _compare in COMPARISONS.items():
    builtin(_op)(_compare)
for _op in RANGES:
    builtin(_op)(partial(activated, _op))
for _op in "MAXIMUM", "MINIMUM":
    builtin(_op, takes="moves")(partial(binary, _op.lower()))

builtin("NEG", takes="moves")(operator.neg)
builtin("SQUARE")(lambda x: x * x)
builtin("SQUARED_DIFFERENCE")(lambda a, b: (gap := a - b) * gap)
builtin("RSQRT")(lambda x: 1 / unary("sqrt", x))
builtin("ADD_N")(lambda first, *others: functools.reduce(operator.add, others, first))
builtin("HARD_SWISH")(activations.hard_swish)
builtin("PRELU")(activations.prelu)
builtin("GELU")(lambda x, *, approximate=False: activations.gelu(x, approximate))
builtin("LEAKY_RELU")(lambda x, *, alpha=0.0: leaky_relu(x, alpha))
builtin("SELECT", takes="moves")(select_rows)
builtin("SELECT_V2", takes="moves")(select)
builtin("CAST", takes="stored")(lambda x, *, call: cast(x, call.dtype))
builtin("BITCAST", takes="stored")(lambda x, *, call: bitcast(x, call.dtype))
builtin("BUCKETIZE")(lambda x, *, boundaries: bucketize(x, boundaries))
builtin("FAKE_QUANT")(lambda x, *, min, max, num_bits, narrow_range: fake_quant(x, min, max, num_bits, narrow_range))
builtin("REAL")(complex_parts.real)
builtin("IMAG")(complex_parts.imag)
builtin("COMPLEX_ABS")(complex_parts.magnitude)
builtin("RFFT2D")(rfft)
builtin("RANDOM_UNIFORM")(lambda shape: random_uniform(shape))
builtin("RANDOM_STANDARD_NORMAL")(lambda shape: random_normal(shape))
builtin("MULTINOMIAL")(lambda logits, count, *, call: multinomial(logits, count, call.dtype))


def reduction(op: str, x: Value, axes: Value, *, keep_dims: bool = False, call: Call) -> Value:
    if axes.constant is None:
        return over_computed_axes(partial(_reduced, op, call), x, axes, keep_dims)
    return _reduced(op, call, x, axes.constant.ravel().tolist(), keep_dims)


def _reduced(op: str, call: Call, x: Value, axes: Sequence[int], keep_dims: bool) -> Value:
    chosen = tuple(sorted({normal_axis(axis, x.rank) for axis in axes if x.rank}))
    if x.type.quantization and op not in ("max", "min"):
        # Over no axes it still rescales.
        y = call.apply(Reduce(op, chosen), x) if chosen else call.apply(Reduce(op, (0,)), x[None])[0]
    elif op == "mean" and x.dtype.kind in "iu":
        count = dims.maximum(dims.product([x.shape[axis] for axis in chosen]), 1)
        y = cast(reduce("sum", cast(x, INT64), chosen, keep_dims=True) / count, x.dtype)
    else:
        y = apply(Reduce(op, chosen), x) if chosen else x
    return y if keep_dims else squeeze(y, chosen)


for _op, _name in {"SUM": "sum", "MEAN": "mean", "REDUCE_PROD": "prod"}.items():
    builtin(_op, takes="layer")(partial(reduction, _name))
for _op, _name in {"REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_ANY": "max", "REDUCE_ALL": "min"}.items():
    builtin(_op, takes="moves")(partial(reduction, _name))


@builtin("ARG_MAX", "ARG_MIN", takes="stored")
def arg_reduction(x: Value, axis: Value, *, call: Call) -> Value:
    return cast(arg_extreme(x, static_axis(axis, x.rank), call.operator.op == "ARG_MAX"), call.dtype)


@builtin("CUMSUM")
def running_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return cumsum(x, static_axis(axis, x.rank), exclusive, reverse)


@builtin("TOPK_V2", takes="moves")
def largest(x: Value, k: Value, *, call: Call) -> list[Value]:
    values, indices = top_k(x, reshape(k, ()))
    return [values, cast(indices, call.tensors[call.operator.outputs[1]].type)]
