"""TensorFlow's ways of slicing."""

from typing import Any

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.operands import check_rank, entries, shape_of
from tfgraph_import.layers.shape import arange, reshape, transpose, vector
from tfgraph_import.layers.slicing import gather, slice_axes
from tfgraph_import.layers.unary import cast


def scalars(x: Value) -> list[Any]:
    """Each element of an integer vector: a dim where it is known, and otherwise a Value."""
    return [gather(x, place) if entry is None else entry for place, entry in enumerate(entries(x))]


def sized_slice(x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 means all that remains."""
    require_shape(begin.shape, [x.rank], "the shape of begin")
    require_shape(size.shape, [x.rank], "the shape of size")
    starts, sizes, whole = vector(begin), vector(size), shape_of(x)
    sizes = sizes + cast(equal(sizes, -1), INT64) * (whole - starts + 1)
    message = f"the slice does not lie within the shape {list(x.shape)}"
    for condition in starts >= 0, sizes >= 0, starts + sizes <= whole:
        require(condition, message)
    result = slice_axes(x, range(x.rank), starts, starts + sizes)
    # The check above makes the sizes exact, which the slice alone cannot know.
    return reshape(result, [own if dim is None else dim for dim, own in zip(entries(sizes), result.shape)])


def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    for bound in begin, end, strides:
        check_rank(bound, 1, "begin, end and strides")
    if ellipsis_mask & (ellipsis_mask - 1):
        raise ModelError("a slice may have only one ellipsis")
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(scalars(begin), scalars(end), scalars(strides), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            key.append(...)
        elif new_axis_mask & bit:
            key.append(None)
        elif shrink_axis_mask & bit:
            if dims.at_least(0, step) if isinstance(step, int) else False:
                raise ModelError("an index that drops its axis must have a positive stride")
            key.append(start)
        else:
            key.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return x[tuple(key)]


def batch_gather(x: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
    """A gather in which the first `batch_dims` axes of `x` and `indices` go together."""
    batch_dims += indices.rank if batch_dims < 0 else 0
    if batch_dims == 0:
        return gather(x, indices, axis)
    if not 0 < batch_dims <= min(axis, indices.rank):
        raise ModelError(f"batch_dims is {batch_dims}, for axis {axis} and indices of rank {indices.rank}")
    batch, size = x.shape[:batch_dims], x.shape[axis]
    require_shape(indices.shape[:batch_dims], batch, "the batch sizes of the indices")
    indices = cast(indices, INT64)
    require((indices >= 0) & (indices < size), f"an index is outside an axis of size {size}")
    between, after = list(range(batch_dims, axis)), list(range(axis + 1, x.rank))
    rows = transpose(x, [*range(batch_dims), axis, *between, *after])
    rows = reshape(rows, [dims.product(batch) * size, *rows.shape[batch_dims + 1 :]])
    offsets = reshape(arange(0, dims.product(batch)) * size, [*batch, *[1] * (indices.rank - batch_dims)])
    picked = gather(rows, reshape(indices, [*batch, *indices.shape[batch_dims:]]) + offsets, trusted=True)
    middle = indices.rank + len(between)
    order = [*range(batch_dims), *range(indices.rank, middle), *range(batch_dims, indices.rank)]
    return transpose(picked, [*order, *range(middle, picked.rank)])
