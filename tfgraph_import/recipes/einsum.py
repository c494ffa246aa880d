"""Einstein summation of one or two tensors, as transposes around one matrix product."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.binary import equal, select
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import arange, expand_dims, reshape, transpose
from tfgraph_import.layers.slicing import gather

Label = str | int
"""A letter, or for an axis under the ellipsis, its place from the right: -1 is the last."""


class _Term(NamedTuple):
    value: Value
    labels: list[Label]

    def sizes(self, labels: Sequence[Label]) -> list[Dim]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[Label]) -> Value:
        return transpose(self.value, [self.labels.index(label) for label in labels])


def einsum(equation: str, *inputs: Value) -> Value:
    """Axes under an ellipsis broadcast; those with one letter must be equal in size."""
    subscripts = re.split(",|->", equation.replace(" ", ""))
    if not re.fullmatch(r"[^,>]*(,[^,>]*)?->[^,>]*", equation) or len(subscripts) != len(inputs) + 1:
        raise ModelError(f"{equation!r} is not an equation for {len(inputs)} inputs; it takes one or two, then '->'")
    terms = [_Term(x, _input_labels(subscript, x)) for x, subscript in zip(inputs, subscripts)]
    present = {label for term in terms for label in term.labels}
    spread = sum(isinstance(label, int) for label in present)
    output = _labels(subscripts[-1], spread)
    if not present.issuperset(output) or (spread and -1 not in output):
        raise ModelError(f"the output of {equation!r} must use only the inputs' labels, and keep their ellipsis")
    terms = [_diagonal(term) for term in terms]
    if len(terms) == 1:
        return _arranged(_summed(terms[0], output), output)
    a, b = terms
    return _arranged(_product(_summed(a, output + b.labels), _summed(b, output + a.labels), output), output)


def _labels(subscript: str, spread: int) -> list[Label]:
    before, ellipsis, after = subscript.partition("...")
    if "." in before + after:
        raise ModelError(f"{subscript!r} must have at most one ellipsis, of three dots")
    return [*before, *range(-spread if ellipsis else 0, 0), *after]


def _input_labels(subscript: str, x: Value) -> list[Label]:
    labels = _labels(subscript, x.rank - len(subscript.replace("...", "")))
    if len(labels) != x.rank:
        raise ModelError(f"the labels {subscript!r} do not fit the shape {list(x.shape)}")
    return labels


def _diagonal(term: _Term) -> _Term:
    """With each label once."""
    while repeated := [label for label in term.labels if term.labels.count(label) > 1]:
        x, labels = term
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others, size = [axis for axis in range(x.rank) if axis not in (first, second)], x.shape[first]
        require_shape([x.shape[second]], [size], f"the size of every axis {repeated[0]!r}")
        sizes = [x.shape[axis] for axis in others]
        flat = reshape(transpose(x, [*others, first, second]), [*sizes, size * size])
        picked = gather(flat, arange(0, size) * (size + 1), -1, trusted=True)
        term = _Term(picked, [*(labels[axis] for axis in others), repeated[0]])
    return term


def _summed(term: _Term, needed: Sequence[Label]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(reduce("sum", term.value, axes), [label for label in term.labels if label in needed])


def _product(a: _Term, b: _Term, output: Sequence[Label]) -> _Term:
    wanted = list(dict.fromkeys(output))
    batch = [label for label in wanted if label in a.labels and label in b.labels]
    rows, columns = ([label for label in wanted if label not in other.labels] for other in (b, a))
    if rows and wanted[-1] == rows[-1] and (columns or not batch):
        # The other way round, the result needs no transpose of its last axis.
        a, b, rows, columns = b, a, columns, rows
    inner = [label for label in a.labels if label not in wanted]
    letters = [label for label in (*batch, *inner) if isinstance(label, str)]
    require_shape(b.sizes(letters), a.sizes(letters), f"the size of {''.join(letters)!r} in both inputs")

    left, right = a.ordered([*batch, *rows, *inner]), b.ordered([*batch, *inner, *columns])
    depth, width = dims.product(a.sizes(inner)), dims.product(b.sizes(columns))
    height = a.sizes(rows) if rows and not batch else [dims.product(a.sizes(rows))]
    result = matmul(reshape(left, [*a.sizes(batch), *height, depth]), reshape(right, [*b.sizes(batch), depth, width]))
    shape = [*result.shape[: len(batch)], *a.sizes(rows), *b.sizes(columns)]
    return _Term(reshape(result, shape), [*batch, *rows, *columns])


def _arranged(term: _Term, output: Sequence[Label]) -> Value:
    """In the output's order. Where a label repeats there, the values lie on the diagonal, among zeros."""
    repeats = [axis for axis, label in enumerate(output) if label in output[:axis]]
    result = expand_dims(term.ordered(list(dict.fromkeys(output))), *repeats)

    def places(axis: int) -> Value:
        return expand_dims(arange(0, term.sizes([output[axis]])[0]), *range(1, len(output) - axis))

    for axis in repeats:
        result = select(equal(places(axis), places(output.index(output[axis]))), result, 0)
    return result
