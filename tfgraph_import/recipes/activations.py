"""Activations that are not layers themselves."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, is_half
from tfgraph_import.layers.binary import minimum, select
from tfgraph_import.layers.operands import Operand
from tfgraph_import.layers.unary import cast, clip, unary

SELU_SCALE = 1.0507009873554804934193349852946
SELU_ALPHA = 1.6732632423543772848170429916717

_Rest = ParamSpec("_Rest")


def widened(x: Value) -> Value:
    """Half floats as float32, so that a recipe of several steps rounds once."""
    return cast(x, FLOAT32) if is_half(x.dtype) else x


def _rounded_once(recipe: Callable[Concatenate[Value, _Rest], Value]) -> Callable[Concatenate[Value, _Rest], Value]:
    @wraps(recipe)
    def activation(x: Value, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Value:
        return cast(recipe(widened(x), *args, **kwargs), x.dtype)

    return activation


@_rounded_once
def gelu(x: Value, approximate: bool = False) -> Value:
    """With `approximate`, the tanh form."""
    if approximate:
        return x * 0.5 * (unary("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (unary("erf", x * math.sqrt(0.5)) + 1)


@_rounded_once
def hard_swish(x: Value) -> Value:
    return x * clip(x + 3, 0, 6) * (1 / 6)


@_rounded_once
def selu(x: Value) -> Value:
    return (unary("relu", x) + unary("elu", minimum(x, 0)) * SELU_ALPHA) * SELU_SCALE


@_rounded_once
def softsign(x: Value) -> Value:
    return x / (unary("abs", x) + 1)


def prelu(x: Value, slope: Operand) -> Value:
    """`slope` broadcasts against x."""
    return select(x < 0, x * slope, x)


def relu6(x: Value) -> Value:
    return clip(x, 0, 6)
