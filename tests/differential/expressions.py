"""Random graphs of small ops on tensors of any rank and dtype, with any size symbolic, and sometimes 0 or 1.

Each op is tried eagerly at both sizes, and kept if its result is exact, so that no comparison hangs on rounding.
"""

import numpy as np
import tensorflow as tf

from tests.differential.draw import Draw
from tests.oracle import Model

DTYPES = ("float32",) * 6 + ("float64", "int32", "int32", "int64", "bool", "uint8")
UNARY = [tf.abs, tf.negative, tf.square, tf.sign, tf.floor, tf.round, tf.nn.relu, tf.nn.relu6, tf.logical_not]
UNARY += [tf.zeros_like, tf.ones_like, tf.shape, tf.size, tf.transpose, tf.linalg.matrix_transpose, tf.where]
BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.matmul, tf.realdiv] * 2
BINARY += [tf.math.floordiv, tf.math.floormod, tf.math.squared_difference, tf.math.divide_no_nan]
BINARY += [tf.less, tf.greater_equal, tf.equal, tf.not_equal, tf.logical_and, tf.logical_or]
REDUCTIONS = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod, tf.reduce_any, tf.reduce_all]
ENDINGS = [tf.nn.softmax, tf.sigmoid, tf.tanh, lambda x: tf.nn.l2_normalize(x, -1)]


def values(draw, shape, dtype):
    return (draw.array(shape, "int32", 0 if dtype == "uint8" else -6, 6) / (2 if "float" in dtype else 1)).astype(dtype)


def cast(x, dtype):
    """What TensorFlow makes of a negative float as uint8 depends on where in the tensor it is."""
    return tf.cast(tf.abs(x) if x.dtype.is_floating and dtype == "uint8" else x, dtype)


def arithmetic(draw, x):
    unary, binary, reduction, dtype = map(draw.choice, (UNARY, BINARY, REDUCTIONS, DTYPES))
    constant = values(draw, draw.choice([[], [1], [1, 1], draw.broadcastable(x.shape)]), x.dtype.name)
    constant = np.full_like(constant, draw.int(0, 2)) if draw.chance(0.4) else constant
    weights, low = values(draw, [*x.shape[-1:], draw.int(1, 4)], x.dtype.name), draw.int(-2, 1)
    axes, keep = [axis for axis in range(len(x.shape)) if draw.chance()], draw.chance()
    return [
        *[lambda x, y: unary(x), lambda x, y: binary(x, constant), lambda x, y: binary(constant, x)] * 2,
        *[lambda x, y: binary(x, cast(y, x.dtype)), lambda x, y: cast(x, dtype)] * 4,
        *[lambda x, y: reduction(x, axes, keep), lambda x, y: tf.matmul(x, weights)] * 2,
        lambda x, y: tf.matmul(x, y, keep, low < 0),
        lambda x, y: tf.where(tf.cast(y, tf.bool), x, constant),
        lambda x, y: tf.where(tf.logical_not(x > y), x, y),
        lambda x, y: tf.clip_by_value(x, tf.cast(low, x.dtype), 2),
        lambda x, y: tf.broadcast_to(x, tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y))),
        lambda x, y: tf.fill(tf.shape(x), constant.dtype.type(low % 3)),
    ]


