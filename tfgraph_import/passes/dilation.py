"""Turns SpaceToBatchND, a convolution and BatchToSpaceND back into one dilated convolution.

Between the two, a tensor stands for a larger one that is spread over the batch. The layers there are applied to that
larger one instead, with the window's taps as far apart as the block is wide.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Graph, Node, Value
from tfgraph_import.graph.replay import Lookup, Rule
from tfgraph_import.layers.blocks import BatchBlocks
from tfgraph_import.layers.convolution import Conv
from tfgraph_import.layers.operands import entries
from tfgraph_import.layers.pad import Pad
from tfgraph_import.layers.shape import Reshape, Transpose, expand_dims, squeeze, transpose
from tfgraph_import.layers.slicing import Slice
from tfgraph_import.passes.matching import Replacement, Uses, layer_of, operands, replacing

_LONGEST_CHAIN = 16
_Step = Callable[[Lookup, Value], Value]


def rewrite(graph: Graph) -> Rule | None:
    uses = Uses(graph)
    replacements: dict[Value, Replacement] = {}
    for node in graph.nodes:
        if node.layer == BatchBlocks(to_batch=False) and (path := _path_to(node)):
            chain = _Chain(path[0])
            if end := chain.follow(path[1:-1], node, uses):
                replacements[end] = chain.build
    return replacing(replacements)


def _path_to(last: Node) -> list[Node]:
    """The nodes from the nearest SpaceToBatch. They are found backward, since gated convolutions share that one."""
    path = [last]
    while len(path) < _LONGEST_CHAIN and (node := next((x.node for x in path[0].inputs if x.node), None)):
        path.insert(0, node)
        if node.layer == BatchBlocks(to_batch=True):
            return path if node.inputs[1].constant is not None else []
    return []


class _Chain:
    """The layers from a SpaceToBatch to the BatchToSpace that undoes it."""

    def __init__(self, start: Node) -> None:
        self.source, self.first = start.inputs[0], start.outputs[0]
        self.rates = dict(enumerate(_rates(start)))
        self.axes: list[int | None] = list(range(self.source.rank))
        """Which of the source's axes each axis now is; None for an inserted one."""
        self.steps: list[_Step] = []
        self.conv: Conv | None = None
        self.spatial: list[int | None] = []
        """What `axes` were under the convolution's window."""

    def follow(self, between: list[Node], last: Node, uses: Uses) -> Value | None:
        """The value that the chain can replace."""
        value = self.first
        for node in between:
            step = self._step(node, value)
            if step is None or self.axes[0] != 0:
                return None
            self.steps.append(step)
            value = node.outputs[0]
            if self.conv and not uses.only_user(value):
                return None
        undoes = value is last.inputs[0] and self.axes == list(self.rates) and _rates(last) == [*self.rates.values()]
        return self._absorb_margins(last.outputs[0], uses) if undoes and self.conv else None

    def build(self, lookup: Lookup) -> Value:
        x = lookup(self.source)
        for step in self.steps:
            x = step(lookup, x)
        return x

    def _rate(self, axis: int | None) -> Any:
        return 1 if axis is None else self.rates[axis]

    def _step(self, node: Node, x: Value) -> _Step | None:
        layer = node.layer
        if isinstance(layer, Transpose):
            self.axes = [self.axes[axis] for axis in layer.order]
            return lambda lookup, x: transpose(x, layer.order)
        if isinstance(layer, Reshape) and x is node.inputs[0]:
            return self._unit_axis_step(x.shape, node.outputs[0].shape)
        if isinstance(layer, Conv) and not self.conv and x not in node.inputs[1:]:
            return self._conv_step(layer, node)
        if layer.elementwise and self.conv and all(other is x or self._is_uniform(other) for other in node.inputs):
            return lambda lookup, y: apply(layer, *(y if other is x else other for other in node.inputs))
        return None

    def _unit_axis_step(self, before: dims.Shape, after: dims.Shape) -> _Step | None:
        """The ExpandDims and Squeeze around a convolution over one axis."""
        for axis in range(1, max(len(before), len(after))):
            if after == (*before[:axis], 1, *before[axis:]):
                self.axes.insert(axis, None)
                return partial(lambda axis, lookup, x: expand_dims(x, axis), axis)
            if before == (*after[:axis], 1, *after[axis:]) and self.axes[axis] is None:
                del self.axes[axis]
                return partial(lambda axis, lookup, x: squeeze(x, [axis]), axis)
        return None

    def _conv_step(self, conv: Conv, node: Node) -> _Step | None:
        window = conv.window
        is_valid = window.padding is not None and not any(map(any, window.padding))
        if not is_valid or max(window.strides) > 1 or self._rate(self.axes[-1]) > 1:
            return None
        self.spatial = self.axes[1:-1]
        dilations = tuple(gap * self._rate(axis) for gap, axis in zip(window.dilations, self.spatial))
        self.conv = conv.replace(window=window.replace(dilations=dilations))
        return partial(self._convolve, node)

    def _convolve(self, node: Node, lookup: Lookup, x: Value) -> Value:
        assert self.conv is not None
        return apply(self.conv, x, *map(lookup, node.inputs[1:]))

    def _is_uniform(self, operand: Value) -> bool:
        """Whether it is a constant that is the same at every pixel of every image."""
        if operand.constant is None or operand.rank > len(self.axes):
            return False
        varying = {axis for size, axis in zip(operand.shape[::-1], self.axes[::-1]) if size != 1}
        return varying.isdisjoint([0, *self.spatial])

    def _absorb_margins(self, end: Value, uses: Uses) -> Value:
        """Makes the padding before the chain, less the crop after it, the window's own padding, if that is constant."""
        assert self.conv is not None
        unpadded, margins = _padding(self.source)
        cropped = end
        if (node := uses.only_user(end)) and isinstance(node.layer, Slice) and node.layer.trusted:
            for axis, start, stop in zip(node.layer.axes, *map(entries, node.inputs[1:3])):
                if start is None or stop is None or axis not in self.spatial:
                    return end
                margins[axis] = margins[axis][0] - start, margins[axis][1] - (end.shape[axis] - stop)
            cropped = node.outputs[0]
        padding = tuple((0, 0) if axis is None else margins.pop(axis) for axis in self.spatial)
        if any(pair != (0, 0) for pair in margins.values()):
            return end
        if not all(isinstance(side, int) and side >= 0 for pair in padding for side in pair):
            return end
        self.source, self.conv = unpadded, self.conv.replace(window=self.conv.window.replace(padding=padding))
        return cropped


def _rates(node: Node) -> list[Dim | None]:
    """The block's size along every axis."""
    x, block = node.inputs
    return [1, *entries(block), *[1] * x.rank][: x.rank]


def _padding(x: Value) -> tuple[Value, dict[int, tuple[Dim, Dim]]]:
    """What was padded with zeros to make `x`, and by how much along each axis."""
    if layer_of(x, Pad) == Pad("constant"):
        source, amounts, fill = operands(x, "pad")
        if amounts.known is not None and fill.dims() == [0]:
            return source, {axis: (before, after) for axis, (before, after) in enumerate(amounts.known.tolist())}
    return x, dict.fromkeys(range(x.rank), (0, 0))
