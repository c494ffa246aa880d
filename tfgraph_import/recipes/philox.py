"""TensorFlow's stateless random numbers: Philox 4x32-10. Words of 32 bits are held as uint64."""

from collections.abc import Sequence

from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT64, INT64, DType
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.random import fraction_bits
from tfgraph_import.layers.shape import arange, reshape, stack
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes.random import UINT64, WORD, bounded, box_muller, normal_dtype

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_SEEDING_KEY = 0x02461E29_3EC8F720


def _low(x: Value) -> Value:
    return x & (WORD - 1)


def _words(x: Value, count: int) -> list[Value]:
    """The first elements of a vector, each as its low and its high word."""
    return [word for number in (x[place] for place in range(count)) for word in (_low(number), number // WORD)]


def _scrambled(counter: Sequence[Value], key: Sequence[Value]) -> list[Value]:
    a, b, c, d = counter
    for turn in range(_ROUNDS):
        left, right = (_low(word + turn * step) for word, step in zip(key, _KEY_STEPS))
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second // WORD) ^ b ^ left, _low(second), (first // WORD) ^ d ^ right, _low(first)
    return [a, b, c, d]


def key_and_counter(seed: Value) -> list[Value]:
    """Where the stream for a pair of seeds starts."""
    require_shape(seed.shape, [2], "the shape of the seed")
    mixed = _scrambled(_words(cast(cast(seed, INT64), UINT64), 2), _words(constant([_SEEDING_KEY], UINT64), 1))
    return [stack([mixed[0] + mixed[1] * WORD]), stack([constant(0, UINT64), mixed[2] + mixed[3] * WORD])]


def _blocks(key: Value, counter: Value, shape: Sequence[Dim], dtype: DType) -> list[Value]:
    """The four words of each block that a tensor uses up: a value takes one word, or two if it has 64 bits."""
    require_shape(key.shape, [1], "the shape of the key")
    carry = cast(arange(0, dims.ceildiv(dims.product(list(shape)), 2 if dtype.itemsize == 8 else 4)), UINT64)
    counters = []
    for word in _words(counter, 2):
        total = word + carry
        counters.append(_low(total))
        carry = total // WORD
    return _scrambled(counters, _words(key, 1))


def _fractions(words: list[Value], dtype: DType) -> list[Value]:
    if dtype == FLOAT64:
        words = [words[0] * WORD + words[1], words[2] * WORD + words[3]]
    steps = 1 << fraction_bits(dtype)
    return [cast(cast(word & (steps - 1), normal_dtype(dtype)) / steps, dtype) for word in words]


def _interleaved(columns: Sequence[Value], shape: Sequence[Dim]) -> Value:
    flat = reshape(stack(columns, 1), [columns[0].shape[0] * len(columns)])
    return reshape(flat[: dims.product(list(shape))], shape)


def stateless_uniform(shape: Sequence[Dim], key: Value, counter: Value, dtype: DType) -> Value:
    return _interleaved(_fractions(_blocks(key, counter, shape, dtype), dtype), shape)


def stateless_normal(shape: Sequence[Dim], key: Value, counter: Value, dtype: DType) -> Value:
    uniform = _fractions(_blocks(key, counter, shape, dtype), normal_dtype(dtype))
    return cast(_interleaved([x for pair in zip(uniform[::2], uniform[1::2]) for x in box_muller(*pair)], shape), dtype)


def stateless_integers(shape: Sequence[Dim], key: Value, counter: Value, low: Value, high: Value) -> Value:
    words = _blocks(key, counter, shape, low.dtype)
    if low.dtype == INT64:
        words = [words[0] + words[1] * WORD, words[2] + words[3] * WORD]
    return bounded(_interleaved(words, shape), low, high)
