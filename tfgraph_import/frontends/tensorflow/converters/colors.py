"""Colour spaces and colour adjustments. The last axis holds a pixel's three values."""

from __future__ import annotations

from collections.abc import Callable

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, is_half
from tfgraph_import.layers.binary import equal, maximum, minimum, select
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.operands import check_rank
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import concat, split
from tfgraph_import.layers.unary import cast, clip, unary


def _per_pixel(x: Value, convert: Callable[[Value, Value, Value], list[Value]]) -> Value:
    require_shape(x.shape[-1:], [3], "the number of channels")
    wide = cast(x, FLOAT32) if is_half(x.dtype) else x
    return cast(concat(convert(*split(wide, [1, 1, 1], -1)), -1), x.dtype)


def _hue_and_range(red: Value, green: Value, blue: Value) -> tuple[Value, Value, Value]:
    """The hue in sixths of a turn, the largest of the three, and how far below it the smallest is."""
    top = maximum(maximum(red, green), blue)
    spread = top - minimum(minimum(red, green), blue)
    hue = select(equal(green, top), (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = select(spread > 0, select(equal(red, top), (green - blue) / spread, hue), 0)
    return select(hue < 0, hue + 6, hue), top, spread


def _rgb(hue: Value, top: Value, spread: Value) -> list[Value]:
    """The inverse of `_hue_and_range`."""
    shortfalls = 2 - unary("abs", hue - 3), unary("abs", hue - 2) - 1, unary("abs", hue - 4) - 1
    return [top - spread * clip(shortfall, 0, 1) for shortfall in shortfalls]


def _saturation(top: Value, spread: Value) -> Value:
    return select(top > 0, spread / top, 0)


def _check_adjustment(x: Value, amount: Value) -> None:
    check_rank(amount, 0, "the adjustment")
    if x.rank < 3:
        raise ModelError(f"the images must have at least rank 3, but have shape {list(x.shape)}")


@converter("RGBToHSV")
def rgb_to_hsv(x: Value) -> Value:
    def convert(*rgb: Value) -> list[Value]:
        hue, top, spread = _hue_and_range(*rgb)
        return [hue / 6, _saturation(top, spread), top]

    return _per_pixel(x, convert)


@converter("HSVToRGB")
def hsv_to_rgb(x: Value) -> Value:
    return _per_pixel(x, lambda hue, saturation, top: _rgb(hue * 6, top, saturation * top))


@converter("AdjustHue")
def adjust_hue(x: Value, turns: Value) -> Value:
    def convert(*rgb: Value) -> list[Value]:
        hue, top, spread = _hue_and_range(*rgb)
        return _rgb((hue + turns * 6) % 6, top, spread)

    _check_adjustment(x, turns)
    return _per_pixel(x, convert)


@converter("AdjustSaturation")
def adjust_saturation(x: Value, factor: Value) -> Value:
    def convert(*rgb: Value) -> list[Value]:
        hue, top, spread = _hue_and_range(*rgb)
        return _rgb(hue, top, clip(_saturation(top, spread) * factor, 0, 1) * top)

    _check_adjustment(x, factor)
    return _per_pixel(x, convert)


@converter("AdjustContrastv2")
def adjust_contrast(x: Value, factor: Value) -> Value:
    _check_adjustment(x, factor)
    wide = cast(x, FLOAT32)
    mean = reduce("mean", wide, [-3, -2], keep_dims=True)
    return cast((wide - mean) * factor + mean, x.dtype)
