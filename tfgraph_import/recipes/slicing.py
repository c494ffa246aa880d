"""TensorFlow's ways of slicing and gathering."""

from collections.abc import Sequence
from typing import Any

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64, normal_axis
from tfgraph_import.layers.binary import equal, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.operands import Operand, as_value, check_kind, entries, static_size
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import (
    arange,
    as_dims,
    concat,
    full,
    merge_leading,
    reshape,
    transpose,
    vector,
    with_shape,
)
from tfgraph_import.layers.slicing import END, crop, gather, slice_axes
from tfgraph_import.layers.unary import cast


def scalars(x: Value) -> list[Any]:
    """Each element of an integer vector: a dim where it is known, and otherwise a Value."""
    return [gather(x, place) if entry is None else entry for place, entry in enumerate(entries(x))]


def within(indices: Value, size: Operand) -> Value:
    wide = cast(indices, INT64)
    return (wide >= 0) & (wide < size)


def require_within(indices: Value, size: Dim, what: str = "an index") -> None:
    require(within(indices, size), f"{what} is outside an axis of size {size}")


def sized_slice(x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 means all that remains."""
    begin, size = with_shape(begin, [x.rank], "begin"), with_shape(size, [x.rank], "size")
    starts = as_dims(begin, "the start of a slice")
    sizes = [_or_rest(given, whole - start) for given, whole, start in zip(scalars(vector(size)), x.shape, starts)]
    return crop(x, starts, as_dims(sizes, "the size of a slice"))


def _or_rest(size: Dim | Value, rest: Dim) -> Dim | Value:
    if not isinstance(size, Value) and (size == -1 or dims.differ(size, -1)):
        return rest if size == -1 else size
    return select(equal(as_value(size, INT64), -1), rest, as_value(size, INT64))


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
        require_shape(bound.shape, [dims.product(begin.shape)], "the shape of begin, end and strides")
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
            require(as_value(step, INT64) > 0, "an index that drops its axis must have a positive stride")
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
    require_within(indices, size)
    between, after = list(range(batch_dims, axis)), list(range(axis + 1, x.rank))
    rows = transpose(x, [*range(batch_dims), axis, *between, *after])
    rows = reshape(rows, [dims.product(batch) * size, *rows.shape[batch_dims + 1 :]])
    offsets = reshape(arange(0, dims.product(batch)) * size, [*batch, *[1] * (indices.rank - batch_dims)])
    picked = gather(rows, reshape(indices, [*batch, *indices.shape[batch_dims:]]) + offsets, trusted=True)
    middle = indices.rank + len(between)
    order = [*range(batch_dims), *range(indices.rank, middle), *range(batch_dims, indices.rank)]
    return transpose(picked, [*order, *range(middle, picked.rank)])


def flat_indices(indices: Value, shape: Sequence[Dim | Value]) -> Value:
    """Coordinates along the last axis of `indices`, as places in a flattened tensor of that shape."""
    wide = cast(indices, INT64)
    flat = wide[..., 0] if shape else full(indices.shape[:-1], 0, INT64)
    for axis, size in enumerate(shape[1:], 1):
        flat = flat * size + wide[..., axis]
    return flat


def addressed_rows(x: Value, indices: Value, skip_outside: bool) -> tuple[Value, Value]:
    """`x` with the axes that `indices` address merged into one, and the row of that which each index means.

    With `skip_outside` there is one more row, of zeros, for the indices that lie outside.
    """
    check_kind(indices, "iu", "the indices")
    depth = static_size(indices.shape[-1], "the length of an index") if indices.rank else -1
    if not 0 <= depth <= x.rank:
        raise ModelError(f"indices of shape {list(indices.shape)} do not fit a tensor of shape {list(x.shape)}")
    addressed, count = x.shape[:depth], dims.product(x.shape[:depth])
    table, rows = merge_leading(x, depth), flat_indices(indices, addressed)
    inside = within(indices, vector(addressed))
    if skip_outside and depth:
        return pad(table, [(0, 1), *[(0, 0)] * (table.rank - 1)]), select(reduce("min", inside, [-1]), rows, count)
    require(inside, f"an index is outside the shape {list(addressed)}")
    return table, rows


def gather_nd(x: Value, indices: Value, skip_outside: bool = False) -> Value:
    """With `skip_outside`, an index outside `x` gives zeros."""
    return gather(*addressed_rows(x, indices, skip_outside), trusted=True)


def reverse_sequence(x: Value, lengths: Value, sequence_axis: int, batch_axis: int) -> Value:
    """Reverses the first `lengths[i]` steps of each sequence."""
    leading = [normal_axis(batch_axis, x.rank), normal_axis(sequence_axis, x.rank)]
    if leading[0] == leading[1]:
        raise ModelError("the batch and the sequence must be different axes")
    batch, steps = (x.shape[axis] for axis in leading)
    require_shape(lengths.shape, [batch], "the shape of the lengths")
    require(within(lengths, steps + 1), f"the lengths must be from 0 to {steps}")
    ends, times = reshape(cast(lengths, INT64), [batch, 1]), arange(0, steps)
    order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
    rows = reshape(transpose(x, order), [batch * steps, *(x.shape[axis] for axis in order[2:])])
    places = select(times < ends, ends - 1 - times, times) + reshape(arange(0, batch) * steps, [batch, 1])
    return transpose(gather(rows, places, trusted=True), [order.index(axis) for axis in range(x.rank)])


def roll(x: Value, shift: Value, axis: int) -> Value:
    size = x.shape[axis]
    start = reshape(size - cast(shift, INT64) % dims.maximum(size, 1), [1])
    return reshape(concat([slice_axes(x, [axis], start, [END]), slice_axes(x, [axis], [0], start)], axis), x.shape)
