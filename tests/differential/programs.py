"""Random programs of many ops, for faults that need neighbours: in passes, layouts, symbolic sizes and ONNX Runtime.

Each step takes a channels-last float32 tensor whose channels are known. All are continuous, so rounding stays small.
"""

import numpy as np
import tensorflow as tf

from tests.differential.draw import Draw
from tests.oracle import Model, dataflow_control

CHANNELS = (1, 2, 3, 3, 4, 8, 16, 16, 17, 24, 32, 40)
RANKS = {"sequences": 3, "images": 4, "volumes": 5}
KEEPING, CHANGING = [], []


def step(group, weight=1):
    """Steps in KEEPING leave the shape as it is."""
    return lambda function: group.extend([function] * weight) or function


class Program(Draw):
    def __init__(self, kind, seed):
        super().__init__(kind, seed)
        self.tensors, self.growth = [], 1

    def build(self, x):
        self.tensors.append(x)
        y = self.chain(conv(self, x) if self.chance(0.6) else x, self.int(2, 7), KEEPING + CHANGING)
        shared = [self.choice(self.tensors) for _ in range(self.choice([0, 0, 1, 2]))]
        return [self.head(y), *shared]

    def chain(self, x, length, steps=KEEPING):
        for _ in range(length):
            x = self.noted(self.choice(steps)(self, x))
        return x

    def noted(self, x):
        self.tensors.append(x)
        return x

    def nested(self, x):
        """A chain inside a loop or a branch, whose tensors cannot be outputs."""
        outer, self.tensors = self.tensors, []
        y = self.chain(x, self.int(1, 2))
        self.tensors = outer
        return y

    def head(self, x):
        if self.chance(0.7):
            return x
        return self.one_of(
            lambda: tf.nn.softmax(dense(self, tf.reduce_mean(x, spatial_axes(x)))),
            lambda: tf.reshape(x, [sizes(x)[0], -1]),
            lambda: tf.reshape(x, [-1, x.shape[-1]]),
            lambda: channels_first(x),
            lambda: tf.shape(x),
            lambda: tf.unstack(x, axis=-1)[-2:],
        )

    def one_of(self, *makers):
        return self.choice(makers)()

    def weights(self, *shape):
        return self.array(shape) / np.float32(2 * np.sqrt(np.prod(shape[:-1])))

    def factor(self, x, low=-1.5, high=1.5):
        """A constant that broadcasts against x, mostly by channel."""
        full = [size if size and self.chance() else 1 for size in x.shape]
        shape = self.choice([[], [1], full, [1] * (len(full) - 1) + [x.shape[-1]]] + [[x.shape[-1]]] * 4)
        return self.array(shape, "float32", low, high)

    def per_axis(self, x, options):
        count = len(spatial_axes(x))
        return [self.choice(options)] * count if self.chance(0.7) else [self.choice(options) for _ in range(count)]

    def enlargement(self, x):
        factors = self.per_axis(x, [1, 2, 2, 3])
        self.growth *= np.prod(factors)
        return factors if self.growth < 30 else [1] * len(factors)

    def padding(self):
        return self.choice(["SAME", "SAME", "VALID"])


def drawn_program(kind, seed):
    """A model and its feeds. Odd seeds have symbolic sizes, and are fed at two."""
    p = Program(kind, seed)
    rank, channels = RANKS[kind], p.choice(CHANNELS)
    first, second = (
        [p.int(1, 2), *(p.int(3, 9 if rank == 5 else 22) for _ in range(rank - 2)), channels] for _ in range(2)
    )
    unknown = [axis for axis in range(rank - 1) if seed % 2 and p.chance(0.8)]
    second = [(second if axis in unknown else first)[axis] for axis in range(rank)]
    model = Model(p.build, p.array(first), symbolic=lambda _, axis: axis in unknown)
    return model, [model.feeds] + [model.feeding(p.array(second))] * bool(unknown)


def sizes(x):
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def spatial_axes(x):
    return list(range(1, x.shape.rank - 1))


def channels_first(x):
    return tf.transpose(x, [0, x.shape.rank - 1, *spatial_axes(x)])


def channels_last(x):
    return tf.transpose(x, [0, *range(2, x.shape.rank), 1])


def padded_by(x, amounts):
    y = tf.pad(x, [[0, 0], *([0, amount] for amount in amounts), [0, 0]])
    y.set_shape([*[None] * (x.shape.rank - 1), x.shape[-1]])
    return y


