"""Complex tensors, and their view as pairs: real tensors with the two parts along a last axis of size 2."""

import numpy as np

from tfgraph_import.errors import BackendError, ModelError
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import FLOAT32, FLOAT64, Array, DType, TensorType
from tfgraph_import.layers.binary import binary, maximum
from tfgraph_import.layers.operands import broadcast_shape, check_kind
from tfgraph_import.layers.shape import broadcast, split, squeeze, stack
from tfgraph_import.layers.unary import clip, unary


def part_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts."""
    return FLOAT32 if dtype.itemsize == 8 else FLOAT64


def array_as_pairs(array: Array) -> Array:
    return array[..., None].view(part_dtype(array.dtype))


def array_from_pairs(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.result_type(array.dtype, np.complex64))[..., 0]


class ComplexView(Layer):
    """Complex numbers as pairs, or pairs as complex numbers."""

    kind = "complex_view"

    def infer(self, x: Value) -> TensorType:
        if x.dtype.kind == "c":
            return TensorType(part_dtype(x.dtype), (*x.shape, 2))
        if x.dtype not in (FLOAT32, FLOAT64) or x.shape[-1:] != (2,):
            raise ModelError(f"complex numbers are made of pairs of float32 or float64, not of {x.type}")
        return TensorType(np.result_type(x.dtype, np.complex64), x.shape[:-1])

    def compute(self, x: Array) -> Array:
        return array_as_pairs(x) if x.dtype.kind == "c" else array_from_pairs(x)

    def lower(self, w: Writer, x: Wire) -> Wire:
        raise BackendError("ONNX Runtime has no complex tensors")


def as_pairs(z: Value) -> Value:
    check_kind(z, "c")
    return z.node.inputs[0] if z.node and isinstance(z.node.layer, ComplexView) else apply(ComplexView(), z)


def from_pairs(pairs: Value) -> Value:
    check_kind(pairs, "f")
    return apply(ComplexView(), pairs)


def split_pairs(pairs: Value) -> tuple[Value, Value]:
    first, second = split(pairs, 2, -1)
    return squeeze(first, [-1]), squeeze(second, [-1])


def join_pairs(first: Value, second: Value) -> Value:
    if first.shape != second.shape:
        broadcast_shape(first.shape, second.shape)
        first = broadcast(first, second.shape)
        second = broadcast(second, first.shape)
    return stack([first, second], -1)


def make_complex(real: Value, imaginary: Value) -> Value:
    """The parts broadcast."""
    return from_pairs(join_pairs(real, imaginary))


def parts(z: Value) -> tuple[Value, Value]:
    return split_pairs(as_pairs(z))


def real(z: Value) -> Value:
    return parts(z)[0]


def imag(z: Value) -> Value:
    return parts(z)[1]


def conjugate(z: Value) -> Value:
    return from_pairs(as_pairs(z) * [1, -1]) if z.dtype.kind == "c" else z


def common_scale(a: Value, b: Value) -> Value:
    """A positive, finite divisor after which the squares of both neither overflow nor vanish."""
    limits = np.finfo(a.dtype)
    return clip(maximum(unary("abs", a), unary("abs", b)), float(limits.tiny), float(limits.max))


def hypot(a: Value, b: Value) -> Value:
    scale = common_scale(a, b)
    a, b = a / scale, b / scale
    return scale * unary("sqrt", a * a + b * b)


def magnitude(z: Value) -> Value:
    return hypot(*parts(z))


def angle(z: Value) -> Value:
    return binary("atan2", *parts(z)[::-1])
