"""Halves the multiplications of a filter with three rows, by Winograd's F(4, 3) down the rows of a blocked image.

Six rows of input are mixed into six others, each of those is convolved with one row of weights, and the results are
mixed into four rows of output. The mixes are the Toom-Cook matrices for the points 0, 1, -1, 2, -1/2 and infinity.
"""

from typing import Any

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply, constant
from tfgraph_import.graph.dims import Shape
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, Array
from tfgraph_import.layers.blocked import BlockedConv, rounded_up
from tfgraph_import.layers.convolution import Conv
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.shape import arange, reshape
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.window import Window

_TILE, _TAPS, _TERMS = 4, 3, 6
_POINTS = np.array([0, 1, -1, 2, -0.5])
_AT_ONE = 1
"""This term reaches every output with a factor of 1, so it can carry the bias."""

_FEWEST_CHANNELS = {8: 32, 16: 48}
"""By block size: with wider vectors, the multiplications cost less beside the mixing."""
_FEWEST_PIXELS = 300
_MOST_PAIRS_AT_UNKNOWN_SIZE = 128 * 256
"""Layers with more channels usually see small images, where reading twice the weights costs more than is saved."""


def _powers(count: int) -> Array:
    """Evaluates a polynomial of `count` coefficients at each point."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def gains(conv: Conv, shape: Shape, filter_shape: Any, block: int) -> bool:
    window, (height, _, inputs, outputs) = conv.window, filter_shape
    if (height, window.strides[0], window.dilations[0], conv.groups) != (_TAPS, 1, 1, 1):
        return False
    if min(inputs, outputs) * window.size[1] < _FEWEST_CHANNELS[block] * _TAPS or window.strides[1] > 1:
        return False
    if not all(map(dims.is_static, window.pads(shape[1:3]))):
        return False
    rows, columns = window.output(shape[1:3])
    if isinstance(rows, int) and isinstance(columns, int):
        return rows >= 2 * _TILE and rows * columns >= _FEWEST_PIXELS
    return bool(inputs * outputs <= _MOST_PAIRS_AT_UNKNOWN_SIZE)


def convolve(x: Value, window: Window, weights: Array, bias: Array, block: int) -> Value:
    """`x` and the result are blocked."""
    batch, _, height, width = x.shape
    _, across, inputs, outputs = weights.shape
    channels = rounded_up(inputs, block)
    (rows, columns), ((top, _), sides) = window.output((height, width)), window.pads((height, width))
    tiles, filled = dims.ceildiv(rows, _TILE), rounded_up(outputs, block)
    in_blocks, out_blocks, padded = channels // block, filled // block, tiles * _TILE + _TAPS - 1

    lines = reshape(x, (batch, in_blocks, height, width * block))
    lines = pad(lines, [(0, 0), (0, 0), (top, padded - height - top), (0, 0)])
    lines = reshape(lines, (batch, in_blocks * padded, width * block))
    starts = arange(0, in_blocks)[:, None] * padded + arange(0, tiles) * _TILE
    lines = gather(lines, arange(0, _TERMS)[:, None, None] + starts, 1, trusted=True)
    mixed = _mixed(np.linalg.inv(_powers(_TERMS)).T, lines, (batch, _TERMS * channels, tiles, width))

    filters, biases = np.zeros((across, channels, _TERMS, filled), FLOAT32), np.zeros((_TERMS, filled), FLOAT32)
    np.matmul(_powers(_TAPS).astype(FLOAT32), np.moveaxis(weights, 0, 2), out=filters[:, :inputs, :, :outputs])
    biases[_AT_ONE, :outputs] = bias
    padding: Any = (0, 0), sides
    layer = BlockedConv(Window((1, across), (1, 1), window.dilations, padding), _TERMS, block)
    grouped = filters.reshape(1, across, channels, _TERMS * filled)
    terms = apply(layer, mixed, constant(grouped), constant(biases.ravel()), constant(1, FLOAT32))

    lines = _mixed(_powers(_TILE).T, terms, (batch, _TILE * out_blocks * tiles, columns * block))
    row = arange(0, rows)
    places = arange(0, out_blocks)[:, None] * tiles + (row % _TILE * (out_blocks * tiles) + row // _TILE)
    return reshape(gather(lines, places, 1, trusted=True), (batch, filled, rows, columns))


def _mixed(matrix: Array, terms: Value, shape: Shape) -> Value:
    flat = reshape(terms, (shape[0], _TERMS, dims.product(terms.shape[1:]) // _TERMS))
    return reshape(matmul(constant(matrix, FLOAT32), flat), shape)
