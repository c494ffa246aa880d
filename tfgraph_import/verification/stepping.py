"""Runs a graph on the reference kernels with each node's inputs taken from elsewhere, so that no error carries over."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfgraph_import.errors import RunError
from tfgraph_import.graph.graph import Node, Value
from tfgraph_import.graph.interpreter import KERNEL_ERRORS, kernel_for
from tfgraph_import.graph.types import Array, kind_of
from tfgraph_import.verification.compare import largest, widened

_PROBES = 4
_NUDGE_ULPS = 16
_SPREAD_FACTOR = 4
_LARGEST_SPREAD = 1e-2
"""As a share of the values involved. More than this is a jump, as of Floor, and no matter of rounding."""
_APPROXIMATED = ("unary", "softmax")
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


def rounding_spread(region: list[Node], value: Value, stepped: Stepped) -> Any:
    """How far each element moves when the region's inputs move by a few units in the last place.

    Where terms cancel, as in the mean of centred data, that is far more than the size of the result suggests.
    """
    made = {x for node in region for x in node.outputs}
    inputs = {x: stepped.used[x] for node in region for x in node.inputs if x not in made and x.constant is None}
    floats = {x: array for x, array in inputs.items() if kind_of(array.dtype) in "fc"}
    if not floats or kind_of(value.dtype) not in "fc":
        return 0.0
    random, centre = np.random.default_rng(0), widened(stepped.computed[value])
    spread = np.zeros(centre.shape)
    with np.errstate(all="ignore"):
        for _ in range(_PROBES):
            nudged = {x: _nudged(array, random) for x, array in floats.items()}
            moved = step_through(region, inputs | nudged, {}).computed.get(value)
            if moved is not None and moved.shape == centre.shape:
                spread = np.fmax(spread, np.abs(widened(moved) - centre))
    input_scale = max(map(largest, floats.values()))
    spread = np.minimum(_SPREAD_FACTOR * spread, _LARGEST_SPREAD * max(input_scale, largest(centre)))
    approximated = any(node.layer.kind in _APPROXIMATED for node in region)
    return spread + approximated * _SPREAD_FACTOR * np.finfo(centre.dtype).eps * min(input_scale, 1)


def _nudged(array: Array, random: np.random.Generator) -> Array:
    size = 2.0**-9 if array.itemsize == 2 else _NUDGE_ULPS * np.finfo(array.dtype).eps
    return np.asarray(widened(array) * random.uniform(1 - size, 1 + size, array.shape)).astype(array.dtype)
