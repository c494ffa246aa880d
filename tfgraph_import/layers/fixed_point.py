"""The fixed-point arithmetic of LiteRT's reference kernels, on int64 arrays.

A raw number of `bits` bits with `whole` integer bits stands for raw / 2 ** (bits - 1 - whole).
"""

import math
from typing import Any

import numpy as np

from tfgraph_import.graph.types import INT64, Array


def round_away(x: Any) -> Any:
    """To the nearest whole number, with halves away from zero."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def split_multiplier(real: Any) -> tuple[Any, Any]:
    """A 31-bit fraction, and the power of two that scales it."""
    significand, exponent = np.frexp(np.asarray(real, np.float64))
    fraction = round_away(significand * 2**31).astype(INT64)
    carry = (fraction == 2**31).astype(INT64)
    vanishes = exponent + carry < -31
    return np.where(vanishes, 0, fraction >> carry), np.where(vanishes, 0, exponent + carry)


def multiply(a: Any, b: Any, bits: int = 32) -> Any:
    """The high half of a doubled product, with halves upward."""
    product = a * b
    product += 1 << (bits - 2)
    product >>= bits - 1
    return product


def shift_right(x: Any, places: Any) -> Any:
    """Divide by a power of two, with halves away from zero."""
    result = x >> 63
    result &= -np.minimum(places, 1)
    result += x
    result += (1 << np.asarray(places, INT64)) >> 1
    result >>= places
    return result


def shift_left(x: Any, places: Any, bits: int = 32) -> Any:
    """Saturating."""
    return np.clip(x << places, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def scale(x: Any, fraction: Any, exponent: Any) -> Any:
    """Multiply a 32-bit sum by a split multiplier. It rounds twice."""
    return shift_right(multiply(x, fraction << np.maximum(exponent, 0)), np.maximum(-exponent, 0))


def rescale(x: Any, real: Any) -> Any:
    return scale(x, *split_multiplier(real))


def short_fraction(fraction: Any) -> Any:
    return np.minimum((fraction + (1 << 15)) >> 16, 2**15 - 1)


def rescale_wide(x: Any, real: Any) -> Any:
    """Multiply a 64-bit sum, with a 15-bit multiplier and one rounding."""
    fraction, exponent = split_multiplier(real)
    return (x * short_fraction(fraction) + (1 << (14 - exponent))) >> (15 - exponent)


def bit_length(x: Any) -> Any:
    return np.frexp(x)[1].astype(INT64)


def _raw(real: float, whole: int = 0, bits: int = 32) -> int:
    return int(shift_right(round(real * 2 ** (31 - whole)), 32 - bits))


def exp_negative(x: Array, whole: int, bits: int = 32) -> Array:
    """exp(x) as a fraction, for x <= 0: a series for the last quarter, times a constant for each higher bit."""
    point, one = bits - 1 - whole, (1 << (bits - 1)) - 1
    quarter = 1 << (point - 2)
    near = (x & (quarter - 1)) - quarter
    t = shift_left(near, whole, bits) + (1 << (bits - 4))
    square = multiply(t, t, bits)
    higher = shift_right(multiply(square, square, bits), 2) + multiply(square, t, bits)
    series = t + shift_right(multiply(higher, _raw(1 / 3, 0, bits), bits) + square, 1)
    centre = _raw(math.exp(-1 / 8), 0, bits)
    result = np.minimum(centre + multiply(series, centre, bits), one)
    for power in range(-2, min(whole, 5)):
        factor = _raw(math.exp(-(2.0**power)), 0, bits)
        result = np.where((near - x) >> (point + power) & 1, multiply(result, factor, bits), result)
    return np.where(x == 0, one, np.where(x < -(32 << point), 0, result))


def _two_over_one_plus(x: Array, bits: int) -> Any:
    """2 / (1 + x) with 2 integer bits, for a fraction x, by three steps of Newton's method."""
    half_sum = (x + (1 << (bits - 1))) >> 1
    guess = _raw(48 / 17, 2, bits) + multiply(half_sum, _raw(-32 / 17, 2, bits), bits)
    for _ in range(3):
        error = (1 << (bits - 3)) - multiply(half_sum, guess, bits)
        guess = guess + shift_left(multiply(guess, error, bits), 2, bits)
    return guess


def over_one_plus(x: Array, bits: int = 32) -> Any:
    return shift_left(_two_over_one_plus(x, bits), 1, bits)


def reciprocal(x: Array) -> tuple[Array, Array]:
    """For positive whole numbers: 1 / x is the fraction, divided by 2 to the exponent."""
    exponent = bit_length(x) - 1
    return over_one_plus((x << (31 - exponent)) - 2**31), exponent


def logistic(x: Array, whole: int, bits: int) -> Array:
    upper = over_one_plus(exp_negative(-np.abs(x), whole, bits), bits)
    return np.where(x == 0, 1 << (bits - 2), np.where(x > 0, upper, (1 << (bits - 1)) - 1 - upper))


def tanh(x: Array, whole: int, bits: int) -> Any:
    ratio = _two_over_one_plus(exp_negative(-np.abs(x), whole + 1, bits), bits)
    return np.sign(x) * shift_left(ratio - (1 << (bits - 3)), 2, bits)


def log(x: Array, whole: int) -> Any:
    """log(x) with 5 integer bits, for x >= 1: a rational function near the fourth root of a half, plus powers of 2."""
    root, root_half = 2**0.25, _raw(0.5**0.5)
    first, second = 31 - bit_length(x), 31 - bit_length(multiply(x, root_half))
    r = np.minimum(shift_left(multiply(shift_left(x, first), root_half), 1), shift_left(x, second))
    powers = np.maximum(((whole - first - 1) << 25) + (1 << 23), ((whole - second) << 25) - (1 << 23))
    middle, q = (r + _raw(1 / root) + 1) >> 1, 2 * (r - _raw(1 / root))
    square = multiply(q, q)
    above = multiply(q, r) + multiply(multiply(q, square), _raw(11 / 240 * root))
    below = multiply(middle, _raw(2 / root - root) + q + multiply(square, _raw(root / 20)))
    quotient = multiply(shift_right(above, 6), over_one_plus(below + multiply(q, _raw(root / 4))))
    return shift_left(multiply(powers, _raw(math.log(2))) + quotient, 1)


def inverse_sqrt(x: Array) -> tuple[Array, Array]:
    """1 / sqrt(x) of whole numbers as a split multiplier, by five steps of Newton's method. 0 counts as 1."""
    pairs = (31 - bit_length(np.maximum(x, 2))) // 2 - 1
    half = shift_right(np.where(pairs < 0, x >> 2, x << 2 * np.maximum(pairs, 0)) >> 1, 1)
    guess = np.full_like(half, 1 << 28)
    for _ in range(5):
        cube = shift_left(multiply(multiply(guess, guess), guess), 6)
        guess = shift_left(multiply(guess, 3 << 27) - multiply(half, cube), 3)
    fraction = multiply(guess, _raw(0.5**0.5)) << np.maximum(pairs - 11, 0)
    return np.where(x <= 1, 2**31 - 1, fraction), np.where(x <= 1, 0, np.minimum(pairs - 11, 0))
