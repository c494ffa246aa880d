import math

import numpy as np
import tensorflow as tf

from tests.differential.draw import ANY, INDICES, Custom, cases

MOVABLE = (*ANY, "complex64")


def tensor(draw, lowest_rank=0, highest_rank=4):
    return draw.array(draw.shape(lowest_rank, highest_rank), draw.choice(MOVABLE))


@cases("Const")
def const(draw):
    """As bytes, as a list of values, or as a shorter list whose last value repeats."""
    x = tensor(draw)
    proto = tf.make_tensor_proto(x)
    if draw.chance(0.7) and x.size:
        proto = tf.make_tensor_proto(np.zeros((), x.dtype))
        field = next(field.name for field, _ in proto.ListFields() if field.name.endswith("_val"))
        proto.ClearField(field)
        for value in x.ravel()[: draw.choice([0, 1, draw.int(1, x.size), x.size])]:
            getattr(proto, field).extend(getattr(tf.make_tensor_proto(value), field))
        proto.tensor_shape.CopyFrom(tf.TensorShape(x.shape).as_proto())
    value = tf.compat.v1.AttrValue(tensor=proto)
    attrs = {"value": value, "dtype": tf.compat.v1.AttrValue(type=proto.dtype)}
    return Custom(lambda: tf.compat.v1.get_default_graph().create_op("Const", [], attrs=attrs).outputs, [])


@cases("Identity", "Snapshot", "StopGradient", "PreventGradient", "Rank")
def one_input(draw):
    return {"input": tensor(draw)}


@cases("ZerosLike", "OnesLike")
def like(draw):
    return {"x": tensor(draw)}


@cases("IdentityN")
def identity_n(draw):
    return {"input": [tensor(draw) for _ in range(draw.int(1, 3))]}


@cases("EnsureShape")
def ensure_shape(draw):
    x = tensor(draw)
    return {"input": x, "shape": None if draw.chance(0.1) else [draw.choice([size, None]) for size in x.shape]}


@cases("Shape", "Size")
def shape(draw):
    return {"input": tensor(draw), "out_type": draw.choice(INDICES)}


@cases("ShapeN")
def shape_n(draw):
    return {"input": [draw.array(draw.shape()) for _ in range(draw.int(1, 3))], "out_type": draw.choice(INDICES)}


@cases("Reshape")
def reshape(draw):
    x = draw.array(draw.shape(empty=0.25), draw.choice(MOVABLE))
    target = [1] * draw.int(x.size != 1, 4)
    for size in x.shape if target else ():
        target[draw.int(0, len(target) - 1)] *= size
    if target and draw.chance(0.6):
        target[draw.int(0, len(target) - 1)] = -1
    return {"tensor": x, "shape": draw.index(target)}


@cases("Squeeze")
def squeeze(draw):
    x = draw.array([1 if draw.chance(0.4) else size for size in draw.shape(0, 5)], draw.choice(MOVABLE))
    axes = [axis - x.ndim * draw.chance() for axis, size in enumerate(x.shape) if size == 1 and draw.chance(0.7)]
    if axes or (1 not in x.shape and x.ndim != 4):
        return {"input": x, "axis": axes}
    # With no axes named, the rank of the result is known only if the sizes of 1, and a batch of images, are.
    known = [size if size == 1 or (axis, x.ndim) == (0, 4) else None for axis, size in enumerate(x.shape)]
    return Custom(lambda x: tf.raw_ops.Squeeze(input=tf.ensure_shape(x, known)), [x])


@cases("Transpose")
def transpose(draw):
    x = tensor(draw, 0, 5)
    return {"x": x, "perm": draw.index(draw.rng.permutation(x.ndim))}


@cases("Fill")
def fill(draw):
    return {"dims": draw.index(draw.shape(empty=0.2)), "value": draw.array([], draw.choice(MOVABLE))}


@cases("BroadcastTo")
def broadcast_to(draw):
    target = draw.shape(0, 5, empty=0.2)
    return {"input": draw.array(draw.broadcastable(target), draw.choice(MOVABLE)), "shape": draw.index(target)}


