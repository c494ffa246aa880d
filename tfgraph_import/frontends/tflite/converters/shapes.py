"""Builtins that move elements about: shapes, pads, slices, gathers and scatters."""

from __future__ import annotations

from functools import partial

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tflite.call import Call
from tfgraph_import.frontends.tflite.registry import builtin
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import BOOL, INT32, INT64, Ints, normal_axis
from tfgraph_import.layers import shape as layers
from tfgraph_import.layers.binary import maximum, minimum, select
from tfgraph_import.layers.image import depth_to_space, space_to_depth
from tfgraph_import.layers.operands import check_rank, shape_of, static, static_axis
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.slicing import gather, reverse
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes import indices, scatter, shapes, slicing
from tfgraph_import.recipes.diagonals import matrix_diag, matrix_set_diag

moving = partial(builtin, takes="moves")
stored = partial(builtin, takes="stored")

moving("PAD")(lambda x, paddings: pad(x, paddings))
moving("MIRROR_PAD")(lambda x, paddings, *, mode="REFLECT": pad(x, paddings, mode.lower()))
moving("EXPAND_DIMS")(lambda x, axis: layers.expand_dims(x, static_axis(axis, x.rank + 1)))
moving("CONCATENATION")(lambda first, *others, axis=0: layers.concat([first, *others], axis))
moving("PACK")(lambda first, *others, axis=0: layers.stack([first, *others], axis))
moving("UNPACK")(lambda x, *, axis=0, call: layers.unstack(x, len(call.operator.outputs), axis))
moving("SPLIT")(lambda axis, x, *, call: layers.split(x, len(call.operator.outputs), static_axis(axis, x.rank)))
moving("SLICE")(slicing.sized_slice)
moving("TILE")(shapes.tile)
moving("FILL")(shapes.fill)
moving("BROADCAST_TO")(shapes.broadcast_to)
moving("SPACE_TO_BATCH_ND")(shapes.space_to_batch)
moving("BATCH_TO_SPACE_ND")(shapes.batch_to_space)
moving("SPACE_TO_DEPTH")(lambda x, *, block_size: space_to_depth(x, block_size))
moving("DEPTH_TO_SPACE")(lambda x, *, block_size: depth_to_space(x, block_size))
moving("GATHER_ND")(lambda x, places: slicing.gather_nd(x, places))
moving("EMBEDDING_LOOKUP")(lambda rows, table: gather(table, rows))
moving("TRANSPOSE")(shapes.permute)
moving("REVERSE_V2")(lambda x, axes: reverse(x, static(axes, "the axes").ravel().tolist()))
moving("MATRIX_DIAG")(lambda diagonals: matrix_diag(diagonals))
moving("MATRIX_SET_DIAG")(lambda x, diagonals: matrix_set_diag(x, diagonals))
moving("SCATTER_ND")(lambda places, updates, shape: scatter.scatter_nd(places, updates, shape))
moving("ZEROS_LIKE")(lambda x: layers.full(x.shape, 0, x.dtype))
stored("DENSIFY")(lambda x: x)
stored("SHAPE")(lambda x, *, call: shape_of(x, call.dtype))
stored("RANK")(lambda x: constant(x.rank, INT32))
stored("WHERE")(indices.where)
stored("BROADCAST_ARGS")(shapes.broadcast_args)
builtin("SEGMENT_SUM")(lambda data, ids: scatter.sorted_segments("sum", data, ids))
for _op in "SUM", "PROD", "MAX", "MIN":
    builtin(f"UNSORTED_SEGMENT_{_op}")(partial(scatter.unsorted_segments, _op.lower()))


def _scalar(x: Value) -> Value:
    return layers.reshape(x, ())


@stored("RANGE")
def arange(start: Value, limit: Value, step: Value, *, call: Call) -> Value:
    return layers.arange(_scalar(start), _scalar(limit), _scalar(step), dtype=call.dtype)


@moving("SPLIT_V")
def split_into(x: Value, sizes: Value, axis: Value, *, call: Call) -> list[Value]:
    sizes = layers.with_shape(sizes, [len(call.operator.outputs)], "the sizes")
    return shapes.split_with_rest(x, sizes, static_axis(axis, x.rank))


@moving("PADV2")
def pad_with(x: Value, paddings: Value, fill: Value | None) -> Value:
    return pad(x, paddings, fill=fill)


@moving("RESHAPE")
def reshape(x: Value, shape: Value | None, *, new_shape: Ints = ()) -> Value:
    """Old files keep the shape in the options, where [0] means a scalar."""
    if shape is not None and shape.rank == 1 and shape.dtype.kind == "i":
        return layers.reshape(x, shape)
    return layers.reshape(x, () if new_shape == (0,) else new_shape)


@moving("SQUEEZE")
def squeeze(x: Value, *, squeeze_dims: Ints = ()) -> Value:
    return shapes.squeeze_ones(x, squeeze_dims)


@moving("STRIDED_SLICE")
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    """With `offset`, the end counts from the beginning."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return slicing.strided_slice(x, begin, begin + end if offset else end, strides, *masks)


@moving("GATHER")
def gather_along(x: Value, places: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return slicing.batch_gather(x, places, normal_axis(axis, x.rank), batch_dims)


@moving("REVERSE_SEQUENCE")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    return slicing.reverse_sequence(x, lengths, seq_dim, batch_dim)


@moving("ONE_HOT")
def one_hot(places: Value, depth: Value, on: Value, off: Value, *, axis: int = 0) -> Value:
    return indices.one_hot(places, _scalar(depth), _scalar(on), _scalar(off), axis)


@moving("SPARSE_TO_DENSE")
def sparse_to_dense(places: Value, shape: Value, values: Value, default: Value) -> Value:
    return scatter.sparse_to_dense(places, shape, values, _scalar(default))


@moving("UNIQUE")
def unique(x: Value, *, call: Call) -> list[Value]:
    values, places, _ = indices.unique(x)
    return [values, cast(places, call.tensors[call.operator.outputs[1]].type)]


@moving("DYNAMIC_UPDATE_SLICE")
def update_slice(x: Value, update: Value, start: Value) -> Value:
    """The start moves as far as it must for the update to fit."""
    check_rank(update, x.rank, "the update")
    if any(dims.at_least(part, whole + 1) for part, whole in zip(update.shape, x.shape)):
        raise ModelError(f"the update {list(update.shape)} is larger than the input {list(x.shape)}")
    room = layers.vector([whole - part for part, whole in zip(update.shape, x.shape)])
    before = minimum(maximum(cast(start, INT64), 0), room)
    paddings = layers.stack([before, room - before], 1)
    inside, placed = pad(layers.full(update.shape, True, BOOL), paddings), pad(update, paddings)
    return select(layers.reshape(inside, x.shape), layers.reshape(placed, x.shape), x)
