"""Random numbers. Stateful ops draw new values at each run, whatever their seeds; stateless ones match TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT32, INT64, DType
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.random import random_uniform
from tfgraph_import.layers.shape import as_dims
from tfgraph_import.recipes import philox, random

PHILOX, AUTOMATIC = 1, 3
_stateful = partial(converter, ignore=["seed", "seed2"])
_seeded = partial(converter, ignore=["Tseed"])

_stateful("RandomUniformInt")(random.random_integers)
_stateful("RandomShuffle")(random.shuffle)
_seeded("StatelessRandomGetKeyCounter", outputs=["key", "counter"])(philox.key_and_counter)


@_stateful("RandomUniform")
def uniform(shape: Value, *, dtype: DType) -> Value:
    return random_uniform(as_dims(shape, "a size"), dtype)


@_stateful("RandomStandardNormal")
def normal(shape: Value, *, dtype: DType) -> Value:
    return random.random_normal(shape, dtype)


@_stateful("TruncatedNormal")
def truncated_normal(shape: Value, *, dtype: DType) -> Value:
    return random.truncated_normal(shape, dtype)


@_stateful("Multinomial")
def multinomial(logits: Value, samples: Value, *, output_dtype: DType = INT64) -> Value:
    return random.multinomial(logits, samples, output_dtype)


@converter("StatelessRandomGetAlg")
def algorithm() -> Value:
    return constant(PHILOX, INT32)


@_seeded("StatelessRandomGetKeyCounterAlg", outputs=["key", "counter", "alg"])
def key_counter_algorithm(seed: Value) -> list[Value]:
    return [*philox.key_and_counter(seed), algorithm()]


def _require_philox(alg: Value) -> None:
    require(equal(alg, PHILOX) | equal(alg, AUTOMATIC), "the algorithm must be Philox, as for TensorFlow on a CPU")


def _from_key(
    draw: Callable[..., Value], shape: Value, key: Value, counter: Value, alg: Value, *, dtype: DType = FLOAT32
) -> Value:
    _require_philox(alg)
    return draw(as_dims(shape, "a size"), key, counter, dtype)


def _from_seed(draw: Callable[..., Value], shape: Value, seed: Value, *, dtype: DType = FLOAT32) -> Value:
    return draw(as_dims(shape, "a size"), *philox.key_and_counter(seed), dtype)


for _name, _draw in ("Uniform", philox.stateless_uniform), ("Normal", philox.stateless_normal):
    converter(f"StatelessRandom{_name}V2")(partial(_from_key, _draw))
    _seeded(f"StatelessRandom{_name}")(partial(_from_seed, _draw))


@converter("StatelessRandomUniformIntV2", ignore=["dtype"])
def integers_from_key(shape: Value, key: Value, counter: Value, alg: Value, low: Value, high: Value) -> Value:
    _require_philox(alg)
    return philox.stateless_integers(as_dims(shape, "a size"), key, counter, low, high)


@converter("StatelessRandomUniformInt", ignore=["dtype", "Tseed"])
def integers_from_seed(shape: Value, seed: Value, low: Value, high: Value) -> Value:
    key, counter = philox.key_and_counter(seed)
    return philox.stateless_integers(as_dims(shape, "a size"), key, counter, low, high)
