"""Rotating, shifting and otherwise warping images by a projective transform."""

from collections.abc import Callable

from tfgraph_import.errors import ModelError
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT64
from tfgraph_import.layers.binary import equal, maximum, minimum, select
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.shape import arange, as_dims, reshape, unstack, with_shape
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.fake_quant import round_half_away
from tfgraph_import.recipes.resize import check_resizable


def _reflected(places: Value, length: Value) -> Value:
    period = 2 * length
    rest = unary("abs", places) - period * unary("floor", unary("abs", places) / period)
    mirrored = select(rest < length, rest, period - rest - 1)
    return select(places < 0, select(length < rest, period - rest, rest - 1), mirrored)


def _wrapped(places: Value, length: Value) -> Value:
    """TensorFlow counts the turns in lengths of one pixel fewer than it then moves by."""
    turns = unary("floor", unary("abs", places) / maximum(length - 1, 1))
    return places + length * select(places < 0, turns + 1, select(places > length - 1, -turns, 0))


_FOLDS: dict[str, Callable[[Value, Value], Value]] = {
    "reflect": _reflected,
    "wrap": _wrapped,
    "nearest": lambda places, length: places,
}


def warp(images: Value, transforms: Value, size: Value, method: str, border: str, fill: Value) -> Value:
    """Each row of `transforms` is a 3x3 matrix without its last 1, which takes an output's (x, y) to the input's."""
    if method not in ("nearest", "bilinear") or border not in ("constant", *_FOLDS):
        raise ModelError(f"there is no interpolation {method!r} with the fill mode {border!r}")
    rows, columns = as_dims(check_resizable(images, size), "the output shape")
    batch, height, width, channels = images.shape
    check_rank(transforms, 2, "the transforms")
    count = transforms.shape[0]
    require(equal(as_value(count, INT64), 1) | equal(as_value(count, INT64), batch), "give one transform, or one each")
    matrix = unstack(with_shape(transforms, [count, 8], "the transforms")[:, None, None], 8, 3)
    across, down = cast(arange(0, columns), FLOAT32), cast(arange(0, rows), FLOAT32)[:, None]
    depth = matrix[6] * across + matrix[7] * down + 1
    finite = ~equal(depth, 0)
    x, y = ((a * across + b * down + c) / select(finite, depth, 1) for a, b, c in (matrix[:3], matrix[3:6]))
    widths, heights = as_value(width, FLOAT32), as_value(height, FLOAT32)
    if border in _FOLDS:
        x, y = (
            minimum(maximum(_FOLDS[border](at, length), 0), length - 1) for at, length in ((x, widths), (y, heights))
        )
    pixels, fill = reshape(images, [batch * height * width, channels]), cast(reshape(fill, ()), images.dtype)
    first_rows = (arange(0, batch) * height)[:, None, None]

    def read(row: Value, column: Value) -> Value:
        inside = finite & (row >= 0) & (row < heights) & (column >= 0) & (column < widths)
        row, column = (cast(select(inside, at, 0), INT64) for at in (row, column))
        return select(inside[..., None], gather(pixels, (first_rows + row) * width + column, trusted=True), fill)

    if method == "nearest":
        result = read(round_half_away(y), round_half_away(x))
    else:
        top, left = unary("floor", y), unary("floor", x)
        lines = [_blend(x, left, *(read(row, column) for column in (left, left + 1))) for row in (top, top + 1)]
        result = cast(_blend(y, top, *lines), images.dtype)
    return reshape(result, [batch, rows, columns, channels])


def _blend(places: Value, floors: Value, low: Value, high: Value) -> Value:
    return (floors + 1 - places)[..., None] * cast(low, FLOAT32) + (places - floors)[..., None] * cast(high, FLOAT32)
