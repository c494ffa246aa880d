"""Diagonals and bands."""

from __future__ import annotations

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.shape import merge_leading, reshape
from tfgraph_import.recipes.diagonals import matrix_band_part, matrix_diag, matrix_diag_part, matrix_set_diag


@converter("Diag")
def diag(x: Value) -> Value:
    return reshape(matrix_diag(merge_leading(x, x.rank)), x.shape * 2)


@converter("DiagPart")
def diag_part(x: Value) -> Value:
    if x.rank % 2:
        raise ModelError(f"the rank must be even, but the shape is {list(x.shape)}")
    half = x.shape[: x.rank // 2]
    require_shape(x.shape, half * 2, "the shape")
    rows = merge_leading(x, len(half))
    return reshape(matrix_diag_part(reshape(rows, rows.shape[:1] * 2)), half)


@converter("MatrixDiag")
def main_diagonal_matrix(x: Value) -> Value:
    return matrix_diag(x)


@converter("MatrixDiagV2")
def matrix_diag_v2(x: Value, k: Value, rows: Value, columns: Value, fill: Value) -> Value:
    return matrix_diag(x, k, rows, columns, fill)


@converter("MatrixDiagV3")
def matrix_diag_v3(x: Value, k: Value, rows: Value, columns: Value, fill: Value, *, align: str = "RIGHT_LEFT") -> Value:
    return matrix_diag(x, k, rows, columns, fill, align)


@converter("MatrixDiagPart")
def main_diagonal(x: Value) -> Value:
    return matrix_diag_part(x)


@converter("MatrixDiagPartV2")
def matrix_diag_part_v2(x: Value, k: Value, fill: Value) -> Value:
    return matrix_diag_part(x, k, fill)


@converter("MatrixDiagPartV3")
def matrix_diag_part_v3(x: Value, k: Value, fill: Value, *, align: str = "RIGHT_LEFT") -> Value:
    return matrix_diag_part(x, k, fill, align)


@converter("MatrixSetDiag", "MatrixSetDiagV2")
def matrix_set_diag_v2(x: Value, diagonals: Value, k: Value | int = 0) -> Value:
    return matrix_set_diag(x, diagonals, k)


@converter("MatrixSetDiagV3")
def matrix_set_diag_v3(x: Value, diagonals: Value, k: Value, *, align: str = "RIGHT_LEFT") -> Value:
    return matrix_set_diag(x, diagonals, k, align)


converter("MatrixBandPart", ignore=["Tindex"])(matrix_band_part)
