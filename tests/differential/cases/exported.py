"""Ops that optimisers and high-level libraries write into graphs."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tests.differential.cases.images import images
from tests.differential.draw import FLOATS, INDICES, Custom, cases

FILTERS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
Attr = tf.compat.v1.AttrValue


def listed(**values):
    return Attr(list=Attr.ListValue(**values))


@cases("_FusedMatMul", "_FusedConv2D")
def fused(draw):
    inner, outer = draw.int(1, 4), draw.int(1, 4)
    normalizes = draw.op == "_FusedConv2D" and draw.chance()
    arguments = [draw.array([outer], low=0.1, high=2) for _ in range(4 if normalizes else 1)]
    activation = draw.choice([None, "Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid", "GeluApproximate"])
    ops = [op.encode() for op in ("FusedBatchNorm" if normalizes else "BiasAdd", activation) if op]
    attrs = {"T": Attr(type=1), "num_args": Attr(i=len(arguments)), "fused_ops": listed(s=ops)}
    attrs |= {"epsilon": Attr(f=0.01), "leakyrelu_alpha": Attr(f=0.3)}
    if draw.op == "_FusedMatMul":
        flipped = draw.chance()
        shapes = [draw.int(1, 4), inner], [outer, inner] if flipped else [inner, outer]
        attrs["transpose_b"] = Attr(b=flipped)
    else:
        shapes = [2, draw.int(3, 6), draw.int(3, 6), inner], [draw.int(1, 3), draw.int(1, 3), inner, outer]
        attrs |= {"strides": listed(i=[1, draw.int(1, 2), draw.int(1, 2), 1]), "num_host_args": Attr(i=0)}
        attrs |= {"padding": Attr(s=draw.choice([b"SAME", b"VALID"])), "TArgs": listed(type=[1] * len(arguments))}

    def build(*inputs):
        return tf.compat.v1.get_default_graph().create_op(draw.op, list(inputs), name="fused", attrs=attrs).outputs

    return Custom(build, [*map(draw.array, shapes), *arguments])


@cases("ScaleAndTranslate")
def scale_and_translate(draw):
    x = images(draw, draw.choice(["float32", "float32", "uint8", "float64"]), 12)
    size = np.int32([draw.int(1, 2 * side + 3) for side in x.shape[1:3]])
    plain = draw.chance(0.7)
    return {
        "images": x,
        "size": draw.argument(size),
        "scale": draw.argument(size / x.shape[1:3] if plain else draw.array([2], low=0.3, high=3), "float32"),
        "translation": draw.argument(draw.array([2]) * (not plain)),
        "kernel_type": draw.choice(FILTERS),
        "antialias": draw.chance(),
    }


@cases("XlaDynamicUpdateSlice")
def dynamic_update_slice(draw):
    shape, dtype = draw.shape(1, 3, empty=0), draw.choice([*FLOATS, *INDICES])
    update = draw.array([draw.int(1, size) for size in shape], dtype)
    return Custom(xla.dynamic_update_slice, [draw.array(shape, dtype), update, draw.array([len(shape)], "int32", 0, 5)])


@cases("TensorStridedSliceUpdate", "StridedSliceAssign", "ResourceStridedSliceAssign")
def strided_slice_update(draw):
    x = draw.array(draw.shape(2, 4), draw.choice([*FLOATS, *INDICES]))
    start, step, column = draw.int(-3, 3), draw.choice([1, 2, -1]), draw.int(-1, 0)
    update = draw.array(draw.broadcastable(x[start::step, ..., :1].shape[:-1]), x.dtype)
    key = {"begin": [start, 0, column], "end": [0, 0, column + 1], "strides": [step, 1, 1]}
    key |= {"end_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4}

    def build(tensor, value):
        if draw.op == "TensorStridedSliceUpdate":
            return tf.raw_ops.TensorStridedSliceUpdate(input=tensor, value=value, **key)
        if draw.op == "StridedSliceAssign":
            variable = tf.raw_ops.Assign(ref=tf.raw_ops.VariableV2(shape=x.shape, dtype=x.dtype), value=tensor)
            return tf.raw_ops.StridedSliceAssign(ref=variable, value=value, **key)
        handle = tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name="v")
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=tensor)]):
            written = tf.raw_ops.ResourceStridedSliceAssign(ref=handle, value=value, **key)
        with tf.control_dependencies([written]):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=x.dtype)

    return Custom(build, [x, update])


@cases("AccumulateNV2", "ParallelConcat", "GuaranteeConst")
def gathered_as_they_arrive(draw):
    shape, count = [1, *draw.shape(0, 3, empty=0)], draw.int(2, 4)
    builds = {
        "AccumulateNV2": lambda *parts: tf.raw_ops.AccumulateNV2(inputs=parts, shape=shape),
        "ParallelConcat": lambda *parts: tf.raw_ops.ParallelConcat(values=parts, shape=[count, *shape[1:]]),
        "GuaranteeConst": lambda *parts: [tf.guarantee_const(x) for x in parts],
    }

    def build(*parts):
        return builds[draw.op](*(tf.ensure_shape(x, shape) for x in parts))

    return Custom(build, [draw.array(shape) for _ in range(count)])
