"""Slicing and gathering."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.operands import static_axis
from tfgraph_import.layers.slicing import gather
from tfgraph_import.recipes.slicing import batch_gather, sized_slice, strided_slice


@converter("Slice")
def slice_(x: Value, begin: Value, size: Value) -> Value:
    return sized_slice(x, begin, size)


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
    return strided_slice(x, begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)


@converter("Gather", ignore=["validate_indices"])
def gather_rows(x: Value, indices: Value) -> Value:
    return gather(x, indices)


@converter("GatherV2")
def gather_v2(x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return batch_gather(x, indices, static_axis(axis, x.rank), batch_dims)
