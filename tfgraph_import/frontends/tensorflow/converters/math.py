"""Elementwise arithmetic, comparisons and activations."""

from __future__ import annotations

from functools import partial, reduce

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import DType
from tfgraph_import.layers.binary import binary, maximum, minimum, select
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.shape import expand_dims, reshape
from tfgraph_import.layers.unary import cast, clip, leaky_relu, unary

UNARY_OPS = {"Abs": "abs", "Neg": "neg", "Sign": "sign", "Floor": "floor", "Ceil": "ceil", "Round": "round"}
UNARY_OPS |= {"Sqrt": "sqrt", "Exp": "exp", "Log": "log", "Sin": "sin", "Cos": "cos", "Tanh": "tanh"}
UNARY_OPS |= {"Sigmoid": "sigmoid", "Relu": "relu", "Elu": "elu", "Softplus": "softplus", "LogicalNot": "not"}
BINARY_OPS = {"Add": "add", "AddV2": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "RealDiv": "div", "Pow": "pow"}
BINARY_OPS |= {"FloorDiv": "floor_div", "FloorMod": "floor_mod", "Maximum": "maximum", "Minimum": "minimum"}
BINARY_OPS |= {"Less": "less", "LessEqual": "less_equal", "LogicalAnd": "and", "LogicalOr": "or"}

for _op, _name in UNARY_OPS.items():
    converter(_op)(partial(unary, _name))
for _op, _name in BINARY_OPS.items():
    converter(_op)(partial(binary, _name))

converter("SelectV2")(select)
converter("NotEqual", ignore=["incompatible_shape_error"])(lambda a, b: ~binary("equal", a, b))
converter("Erf")(partial(unary, "erf"))
converter("Erfc")(partial(unary, "erfc"))
converter("Greater")(lambda a, b: a > b)
converter("GreaterEqual")(lambda a, b: a >= b)
converter("Square")(lambda x: x * x)
converter("Rsqrt")(lambda x: 1 / unary("sqrt", x))
converter("Relu6")(lambda x: clip(x, 0, 6))


@converter("Equal", ignore=["incompatible_shape_error"])
def equal(a: Value, b: Value) -> Value:
    return binary("equal", a, b)


@converter("SquaredDifference")
def squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


@converter("Select")
def select_rows(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """A vector condition picks along the first axis."""
    require_shape(otherwise.shape, chosen.shape, "the shape of the third input")
    if condition.rank == 1 < chosen.rank:
        require_shape(condition.shape, chosen.shape[:1], "the shape of the condition")
        condition = expand_dims(condition, *range(1, chosen.rank))
    elif condition.rank:
        require_shape(condition.shape, chosen.shape, "the shape of the condition")
    return reshape(select(condition, chosen, otherwise), chosen.shape)


@converter("AddN")
def add_n(first: Value, *others: Value) -> Value:
    return reduce(partial(binary, "add"), others, first)


@converter("ClipByValue")
def clip_by_value(x: Value, low: Value, high: Value) -> Value:
    return maximum(minimum(x, high), low)


@converter("LeakyRelu")
def leaky_relu_(x: Value, *, alpha: float = 0.2) -> Value:
    return leaky_relu(x, alpha)


@converter("Cast", ignore=["Truncate"])
def cast_(x: Value, *, DstT: DType) -> Value:
    return cast(x, DstT)
