import math

import numpy as np

from tests.tflite.case import MOVABLE, Q8, U8, F, cases
from tests.tflite.models import Kind

WIDTHS = ("int32", "int64")


def tensor(c, lowest_rank=1, highest_rank=4, kinds=MOVABLE):
    kind, shape = c.kind(*kinds), c.sizes(lowest_rank, highest_rank)
    return c.fed(kind, shape), kind, shape


@cases("PAD", "PADV2", "MIRROR_PAD")
def pad(c):
    x, kind, shape = tensor(c, 1, 5)
    mode = c.choice(["REFLECT", "SYMMETRIC"])
    most = [size - (mode == "REFLECT") if c.op == "MIRROR_PAD" else 3 for size in shape]
    inputs = [x, c.integers([[c.int(0, limit), c.int(0, limit)] for limit in most], *WIDTHS)]
    if c.op == "PADV2":
        inputs.append(c.either(kind, c.choice([[], [1]])))
    return c.add(inputs, kind, **({"mode": mode} if c.op == "MIRROR_PAD" else {}))


@cases("EXPAND_DIMS")
def expand_dims(c):
    x, kind, shape = tensor(c, 0, 5)
    axis = c.axis(len(shape) + 1)
    return c.add([x, c.integers(c.choice([axis, [axis]]), *WIDTHS)], kind)


@cases("RESHAPE")
def reshape(c):
    x, kind, shape = tensor(c)
    target = [*c.rng.permutation(shape).tolist(), *[1] * c.int(0, 1)]
    if c.chance():
        target[c.axis(len(target))] = -1
    return c.add([x, c.integers(target)], kind) if c.chance(0.7) else c.add([x], kind, new_shape=target)


@cases("SQUEEZE")
def squeeze(c):
    kind, shape = c.kind(*MOVABLE), c.sizes(1, 4, 2)
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = [axis - len(shape) * c.int(0, 1) for axis in ones if c.chance()]
    return c.add([c.fed(kind, shape, fixed=() if axes else ones)], kind, squeeze_dims=axes)


@cases("TRANSPOSE")
def transpose(c):
    x, kind, shape = tensor(c, 1, 5)
    from_end = c.chance(0.1)
    order = c.integers(c.rng.permutation(len(shape)) - len(shape) * from_end, computed=0.15 * (not from_end))
    return c.add([x, order], kind)


@cases("CONCATENATION")
def concatenation(c):
    kind, shape = c.kind(*MOVABLE), c.sizes()
    axis, inputs = c.axis(len(shape)), []
    for _ in range(c.int(1, 4)):
        shape[axis] = c.int(1, 4)
        inputs.append(c.fed(c.like(kind) if kind.dtype == "uint8" and c.chance() else kind, shape))
    return c.add(inputs, kind, axis=axis)


@cases("PACK")
def pack(c):
    x, kind, shape = tensor(c, 0, 3)
    inputs = [x, *(c.either(kind, shape) for _ in range(c.int(0, 3)))]
    return c.add(inputs, kind, values_count=len(inputs), axis=c.axis(len(shape) + 1))


@cases("UNPACK", "SPLIT", "SPLIT_V")
def split(c):
    x, kind, shape = tensor(c)
    axis = c.axis(len(shape))
    size, place = shape[axis], c.integers(axis)
    if c.op == "UNPACK":
        return c.add([x], *[kind] * size, num=size, axis=axis)
    if c.op == "SPLIT":
        count = c.choice([count for count in range(1, 6) if size % count == 0])
        return c.add([place, x], *[kind] * count, num_splits=count)
    sizes = np.diff([0, *sorted({c.int(1, size), c.int(1, size), size})])
    if c.chance():
        sizes[c.axis(len(sizes))] = -1
    return c.add([x, c.integers(sizes, *WIDTHS), place], *[kind] * len(sizes), num_splits=len(sizes))


@cases("SLICE")
def slice_(c):
    x, kind, shape = tensor(c, 1, 5)
    begin, dtype = [c.int(0, size - 1) for size in shape], c.choice(WIDTHS)
    sizes = [c.choice([-1, c.int(1, size - start)]) for size, start in zip(shape, begin)]
    return c.add([x, c.integers(begin, dtype), c.integers(sizes, dtype)], kind)


