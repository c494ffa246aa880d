"""The two ways in which dropout makes its mask from uniform noise. With nothing to drop, the noise is not drawn."""

from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import BOOL
from tfgraph_import.layers.shape import full
from tfgraph_import.layers.unary import unary


def _without(x: Value, op: str, number: int) -> Value | None:
    """The other operand, if `x` is the result of `op` with this scalar."""
    if x.node is None or x.node.layer.kind != "binary" or x.node.layer.attributes["op"] != op:
        return None
    a, b = x.node.inputs
    return a if _is(b, number) else b if _is(a, number) else None


def _is(x: Value, number: int) -> bool:
    return not x.rank and x.dims() == [number]


def _is_noise(x: Value) -> bool:
    """Uniform in [0, 1). TensorFlow scales and shifts it even then."""
    for op, neutral in ("add", 0), ("mul", 1):
        x = _without(x, op, neutral) or x
    return x.node is not None and x.node.layer.kind == "random_uniform"


def floor(x: Value) -> Value:
    noise = _without(x, "add", 1)
    return full(noise.shape, 1, x.dtype) if noise and _is_noise(noise) else unary("floor", x)


def greater_equal(a: Value, b: Value) -> Value:
    return full(a.shape, True, BOOL) if _is(b, 0) and _is_noise(a) else a >= b
