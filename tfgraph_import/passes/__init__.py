"""Rewrites that prepare a graph for ONNX. The reference back end runs the graph without them."""

import importlib
from collections.abc import Callable

from tfgraph_import.graph.graph import Node
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.replay import rebuilt


def _kind(*kinds: str) -> Callable[[Node], bool]:
    return lambda node: node.layer.kind in kinds


PASSES: list[tuple[str, Callable[[Node], bool]]] = [
    ("loops", _kind("while", "if")),
    ("simplify", _kind("while", "broadcast", "reduce", "transpose")),
    ("linear", _kind("conv", "conv_transpose", "matmul")),
]
"""In order: a module here whose `rewrite` is a Pass, and a test for the nodes that make it worth loading."""


def optimized(program: Program) -> Program:
    for name, concerns in PASSES:
        if any(map(concerns, program.graph.walk())):
            program = rebuilt(program, importlib.import_module(f"{__name__}.{name}").rewrite)
    return program