@cases("STRIDED_SLICE")
def strided_slice(c):
    x, kind, shape = tensor(c)
    strides = [c.choice([1, 1, 2, -1, -2]) for _ in shape]
    begin = [c.int(-size, size - 1) for size in shape]
    end = [start % size + step * c.int(1, 4) for start, size, step in zip(begin, shape, strides)]
    masks = {name: c.int(0, 2 ** len(shape) - 1) * c.chance() for name in ("begin_mask", "end_mask")}
    shrunk = sum(1 << axis for axis, step in enumerate(strides) if step == 1 and c.chance(0.3))
    masks = {name: mask & ~shrunk for name, mask in masks.items()} | {"shrink_axis_mask": shrunk}
    if c.chance(0.15):
        begin, end, strides = [0, *begin], [0, *end], [1, *strides]
        masks = {name: mask << 1 for name, mask in masks.items()} | {"new_axis_mask": 1}
    elif c.chance(0.15):  # It stands for one axis: LiteRT misreads an ellipsis that stands for none.
        masks = {name: mask & ~1 for name, mask in masks.items()} | {"ellipsis_mask": 1}
    return c.add([x, c.integers(begin), c.integers(end), c.integers(strides)], kind, **masks)


@cases("TILE")
def tile(c):
    x, kind, shape = tensor(c)
    return c.add([x, c.integers([c.int(1, 3) for _ in shape], *WIDTHS)], kind)


@cases("FILL")
def fill(c):
    kind = c.kind(F, "int32", "int64", "bool", Q8)
    return c.add([c.integers(c.sizes(), *WIDTHS), c.fed(kind, [])], kind)


@cases("BROADCAST_TO", "BROADCAST_ARGS")
def broadcast(c):
    kind, shape = c.kind(*MOVABLE), c.sizes()
    if c.op == "BROADCAST_ARGS":
        return c.add([c.integers(each, computed=0.7) for each in (shape, c.broadcastable(shape) or [1])], "int32")
    return c.add([c.fed(kind, c.broadcastable(shape)), c.integers(shape, *WIDTHS)], kind)


@cases("SHAPE", "RANK", "ZEROS_LIKE", "WHERE")
def about(c):
    x, kind, _ = tensor(c, kinds=[F, "int32", "int64"])
    if c.op == "SHAPE":
        return c.add([x], dtype := c.choice(WIDTHS), out_type=dtype.upper())
    return c.add([x], {"RANK": "int32", "WHERE": "int64"}.get(c.op, kind))


@cases("RANGE")
def range_(c):
    dtype, step = c.choice([F, *WIDTHS]), c.choice([1, 2, -3])
    start = c.int(-5, 5)
    return c.add(
        [c.integers(x, dtype, computed=0.5) for x in (start, start + np.sign(step) * c.int(1, 9), step)], dtype
    )