def with_room(p, x, spans, padding):
    """TensorFlow may crash on a window that does not fit."""
    if padding == "SAME":
        return x
    missing = [span - 1 if size is None else max(span - size, 0) for size, span in zip(x.shape[1:], spans)]
    if p.chance(0.3):
        return padded_by(x, [tf.maximum(span - size, 0) for size, span in zip(sizes(x)[1:], spans)])
    return padded_by(x, missing) if any(missing) else x


def convolved(p, x, outputs, strides, padding):
    size, inputs = p.per_axis(x, [1, 1, 2, 3, 3, 5]), x.shape[-1]
    rates = p.per_axis(x, [1, 1, 1, 2, 3]) if max(strides) == 1 else [1] * len(size)
    x = with_room(p, x, [(k - 1) * rate + 1 for k, rate in zip(size, rates)], padding)
    if x.shape.rank == 4 and outputs % inputs == 0 and strides[0] == strides[1] and p.chance(0.6):
        weights = p.weights(*size, outputs).reshape(*size, inputs, -1)
        return tf.nn.depthwise_conv2d(x, weights, [1, *strides, 1], padding, dilations=rates)
    groups = 2 if x.shape.rank == 4 and inputs % 2 == outputs % 2 == 0 and p.chance(0.2) else 1
    weights = p.weights(*size, inputs // groups, outputs)
    convolution = tf.compat.v1.nn.convolution if groups == 1 and p.chance() else tf.nn.convolution
    return convolution(x, weights, strides=strides, padding=padding, dilations=rates)


def finished(p, x):
    """What usually follows a convolution."""
    for follower in by_constant, batch_norm, activation:
        x = follower(p, p.noted(x)) if p.chance(0.4) else x
    return x


@step(KEEPING, 4)
def same_conv(p, x):
    return finished(p, convolved(p, x, x.shape[-1], p.per_axis(x, [1]), "SAME"))


@step(CHANGING, 6)
def conv(p, x):
    x = p.noted(pad(p, x)) if p.chance(0.2) else x
    outputs = p.choice([*CHANNELS, x.shape[-1], x.shape[-1], min(2 * x.shape[-1], 64)])
    return finished(p, convolved(p, x, outputs, p.per_axis(x, [1, 1, 2]), p.padding()))


@step(CHANGING, 3)
def transposed_conv(p, x):
    size, strides, padding = p.per_axis(x, [1, 2, 3, 4]), p.enlargement(x), p.padding()
    batch, *spatial, inputs = sizes(x)
    grown = [
        n * stride - p.int(0, stride - 1) * p.chance(0.3) + (k - 1) * (padding == "VALID")
        for n, k, stride in zip(spatial, size, strides)
    ]
    outputs = p.choice(CHANNELS[:-3])
    weights = p.weights(*size, inputs, outputs).swapaxes(-1, -2)
    y = tf.nn.conv_transpose(x, weights, tf.stack([batch, *grown, outputs]), strides, padding)
    y.set_shape([*[None] * (x.shape.rank - 1), outputs])
    return finished(p, y)


@step(CHANGING, 2)
def dense(p, x):
    weights = p.weights(x.shape[-1], p.choice(CHANNELS))
    y = p.one_of(
        lambda: x @ weights, lambda: tf.tensordot(x, weights, 1), lambda: tf.einsum("...i,io->...o", x, weights)
    )
    return finished(p, y)


@step(KEEPING)
def same_pool(p, x):
    return p.choice([tf.nn.max_pool, tf.nn.avg_pool])(x, p.per_axis(x, [1, 2, 3, 5]), 1, "SAME")


@step(CHANGING, 3)
def pool(p, x):
    size, padding = p.per_axis(x, [1, 2, 3]), p.padding()
    x = with_room(p, pad(p, x) if p.chance(0.3) else x, size, padding)
    return p.choice([tf.nn.max_pool, tf.nn.avg_pool])(x, size, p.per_axis(x, [1, 2]), padding)


@step(CHANGING, 2)
def pad(p, x):
    mode = p.choice(["CONSTANT"] * 3 + ["REFLECT", "SYMMETRIC"])
    channels = [p.choice([0, 1, 8, 16]) for _ in "ab"] if mode == "CONSTANT" and p.chance(0.3) else [0, 0]
    amounts = [[0, 0], *([p.int(0, 2), p.int(0, 2)] for _ in spatial_axes(x)), channels]
    return tf.pad(x, amounts, mode, p.choice([0, 0, 0, -1.5]))


@step(CHANGING)
def pad_to_multiple(p, x):
    multiple = p.int(2, 5)
    return padded_by(x, [-n % multiple for n in sizes(x)[1:-1]])


@step(KEEPING, 2)
def by_constant(p, x):
    c, positive = p.factor(x), p.factor(x, 0.5, 2)
    return p.one_of(
        *[lambda: x + c, lambda: c + x, lambda: x * c, lambda: tf.nn.bias_add(x, p.array([x.shape[-1]]))] * 2,
        *[lambda: x - c, lambda: c - x, lambda: x / positive, lambda: c / (tf.abs(x) + positive)],
        *[lambda: tf.maximum(x, c), lambda: tf.minimum(c, x), lambda: x * np.ones_like(c) + np.zeros_like(c)],
    )


@step(KEEPING)
def batch_norm(p, x):
    scale, offset, mean, variance = (p.array([x.shape[-1]], "float32", low, 2) for low in (-2, -1, -1, 0.5))
    if x.shape.rank < 4 or p.chance(0.3):
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3)
    settings = {"epsilon": 0.01, "is_training": p.chance(0.2), "data_format": "NHWC" if x.shape.rank == 4 else "NDHWC"}
    return tf.raw_ops.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **settings)[0]


