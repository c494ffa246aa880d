"""What LiteRT's reference kernels compute for quantised tensors.

Operands are int64 steps from their zero points, and so are the results, which are not yet saturated.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfgraph_import.graph.types import INT64, Array, Ints
from tfgraph_import.layers import fixed_point as fixed
from tfgraph_import.layers.quantization import Encoding

Pairwise = Callable[[Array, Array, Encoding, Encoding, Encoding], Any]
"""From two operands, their encodings and the result's. Scales are combined in double precision."""


def _aligned(a: Array, b: Array, first: Encoding, second: Encoding, headroom: int) -> tuple[Array, Array, float]:
    """Both operands on one finer scale, and that scale."""
    common = 2 * float(max(first.scale, second.scale))
    a, b = (fixed.rescale(x << headroom, float(own.scale) / common) for x, own in ((a, first), (b, second)))
    return a, b, common / (1 << headroom)


def add(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    a, b, step = _aligned(a, b, first, second, 20 if out.dtype.itemsize == 1 else 15)
    return fixed.rescale(a + b, step / float(out.scale))


def subtract(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    a, b, step = _aligned(a, b, first, second, 20 if out.dtype.itemsize == 1 else 15)
    return fixed.rescale(a - b, step / float(out.scale))


def _shifted(x: Array, own: Encoding, out: Encoding) -> Any:
    return fixed.shift_right(x, round(math.log2(out.scale / own.scale)))


def add_shifted(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    """For scales that are powers of two."""
    return _shifted(a, first, out) + _shifted(b, second, out)


def subtract_shifted(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    return add_shifted(a, -b, first, second, out)


def squared_difference(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    a, b, step = _aligned(a, b, first, second, 7 if out.dtype.itemsize == 1 else 0)
    return fixed.rescale((a - b) ** 2, step * step / float(out.scale))


def multiply(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    return fixed.rescale(a * b, float(first.scale) * float(second.scale) / float(out.scale))


def divide(a: Array, b: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    if not b.all():
        raise ValueError("division by zero")
    a = a * np.sign(b)
    inverse, places = fixed.reciprocal(np.abs(b))
    headroom = 31 - fixed.bit_length(np.where(a < 0, -a - 1, a))
    fraction, exponent = fixed.split_multiplier(float(first.scale) / (float(second.scale) * float(out.scale)))
    return fixed.scale(fixed.multiply(a << headroom, inverse), fraction, exponent - places - headroom)


def prelu(x: Array, alpha: Array, first: Encoding, second: Encoding, out: Encoding) -> Any:
    return np.where(x >= 0, fixed.rescale(x, first.over(out)), multiply(x, alpha, first, second, out))


def mean(total: Array, count: int, own: Encoding, out: Encoding) -> Any:
    """A sum is the mean with a count of 1."""
    fraction, exponent = map(int, fixed.split_multiplier(own.over(out)))
    places = min(max(count, 1).bit_length() - 1, 32, 31 + exponent)
    return fixed.scale(total, (fraction << places) // max(count, 1), exponent - places)


def product(x: Array, axes: Ints, own: Encoding, out: Encoding) -> Any:
    """Each multiplication takes its share of the rescaling."""
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    count = math.prod(x.shape[axis] for axis in axes)
    first, *others = np.moveaxis(x, axes, range(len(axes))).reshape(count, *shape)
    share = float(own.scale) / float(out.scale) ** (1 / count)
    for factor in others:
        first = fixed.rescale_wide(first * factor, share)
    return fixed.rescale_wide(first, share)


def l2_normalize(x: Array, signed: bool) -> Any:
    """In steps of 1/128."""
    fraction, exponent = fixed.inverse_sqrt((x * x).sum(-1, keepdims=True))
    return fixed.scale(x, fraction, exponent + 7) if signed else fixed.scale(128 * x, fraction, exponent)


def softmax(x: Array, step: float, bits: int, log: bool) -> Any:
    """For 8-bit inputs `step` apart. The result counts 2 ** -bits, or sixteenths for a logarithm."""
    fraction, exponent = fixed.split_multiplier(min(step * 2**26, 2**31 - 1))
    gaps = np.arange(256, dtype=INT64)
    counted = gaps <= math.floor(31 * 2.0 ** (26 - int(exponent)))
    exponents = fixed.scale(-gaps * counted, fraction, exponent)
    powers = fixed.exp_negative(exponents, 5) * counted
    below = x.max(-1, keepdims=True, initial=-256) - x
    total = fixed.shift_right(powers, 12)[below].sum(-1, keepdims=True)
    if log:
        return np.where(counted[below], fixed.shift_right(exponents[below] - fixed.log(total, 12), 22), -256)
    inverse, places = fixed.reciprocal(total)
    return fixed.shift_right(fixed.multiply(powers[below], inverse), places + 12 - bits)
