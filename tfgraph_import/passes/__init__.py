"""Rewrites that prepare a graph for ONNX. The reference back end runs the graph without them."""

import importlib
from collections.abc import Callable, Collection
from functools import partial

from tfgraph_import.graph.interpreter import KERNEL_ERRORS
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.replay import Pass, rebuilt

PASSES = {
    "complex": "complex64 complex128",
    "loops": "while if",
    "dilation": "batch_blocks",
    "simplify": "while broadcast sqrt rsqrt transpose sigmoid minimum",
    "recurrent": "while",
    "formulas": "erf erfc tanh sigmoid sqrt rsqrt pow neg abs select maximum minimum clip",
    "linear": "conv conv_transpose matmul",
    "unsigned": "quantize quantized_product quantized_binary quantized_reduction",
}
"""In order: a module here whose `rewrite` is a Pass, and the kinds, ops or dtypes that make it worth loading."""
SURVIVABLE: tuple[type[Exception], ...] = KERNEL_ERRORS


def optimized(program: Program, block_size: Callable[[], int] | None = None, without: Collection[str] = ()) -> Program:
    """`block_size` is given when the graph is for ONNX Runtime on this processor. `without` names some of PASSES."""
    present = _survey(program)
    for name, triggers in PASSES.items():
        if name not in without and not present.isdisjoint(triggers.split()):
            program = _attempted(program, importlib.import_module(f"{__name__}.{name}").rewrite)
    if block_size and not present.isdisjoint(("conv", "conv_transpose")) and (block := block_size()):
        from tfgraph_import.passes import blocking, planar

        for module in planar, blocking:
            program = _attempted(program, partial(module.rewrite, block=block))
    if block_size and "quantized_product" in present:
        from tfgraph_import.passes import narrow

        program = _attempted(program, narrow.rewrite)
    return program


def _attempted(program: Program, rewrite: Pass) -> Program:
    """A graph means the same without a pass, so one that cannot cope with it is left out."""
    try:
        return rebuilt(program, rewrite)
    except SURVIVABLE:
        import logging

        logging.getLogger("tfgraph_import").info("an optimisation was left out", exc_info=True)
        return program


def _survey(program: Program) -> set[str]:
    nodes = list(program.graph.walk())
    dtypes = {x.type.dtype for node in nodes for x in node.inputs}
    names = {name for node in nodes for name in (node.layer.kind, getattr(node.layer, "op", ""))}
    return names.union(dtype.name for dtype in dtypes)
