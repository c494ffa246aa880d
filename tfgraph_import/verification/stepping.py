"""Runs a graph on the reference kernels with each node's inputs taken from elsewhere, so that no error carries over."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfgraph_import.errors import RunError
from tfgraph_import.graph.graph import Node, Value
from tfgraph_import.graph.interpreter import KERNEL_ERRORS, kernel_for
from tfgraph_import.graph.types import Array, kind_of
from tfgraph_import.verification.compare import Difference, difference, largest, widened

_PROBES = 4
_NUDGE_ULPS = 16
_SPREAD_FACTOR = 4
_LARGEST_SPREAD = 1e-2
"""As a share of the values involved. More than this is a jump, as of Floor, and no matter of rounding."""
_APPROXIMATED = ("unary", "activation", "softmax")
"""Kernels for these may be accurate only against 1, however small their result is."""


class Stepped(NamedTuple):
    computed: dict[Value, Array]
    """What each node gave, from the inputs that it was handed."""
    used: dict[Value, Array]
    """What later nodes were handed."""
    errors: dict[str, str]
    """By the name of the source node whose kernel refused its inputs. What needs its results is not computed."""


def step_through(nodes: Iterable[Node], inputs: Mapping[Value, Array], known: Mapping[Value, Array]) -> Stepped:
    """A value in `known` is computed, but later nodes get the known one."""
    stepped = Stepped(dict(inputs), {**inputs, **known}, {})
    for node in nodes:
        arguments: list[Any] = [x.constant if x.constant is not None else stepped.used.get(x) for x in node.inputs]
        if any(argument is None for argument in arguments):
            continue
        kernel = kernel_for(node.layer, [x.dtype for x in node.inputs], [x.type for x in node.outputs])
        try:
            with np.errstate(all="ignore"):
                results = kernel(*arguments)
        except (*KERNEL_ERRORS, RunError) as error:
            stepped.errors.setdefault(node.name, f"its {node.layer.kind} layer failed: {error}")
            continue
        for value, result in zip(node.outputs, results):
            stepped.computed[value] = result
            stepped.used.setdefault(value, result)
    return stepped


class Regions:
    """The layers between one source tensor and those before it."""

    def __init__(self, nodes: Iterable[Node], boundaries: Container[Value]) -> None:
        self._nodes = list(nodes)
        self._places = {value: place for place, node in enumerate(self._nodes) for value in node.outputs}
        self._boundaries = boundaries

    def nodes(self, value: Value) -> list[Node]:
        places, pending = set(), [value]
        while pending:
            place = self._places.get(pending.pop())
            if place is not None and place not in places:
                places.add(place)
                pending += [x for x in self._nodes[place].inputs if x not in self._boundaries]
        return [self._nodes[place] for place in sorted(places)]


def is_random(node: Node) -> bool:
    return node.layer.random or any(inner.layer.random for graph in node.layer.subgraphs for inner in graph.walk())


class Sensitivity:
    """How a region's result moves when its inputs move by a few units in the last place."""

    def __init__(self, region: list[Node], value: Value, stepped: Stepped) -> None:
        made = {x for node in region for x in node.outputs}
        inputs = {x: stepped.used[x] for node in region for x in node.inputs if x not in made and x in stepped.used}
        self._region, self._centre = region, stepped.computed[value]
        self._floats = {x: array for x, array in inputs.items() if kind_of(array.dtype) in "fc"}
        random = np.random.default_rng(0)
        nudged = ({x: _nudged(array, random) for x, array in self._floats.items()} for _ in range(_PROBES))
        runs = (step_through(region, inputs | each, {}).computed for each in nudged if each)
        self.results = [run[value] for run in runs if value in run]

    def spread(self) -> Any:
        """For each element. Where terms cancel, as in a mean of centred data, it is far more than the result's size."""
        if not self._floats or kind_of(self._centre.dtype) not in "fc":
            return 0.0
        centre, input_scale = widened(self._centre), max(map(largest, self._floats.values()))
        spread = np.zeros(centre.shape)
        with np.errstate(all="ignore"):
            for moved in self.results:
                spread = np.fmax(spread, np.abs(widened(moved) - centre)) if moved.shape == centre.shape else spread
        spread = np.minimum(_SPREAD_FACTOR * spread, _LARGEST_SPREAD * max(input_scale, largest(centre)))
        approximated = any(node.layer.kind in _APPROXIMATED for node in self._region)
        return spread + approximated * _SPREAD_FACTOR * np.finfo(centre.dtype).eps * min(input_scale, 1)

    def jumps(self, found: Difference) -> bool:
        """Whether rounding inside a branch or loop, which is compared only as a whole, can do as much as was found."""
        if not any(node.layer.subgraphs for node in self._region):
            return False
        moves = (difference(moved, self._centre) for moved in self.results)
        return any(move and _SPREAD_FACTOR * move.error >= found.error for move in moves)


def _nudged(array: Array, random: np.random.Generator) -> Array:
    """Whole numbers are mostly exact, and stay."""
    size = 2.0**-9 if array.itemsize == 2 else _NUDGE_ULPS * np.finfo(array.dtype).eps
    wide = widened(array)
    with np.errstate(all="ignore"):
        factors = np.where(wide == np.round(wide), 1, random.uniform(1 - size, 1 + size, array.shape))
        return np.asarray(wide * factors).astype(array.dtype)
