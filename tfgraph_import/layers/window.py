"""The sliding window of convolutions and pools, over the middle axes of a channels-last tensor."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.dims import Dim, Shape
from tfgraph_import.graph.lowering import Wire, Writer, channels_first
from tfgraph_import.graph.record import Record
from tfgraph_import.graph.types import Array, Ints


class Window(Record):
    """Owns SAME padding for the shape rule, the kernel and the export."""

    size: Ints
    strides: Ints
    dilations: Ints
    padding: tuple[tuple[int, int], ...] | None
    """(before, after) for each axis, or None for SAME."""

    @property
    def spans(self) -> Ints:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations))

    def pads(self, spatial: Shape) -> list[tuple[Dim, Dim]]:
        if self.padding is not None:
            return list(self.padding)
        pads: list[tuple[Dim, Dim]] = []
        for size, span, stride in zip(spatial, self.spans, self.strides):
            total = 0 if span == 1 else dims.maximum((dims.ceildiv(size, stride) - 1) * stride + span - size, 0)
            pads.append((total // 2, total - total // 2))
        return pads

    @lru_cache(maxsize=1024)  # noqa: B019 - a window is a few numbers
    def output(self, spatial: Shape) -> Shape:
        if len(spatial) != len(self.size):
            raise ModelError(f"the input must have rank {len(self.size) + 2}, but has rank {len(spatial) + 2}")
        if self.padding is None:
            return tuple(map(dims.ceildiv, spatial, self.strides))
        sizes = tuple(
            (size + before + after - span) // stride + 1
            for size, (before, after), span, stride in zip(spatial, self.padding, self.spans, self.strides)
        )
        if any(dims.at_least(-1, size) for size in sizes):
            raise ModelError(f"a window of {list(self.spans)} does not fit in {list(spatial)}")
        return sizes

    def padded(self, x: Array, fill: Any = 0) -> Array:
        pads: list[Any] = self.pads(x.shape[1:-1])
        if not any(before or after for before, after in pads):
            return x
        shape = [before + size + after for size, (before, after) in zip(x.shape[1:-1], pads)]
        result = np.full((len(x), *shape, x.shape[-1]), fill, x.dtype)
        result[:, *(slice(before, before + size) for size, (before, _) in zip(x.shape[1:-1], pads))] = x
        return result

    def patches(self, x: Array, fill: Any = 0) -> Array:
        """A view shaped [batch, *output, *size, channels]."""
        output: Any = self.output(x.shape[1:-1])
        x = self.padded(x, fill)
        batch, *middle, channel = x.strides
        strides = [step * factor for factors in (self.strides, self.dilations) for step, factor in zip(middle, factors)]
        shape = (len(x), *output, *self.size, x.shape[-1])
        return np.lib.stride_tricks.as_strided(x, shape, (batch, *strides, channel), writeable=False)

    def taps(self) -> Iterator[Ints]:
        return itertools.product(*map(range, self.size))

    def tap_slices(self, spatial: Shape) -> Iterator[tuple[list[Dim], list[Dim]]]:
        """For each tap, the starts and stops of what it reads from the padded input, in steps of the strides."""
        lengths = [count * stride for count, stride in zip(self.output(spatial), self.strides)]
        for tap in self.taps():
            starts: list[Dim] = [at * dilation for at, dilation in zip(tap, self.dilations)]
            yield starts, [start + length for start, length in zip(starts, lengths)]

    def lower_taps(self, w: Writer, x: Wire, spatial: Shape, fill: Any = 0) -> list[Wire]:
        """What each tap reads, channels last: for dtypes and shapes that ONNX Runtime cannot convolve or pool."""
        before, after = zip(*self.pads(spatial))
        padded = w.op("Pad", x, [0, *before, 0, 0, *after, 0], w.constant(fill, x.dtype))
        axes = list(range(1, len(spatial) + 1))
        return [w.op("Slice", padded, *bounds, axes, self.strides) for bounds in self.tap_slices(spatial)]

    def onnx_attributes(self, spatial: Shape) -> dict[str, Any]:
        """For an ONNX node. They have neither "pads" nor "auto_pad" if the input has to be padded first."""
        attributes: dict[str, Any] = {"kernel_shape": self.size, "strides": self.strides}
        if max(self.dilations) > 1:
            attributes["dilations"] = self.dilations
        before, after = zip(*self.pads(spatial))
        if dims.is_static(before + after):
            attributes["pads"] = before + after
        elif "dilations" not in attributes and all(size >= stride for size, stride in zip(self.size, self.strides)):
            # ONNX Runtime's own SAME refuses dilation, and shifts a window that is smaller than its stride.
            attributes["auto_pad"] = "SAME_UPPER"
        return attributes

    def lower(self, w: Writer, x: Wire, fill: Any = 0) -> tuple[Wire, dict[str, Any]]:
        """The input, channels first, and the attributes of the ONNX node that reads it."""
        held, attributes = w.stored(x, channels_first(x.rank)), self.onnx_attributes(x.shape[1:-1])
        if not attributes.keys() & {"pads", "auto_pad"}:
            before, after = zip(*self.pads(x.shape[1:-1]))
            held = w.op("Pad", held, [0, 0, *before, 0, 0, *after], w.constant(fill, x.dtype))
        return held, attributes


def window(
    size: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: str | Sequence[Sequence[int]] = "VALID",
    dilations: Sequence[int] | None = None,
) -> Window:
    """`padding` is "SAME", "VALID", or (before, after) for each axis."""
    ones = (1,) * len(size)
    size, strides, dilations = tuple(size), tuple(strides or ones), tuple(dilations or ones)
    numbers = size + strides + dilations
    if not len(size) == len(strides) == len(dilations) or min(numbers, default=0) < 1 or max(numbers) >= 2**31:
        raise ModelError(
            f"the window {list(size)}, strides {list(strides)} and dilations {list(dilations)} are invalid"
        )
    if padding == "SAME":
        return Window(size, strides, dilations, None)
    if isinstance(padding, str):
        if padding != "VALID":
            raise ModelError(f"there is no padding {padding!r}")
        padding = [(0, 0)] * len(size)
    pads = tuple((before, after) for before, after in padding)
    if len(pads) != len(size) or min(map(min, pads)) < 0:
        raise ModelError(f"the paddings {pads} are invalid")
    return Window(size, strides, dilations, pads)