@step(KEEPING, 2)
def normalization(p, x):
    last = x.shape.rank - 1
    axes = p.choice([[last], [last], spatial_axes(x), spatial_axes(x), [*spatial_axes(x), last], [0, 1], [1]])
    mean, variance = map(p.noted, tf.nn.moments(x, axes, keepdims=True))
    scale, offset = p.factor(x), p.factor(x)
    return p.one_of(
        lambda: tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01),
        lambda: p.noted((x - mean) / tf.sqrt(variance + 0.01)) * scale + offset,
        lambda: (x - mean) * (variance + 0.01) ** -0.5,
        lambda: (x - mean) / (tf.sqrt(variance + 0.01) + 0.1),
        lambda: x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axes, keepdims=True) + 0.01) * scale,
        lambda: tf.nn.l2_normalize(x, axes, 0.01),
        lambda: tf.nn.softmax(x, p.choice(axes)),
        lambda: tf.nn.log_softmax(x, p.choice(axes)),
        lambda: tf.nn.lrn(x, p.int(1, 3), 1.0, 0.1, 0.75) if last == 3 else x - mean,
    )


@step(KEEPING, 4)
def activation(p, x):
    slope, half = p.factor(x), p.choice([0.5, 0.5, 0.4])
    plain = [tf.nn.relu] * 3 + [tf.nn.relu6, tf.tanh, tf.sigmoid, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign]
    return p.one_of(
        *[lambda: p.choice([*plain, tf.abs, tf.negative, tf.sin, tf.nn.silu])(x)] * 12,
        lambda: tf.nn.leaky_relu(x, p.choice([0.2, 0.0, -0.5, 1.5])),
        lambda: tf.nn.gelu(x, approximate=p.chance()),
        lambda: half * x * p.noted(1 + tf.math.erf(x / 2**0.5)),
        lambda: x * p.noted(tf.sigmoid(x * p.choice([1.0, 1.702, slope]))),
        lambda: x * tf.tanh(tf.nn.softplus(x)),
        lambda: p.noted(tf.nn.relu6(x + 3)) * p.choice([x, 1.0]) / p.choice([6, 6, 5]),
        lambda: tf.clip_by_value(x * p.choice([0.2, -0.2, slope]) + half, 0, p.choice([1, 2])),
        lambda: tf.maximum(tf.minimum(x, p.choice([1.0, -1.0])), p.choice([0.0, -0.5])),
        lambda: p.noted(tf.nn.relu(x)) - slope * tf.nn.relu(-x),
        lambda: tf.nn.relu(x) + slope * (x - tf.abs(x)) * half,
        lambda: tf.where(x > 0, x, x * slope),
        lambda: p.choice([tf.maximum, tf.minimum])(x, x * slope),
        lambda: p.choice([tf.math.log, tf.sqrt, tf.math.rsqrt, tf.math.reciprocal])(tf.abs(x) + p.factor(x, 0.5, 2)),
        lambda: tf.exp(-tf.square(x)),
    )


