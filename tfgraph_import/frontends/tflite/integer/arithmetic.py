"""Fixed-point steps as layers on int64, for the rarer operators. They are exact on both back ends."""

from typing import Any

from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64
from tfgraph_import.layers.fixed_point import split_multiplier
from tfgraph_import.layers.quantization import Encoding, encoding_of
from tfgraph_import.layers.unary import cast, clip


def steps(x: Value) -> Value:
    """The distance from the zero point."""
    zero = encoding_of(x).zero
    return cast(x, INT64) - zero if zero else cast(x, INT64)


def stored(x: Value, out: Encoding) -> Value:
    return cast(clip(x + out.zero, *out.limits), out.dtype)


def shift_right(x: Value, places: int) -> Value:
    """With halves away from zero."""
    if not places:
        return x
    half = 1 << (places - 1)
    return (x + clip(x, -1, 1) * half) / (2 * half)


def rescale(x: Value, real: Any) -> Value:
    """As `fixed_point.rescale`."""
    fraction, exponent = map(int, split_multiplier(real))
    return shift_right((x * (fraction << max(exponent, 0)) + 2**30) // 2**31, max(-exponent, 0))
