"""Rewrites that prepare a graph for ONNX."""

from tfgraph_import.graph.program import Program


def optimized(program: Program) -> Program:
    return program
