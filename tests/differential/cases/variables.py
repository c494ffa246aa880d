"""Each case assigns its variable first, so that no run depends on an earlier one."""

import numpy as np
import tensorflow as tf

from tests.differential.draw import ANY, FLOATS, INDICES, Custom, cases

raw = tf.raw_ops
ARITHMETIC = (*FLOATS, "int32", "int64", "int16", "uint8")


def _is_resource(op):
    return op.startswith(("Resource", "VarH", "VarIs", "Read", "VariableShape")) or op.endswith("VariableOp")


def _handle(draw, array):
    shape = [None if draw.chance(0.3) else size for size in array.shape]
    if _is_resource(draw.op):
        return lambda: raw.VarHandleOp(dtype=array.dtype, shape=shape, shared_name="v")
    return lambda: raw.VariableV2(dtype=array.dtype, shape=array.shape)


def _assign(handle, value):
    if handle.dtype == tf.resource:
        return raw.AssignVariableOp(resource=handle, value=value)
    return raw.Assign(ref=handle, value=value).op


def _read(handle, dtype):
    return raw.ReadVariableOp(resource=handle, dtype=dtype) if handle.dtype == tf.resource else tf.identity(handle)


def _using(draw, first, use, *others):
    """`use` takes the handle and the other inputs, and returns tensors, or an op after which the variable is read."""
    make = _handle(draw, first)

    def build(value, *tensors):
        handle = make()
        with tf.control_dependencies([_assign(handle, value)]):
            result = use(handle, *tensors)
        if not isinstance(result, tf.Operation):
            return result
        with tf.control_dependencies([result]):
            return _read(handle, first.dtype)

    return Custom(build, [first, *others])


def _on(draw, handle, **keywords):
    return getattr(raw, draw.op)(**{"resource" if _is_resource(draw.op) else "ref": handle}, **keywords)


@cases("VariableV2", "VarHandleOp", "ReadVariableOp", "Assign", "AssignVariableOp")
def assign(draw):
    first = draw.array(draw.shape(), draw.choice(ANY))
    return _using(draw, first, _assign, draw.array(first.shape, first.dtype))


@cases("Variable", "RefIdentity")
def oldest_variable(draw):
    x = draw.array(draw.shape(), draw.choice(ANY))

    def build(value):
        return raw.RefIdentity(input=raw.Assign(ref=raw.Variable(shape=x.shape, dtype=x.dtype), value=value))

    return Custom(build, [x])


@cases("AssignAdd", "AssignSub", "AssignAddVariableOp", "AssignSubVariableOp")
def accumulate(draw):
    first = draw.array(draw.shape(), draw.choice(ARITHMETIC))
    return _using(draw, first, lambda handle, x: _on(draw, handle, value=x), draw.array(first.shape, first.dtype))


@cases("VariableShape")
def variable_shape(draw):
    out_type = draw.choice(INDICES)
    first = draw.array(draw.shape(), draw.choice(ANY))
    return _using(draw, first, lambda handle: raw.VariableShape(input=handle, out_type=out_type))


@cases("IsVariableInitialized", "VarIsInitializedOp")
def is_initialized(draw):
    first = draw.array(draw.shape(empty=0), draw.choice(ANY))
    make = _handle(draw, first)
    if draw.chance():
        return Custom(lambda: _on(draw, make()), [])
    return _using(draw, first, lambda handle: _on(draw, handle))


@cases("ResourceGather")
def gather(draw):
    first = draw.array(draw.shape(1, empty=0), draw.choice(ANY))
    batch_dims = draw.int(0, first.ndim - 1) if draw.chance(0.3) else 0
    shape = [*first.shape[:batch_dims], *draw.shape(0, 2)]
    indices = draw.array(shape, draw.choice(INDICES), 0, first.shape[batch_dims] - 1)
    keywords = {"dtype": first.dtype, "batch_dims": batch_dims}
    return _using(draw, first, lambda handle, i: _on(draw, handle, indices=i, **keywords), indices)


def _coordinates(draw, leading, sizes):
    return np.stack([draw.array(leading, "int64", 0, size - 1) for size in sizes], -1).astype(draw.choice(INDICES))


@cases("ResourceGatherNd")
def gather_nd(draw):
    first = draw.array(draw.shape(1, empty=0), draw.choice(ANY))
    indices = _coordinates(draw, draw.shape(0, 2), first.shape[: draw.int(1, first.ndim)])
    return _using(
        draw, first, lambda handle, i: _on(draw, handle, indices=i, dtype=first.dtype), draw.argument(indices)
    )


_HOW = ("Update", "Add", "Sub", "Max", "Min")


@cases(*(f"{form}Scatter{how}" for form in ("", "Resource") for how in (*_HOW, "Mul")))
def scatter(draw):
    first = draw.array(draw.shape(1, empty=0), draw.choice(("float32", "float64", "int32", "int64")))
    indices = draw.array(draw.shape(0, 2, 3), draw.choice(INDICES), 0, len(first) - 1)
    updates = draw.array([] if draw.chance(0.2) else [*indices.shape, *first.shape[1:]], first.dtype)
    return _using(draw, first, lambda handle, i, x: _on(draw, handle, indices=i, updates=x), indices, updates)


@cases(*(f"{form}ScatterNd{how}" for form in ("", "Resource") for how in _HOW))
def scatter_nd(draw):
    first = draw.array(draw.shape(1, empty=0), draw.choice(("float32", "float64", "int32", "int64")))
    leading, depth = draw.shape(1, 2, 3), draw.int(1, first.ndim)
    indices = draw.argument(_coordinates(draw, leading, first.shape[:depth]))
    inputs = indices, draw.array([*leading, *first.shape[depth:]], first.dtype)
    return _using(draw, first, lambda handle, i, x: getattr(raw, draw.op)(ref=handle, indices=i, updates=x), *inputs)
