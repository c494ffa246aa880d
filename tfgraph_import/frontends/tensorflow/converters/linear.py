"""Matrix products, inverses and determinants."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import DType
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.complex import conjugate
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import check_rank
from tfgraph_import.layers.shape import move_axis
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes.activations import widened
from tfgraph_import.recipes.einsum import einsum
from tfgraph_import.recipes.elimination import determinant, inverse


def _adjoint(x: Value) -> Value:
    return move_axis(conjugate(x), -1, -2)


@converter("MatMul", ignore=["grad_a", "grad_b"])
def mat_mul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    check_rank(a, 2)
    check_rank(b, 2)
    return matmul(a, b, transpose_a, transpose_b)


@converter("BatchMatMul", ignore=["grad_x", "grad_y"])
def batch_mat_mul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    require_shape(b.shape[:-2], a.shape[:-2], "the batch shape of the second input")
    return batch_mat_mul_v2(a, b, adj_x=adj_x, adj_y=adj_y)


@converter("BatchMatMulV2", ignore=["grad_x", "grad_y"])
def batch_mat_mul_v2(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return matmul(_adjoint(a) if adj_x else a, _adjoint(b) if adj_y else b)


@converter("BatchMatMulV3", ignore=["grad_x", "grad_y", "Ta", "Tb"])
def batch_mat_mul_v3(a: Value, b: Value, *, Tout: DType, adj_x: bool = False, adj_y: bool = False) -> Value:
    return batch_mat_mul_v2(cast(a, Tout), cast(b, Tout), adj_x=adj_x, adj_y=adj_y)


@converter("Einsum")
def einsum_(first: Value, *others: Value, equation: str) -> Value:
    return cast(einsum(equation, *map(widened, (first, *others))), first.dtype)


@converter("MatrixInverse", "BatchMatrixInverse")
def matrix_inverse(x: Value, *, adjoint: bool = False) -> Value:
    return _adjoint(inverse(x)) if adjoint else inverse(x)


converter("MatrixDeterminant", "BatchMatrixDeterminant")(determinant)
