"""Convolutions, pools and biases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import Ints
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.convolution import Padding, conv, conv_transpose, depthwise_conv
from tfgraph_import.layers.operands import check_rank
from tfgraph_import.layers.pool import pool
from tfgraph_import.layers.shape import move_axis, reshape
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.window import window


class Layout:
    """An op's data_format. The layers are channels-last, and the transposes cost nothing in ONNX."""

    def __init__(self, data_format: str) -> None:
        if data_format not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
            raise ModelError(f"there is no data_format {data_format!r}")
        self.rank = len(data_format)
        self.channels = data_format.index("C")
        self.order = [axis for axis in range(self.rank) if axis != self.channels] + [self.channels]

    def to_last(self, x: Value) -> Value:
        check_rank(x, self.rank)
        return move_axis(x, self.channels, -1)

    def back(self, x: Value) -> Value:
        return move_axis(x, -1, self.channels)

    def spatial(self, values: Sequence[int], what: str) -> list[int]:
        if len(values) != self.rank or values[0] != 1 or values[self.channels] != 1:
            raise ModelError(f"the {what} {list(values)} must have {self.rank} entries, with 1 for batch and channels")
        return [values[axis] for axis in self.order[1:-1]]

    def padding(self, padding: str, explicit: Ints) -> Padding:
        if padding != "EXPLICIT":
            return padding
        pairs = list(zip(explicit[::2], explicit[1::2]))
        if len(explicit) != 2 * self.rank or pairs[0] != (0, 0) or pairs[self.channels] != (0, 0):
            raise ModelError(f"the explicit paddings {list(explicit)} must be pairs, with 0 for batch and channels")
        return [pairs[axis] for axis in self.order[1:-1]]

    def sliding(
        self, strides: Ints, padding: str, explicit: Ints, dilations: Ints
    ) -> tuple[list[int], Padding, list[int]]:
        return self.spatial(strides, "strides"), self.padding(padding, explicit), self.spatial(dilations, "dilations")


def conv_2d(
    depthwise: bool,
    x: Value,
    weights: Value,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Value:
    layout = Layout(data_format)
    sliding = layout.sliding(strides, padding, explicit_paddings, dilations)
    return layout.back((depthwise_conv if depthwise else conv)(layout.to_last(x), weights, *sliding))


converter("Conv2D")(partial(conv_2d, False))
converter("DepthwiseConv2dNative")(partial(conv_2d, True))


@converter("Conv2DBackpropInput")
def conv_2d_transpose(
    sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Value:
    layout = Layout(data_format)
    sliding = layout.sliding(strides, padding, explicit_paddings, dilations)
    return layout.back(conv_transpose(layout.to_last(x), weights, gather(sizes, layout.order), *sliding))


def pool_2d(
    op: str,
    x: Value,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Value:
    layout = Layout(data_format)
    size, steps = layout.spatial(ksize, "ksize"), layout.spatial(strides, "strides")
    return layout.back(pool(op, layout.to_last(x), window(size, steps, layout.padding(padding, explicit_paddings))))


converter("MaxPool")(partial(pool_2d, "max"))
converter("AvgPool")(partial(pool_2d, "mean"))


@converter("BiasAdd", "BiasAddV1")
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    axis = 1 if Layout(data_format).channels == 1 else x.rank - 1
    require_shape(bias.shape, [x.shape[axis]], "the shape of the bias")
    return x + reshape(bias, [x.shape[axis], *[1] * (x.rank - 1 - axis)])
