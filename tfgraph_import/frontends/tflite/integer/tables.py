"""Functions of one quantised integer, as tables of what LiteRT's reference kernels give for every input."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfgraph_import.frontends.tflite.call import RANGES, Call
from tfgraph_import.frontends.tflite.registry import integer_version
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, FLOAT64, INT64, Array
from tfgraph_import.layers import fixed_point as fixed
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.error_function import erfc
from tfgraph_import.layers.quantization import INT16, Encoding, Quantize, dequantize, encoding_of, lookup
from tfgraph_import.recipes import activations

_SIGMOID_EXCESS = (
    "01101010111111111111111111112211121211111112111111111111111111111011101011111111111110"
    "11110001100111110100011011101110110001001101010011000110101111101111001100100000010100"
    "010001101010011100000111001101101010101001011011001100110001100001110000011111000001"
)
"""How far each of LiteRT's 16-bit samples of the sigmoid lies above the true value rounded down."""


def tabulated(x: Value, out: Encoding, steps: Array, *like: Any, limits: tuple[int, int] | None = None) -> Value:
    """`steps` has the result, counted from its zero point, for each input in order."""
    return lookup(x, out.stored(steps, limits), out, *(like if x.dtype.itemsize == out.dtype.itemsize == 1 else ()))


def interpolated(function: Callable[[Array], Array], own: Encoding, out: Encoding) -> Any:
    """A function of 16 bits, by lines through 513 samples, each moved to halve the error at the next midpoint."""
    number = type(own.scale)
    (low, high), (bottom, top) = (
        each.scale * (np.array(each.limits) - each.zero).astype(number) for each in (own, out)
    )
    step, per_unit = (high - low) / number(512), number(65536) / (top - bottom)
    places = low + np.arange(513, dtype=number) * step
    scaled, last = function(places) * per_unit, function(np.array([high])) * per_unit
    samples, middles = fixed.round_away(scaled[:-1]), fixed.round_away(function(places[:-1] + step / 2) * per_unit)
    samples -= fixed.round_away((fixed.round_away((scaled[1:] + samples) / 2) - middles) / 2)
    samples = np.clip(np.append(samples, fixed.round_away(last)), *out.limits).astype(INT64)
    slopes = np.diff(samples).astype(INT16).astype(INT64)
    return (samples[:-1, None] + ((slopes[:, None] * np.arange(128) + 64) >> 7)).ravel()


def _sampled(x: Value, call: Call, function: Callable[[Array], Array], *like: str) -> Value:
    own, out = encoding_of(x), call.out
    if own.dtype == INT16:
        return tabulated(x, out, interpolated(function, own, out))
    scaled = function(own.steps().astype(FLOAT32) * own.scale) * (1 / out.scale)
    return tabulated(x, out, fixed.round_away(np.clip(scaled, -(2.0**20), 2.0**20)), *like)


def _rounded_once(function: Callable[[Array], Any], x: Array) -> Any:
    """As C's float functions are. NumPy's own can be a bit further off, and differ between processors."""
    return function(x.astype(FLOAT64)).astype(FLOAT32)


@integer_version("EXP")
def exp(x: Value, *, call: Call) -> Value:
    return _sampled(x, call, partial(_rounded_once, np.exp))


@integer_version("ELU")
def elu(x: Value, *, call: Call) -> Value:
    return _sampled(x, call, lambda t: np.where(t < 0, _rounded_once(np.expm1, t), t))


@integer_version("GELU")
def gelu(x: Value, *, approximate: bool = False, call: Call) -> Value:
    def twice_the_share(t: Array) -> Any:
        if approximate:
            return 1 + _rounded_once(np.tanh, math.sqrt(2 / math.pi) * (t + 0.044715 * t * t * t))
        return _rounded_once(erfc, t * -math.sqrt(0.5))

    return _sampled(x, call, lambda t: 0.5 * t * twice_the_share(t))


@integer_version("LOG")
def log(x: Value, *, call: Call) -> Value:
    lowest = np.float32(call.out.limits[0] - call.out.zero) * call.out.scale
    return _sampled(x, call, lambda t: np.where(t > 0, _rounded_once(np.log, t), lowest))


@integer_version("SQRT")
def sqrt(x: Value, *, call: Call) -> Value:
    own = encoding_of(x)
    require(x >= own.zero, "the input must not be negative")
    roots = np.sqrt(np.maximum(own.steps(), 0).astype(FLOAT32) * own.scale)
    return tabulated(x, call.out, np.trunc(roots / call.out.scale))