def movements(draw, x):
    rank = len(x.shape)
    axis, other, order, count = draw.axis(rank), draw.axis(rank), draw.rng.permutation(rank), draw.int(1, 3)
    ends = [None, None, None, -7, -2, -1, 0, 1, 2, 7]
    parts = [slice(draw.choice(ends), draw.choice(ends), draw.choice([1, 1, 2, -1, -2])) for _ in range(rank)]
    index = tuple(draw.choice([part, part, slice(None), slice(None), None, 0, -1]) for part in parts)
    amounts, picks = draw.array([rank, 2], "int32", 0, 1), draw.array(draw.shape(0, 2, 3), "int32", 0, count - 1)
    leading, mode = (slice(None),) * (axis % rank), draw.choice(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"])
    return [
        *[lambda x, y: tf.transpose(x, order), lambda x, y: x[index]] * 3,
        lambda x, y: tf.expand_dims(x, axis),
        lambda x, y: tf.squeeze(x, [axis]),
        lambda x, y: tf.reshape(x, [-1, count]),
        lambda x, y: tf.reshape(x, [tf.shape(x)[axis], -1]),
        lambda x, y: tf.reshape(x, tf.gather(tf.shape(x), order)),
        lambda x, y: tf.reshape(x, tf.concat([tf.shape(x)[:axis], [-1]], 0)),
        lambda x, y: tf.reshape(x, tf.shape(y)),
        lambda x, y: tf.concat([x, y, x][: count + 1], axis),
        lambda x, y: tf.stack([x, y], axis),
        lambda x, y: tf.split(x, count, axis)[-1],
        lambda x, y: tf.split(x, [count, -1], axis)[other % 2],
        lambda x, y: tf.add_n([tf.gather(x, at, axis=axis) * (at + 1) for at in range(count)]),
        lambda x, y: tf.gather(x, picks, axis=axis),
        lambda x, y: tf.tile(x, amounts[:, 0] + 1),
        lambda x, y: tf.pad(x, amounts, mode),
        lambda x, y: tf.pad(x, amounts * (tf.shape(x)[other] % 3)),
        lambda x, y: tf.reverse(x, [axis]),
        lambda x, y: tf.cumsum(x, axis),
        lambda x, y: tf.argmax(x, axis),
        lambda x, y: tf.math.top_k(x, count)[other % 2],
        lambda x, y: tf.one_hot(tf.cast(x, tf.int32), tf.shape(x)[other], axis=axis % rank),
        lambda x, y: tf.range(count, tf.shape(x)[axis] * 2 + 3, count),
        lambda x, y: tf.boolean_mask(x, tf.range(tf.shape(x)[axis]) % count < 1, axis=axis % rank),
        lambda x, y: x[(*leading, slice(tf.shape(y)[-1] - count))],
        lambda x, y: x[(*leading, slice(tf.shape(x)[other] // count - 1, None))],
    ]


def is_exact(y):
    array = np.asarray(y, np.float64)
    return array.ndim <= 5 and array.size < 500 and (abs(array) < 256).all() and (array * 8 % 1 == 0).all()


def drawn_expression(kind, seed):
    """A model and its feeds. Odd seeds have symbolic sizes, and are fed at two."""
    draw = Draw(kind, seed)
    shape = draw.shape(1, 4, 4, empty=0.03)
    resized = [draw.choice([0, *[1, 2, 3, 4, 6] * 4]) if seed % 2 and draw.chance(0.6) else size for size in shape]
    inputs = [(draw.choice([0, 0, draw.int(0, len(shape))]), draw.choice(DTYPES)) for _ in range(draw.int(1, 3))]
    runs = [[values(draw, sizes[start:], dtype) for start, dtype in inputs] for sizes in (shape, resized)]
    trials, steps, length = [list(map(tf.constant, arrays)) for arrays in runs], [], draw.int(3, 14)
    while len(steps) < length:
        count = len(trials[0])
        first, second = count - 1 if draw.chance(0.7) else draw.int(0, count - 1), draw.int(0, count - 1)
        x = trials[0][first]
        op = draw.choice((movements if x.ndim and draw.chance() else arithmetic)(draw, x))
        try:
            results = [tf.identity(op(tensors[first], tensors[second])) for tensors in trials]
        except (tf.errors.OpError, ValueError, TypeError, IndexError):
            continue
        if all(map(is_exact, results)) and (all(0 not in y.shape for y in results) or draw.chance(0.2)):
            steps.append((op, first, second))
            trials = [[*tensors, y] for tensors, y in zip(trials, results)]

    def build(*tensors):
        for op, first, second in steps:
            tensors += (op(tensors[first], tensors[second]),)
        used = {place for _, *places in steps for place in places}
        ends = [y for place, y in enumerate(tensors) if place not in used or draw.chance(0.1)]
        return [
            draw.choice(ENDINGS)(y) if y.dtype.is_floating and y.shape.rank and draw.chance(0.2) else y for y in ends
        ]

    model = Model(
        build, *runs[0], symbolic=lambda place, axis: runs[0][place].shape[axis] != runs[1][place].shape[axis]
    )
    return model, [model.feeding(*arrays) for arrays in runs]
