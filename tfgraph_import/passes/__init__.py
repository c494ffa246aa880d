"""Rewrites that prepare a graph for ONNX. The reference back end runs the graph without them."""

import importlib
from collections.abc import Callable
from functools import partial

from tfgraph_import.graph.graph import Node
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.replay import rebuilt


def _kind(*kinds: str) -> Callable[[Node], bool]:
    return lambda node: node.layer.kind in kinds or getattr(node.layer, "op", None) in kinds


PASSES: list[tuple[str, Callable[[Node], bool]]] = [
    ("complex", lambda node: any(x.type.dtype.kind == "c" for x in node.inputs)),
    ("loops", _kind("while", "if")),
    ("dilation", _kind("batch_blocks")),
    ("simplify", _kind("while", "broadcast", "reduce", "transpose", "sigmoid", "minimum")),
    ("recurrent", _kind("while")),
    (
        "formulas",
        _kind("erf", "erfc", "tanh", "sigmoid", "sqrt", "rsqrt", "pow", "neg", "abs", "select", "maximum", "clip"),
    ),
    ("linear", _kind("conv", "conv_transpose", "matmul")),
]
"""In order: a module here whose `rewrite` is a Pass, and a test for the nodes that make it worth loading."""


def optimized(program: Program, block_size: Callable[[], int] | None = None) -> Program:
    """`block_size` is given when the graph is for ONNX Runtime on this processor."""
    for name, concerns in PASSES:
        if any(map(concerns, program.graph.walk())):
            program = rebuilt(program, importlib.import_module(f"{__name__}.{name}").rewrite)
    if block_size and any(map(_kind("conv"), program.graph.walk())) and (block := block_size()):
        from tfgraph_import.passes import blocking

        program = rebuilt(program, partial(blocking.rewrite, block=block))
    return program
