"""Graphs that stress one cost each. NumPy gives their answers, so they take seconds to build."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from benchmarks.cases import Array, Case, write_case
from tfgraph_import.formats.tf_schema import GraphDef

DT_FLOAT = 1
NODES_PER_BRANCH = 6


def add_op(graph: Any, op: str, name: str, *inputs: str) -> str:
    graph.node.add(op=op, name=name, input=inputs).attr["T"].type = DT_FLOAT
    return name


def add_constant(graph: Any, name: str, value: Array, as_list: bool) -> str:
    node = graph.node.add(op="Const", name=name)
    node.attr["dtype"].type = DT_FLOAT
    tensor = node.attr["value"].tensor
    tensor.dtype = DT_FLOAT
    for size in value.shape:
        tensor.tensor_shape.dim.add(size=size)
    if as_list:
        tensor.float_val.extend(value.ravel().tolist())
    else:
        tensor.tensor_content = value.tobytes()
    return name


def write_dense_sum(folder: Path, *, nodes: int, width: int, as_text: bool = False, as_lists: bool = False) -> Case:
    """x plus many dense layers of x, summed one by one: the graph is deep, and every weight shows in the answer."""
    random = np.random.default_rng(0)
    x = random.standard_normal((1, width), np.float32)
    graph = GraphDef()
    graph.versions.producer = 1000
    placeholder = graph.node.add(op="Placeholder", name="x")
    placeholder.attr["dtype"].type = DT_FLOAT
    for size in (-1, width):
        placeholder.attr["shape"].shape.dim.add(size=size)
    total, answer = "x", x.astype(np.float64)
    for index in range(nodes // NODES_PER_BRANCH):
        kernel = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        bias = random.standard_normal(width, np.float32)
        scope = f"dense_{index}/"
        y = add_op(graph, "MatMul", scope + "MatMul", "x", add_constant(graph, scope + "kernel", kernel, as_lists))
        y = add_op(graph, "BiasAdd", scope + "BiasAdd", y, add_constant(graph, scope + "bias", bias, as_lists))
        total = add_op(graph, "AddV2", scope + "add", total, add_op(graph, "Tanh", scope + "Tanh", y))
        answer += np.tanh(x @ kernel + bias)

    folder.mkdir()
    # A text case keeps the binary form too, to check parsers against.
    model = folder / "model.pb"
    model.write_bytes(graph.SerializeToString(deterministic=True))
    if as_text:
        model = model.with_suffix(".pbtxt")
        model.write_bytes(text_format.MessageToBytes(graph))
    answers = {total: answer.astype(np.float32)}
    return write_case(model, "pbtxt" if as_text else "graphdef", {"x": x}, answers, oracle="numpy")


SYNTHETIC: dict[str, Callable[[Path], Case]] = {
    "one_dense_layer": partial(write_dense_sum, nodes=NODES_PER_BRANCH, width=8),
    "nodes_5000": partial(write_dense_sum, nodes=5_000, width=4),
    "nodes_50000": partial(write_dense_sum, nodes=50_000, width=4),
    "nodes_50000_pbtxt": partial(write_dense_sum, nodes=50_000, width=4, as_text=True),
    "float_lists_pbtxt": partial(write_dense_sum, nodes=4 * NODES_PER_BRANCH, width=256, as_text=True, as_lists=True),
}
