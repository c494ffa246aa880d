"""Sets of integers, one along the last axis at each place of the others."""

from __future__ import annotations

from collections.abc import Callable

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.shape import arange, concat, merge_leading, reshape
from tfgraph_import.layers.slicing import reverse
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.recipes.indices import kept_as_sparse
from tfgraph_import.recipes.searching import search_sorted

_OPERATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "intersection": lambda a, b: a & b,
    "union": lambda a, b: a | b,
    "a-b": lambda a, b: a & ~b,
    "b-a": lambda a, b: b & ~a,
}


def _sorted(rows: Value) -> Value:
    return reverse(top_k(rows, rows.shape[1])[0], [1])


@converter(
    "DenseToDenseSetOperation", outputs=["result_indices", "result_values", "result_shape"], ignore=["validate_indices"]
)
def set_operation(a: Value, b: Value, *, set_operation: str) -> list[Value]:
    if set_operation.lower() not in _OPERATIONS or a.rank < 2:
        raise ModelError(f"there is no operation {set_operation!r} on sets of shape {list(a.shape)}")
    require_shape(b.shape[:-1], a.shape[:-1], "the shape of the second sets, but for the last axis,")
    sets = [_sorted(merge_leading(reshape(x, [*a.shape[:-1], x.shape[-1]]), a.rank - 1)) for x in (a, b)]
    members = _sorted(concat(sets, 1))
    columns = arange(0, members.shape[1])
    is_first = equal(search_sorted(members, members, right=False), columns)
    is_in = [search_sorted(x, members, right=False) < search_sorted(x, members, right=True) for x in sets]
    kept, shape = is_first & _OPERATIONS[set_operation.lower()](*is_in), [*a.shape[:-1], members.shape[1]]
    return kept_as_sparse(reshape(members, shape), reshape(kept, shape))
