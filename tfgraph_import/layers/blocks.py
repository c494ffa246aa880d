"""Moving blocks of space into the batch, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.dims import Dim, Shape
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import Array, TensorType
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.shape import vector


class _Steps(NamedTuple):
    """A reshape, a transpose and a reshape."""

    split: list[Any]
    order: list[int]
    joined: list[Any]


class BatchBlocks(Layer):
    """TensorFlow's SpaceToBatchND without the padding, or BatchToSpaceND without the crop.

    The second input holds the block's size along the axes after the batch, as known dims.
    """

    kind = "batch_blocks"
    moves_data = True
    to_batch: bool

    def infer(self, x: Value, block: Value) -> TensorType:
        return x.type.with_shape(self._steps(x.shape, block.known).joined)

    def compute(self, x: Array, block: Array) -> Array:
        split, order, joined = self._steps(x.shape, block)
        return x.reshape(split).transpose(order).reshape(joined)

    def lower(self, w: Writer, x: Wire, block: Wire) -> Wire:
        split, order, joined = self._steps(x.shape, block.known)
        return w.reshape(w.op("Transpose", w.reshape(x, split), perm=order), joined)

    def _steps(self, shape: Shape, known: Array | None) -> _Steps:
        if known is None or known.ndim != 1 or len(known) >= len(shape):
            raise ModelError(f"the block does not fit a tensor of shape {list(shape)}")
        block, count = known.tolist(), len(known)
        batch, space, rest = shape[0], shape[1 : count + 1], shape[count + 1 :]
        # In space the axes are [batch, tiles, block, tiles, block...]; in the batch, [*block, batch, *tiles].
        order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, len(shape) + count)]
        if self.to_batch:
            tiles = [size // side for size, side in zip(space, block)]
            pairs = [size for pair in zip(tiles, block) for size in pair]
            return _Steps([batch, *pairs, *rest], order, [batch * dims.product(block), *tiles, *rest])
        batch //= dims.product(block)
        joined = [batch, *(size * side for size, side in zip(space, block)), *rest]
        return _Steps([*block, batch, *space, *rest], sorted(range(len(order)), key=order.__getitem__), joined)


def batch_blocks(x: Value, block: Sequence[Dim], to_batch: bool) -> Value:
    require(vector(block) > 0, f"the block {list(block)} must be positive")
    if all(side == 1 for side in block):
        return x
    # ONNX Runtime may divide before it checks.
    sides = [dims.maximum(side, 1) for side in block]
    divided = list(zip(x.shape[1:], sides)) if to_batch else [(x.shape[0], dims.product(sides))]
    message = (
        f"the block {list(block)} does not divide the {'padded shape' if to_batch else 'batch of'} {list(x.shape)}"
    )
    require(equal(vector([size % side for size, side in divided]), 0), message)
    return apply(BatchBlocks(to_batch), x, vector(sides))