@integer_version("RSQRT")
def rsqrt(x: Value, *, call: Call) -> Value:
    own, out = encoding_of(x), call.out
    require(x >= own.zero, "the input must not be negative")
    if own.dtype == INT16:
        return _sampled(x, call, lambda reals: np.where(reals > 0, 1 / np.sqrt(reals), 32767 * out.scale))
    fraction, exponent = fixed.inverse_sqrt(own.steps())
    inverse = fixed.scale(np.ones_like(fraction), fraction, exponent + 20)
    fraction, exponent = fixed.split_multiplier(1 / float(np.sqrt(own.scale) * out.scale))
    return tabulated(x, out, np.where(own.steps() > 0, fixed.scale(inverse, fraction, exponent - 20), 256))


@integer_version("LOGISTIC", "TANH")
def squashing(x: Value, *, call: Call) -> Value:
    tanh = call.operator.op == "TANH"
    if x.dtype != INT16 and tanh:
        return _sampled(x, call, partial(_rounded_once, np.tanh), "Tanh")
    if x.dtype != INT16:
        return _sampled(x, call, lambda t: 1 / (1 + _rounded_once(np.exp, -t)), "Sigmoid")
    own = encoding_of(x)
    factor, places, power = float(own.scale) * 4096 * 3, 0, math.log2(own.scale) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in (0, int(tanh)):
        factor = 3 << round(power)
    else:
        while factor <= 32767 / 2 and places <= 30:
            factor, places = factor * 2, places + 1
    scaled, bits = (own.steps() * int(factor) + (1 << places >> 1)) >> places, 8 if tanh else 9
    samples = (65536 / (1 + np.exp(-np.arange(256) / 24))).astype(INT64) + list(map(int, _SIGMOID_EXCESS))
    index, within = np.divmod(np.abs(scaled), 1 << bits)
    inside = np.minimum(index, 254)
    upper = (samples[inside] << bits) + within * np.diff(samples)[inside]
    upper = np.where(index < 255, upper, 0xFFFF << 8 if tanh else 0x7FFF << 10)
    if tanh:
        return tabulated(x, call.out, (np.where(scaled >= 0, upper - 2**23, 2**23 - upper - 1) + 128) >> 8)
    return tabulated(x, call.out, (np.where(scaled >= 0, upper, 2**25 - upper - 1) + 512) >> 10)


@integer_version(*RANGES)
def clipped(x: Value, *, call: Call) -> Value:
    own, out = encoding_of(x), call.out
    limits = out.between(*RANGES[call.operator.op])
    return tabulated(x, out, fixed.rescale(own.steps(), own.over(out)), "Identity", limits=limits)


@integer_version("LEAKY_RELU")
def leaky_relu(x: Value, *, alpha: float = 0.0, call: Call) -> Value:
    own, out = encoding_of(x), call.out
    factors = np.where(own.steps() >= 0, 1, alpha) * float(own.scale) / float(out.scale)
    return tabulated(x, out, fixed.rescale(own.steps(), factors), "LeakyRelu", alpha)


@integer_version("ABS")
def absolute(x: Value, *, call: Call) -> Value:
    own = encoding_of(x)
    return tabulated(x, call.out, fixed.rescale(np.abs(own.steps()), own.over(call.out)))


@integer_version("HARD_SWISH")
def hard_swish(x: Value, *, call: Call) -> Value:
    """In 16-bit fixed point: the input on the output's scale, times a ramp from 0 to 1."""
    own, out = encoding_of(x), call.out
    if own.dtype == INT16:
        return apply(Quantize(out.dtype, out.quantization), activations.hard_swish(dequantize(x)))
    fine, fine_scale = own.steps() << 7, own.scale / 128
    fraction, exponent = fixed.split_multiplier(fine_scale / np.float32(3 / 32768))
    ramp = fixed.multiply(fixed.shift_left(fine, max(exponent - 1, 0), 16), fixed.short_fraction(fraction), 16)
    ramp = fixed.shift_left(ramp, 1, 16) if exponent > 0 else fixed.shift_right(ramp, -exponent)
    fraction, exponent = fixed.split_multiplier(fine_scale / out.scale)
    product = ((ramp + 2**15) >> 1) * fixed.multiply(fine, fixed.short_fraction(fraction), 16)
    steps = np.sign(product) * (np.abs(product) >> 15) << max(exponent, 0)
    return tabulated(x, out, fixed.shift_right(steps, max(-exponent, 0)), "HardSwish")
