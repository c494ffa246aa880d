"""Seeded inputs. A model seldom says which sizes and values it takes, so there are several to try in turn."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Node, Value
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.types import Array, kind_of

Calls = list[dict[str, Array]]

# The size of axis 0, the size of the other axes, and how much each of those adds to the one before.
_FIRST_SIZES = [(1, 32, 0), (1, 64, 0), (1, 224, 0), (32, 32, 0), (256, 32, 0), (1, 512, 0), (1, 16000, 0), (1, 3, 0)]
_LATER_SIZES = [(2, 37, 6), (2, 64, 32), (2, 48, 0), (2, 256, 0), (45, 45, 0), (300, 37, 0), (2, 24000, 0), (2, 4, 0)]
_LAST_RESORTS = [(16000, 1, 0), (1, 1, 0)]
_BOLD_CHOICES = 4
"""How many of the later sizes to try before changing only the batch."""
_FLOAT_RANGES = [(-1.0, 1.0), (0.05, 1.0), (1.0, 2.0)]
_INTEGER_RANGES = [(0, 10), (0, 2), (1, 2)]
_SCALAR_RANGE = (0.5, 0.8)
"""A lone float is mostly a rate or a probability."""
_MOST_ELEMENTS = 1 << 24
_LARGEST_SOLVED = 1024


class Seeder:
    def __init__(
        self, program: Program, given: Mapping[str, Array], sizes: dict[str, int], seed: int, calls: int
    ) -> None:
        self._given, self._calls = given, calls
        self._random = np.random.default_rng(seed)
        self._inputs = {name: x for name, x in program.inputs.items() if name not in {*given, *program.defaults}}
        self._fixed = _forced_sizes(program, given, sizes)
        self._free = {
            str(dim): (axis, x.rank)
            for x in self._inputs.values()
            for axis, dim in enumerate(x.shape)
            if not isinstance(dim, int) and str(dim) not in self._fixed
        }
        inner = {dim for node in program.graph.nodes for x in node.outputs for dim in x.shape}
        self._derived = [dim for dim in inner if not isinstance(dim, int) and dim.symbols & self._free.keys()]
        self._has_flag = any(x.dtype.kind == "b" and not x.rank for x in self._inputs.values())
        self._earlier: dict[str, int] | None = None
        self.invents = bool(self._inputs)
        self.varies = bool(self._free) or self._has_flag
        """A second trial would reach something that the first does not."""

    def move_on(self, feeds: Mapping[str, Array]) -> None:
        """From now on, give other sizes than these feeds have, and flags that are true."""
        self._earlier = _bound_sizes(self._inputs, feeds)

    def attempts(self) -> Iterator[Iterator[Calls]]:
        """For each choice of sizes, the calls for each range of values."""
        ladder = self._sizes()
        sound = [sizes for sizes in ladder if not self._leaves_nothing(sizes)]
        for sizes in sound or (ladder if self._earlier is None else ()):
            shapes = {name: [dims.evaluate(dim, sizes) for dim in x.shape] for name, x in self._inputs.items()}
            if not self._free or all(math.prod(shape) <= _MOST_ELEMENTS for shape in shapes.values()):
                yield (self._drawn(shapes, choice) for choice in range(len(_FLOAT_RANGES) if self.invents else 1))

    def _leaves_nothing(self, sizes: dict[str, int]) -> bool:
        """Whether some tensor would be empty, as after a window that is larger than its input."""
        try:
            return any(dim.symbols <= sizes.keys() and dims.evaluate(dim, sizes) <= 0 for dim in self._derived)
        except ZeroDivisionError:
            return True

    def _sizes(self) -> list[dict[str, int]]:
        ladder = [*(_FIRST_SIZES if self._earlier is None else _LATER_SIZES), *_LAST_RESORTS]
        choices = [
            self._fixed
            | {
                symbol: size + step * axis if axis or (rank == 1 and step) else first
                for symbol, (axis, rank) in self._free.items()
            }
            for first, size, step in ladder
        ]
        if self._earlier is not None:
            earlier = self._fixed | self._earlier
            larger_batch = {symbol: earlier[symbol] + 1 for symbol, (axis, _) in self._free.items() if not axis}
            choices.insert(_BOLD_CHOICES, earlier | larger_batch)
            choices = [sizes for sizes in choices if sizes != earlier] + [earlier] * self._has_flag
        return [sizes for place, sizes in enumerate(choices) if sizes not in choices[:place]]

    def _drawn(self, shapes: Mapping[str, list[int]], choice: int) -> Calls:
        return [
            {**self._given, **{name: self._array(x, shapes[name], choice) for name, x in self._inputs.items()}}
            for _ in range(self._calls)
        ]

    def _array(self, value: Value, shape: list[int], choice: int) -> Array:
        random, kind = self._random, kind_of(value.dtype)
        data: Any
        if kind == "b":
            data = random.random(shape) < 0.5 if shape else self._earlier is not None
        elif kind in "iu":
            is_signal = value.type.quantization or (value.dtype.itemsize == 1 and not choice)
            low, high = (
                (np.iinfo(value.dtype).min, np.iinfo(value.dtype).max + 1) if is_signal else _INTEGER_RANGES[choice]
            )
            data = random.integers(low if shape else max(low, 1), high, shape)
        else:
            bounds = _FLOAT_RANGES[choice] if shape else _SCALAR_RANGE
            data = random.uniform(*bounds, shape)
            data = data + 1j * random.uniform(*bounds, shape) if kind == "c" else data
        return np.asarray(data).astype(value.dtype)


def _bound_sizes(inputs: Mapping[str, Value], feeds: Mapping[str, Array]) -> dict[str, int]:
    pairs = (pair for name, x in inputs.items() if name in feeds for pair in zip(x.shape, feeds[name].shape))
    return {str(dim): size for dim, size in pairs if not isinstance(dim, int)}


def _forced_sizes(program: Program, given: Mapping[str, Array], sizes: dict[str, int]) -> dict[str, int]:
    """The symbols that a feed, or the shape of some weight, settles."""
    sizes = sizes | _bound_sizes(program.inputs, {**program.defaults, **given})
    symbols = {str(dim) for x in program.inputs.values() for dim in x.shape}
    for node in program.graph.nodes:
        for dim, wanted in _requirements(node):
            if isinstance(dim, int) or not isinstance(wanted, int) or not dim.symbols <= symbols:
                continue
            unknown = dim.symbols - sizes.keys()
            for size in (wanted, *range(1, _LARGEST_SOLVED)) if unknown else ():
                with suppress(ZeroDivisionError):
                    if dims.evaluate(dim, sizes | dict.fromkeys(unknown, size)) == wanted:
                        sizes |= dict.fromkeys(unknown, size)
                        break
    return sizes


def _requirements(node: Node) -> list[tuple[Dim, Dim]]:
    """Pairs of sizes that have to be equal."""
    kind, shapes = node.layer.kind, [x.shape for x in node.inputs]
    if kind == "matmul":
        return [(shapes[0][-1], shapes[1][-2])]
    if kind == "conv":
        return [(shapes[0][-1], _as_stored(node.inputs[1]).shape[-2] * node.layer.attributes["groups"])]
    if kind == "reshape":
        return [(dims.product(shapes[0]), dims.product(node.outputs[0].shape))]
    if node.layer.elementwise:
        result = node.outputs[0].shape[::-1]
        return [pair for shape in shapes for pair in zip(shape[::-1], result)]
    return []


def _as_stored(weights: Value) -> Value:
    """A filter is rearranged in each run if the number of channels, and so of groups, is open."""
    while weights.rank > 2 and weights.node and weights.node.layer.kind in ("select", "gather"):
        weights = max(weights.node.inputs, key=lambda x: x.rank)
    return weights