@cases("BroadcastArgs")
def broadcast_args(draw):
    target, dtype = draw.shape(0, 5, empty=0.2), draw.choice(INDICES)
    if draw.chance(0.3):
        arrays = [draw.array(draw.broadcastable(target)) for _ in range(2)]
        return Custom(lambda a, b: tf.raw_ops.BroadcastArgs(s0=tf.shape(a, dtype), s1=tf.shape(b, dtype)), arrays)
    return {name: draw.argument(draw.broadcastable(target), dtype) for name in ("s0", "s1")}


@cases("Tile")
def tile(draw):
    x = tensor(draw)
    return {"input": x, "multiples": draw.index([draw.choice([0, 1, 1, 1, 1, 2, 2, 2, 3, 4]) for _ in x.shape])}


@cases("Range")
def range_(draw):
    dtype = draw.choice(["int32", "int64", "float32", "float64"])
    start = draw.array([], dtype, -20, 20)
    delta = draw.array([], dtype, 0.1 if "float" in dtype else 1, 4) * draw.choice([1, -1])
    if dtype == "int64" and draw.chance(0.3):
        start = start + 2**60
    if "float" in dtype and draw.chance():
        start, delta = np.round(start), np.round(delta, 1)
    limit = start + delta * draw.int(0, 12) + draw.choice([0, 1]) * np.sign(delta)
    wrap = draw.choice([np.asarray, draw.argument])
    return {"start": wrap(start, dtype), "limit": wrap(limit, dtype), "delta": draw.argument(delta, dtype)}


@cases("Concat", "ConcatV2")
def concat(draw):
    sizes, dtype = draw.shape(1, 4), draw.choice(MOVABLE)
    axis, values = draw.axis(len(sizes)), []
    for _ in range(draw.int(2, 4)):
        sizes[axis] = draw.int(0, 4)
        values.append(draw.array(sizes, dtype))
    if draw.op == "Concat":
        return {"concat_dim": draw.argument(axis, "int32"), "values": values}
    return {"values": values, "axis": draw.index(axis)}


@cases("Pack")
def pack(draw):
    x = tensor(draw)
    return {"values": [draw.array(x.shape, x.dtype) for _ in range(draw.int(1, 4))], "axis": draw.axis(x.ndim + 1)}


@cases("Unpack")
def unpack(draw):
    sizes = draw.shape(1, 4)
    axis = draw.axis(len(sizes))
    sizes[axis] = draw.int(1, 4)
    return {"value": draw.array(sizes, draw.choice(MOVABLE)), "num": sizes[axis], "axis": axis}


@cases("Split")
def split(draw):
    sizes, count = draw.shape(1, 4), draw.int(1, 4)
    axis = draw.axis(len(sizes))
    sizes[axis] *= count
    return {"axis": draw.argument(axis, "int32"), "value": draw.array(sizes, draw.choice(MOVABLE)), "num_split": count}


@cases("SplitV")
def split_v(draw):
    sizes, parts = draw.shape(1, 4), [draw.int(0, 3) for _ in range(draw.int(1, 4))]
    axis = draw.axis(len(sizes))
    sizes[axis] = sum(parts)
    if draw.chance():
        parts[draw.int(0, len(parts) - 1)] = -1
    x, along = draw.array(sizes, draw.choice(MOVABLE)), draw.argument(axis, "int32")
    return {"value": x, "size_splits": draw.index(parts), "axis": along, "num_split": len(parts)}


@cases("SpaceToBatchND", "SpaceToBatch", "BatchToSpaceND", "BatchToSpace")
def blocks(draw):
    old = not draw.op.endswith("ND")
    block = [draw.int(2, 3)] * 2 if old else [draw.int(1, 3) for _ in range(draw.int(1, 3))]
    batch, *tiles = draw.shape(len(block) + 1, len(block) + 1, largest=3)
    rest = draw.shape(1, 1) if old else draw.shape(0, 2, largest=3)
    margins = []
    for count, side in zip(tiles, block):
        before = draw.int(0, min(count * side, 2))
        margins.append([before, draw.int(0, min(count * side - before, 2))])
    if draw.op.startswith("Space"):
        name, sizes = "paddings", [batch, *(n * side - sum(pair) for n, side, pair in zip(tiles, block, margins))]
    else:
        name, sizes = "crops", [batch * math.prod(block), *tiles]
    size = {"block_size": block[0]} if old else {"block_shape": draw.index(block)}
    return {"input": draw.array(sizes + rest, draw.choice(ANY)), name: draw.index(margins), **size}
