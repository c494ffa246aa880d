"""A Flex operator carries a TensorFlow NodeDef, which goes to the TensorFlow front end."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf.message import DecodeError

from tfgraph_import.errors import ModelError
from tfgraph_import.formats.flexbuffer import read_pair
from tfgraph_import.formats.model_file import TensorFlowModel
from tfgraph_import.formats.payloads import Payloads
from tfgraph_import.formats.tf_schema import GraphDef, NodeDef
from tfgraph_import.frontends.tensorflow.items import Failed, failure_among, report
from tfgraph_import.frontends.tensorflow.nodes import ARGUMENT, Op, fed_name
from tfgraph_import.frontends.tensorflow.registry import CONVERTERS
from tfgraph_import.frontends.tensorflow.scope import Context, Results, Scope
from tfgraph_import.frontends.tflite.call import Call
from tfgraph_import.frontends.tflite.registry import Converter
from tfgraph_import.graph.builder import current
from tfgraph_import.graph.graph import Value


def flex_converter(op: str) -> Converter | None:
    return Converter(functools.partial(_convert, op), "stored") if op in CONVERTERS else None


def _convert(op: str, *inputs: Value, call: Call) -> list[Any]:
    try:
        node = NodeDef.FromString(read_pair(call.operator.custom_options)[1])
    except DecodeError:
        raise ModelError("its options hold no TensorFlow node") from None
    name = current().name
    bound: dict[str, Results] = {fed_name((name, place)): [x] for place, x in enumerate(inputs)}
    ops = {argument: Op(argument, ARGUMENT) for argument in bound}
    ops[name] = Op(name, op, [(argument, 0) for argument in bound], attrs=node.attr)
    context = Context(TensorFlowModel("graphdef", GraphDef(), None, Payloads(), None, None))
    try:
        results = Scope(context, ops, bound).evaluate([(name, port) for port in range(len(call.operator.outputs))])
    except Failed as failed:
        raise report(failed.failure) from None
    if failure := failure_among(results):
        raise report(failure)
    return list(results)
