"""Slicing, gathering and reversing."""

from __future__ import annotations

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64
from tfgraph_import.layers.binary import equal, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.operands import check_rank, entries, static_axis
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import arange, expand_dims, reshape, vector, with_shape
from tfgraph_import.layers.slicing import END, gather, reverse, slice_axes
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes import slicing


@converter("Slice")
def slice_(x: Value, begin: Value, size: Value) -> Value:
    return slicing.sized_slice(x, begin, size)


@converter("StridedSlice")
def strided_slice_(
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
) -> Value:
    return slicing.strided_slice(
        x, begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )


@converter("Gather", ignore=["validate_indices"])
def gather_rows(x: Value, indices: Value) -> Value:
    return gather(x, indices)


@converter("GatherV2")
def gather_v2(x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return slicing.batch_gather(x, indices, static_axis(axis, x.rank), batch_dims)


def skips_outside(bad_indices_policy: str) -> bool:
    if bad_indices_policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise ModelError(f"there is no bad_indices_policy {bad_indices_policy!r}")
    return bad_indices_policy == "IGNORE"


@converter("GatherNd")
def gather_nd(x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    return slicing.gather_nd(x, indices, skips_outside(bad_indices_policy))


@converter("ReverseV2")
def reverse_v2(x: Value, axes: Value) -> Value:
    check_rank(axes, 1, "the axes")
    if not x.rank:
        return x
    mentions = reduce("sum", cast(_named_axes(axes, x.rank), INT64), [0])
    require(mentions <= 1, "an axis is given more than once")
    return reverse_flagged(x, mentions > 0)


@converter("Reverse")
def reverse_flagged(x: Value, flags: Value) -> Value:
    if not x.rank:
        return x
    flags = with_shape(flags, [x.rank], "the flags")
    if flags.constant is not None:
        return reverse(x, flags.constant.nonzero()[0].tolist())
    steps = 1 - 2 * cast(flags, INT64)
    return reshape(slice_axes(x, range(x.rank), steps * -END, steps * END, steps), x.shape)


def _named_axes(axes: Value, rank: int) -> Value:
    """A matrix that says which axis each of `axes` is."""
    require(slicing.within(axes + rank, 2 * rank), f"an axis is outside the range {-rank} to {rank - 1}")
    return equal(expand_dims(vector(axes) % rank, 1), arange(0, rank))


@converter("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    return slicing.reverse_sequence(x, lengths, seq_dim, batch_dim)


@converter("Roll")
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    require_shape(shifts.shape, axes.shape, "the shape of the shifts")
    if not x.rank:
        raise ModelError("a scalar cannot be rolled")
    totals = reduce("sum", select(_named_axes(axes, x.rank), expand_dims(vector(shifts), 1), 0), [0])
    for axis, total in enumerate(entries(totals)):
        if total != 0:
            x = slicing.roll(x, totals[axis], axis)
    return x
