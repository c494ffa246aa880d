"""Sliding-window ops that no back end has a kernel for. Tensors are channels-last."""

from collections.abc import Iterator

from tfgraph_import.graph import dims
from tfgraph_import.graph.dims import Shape
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64
from tfgraph_import.layers.binary import maximum, minimum, select
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.operands import as_value
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.pool import lowest_finite
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import arange, broadcast, reshape
from tfgraph_import.layers.slicing import gather, slice_axes
from tfgraph_import.layers.window import Window


def _padded(x: Value, window: Window, fill: int = 0) -> Value:
    pads = window.pads(x.shape[1:-1])
    return x if set(pads) == {(0, 0)} else pad(x, [(0, 0), *pads, (0, 0)], fill=fill)


def _taps(x: Value, window: Window, fill: int = 0) -> Iterator[Value]:
    """For each place in the window, what it reads at every place of the output."""
    padded, spatial = _padded(x, window, fill), x.shape[1:-1]
    for starts, stops in window.tap_slices(spatial):
        yield slice_axes(padded, range(1, x.rank - 1), starts, stops, window.strides)


def _pixel_numbers(spatial: Shape) -> Value:
    return reshape(arange(0, dims.product(spatial)), [1, *spatial, 1])


def image_patches(x: Value, window: Window) -> Value:
    """The pixels under each window, row by row, as channels. Padding is 0."""
    rows, columns = window.output(x.shape[1:-1])
    padded = _padded(x, window)
    batch, height, width, channels = padded.shape
    ys, xs = (
        arange(0, count)[:, None] * stride + arange(0, size) * dilation
        for count, size, stride, dilation in zip((rows, columns), window.size, window.strides, window.dilations)
    )
    # One gather writes the result in its final order.
    places = (ys * width)[:, None, :, None] + xs[:, None]
    picked = gather(reshape(padded, [batch, height * width, channels]), places, 1, trusted=True)
    return reshape(picked, [batch, rows, columns, dims.product(window.size) * channels])


def max_pool_with_argmax(x: Value, window: Window) -> tuple[Value, Value]:
    """The maxima, and the number of the first pixel that holds each, counting row by row."""
    taps = zip(_taps(x, window), _taps(_pixel_numbers(x.shape[1:-1]), window, fill=-1))
    best, place = next(taps)
    place = broadcast(place, best.shape)
    for value, number in taps:
        better = (number >= 0) & ((place < 0) | (best < value))
        best, place = select(better, value, best), select(better, number, place)
    return best, place


def dilate(x: Value, weights: Value, window: Window) -> Value:
    """Greyscale dilation: the largest sum of a pixel and its weight. `weights` is [*size, channels]."""
    require_shape(weights.shape[-1:], x.shape[-1:], "the depth of the filter")
    numbers = _taps(_pixel_numbers(x.shape[1:-1]), window, fill=-1)
    result = lowest = as_value(lowest_finite(x.dtype), x.dtype)
    for tap, value, number in zip(window.taps(), _taps(x, window), numbers):
        result = maximum(result, select(number >= 0, value + weights[tap], lowest))
    return result


def max_along(x: Value, axis: int, size: Value, stride: Value, same: bool) -> Value:
    """Max pooling over one axis, with SAME or VALID padding, for an int64 size and stride that a run may compute."""
    length = as_value(x.shape[axis], INT64)
    count = (length + stride - (1 if same else size)) // stride
    before = maximum((count - 1) * stride + size - length, 0) // 2
    places = (arange(0, count) * stride - before)[:, None] + arange(0, size)
    # In place of padding, reading the edge again leaves the maximum as it is.
    return reduce("max", gather(x, maximum(minimum(places, length - 1), 0), axis, trusted=True), [axis + 1])
