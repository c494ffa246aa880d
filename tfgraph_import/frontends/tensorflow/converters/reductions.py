"""Reductions and softmax."""

from __future__ import annotations

from functools import partial

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64, DType
from tfgraph_import.layers.operands import static, static_axis
from tfgraph_import.layers.reduce import arg_extreme, reduce, softmax
from tfgraph_import.layers.unary import cast


def reduction(op: str, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return reduce(op, x, static(axes, "the axes").ravel().tolist(), keep_dims)


def arg_reduction(largest: bool, x: Value, axis: Value, *, output_type: DType = INT64) -> Value:
    return cast(arg_extreme(x, static_axis(axis, x.rank), largest), output_type)


for _op in "Sum", "Prod", "Mean", "Max", "Min":
    converter(_op)(partial(reduction, _op.lower()))
converter("Any")(partial(reduction, "max"))
converter("All")(partial(reduction, "min"))
converter("ArgMax")(partial(arg_reduction, True))
converter("ArgMin")(partial(arg_reduction, False))
converter("Softmax")(lambda x: softmax(x))
converter("LogSoftmax")(lambda x: softmax(x, log=True))
