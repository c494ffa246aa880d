"""Padding, and ExpandDims."""

from __future__ import annotations

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.nodes import Op
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers import shape
from tfgraph_import.layers.operands import static_axis
from tfgraph_import.layers.pad import pad


@converter("ExpandDims")
def expand_dims(x: Value, axis: Value | None = None, *, node: Op) -> Value:
    if axis is not None:
        return shape.expand_dims(x, static_axis(axis, x.rank + 1))
    # Arm NN's form keeps the axis in Tdim, which in TensorFlow's form is the dtype of the second input.
    if "Tdim" not in node.attrs or node.attrs["Tdim"].WhichOneof("value") != "i":
        raise ModelError("it has no axis: neither a second input nor an integer in the attribute 'Tdim'")
    return shape.expand_dims(x, node.attrs["Tdim"].i)


@converter("Pad")
def zero_pad(x: Value, paddings: Value) -> Value:
    return pad(x, paddings)


@converter("PadV2")
def constant_pad(x: Value, paddings: Value, fill: Value) -> Value:
    return pad(x, paddings, fill=fill)


@converter("MirrorPad")
def mirror_pad(x: Value, paddings: Value, *, mode: str) -> Value:
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise ModelError(f"the mode must be REFLECT or SYMMETRIC, not {mode!r}")
    return pad(x, paddings, mode.lower())
