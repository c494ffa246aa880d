"""Reads a piece of a graph as a polynomial, so that a formula is recognised however it was written."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import Ints
from tfgraph_import.layers.reduce import Reduce
from tfgraph_import.passes.matching import Uses, op_of
from tfgraph_import.passes.simplify import splat

Monomial = tuple[tuple[str, int], ...]
"""Names with their powers, sorted."""
Polynomial = dict[Monomial, Any]
"""A factor is a float64 array that broadcasts against the tensors."""
ARITHMETIC = ("add", "sub", "mul", "div", "neg", "pow", "reshape")
_DEPTH = 10
_MOST_TERMS = 12
_LARGEST_FACTOR = 1 << 16
_MEANS: dict[int, Monomial] = {0: (), 1: (("mean", 1),), 2: (("mean_square", 1),)}


class NoMatch(Exception):
    pass


def term(factor: Any = 1.0, **powers: int) -> Polynomial:
    return {tuple(sorted(powers.items())): np.asarray(factor, np.float64)}


def matches(found: Polynomial, wanted: Polynomial, tolerance: float = 3e-7) -> bool:
    """Factors may differ by float32's rounding."""
    return found.keys() == wanted.keys() and all(
        (abs(found[key] - factor) <= tolerance * abs(factor)).all() for key, factor in wanted.items()
    )


def ancestors(value: Value, through: tuple[str, ...] = ARITHMETIC, most: int = 12) -> list[Value]:
    """The value and the computed values behind it, nearest first."""
    found = [value]
    for each in found:
        if each.node and op_of(each) in through and len(found) < most:
            found += [x for x in each.node.inputs if x.scope and x not in found]
    return found


def descendants(value: Value, uses: Uses, through: tuple[str, ...] = ARITHMETIC, most: int = 8) -> Iterator[Value]:
    """The values that arithmetic makes from it, farthest first."""
    found = [value]
    for each in found:
        for user in uses.users.get(each, ()):
            if len(found) <= most and user.outputs and op_of(y := user.outputs[0]) in through and y not in found:
                found.append(y)
    return reversed(found)


class Expander:
    """Expands values over the named ones. With `axes`, a mean over them of x or x squared is a name too."""

    def __init__(self, names: Mapping[Value, str], axes: Ints = ()) -> None:
        self._known = {value: term(**{name: 1}) for value, name in names.items()}
        self._axes = axes
        self._shape = next(iter(names)).shape

    def attempt(self, value: Value) -> Polynomial:
        """Empty if it is not a polynomial in the names."""
        try:
            with np.errstate(all="ignore"):
                return self._expand(value, _DEPTH)
        except NoMatch:
            return {}

    def _expand(self, value: Value, depth: int) -> Polynomial:
        if value not in self._known:
            terms = {key: factor for key, factor in self._terms(value, depth).items() if factor.any()}
            if len(terms) > _MOST_TERMS:
                raise NoMatch
            self._known[value] = terms
        return self._known[value]

    def _terms(self, value: Value, depth: int) -> Polynomial:
        op = op_of(value)
        array = value.constant if value.scope is None else splat(value) if op == "broadcast" else None
        if array is not None and array.size <= _LARGEST_FACTOR:
            return term(array)
        if not depth or not value.node or op not in (*ARITHMETIC, "mean", "sum"):
            raise NoMatch
        layer, inputs = value.node.layer, value.node.inputs
        a = self._expand(inputs[0], depth - 1)
        if isinstance(layer, Reduce):
            return self._reduced(a, layer, inputs[0])
        if op == "neg":
            return _product(a, term(-1))
        if op == "reshape":
            before, after = ((1,) * (32 - x.rank) + x.shape for x in (inputs[0], value))
            if before != after:
                raise NoMatch
            return a
        b = self._expand(inputs[1], depth - 1)
        if op in ("add", "sub"):
            return _sum(a, b if op == "add" else _product(b, term(-1)))
        if op == "mul":
            return _product(a, b)
        if op == "div" and len(b) == 1:
            ((key, factor),) = b.items()
            return _product(a, {tuple((name, -power) for name, power in key): 1 / factor})
        if op == "pow" and inputs[1].rank == 0 and inputs[1].dims() in ([2], [3]):
            return _product(a, a) if inputs[1].dims() == [2] else _product(a, _product(a, a))
        raise NoMatch

    def _reduced(self, polynomial: Polynomial, layer: Reduce, x: Value) -> Polynomial:
        count = dims.product([x.shape[axis] for axis in layer.axes]) if layer.op == "sum" else 1
        if layer.axes != self._axes or x.shape != self._shape or not isinstance(count, int):
            raise NoMatch
        result: Polynomial = {}
        for key, factor in polynomial.items():
            powers = dict(key)
            mean = _MEANS.get(powers.pop("x", 0))
            if mean is None or factor.size != 1:
                raise NoMatch
            result = _sum(result, _product({tuple(powers.items()): factor}, {mean: np.float64(count)}))
        return result


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return a | {key: a[key] + factor if key in a else factor for key, factor in b.items()}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for left, left_factor in a.items():
        for right, right_factor in b.items():
            powers = dict(left)
            powers.update((name, powers.get(name, 0) + power) for name, power in right)
            key = tuple(sorted((name, power) for name, power in powers.items() if power))
            result = _sum(result, {key: left_factor * right_factor})
    return result
