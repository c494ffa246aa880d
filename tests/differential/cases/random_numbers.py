"""Stateful ops are compared through what every draw has in common; tests/ops/test_random.py tests distributions."""

import numpy as np
import tensorflow as tf

from tests.differential.draw import FLOATS, INDICES, REALS, Custom, cases


def bounds(draw):
    dtype = draw.choice(INDICES)
    low, high = sorted(draw.array([2], dtype).tolist())
    return draw.argument(low, dtype), draw.argument(high + (low == high), dtype)


@cases("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
def random_floats(draw):
    low, high = {"RandomUniform": (0, 0.9996), "RandomStandardNormal": (-7, 7), "TruncatedNormal": (-2, 2)}[draw.op]
    dtype, seed = draw.choice(FLOATS), draw.int(0, 3)

    def build(shape):
        x = getattr(tf.raw_ops, draw.op)(shape=shape, dtype=dtype, seed=seed, seed2=seed)
        return tf.floor(1 + x) if draw.op == "RandomUniform" else (x >= low) & (x <= high), tf.zeros_like(x)

    return Custom(build, [draw.index(draw.shape())])


@cases("RandomUniformInt")
def random_integers(draw):
    def build(shape, low, high):
        x = tf.raw_ops.RandomUniformInt(shape=shape, minval=low, maxval=high)
        return (x >= low) & (x < high)

    return Custom(build, [draw.index(draw.shape()), *bounds(draw)])


@cases("RandomShuffle")
def shuffle(draw):
    x = draw.array(draw.shape(), draw.choice(REALS), 0, 100)

    def build(x):
        y = tf.cast(tf.raw_ops.RandomShuffle(value=x), tf.float64)
        return (tf.reduce_sum(y, 0), tf.shape(y)) if x.shape.rank else y

    return Custom(build, [x])


@cases("Multinomial")
def multinomial(draw):
    batch, classes = draw.int(0, 4), draw.int(1, 6)
    logits = np.full([batch, classes], draw.choice([-200, -np.inf, np.inf, np.nan]), draw.choice(FLOATS))
    logits[np.arange(batch), draw.array([batch], "int64", 0, classes - 1)] = draw.choice([0, 1000])
    samples = draw.argument(draw.int(0, 5), "int32")
    return {"logits": logits, "num_samples": samples, "output_dtype": draw.choice(INDICES)}


def seed(draw):
    return draw.array([2], draw.choice(INDICES))


def key_and_counter(draw):
    counter = np.array([2**64 - 2, draw.choice([2**32 - 1, 2**64 - 1])], np.uint64)
    return {
        "key": draw.array([1], "uint64", 0, 2**64 - 1),
        "counter": counter if draw.chance(0.2) else draw.array([2], "uint64", 0, 2**64 - 1),
        "alg": draw.argument(draw.choice([1, 3]), "int32"),
    }


@cases("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def get_key_counter(draw):
    return {"seed": seed(draw)}


@cases("StatelessRandomGetAlg")
def get_algorithm(draw):
    return {}


@cases(*(f"StatelessRandom{name}{version}" for name in ("Uniform", "Normal", "UniformInt") for version in ("", "V2")))
def stateless(draw):
    state = key_and_counter(draw) if draw.op.endswith("V2") else {"seed": seed(draw)}
    rest = dict(zip(["minval", "maxval"], bounds(draw))) if "Int" in draw.op else {"dtype": draw.choice(FLOATS)}
    return {"shape": draw.index(draw.shape()), **state, **rest}
