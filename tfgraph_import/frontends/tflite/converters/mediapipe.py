"""MediaPipe's custom operators. Their options are C structs of ints."""

from __future__ import annotations

import struct

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.frontends.tflite.call import Call, activated
from tfgraph_import.frontends.tflite.converters.nn import spread
from tfgraph_import.frontends.tflite.registry import custom
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT64
from tfgraph_import.layers.binary import equal, select
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.operands import check_rank, static_size
from tfgraph_import.layers.reduce import arg_extreme, reduce
from tfgraph_import.layers.shape import arange, reshape, transpose, vector
from tfgraph_import.layers.unary import cast
from tfgraph_import.layers.window import window

_PADDINGS = {1: "SAME", 2: "VALID"}
_ACTIVATIONS = {0: "NONE", 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}


def _options(call: Call, count: int) -> tuple[list[int], str]:
    """The first `count` fields, and the activation that follows them in newer files."""
    data = call.operator.custom_options
    if len(data) < 4 * count:
        raise ModelError("its options are missing")
    *fields, activation = struct.unpack_from(f"<{count + 1}i", data + bytes(4))
    return fields, _ACTIVATIONS.get(activation, str(activation))


@custom("Convolution2DTransposeBias", takes="layer")
def transposed_convolution(x: Value, weights: Value, bias: Value, *, call: Call) -> Value:
    (padding, across, down), activation = _options(call, 3)
    check_rank(x, 4)
    weights = transpose(weights, (1, 2, 0, 3))
    size = [static_size(dim, "the filter's size") for dim in weights.shape[:2]]
    sliding = window(size, (down, across), _PADDINGS.get(padding, str(padding)))
    sizes, stored_counts = [], call.tensors[call.operator.inputs[0] or 0].shape[1:3]
    for axis, (count, stride, span) in enumerate(zip(x.shape[1:3], sliding.strides, size)):
        whole = (count - 1) * stride + span
        # For a size that the stride does not divide, MediaPipe's kernel crops more than LiteRT's. The file tells which.
        short = whole - dims.maximum(span - (count - 1) % stride - 1, 0)
        as_stored = (count, short) == (stored_counts[axis], call.output.shape[1 + axis])
        sizes.append(whole if sliding.padding else short if as_stored else count * stride)
    return activated(activation, spread(call, sliding, x, weights, bias, vector(sizes)))


def _tile_size(call: Call, x: Value) -> tuple[int, int]:
    (_, across, down, width, height), activation = _options(call, 5)
    check_rank(x, 4)
    if (down, across) != (height, width) or min(height, width) < 1 or activation != "NONE":
        raise UnsupportedError("the strides must equal the window's size, and there must be no activation")
    return height, width


@custom("MaxPoolingWithArgmax2D")
def pool_with_places(x: Value, *, call: Call) -> list[Value]:
    """A place counts row by row within its window. MediaPipe stores it as a float, plus 0.1."""
    height, width = _tile_size(call, x)
    batch, rows, columns, channels = x.shape
    require_shape([rows % height, columns % width], [0, 0], "what the windows leave of the input")
    rows, columns = rows // height, columns // width
    tiles = transpose(reshape(x, [batch, rows, height, columns, width, channels]), (0, 1, 3, 5, 2, 4))
    tiles = reshape(tiles, [batch, rows, columns, channels, height * width])
    return [reduce("max", tiles, [4]), cast(arg_extreme(tiles, 4, True), FLOAT32) + 0.1]


@custom("MaxUnpooling2D")
def unpool(x: Value, places: Value, *, call: Call) -> Value:
    height, width = _tile_size(call, x)
    if places.dtype != FLOAT32:
        raise UnsupportedError("integer places, which count through the whole image, are not supported")
    require_shape(places.shape, x.shape, "the shape of the places")
    batch, rows, columns, channels = x.shape
    numbers = reshape(arange(0, height * width), [height, 1, width, 1])
    chosen = equal(cast(places, INT64)[:, :, None, :, None], numbers)
    return reshape(select(chosen, x[:, :, None, :, None], 0), [batch, rows * height, columns * width, channels])
