"""Matrix products."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import check_rank


@converter("MatMul", ignore=["grad_a", "grad_b"])
def mat_mul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    check_rank(a, 2)
    check_rank(b, 2)
    return matmul(a, b, transpose_a, transpose_b)


@converter("BatchMatMul", "BatchMatMulV2", ignore=["grad_x", "grad_y"])
def batch_mat_mul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return matmul(a, b, adj_x, adj_y)
