"""Changes of dtype."""

from __future__ import annotations

import numpy as np

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import DType
from tfgraph_import.layers.binary import select
from tfgraph_import.layers.bitcast import FRACTION_BITS, bitcast
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.complex import as_pairs, from_pairs, part_dtype
from tfgraph_import.layers.shape import reshape
from tfgraph_import.layers.unary import cast, unary

_TRUNCATING = {
    "float32": ("float16", "bfloat16"),
    "float64": ("float16", "float32", "complex64"),
    "complex64": ("float16",),
    "complex128": ("float16", "float32", "complex64"),
}
"""The casts in which TensorFlow heeds `Truncate`; all others round."""


@converter("Cast")
def cast_(x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if Truncate and DstT.name in _TRUNCATING.get(x.dtype.name, ()):
        x = _truncated(x, FRACTION_BITS[(part_dtype(DstT) if DstT.kind == "c" else DstT).name])
    return cast(x, DstT)


def _truncated(x: Value, fraction_bits: int) -> Value:
    if x.dtype.kind == "c":
        return from_pairs(_truncated(as_pairs(x), fraction_bits))
    is_nan = unary("is_nan", x)
    bits = bitcast(select(is_nan, 0, x), np.dtype(f"i{x.dtype.itemsize}"))
    return select(is_nan, x, bitcast(bits & -(1 << FRACTION_BITS[x.dtype.name] - fraction_bits), x.dtype))


@converter("Bitcast")
def bitcast_(x: Value, *, type: DType) -> Value:
    if "c" not in (x.dtype.kind, type.kind):
        return bitcast(x, type)
    # Complex numbers go by way of bytes, as only their parts exist in ONNX.
    before, after, shape = x.dtype.itemsize, type.itemsize, x.shape
    if before < after:
        require_shape(shape[-1:], [after // before], f"the last size in a bitcast to {type}")
    shape = shape if before == after else shape[:-1] if before < after else (*shape, before // after)
    raw = bitcast(as_pairs(x) if x.dtype.kind == "c" else x, np.dtype(np.uint8))
    if type.kind == "c":
        return from_pairs(bitcast(reshape(raw, (*shape, 2, after // 2)), part_dtype(type)))
    return bitcast(reshape(raw, (*shape, after) if after > 1 else shape), type)