def combined(p, a, b):
    a, b = (a, b) if p.chance() else (b, a)
    return p.one_of(
        *[lambda: a + b] * 5,
        *[lambda: a - b, lambda: a * tf.sigmoid(b), lambda: tf.tanh(a) * b, lambda: a / (1 + tf.square(b))],
        *[lambda: tf.maximum(a, b), lambda: tf.minimum(a, b), lambda: tf.where(a < b, a, b)],
    )


@step(KEEPING, 3)
def residual(p, x):
    y = combined(p, p.chain(x, p.int(0, 1)), p.chain(same_conv(p, x), p.int(0, 1)))
    return activation(p, p.noted(y)) if p.chance() else y


@step(KEEPING, 2)
def excitation(p, x):
    axes = p.choice([spatial_axes(x)] * 4 + [[-1], [1], [0], [1, -1]])
    summary = p.choice([tf.reduce_mean, tf.reduce_mean, tf.reduce_max, tf.reduce_min])(x, axes, keepdims=True)
    return combined(p, x, p.chain(p.noted(summary), p.int(0, 2)))


@step(CHANGING, 3)
def branches(p, x):
    def branch():
        return finished(p, convolved(p, x, p.choice(CHANNELS), p.per_axis(x, [1]), "SAME"))

    if p.chance(0.25):
        return tf.concat([p.chain(x, 1), p.chain(x, 1)], p.axis(x.shape.rank))
    return tf.concat([p.choice([branch, branch, lambda: p.chain(x, p.int(0, 1))])() for _ in range(p.int(2, 3))], -1)


def resized(p, x, spatial):
    modes = p.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    op = p.choice([tf.raw_ops.ResizeBilinear, tf.raw_ops.ResizeNearestNeighbor])
    return op(images=x, size=spatial, **modes)


