"""Convolutions over any number of axes. Tensors are channels-last; filters are [*size, inputs per group, outputs]."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.dims import Shape
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer, channels_first
from tfgraph_import.graph.types import FLOAT32, INT64, Array, TensorType, same_dim
from tfgraph_import.graph.weights import Deferred
from tfgraph_import.layers.binary import equal, maximum
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.operands import check_kind, check_rank, common_type, entries, static_size
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.shape import Vector, reshape, vector
from tfgraph_import.layers.slicing import slice_axes
from tfgraph_import.layers.window import Window, window

PATCH_BYTES = 1 << 22
"""Patches are copied out in pieces of about this size, which stay in the cache."""


def onnx_filter(w: Writer, weights: Wire) -> Wire:
    rank = weights.rank
    return w.stored(weights, (rank - 1, rank - 2, *range(rank - 2)))


def _contracted(
    w: Writer, equation: str, taps: list[Wire], weights: Wire, groups: int, shape: Shape, bias: Sequence[Wire]
) -> Wire:
    """A convolution as one product over pixels (p), taps (t), groups (g) and the filter's inputs and outputs (i, o)."""
    *_, inputs, outputs = weights.shape
    depth = inputs if equation.startswith("ptgi") else outputs // groups
    patches = w.reshape(w.op("Concat", *taps, axis=-1), (dims.product(shape[:-1]), len(taps), groups, depth))
    filters = w.reshape(weights, (len(taps), inputs, groups, outputs // groups))
    result = w.reshape(w.op("Einsum", patches, filters, equation=equation), shape)
    return result + bias[0] if bias else result


class Conv(Layer):
    """A bias may follow the filter, and then a scale for each output, which is applied before the bias."""

    kind = "conv"
    window: Window
    groups: int = 1

    def infer(self, x: Value, weights: Value, *bias: Value) -> TensorType:
        check_kind(x, "iuf")
        spatial = self.window.output(x.shape[1:-1])
        check_rank(weights, x.rank, "the filter")
        same_dim(x.shape[-1], weights.shape[-2] * self.groups, "the channels of the input and of the filter")
        if dims.differ(weights.shape[-1] % self.groups, 0):
            raise ModelError(f"{weights.shape[-1]} output channels do not divide into {self.groups} groups")
        return TensorType(common_type(x, weights, *bias).dtype, (x.shape[0], *spatial, weights.shape[-1]))

    def compute(self, x: Array, weights: Array, bias: Array | None = None, scale: Array | None = None) -> Array:
        weights = weights if scale is None else weights * scale
        *_, inputs, outputs = weights.shape
        if x.shape[-1] != inputs * self.groups:
            raise ValueError(f"the input has {x.shape[-1]} channels, and the filter takes {inputs * self.groups}")
        patches = self.window.patches(x)
        result = np.empty((*patches.shape[: x.ndim - 1], outputs), x.dtype)
        if inputs == 1 and outputs == self.groups > 1:
            taps = "uvw"[: x.ndim - 2]
            np.einsum(f"...{taps}c,{taps}c->...c", patches, np.ascontiguousarray(weights[..., 0, :]), out=result)
        elif result.size:
            self._multiply(patches, weights, result)
        if bias is not None:
            result += bias
        return result

    def _multiply(self, patches: Array, weights: Array, result: Array) -> None:
        *_, inputs, outputs = weights.shape
        width, depth = outputs // self.groups, weights.size // outputs
        rows = max(1, PATCH_BYTES * patches.shape[1] // max(patches[0].nbytes, 1))
        for group in range(self.groups):
            columns = slice(group * width, (group + 1) * width)
            matrix = weights[..., columns].reshape(depth, width)
            for image, target in zip(patches[..., group * inputs : (group + 1) * inputs], result[..., columns]):
                for row in range(0, len(image), rows):
                    part = target[row : row + rows]
                    part[...] = (image[row : row + rows].reshape(part.size // width, depth) @ matrix).reshape(
                        part.shape
                    )

    def lower(self, w: Writer, x: Wire, weights: Wire, *bias: Wire) -> Wire:
        shape = (x.shape[0], *self.window.output(x.shape[1:-1]), weights.shape[-1])
        if x.dtype != FLOAT32 or 0 in shape[1:]:
            taps = self.window.lower_taps(w, x, x.shape[1:-1])
            return _contracted(w, "ptgi,tigo->pgo", taps, weights, self.groups, shape, bias)
        held, attributes = self.window.lower(w, x)
        filters: Any = onnx_filter(w, weights)
        if len(bias) == 2:
            view, scale = filters.constant, bias[1].constant
            filters = Deferred(FLOAT32, view.shape, lambda: (view.T * scale).T)
        result = w.op("Conv", held, filters, *bias[:1], group=self.groups, **attributes)
        return result.laid_out(channels_first(x.rank))


class ConvTranspose(Layer):
    """The gradient of Conv with the same filter. The window's padding is cropped; a negative `after` adds zeros."""

    kind = "conv_transpose"
    window: Window
    groups: int = 1

    def _output(self, spatial: Shape) -> Any:
        axes = zip(spatial, self.window.strides, self.window.spans, self.window.pads(spatial), strict=True)
        return [(size - 1) * stride + span - before - after for size, stride, span, (before, after) in axes]

    def infer(self, x: Value, weights: Value, *bias: Value) -> TensorType:
        check_kind(x, "iuf")
        same_dim(x.shape[-1], weights.shape[-1], "the channels of the input and of the filter")
        shape = (x.shape[0], *self._output(x.shape[1:-1]), weights.shape[-2] * self.groups)
        return TensorType(common_type(x, weights, *bias).dtype, shape)

    def compute(self, x: Array, weights: Array, bias: Array | None = None) -> Any:
        spatial, sizes = x.shape[1:-1], self._output(x.shape[1:-1])
        starts: list[Any] = [before for before, _ in self.window.pads(spatial)]
        room = [size * stride + span for size, stride, span in zip(spatial, self.window.strides, self.window.spans)]
        channels, width = weights.shape[-2], x.shape[-1] // self.groups
        result = np.zeros((len(x), *room, self.groups * channels), x.dtype)
        grouped = x.reshape(math.prod(x.shape[:-1]), self.groups, width).swapaxes(0, 1)
        for tap in self.window.taps():
            products = grouped @ weights[tap].reshape(channels, self.groups, width).transpose(1, 2, 0)
            axes = zip(tap, self.window.dilations, spatial, self.window.strides)
            places = [slice(at * gap, at * gap + size * stride, stride) for at, gap, size, stride in axes]
            result[:, *places] += products.swapaxes(0, 1).reshape(*x.shape[:-1], result.shape[-1])
        result = result[:, *(slice(start, start + size) for start, size in zip(starts, sizes))]
        return result if bias is None else result + bias

    def lower(self, w: Writer, x: Wire, weights: Wire, *bias: Wire) -> Wire:
        if x.dtype != FLOAT32:
            shape = (x.shape[0], *self._output(x.shape[1:-1]), weights.shape[-2] * self.groups)
            return _contracted(w, "ptgo,tigo->pgi", self._spread_taps(w, x), weights, self.groups, shape, bias)
        before, after = zip(*self.window.pads(x.shape[1:-1]))
        result = w.op(
            "ConvTranspose",
            w.stored(x, channels_first(x.rank)),
            onnx_filter(w, weights),
            *bias,
            group=self.groups,
            strides=self.window.strides,
            dilations=self.window.dilations,
            pads=[*before, *(max(side, 0) for side in after)],
            output_padding=[max(-side, 0) for side in after],
        )
        return result.laid_out(channels_first(x.rank))

    def _spread_taps(self, w: Writer, x: Wire) -> list[Wire]:
        """With zeros between its pixels, the input needs only a plain convolution whose taps run backward."""
        batch, *spatial, channels = x.shape
        strides, spans = self.window.strides, self.window.spans
        apart = w.reshape(x, (batch, *(n for size in spatial for n in (size, 1)), channels))
        gaps = [0, *(n for stride in strides for n in (0, stride - 1)), 0]
        apart = w.op("Pad", apart, [0] * len(gaps) + gaps)
        spread = tuple(size * stride for size, stride in zip(spatial, strides))
        crops = zip(self.window.pads(spread), spans, strides)
        padding = tuple((span - 1 - before, span - stride - after) for (before, after), span, stride in crops)
        plain = self.window.replace(strides=(1,) * len(strides), padding=padding)
        return plain.lower_taps(w, w.reshape(apart, (batch, *spread, channels)), spread)[::-1]


Padding = str | Sequence[Sequence[int]]


def _window(weights: Value, strides: Sequence[int], padding: Padding, dilations: Sequence[int] | None) -> Window:
    check_rank(weights, len(strides) + 2, "the filter")
    return window([static_size(size, "the filter's size") for size in weights.shape[:-2]], strides, padding, dilations)


def _groups(channels: dims.Dim | None, weights: Value) -> int:
    each = weights.shape[-2]
    return max(channels // each, 1) if isinstance(channels, int) and isinstance(each, int) and each else 1


def conv(
    x: Value, weights: Value, strides: Sequence[int], padding: Padding, dilations: Sequence[int] | None = None
) -> Value:
    """It is grouped if the input has a multiple of the filter's channels."""
    layer = Conv(_window(weights, strides, padding, dilations), _groups(x.shape[-1] if x.rank else 1, weights))
    return apply(layer, x, weights)


def depthwise_conv(
    x: Value, weights: Value, strides: Sequence[int], padding: Padding, dilations: Sequence[int] | None = None
) -> Value:
    """The filter is [*size, channels, multiplier]."""
    sliding = _window(weights, strides, padding, dilations)
    grouped, groups = grouped_filter(weights)
    return apply(Conv(sliding, groups), x, grouped)


def grouped_filter(weights: Value) -> tuple[Value, int]:
    """A depthwise filter as that of a grouped convolution, and the number of groups."""
    *size, channels, multiplier = weights.shape
    return reshape(weights, (*size, 1, channels * multiplier)), max(static_size(channels, "the number of channels"), 1)


def conv_transpose(
    x: Value,
    weights: Value,
    output_shape: Vector,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int] | None = None,
    groups: int | None = None,
) -> Value:
    """The gradient of `conv` for an input of `output_shape`, whose channels tell the groups unless they are given."""
    sliding, target = _window(weights, strides, padding, dilations), vector(output_shape)
    check_rank(x, weights.rank)
    require_shape(target.shape, [x.rank], "the length of the output shape")
    _, *wanted, channels = entries(target)
    groups = groups or _groups(channels, weights)
    misfit = f"a convolution of the output shape does not give the input's shape {list(x.shape)}"
    require(equal(vector([target[0], target[-1]]), vector([x.shape[0], weights.shape[-2] * groups])), misfit)
    if None not in wanted:
        sizes = tuple(size for size in wanted if size is not None)
        require(equal(vector(sliding.output(sizes)), vector(x.shape[1:-1])), misfit)
        crops: Any = tuple(
            (before, (count - 1) * stride + span - before - size)
            for (before, _), count, stride, span, size in zip(
                sliding.pads(sizes), x.shape[1:-1], sliding.strides, sliding.spans, sizes
            )
        )
        if all(map(dims.is_static, crops)):
            return apply(ConvTranspose(sliding.replace(padding=crops), groups), x, weights)
    whole = apply(ConvTranspose(sliding.replace(padding=((0, 0),) * len(strides)), groups), x, weights)
    spatial, step = target[1:-1], vector(sliding.strides)
    if sliding.padding is None:
        starts = maximum(vector(whole.shape[1:-1]) - spatial, 0) // 2
        counts = (spatial + step - 1) // step
    else:
        starts = vector([before for before, _ in sliding.padding])
        counts = (spatial + (np.sum(sliding.padding, 1, INT64) - sliding.spans)) // step + 1
    require(equal(counts, vector(x.shape[1:-1])), misfit)
    roomy = pad(whole, [(0, 0), *((0, stride - 1) for stride in sliding.strides), (0, 0)])
    return slice_axes(roomy, range(1, x.rank - 1), starts, starts + spatial)
