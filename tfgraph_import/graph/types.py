"""What is known of a tensor before it is computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfgraph_import.errors import ModelError, UsageError
from tfgraph_import.graph.dims import Dim, Shape, differ
from tfgraph_import.graph.record import Record

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Ints: TypeAlias = tuple[int, ...]
PartialShape: TypeAlias = tuple[Dim | None, ...]

BOOL: DType = np.dtype(bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
OBJECT: DType = np.dtype(object)


class Quantization(Record):
    """real = scale * (stored - zero_point), for the whole tensor or for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None


class Elements(Record):
    """The tensors in a list. A dim is None where they may differ; before any write, `shape` is only a hint."""

    dtype: DType
    shape: PartialShape | None
    written: bool


class TensorType(NamedTuple):
    """A list of tensors has dtype object, its length as the only dim, and `elements`."""

    dtype: DType
    shape: Shape
    quantization: Quantization | None = None
    elements: Elements | None = None

    def with_shape(self, shape: Sequence[Dim]) -> TensorType:
        return TensorType(self.dtype, tuple(shape), self.quantization, self.elements)

    def __str__(self) -> str:
        return f"{'list' if self.elements else self.dtype}{list(self.shape)}"


def is_half(dtype: DType) -> bool:
    """float16 or bfloat16."""
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def kind_of(dtype: DType) -> str:
    """NumPy's dtype kind, with bfloat16 counted as a float."""
    return "f" if is_half(dtype) else dtype.kind


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is outside the range {-rank} to {rank - 1}")
    return axis % rank


def same_dim(a: Dim, b: Dim, what: str) -> Dim:
    """The better known of two dims that a kernel checks to be equal."""
    if differ(a, b):
        raise ModelError(f"{what} must agree, but are {a} and {b}")
    return b if isinstance(b, int) else a


def exactly(data: Any, dtype: DType, what: str) -> Array:
    """A user's numbers as `dtype`. Floats may round to a narrower float; any other change of value is refused."""
    try:
        array = np.asarray(data)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{what} is not an array: {error}") from error
    if array.dtype == dtype:
        return array
    order = "bifc"
    source, target = (order.find(kind_of(each).replace("u", "i")) for each in (array.dtype, dtype))
    if source >= 0 and (source <= max(target, 1) or not array.size):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if np.array_equal(np.isinf(converted), np.isinf(array)) if target > 1 else np.array_equal(converted, array):
            return converted
        raise UsageError(f"{what} has {array.dtype} values that do not fit in {dtype}")
    raise UsageError(f"{what} has dtype {array.dtype}, but must be {dtype}")
