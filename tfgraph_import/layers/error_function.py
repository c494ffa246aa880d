"""erf and erfc, which NumPy lacks and ONNX Runtime has only in part.

For z >= 0, erfc(z) = t * exp(-z*z) * P(t) with t = 3 / (3 + z); near 0, erf(x) = x * Q(x*x). P and Q interpolate the
standard library's functions at Chebyshev points, so there is no table of coefficients to mistype.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import FLOAT32, Array

_CENTRE = 3.0
_LARGEST = {4: 10.5, 8: 27.5}
"""By item size: from here on, erfc rounds to 0."""
_TAIL_DEGREE = {4: 8, 8: 21}
_SERIES_TERMS = {4: 6, 8: 12}
_SERIES_LIMIT = 0.5
_CHUNK = 1 << 14
"""Elements at a time, so that the many passes over them stay in the processor's cache."""


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Lowest power first. `x` is an array or a Wire."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def _scaled_erfc(z: float) -> float:
    """exp(z*z) * erfc(z), by its continued fraction where the factors would leave the range of floats."""
    if z < 2:
        return math.exp(z * z) * math.erfc(z)
    tail = z
    for k in range(100, 0, -1):
        tail = z + k / 2 / tail
    return 1 / (tail * math.sqrt(math.pi))


@cache
def _tail_coefficients(itemsize: int) -> list[float]:
    """Of P, in powers of 2t - 1."""
    count = _TAIL_DEGREE[itemsize] + 1
    lowest = _CENTRE / (_CENTRE + _LARGEST[itemsize])
    points = lowest + (1 - lowest) * (1 + np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
    values = [_scaled_erfc(_CENTRE / t - _CENTRE) / t for t in points]
    coefficients: list[float] = np.linalg.solve(np.vander(2 * points - 1, increasing=True), values).tolist()
    return coefficients


def _tail(z: Any, exp: Callable[[Any], Any]) -> Any:
    t = _CENTRE / (z + _CENTRE)
    return polynomial(t * 2 - 1, _tail_coefficients(z.dtype.itemsize)) * t * exp(-(z * z))


def _series(x: Any) -> Any:
    terms = range(_SERIES_TERMS[x.dtype.itemsize])
    return x * polynomial(
        x * x, [(-1) ** k * 2 / (math.sqrt(math.pi) * math.factorial(k) * (2 * k + 1)) for k in terms]
    )


def _in_chunks(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def kernel(x: Array) -> Array:
        flat, result = x.reshape(-1), np.empty(x.size, x.dtype)
        for start in range(0, x.size, _CHUNK):
            result[start : start + _CHUNK] = function(flat[start : start + _CHUNK])
        return result.reshape(x.shape)

    return kernel


@_in_chunks
def erf(x: Array) -> Any:
    z = np.abs(x)
    return np.where(z < _SERIES_LIMIT, _series(x), np.copysign(1 - _tail(z, np.exp), x))


@_in_chunks
def erfc(x: Array) -> Any:
    return np.copysign(_tail(np.abs(x), np.exp), x) + np.signbit(x) * x.dtype.type(2)


def lower_erf(w: Writer, x: Wire) -> Wire:
    if x.dtype == FLOAT32:
        return w.op("Erf", x)
    z = w.op("Abs", x)
    return w.where(z < _SERIES_LIMIT, _series(x), w.op("Sign", x) * (1 - _tail(z, lambda y: w.op("Exp", y))))


def lower_erfc(w: Writer, x: Wire) -> Wire:
    """1 - Erf would keep no digit of a small result."""
    sign = w.op("Sign", x)
    return w.op("Add", 1 - sign, sign * _tail(w.op("Abs", x), lambda y: w.op("Exp", y)))