@cases("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def pixel_shuffle(c):
    kind, block = c.kind(F, "int32", Q8, U8), c.int(1, 3)
    factors = [1, block, block, 1] if c.op == "SPACE_TO_DEPTH" else [1, 1, 1, block * block]
    return c.add([c.fed(kind, np.multiply(c.sizes(4, 4, 3), factors))], kind, block_size=block)


@cases("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batch_blocks(c):
    kind, shape = c.kind(*MOVABLE), c.sizes(3, 4)
    block = [c.int(1, 3) for _ in shape[2:]]
    if c.op == "SPACE_TO_BATCH_ND":
        margins = [[before := c.int(0, 2), -(before + size) % step] for size, step in zip(shape[1:], block)]
    else:
        shape[0] *= math.prod(block)
        margins = [[c.int(0, step - 1), c.int(0, size - 1)] for size, step in zip(shape[1:], block)]
    return c.add([c.fed(kind, shape), c.integers(block, computed=0), c.integers(margins)], kind)


@cases("GATHER")
def gather(c):
    x, kind, shape = tensor(c)
    axis = c.int(0, len(shape) - 1)
    batch = c.int(0, axis) * c.chance(0.3)
    places = c.either(c.kind(*WIDTHS, "int16"), [*shape[:batch], *c.sizes(0, 2)], 0, shape[axis] - 1)
    return c.add([x, places], kind, axis=axis - len(shape) * c.int(0, 1), batch_dims=batch)


@cases("EMBEDDING_LOOKUP")
def embedding_lookup(c):
    kind, shape = c.kind(F, Q8), c.sizes(2, 3)
    kind = kind._replace(zero=0) if c.chance() or not kind.scale else Kind("int8", c.rng.uniform(0.01, 0.1, shape[0]))
    return c.add([c.fed(Kind("int32"), c.sizes(1, 1), 0, shape[0] - 1), c.stored(kind, shape)], F)


def coordinates(c, count, shape):
    return np.stack([c.rng.integers(0, size, count) for size in shape], -1).astype(np.int32)


@cases("GATHER_ND")
def gather_nd(c):
    x, kind, shape = tensor(c)
    return c.add([x, c.feed(coordinates(c, c.sizes(0, 2), shape[: c.int(1, len(shape))]), fixed=[-1])], kind)


@cases("SCATTER_ND")
def scatter_nd(c):
    kind, shape, count = c.kind(F, "int32", "int64"), c.sizes(), c.sizes(1, 2)
    depth = c.int(1, len(shape))
    places = c.feed(coordinates(c, count, shape[:depth]), fixed=[-1])
    return c.add([places, c.fed(kind, [*count, *shape[depth:]]), c.integers(shape)], kind)


@cases("SPARSE_TO_DENSE")
def sparse_to_dense(c):
    kind, shape = c.kind(F, "int32", "int64"), c.sizes()
    places = np.unique(coordinates(c, [c.int(1, 5)], shape), axis=0)
    values = c.fed(kind, c.choice([[], [len(places)]]))
    return c.add([c.feed(places, fixed=[-1]), c.integers(shape), values, c.either(kind, [])], kind)


@cases("SEGMENT_SUM", "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN")
def segments(c):
    x, kind, shape = tensor(c, kinds=[F, "int32"])
    if c.op == "SEGMENT_SUM":
        return c.add([x, c.feed(np.cumsum([0, *c.array([shape[0] - 1], "int32", 0, 1)], dtype=np.int32))], kind)
    return c.add([x, c.either(Kind("int32"), shape[: c.int(1, len(shape))], -1, 3), c.integers(c.int(4, 5))], kind)


@cases("REVERSE_V2")
def reverse(c):
    x, kind, shape = tensor(c)
    first = c.int(0, len(shape) - 1)
    return c.add([x, c.integers(range(first, c.int(first + 1, len(shape))), computed=0)], kind)


@cases("REVERSE_SEQUENCE")
def reverse_sequence(c):
    x, kind, shape = tensor(c, 2)
    batch, steps = c.rng.permutation(len(shape))[:2].tolist()
    return c.add([x, c.either(c.kind(*WIDTHS), [shape[batch]], 0, shape[steps])], kind, seq_dim=steps, batch_dim=batch)


@cases("MATRIX_DIAG", "MATRIX_SET_DIAG")
def diagonal(c):
    x, kind, shape = tensor(c, 2, kinds=[F, "int32", "int64", Q8, U8])
    return c.add([x] if c.op == "MATRIX_DIAG" else [x, c.fed(kind, [*shape[:-2], min(shape[-2:])])], kind)


@cases("ONE_HOT")
def one_hot(c):
    kind, shape = c.kind(F, "int32", "int64", "bool"), c.sizes(0, 3)
    inputs = [c.fed(c.kind(*WIDTHS), shape, -1, 5), c.integers(c.int(1, 5)), c.either(kind, []), c.either(kind, [])]
    return c.add(inputs, kind, axis=c.int(-1, len(shape)))


@cases("UNIQUE")
def unique(c):
    kind, dtype = c.kind("int32", "int64", "int16", F), c.choice(WIDTHS)
    return c.add(
        [c.feed(c.array([c.int(1, 20)], "int32", 0, 6).astype(kind.dtype))], kind, dtype, idx_out_type=dtype.upper()
    )


@cases("DYNAMIC_UPDATE_SLICE")
def update_slice(c):
    x, kind, shape = tensor(c, kinds=[F, "int32", "int64", "bool", Q8])
    start = c.integers([c.int(-1, size) for size in shape], computed=0.6)
    return c.add([x, c.fed(kind, [c.int(1, size) for size in shape]), start], kind)