@step(CHANGING, 3)
def resize(p, x):
    if x.shape.rank != 4:
        return tf.repeat(x, 2, p.choice(spatial_axes(x)))
    return p.one_of(
        *[lambda: resized(p, x, [n * k for n, k in zip(sizes(x)[1:3], p.enlargement(x))])] * 2,
        lambda: resized(p, x, [(n + 1) // 2 for n in sizes(x)[1:3]]),
        lambda: resized(p, x, [p.int(1, 20), p.int(1, 20)]),
        lambda: tf.nn.depth_to_space(convolved(p, x, 4 * p.choice([1, 3, 4, 16]), [1, 1], "SAME"), 2),
        lambda: tf.nn.space_to_depth(resized(p, x, [n // 2 * 2 + 2 for n in sizes(x)[1:3]]), 2),
    )


@step(CHANGING, 2)
def skip_connection(p, x):
    if x.shape.rank != 4:
        return tf.concat([x, tf.zeros_like(x)[..., :1] + tf.cast(tf.shape(x)[1], tf.float32) / 8], -1)
    earlier = p.choice([each for each in p.tensors if each.shape.rank == 4])
    return tf.concat([resized(p, x, tf.shape(earlier)[1:3])[:1], earlier[:1]], -1)


@step(CHANGING, 2)
def cut(p, x):
    axis = p.int(1, x.shape.rank - 1)
    parts = [slice(1, None), slice(None, -1), slice(None, None, 2), slice(None, None, -1), slice(-3, None)]
    parts += [slice(0, 16), slice(sizes(x)[axis] // 2, None), slice(None, None, -2)]
    if x.shape[axis] is None:
        parts = parts[2:]  # The first two might leave nothing.
    if x.shape[axis] == 1:
        return tf.tile(x, [1 + (place == axis) for place in range(x.shape.rank)])
    if x.shape[axis] and x.shape[axis] % 2 == 0 and p.chance():
        return combined(p, *(p.chain(half, p.int(0, 1)) for half in tf.split(x, 2, axis)))
    return x[(slice(None),) * axis + (p.choice(parts),)]


@step(CHANGING, 2)
def rearrange(p, x):
    batch, first, *rest, channels = sizes(x)
    known = [axis for axis, size in enumerate(x.shape) if size and axis]
    last = p.choice(known)
    return p.one_of(
        lambda: tf.transpose(x, [0, *p.rng.permutation([a for a in range(1, x.shape.rank) if a != last]), last]),
        lambda: tf.expand_dims(x, p.int(1, x.shape.rank - 1)) if x.shape.rank < 5 else x[:, :, -1],
        lambda: tf.reshape(x, [batch, -1, *rest[1:], channels]),
        lambda: tf.reshape(x, [batch * first, *(rest or [1]), channels]),
        lambda: tf.reduce_mean(x, p.choice(spatial_axes(x)), keepdims=not rest),
        lambda: tf.stack([x, p.chain(x, 1)], p.int(1, x.shape.rank)) if x.shape.rank < 5 else x[:, 0],
        lambda: tf.gather(x, p.array([p.choice(CHANNELS)], "int32", 0, x.shape[last] - 1), axis=last),
    )


@step(KEEPING, 2)
def shuffle(p, x):
    *leading, channels = sizes(x)
    rank, groups, axis = x.shape.rank, 2 - channels % 2, p.axis(x.shape.rank)
    grouped = tf.reshape(x, [*leading, groups, channels // groups])
    by_channel = p.array([channels] + [1] * (rank - 2), "float32", -1.5, 1.5)
    y = p.one_of(
        lambda: tf.reshape(tf.transpose(grouped, [*range(rank - 1), rank, rank - 1]), tf.shape(x)),
        lambda: tf.reshape(grouped - tf.reduce_mean(grouped, [*spatial_axes(x), rank], keepdims=True), sizes(x)),
        lambda: channels_last(p.noted(channels_first(x)) * by_channel + by_channel)[...],
        lambda: tf.reshape(activation(p, tf.reshape(x, [-1, channels])), sizes(x)),
        lambda: tf.reverse(x, [axis]),
        lambda: tf.roll(x, p.int(-3, 3), axis),
        lambda: tf.cumsum(x, axis, p.chance(), p.chance()) / 4,
    )
    return tf.ensure_shape(y, x.shape)


@step(KEEPING)
def attention(p, x):
    channels = x.shape[-1]
    query, key, value = (y @ p.weights(channels, channels) for y in (x, *[x[..., :20, :]] * 2))
    return tf.nn.softmax(tf.matmul(tf.tanh(query), key, transpose_b=True) / channels**0.5) @ value


@step(KEEPING)
def control_flow(p, x):
    def loop():
        count = p.choice([0, 1, 2, tf.shape(x)[0]])
        return tf.while_loop(
            lambda i, _: i < count, lambda i, y: (i + 1, tf.ensure_shape(p.nested(y), x.shape)), (0, x)
        )[1]

    def branch():
        return tf.cond(tf.shape(x)[1] % 2 > 0, lambda: p.nested(x), lambda: p.nested(x))

    return tf.ensure_shape(p.one_of(loop, branch), x.shape)


@step(CHANGING, 2)
def recurrence(p, x):
    """An LSTM or a GRU, with its gates in any order."""
    if x.shape.rank != 3:
        return same_conv(p, x)
    units, lstm, backwards = p.choice([1, 3, 16]), p.chance(), p.chance(0.3)
    gates = 4 if lstm else 3
    kernel, recurrent, bias = (p.weights(rows, gates * units) for rows in (x.shape[-1], units, 1))
    order, forget_bias = p.rng.permutation(gates), p.choice([0.0, 1.0])
    gate, squash = p.choice([tf.sigmoid] * 5 + [tf.tanh]), p.choice([tf.tanh] * 3 + [tf.nn.relu])

    def cell(state, row):
        h, c = state
        new, old = ([tf.split(y, gates, 1)[place] for place in order] for y in (row @ kernel + bias[0], h @ recurrent))
        if not lstm:
            keep = gate(new[0] + old[0])
            return keep * h + (1 - keep) * squash(new[2] + gate(new[1] + old[1]) * old[2]), c
        c = gate(new[0] + old[0] + forget_bias) * c + gate(new[1] + old[1]) * squash(new[2] + old[2])
        return gate(new[3] + old[3]) * squash(c), c

    def scan():
        start = tf.fill([sizes(x)[0], units], p.choice([0.0, 0.5]))
        return tf.scan(cell, tf.transpose(x, [1, 0, 2]), (start, start), reverse=backwards)

    states = (dataflow_control()(scan) if p.chance() and not tf.inside_function() else scan)()
    return tf.transpose(states[lstm and p.chance(0.2)], [1, 0, 2])
