"""How far one array is from another, and how far it may be."""

import math
from typing import Any, NamedTuple

import numpy as np

from tfgraph_import.graph.types import Array, kind_of

RELATIVE_ERROR = {"bfloat16": 4e-2, "float16": 1e-2, "float32": 2e-4, "float64": 1e-9}
RELATIVE_ERROR |= {"complex64": RELATIVE_ERROR["float32"], "complex128": RELATIVE_ERROR["float64"]}
LARGEST_SCALE = 1e4
"""Larger values, such as those of a mask, do not widen the tolerance of the others."""


class Difference(NamedTuple):
    """The worst element of a tensor that is out of tolerance. Only `description` is set if the shapes differ."""

    description: str
    element: tuple[int, ...] | None = None
    actual: Any = None
    expected: Any = None
    error: float = math.inf
    allowed: float = 0.0
    unit: str = "absolute"
    """Or "steps", for a quantised tensor."""

    @property
    def excess(self) -> float:
        return self.error / (self.allowed or 1)


def difference(
    actual: Array, expected: Array, steps: int | None = None, slack: float = 0.0, spread: Any = 0.0
) -> Difference | None:
    """None if they agree. `steps` marks a quantised tensor; floats get `slack` (relative) and `spread` more."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return Difference(f"it is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}")
    same = actual == expected
    if same.all():
        return None
    with np.errstate(all="ignore"):
        if kind_of(expected.dtype) in "fc":
            error, allowed = _float_errors(widened(actual), widened(expected), expected.dtype.name, slack)
            allowed = allowed + spread
        else:
            # Large integers that differ may be one float.
            gaps = np.maximum(np.abs(actual.astype(np.float64) - expected), 1)
            error, allowed = np.where(same, 0, gaps), np.full(same.shape, float(steps or 0))
        wrong = error > allowed
    if not wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, error, -1)), error.shape)))
    got, wanted = widened(actual)[index].item(), widened(expected)[index].item()
    worst, limit, unit = float(error[index]), float(allowed[index]), "absolute" if steps is None else "steps"
    description = (
        f"{int(wrong.sum()):,} of {wrong.size:,} values differ; the worst, at {list(index)}, is {_spelled(got)}, "
        f"expected {_spelled(wanted)} (error {worst:.3g}{'' if steps is None else ' steps'}, allowed {limit:.3g})"
    )
    return Difference(description, index, got, wanted, worst, limit, unit)


def _float_errors(actual: Array, expected: Array, dtype: str, slack: float) -> tuple[Array, Array]:
    error = np.abs(actual - expected)
    error = np.where(np.isnan(error), np.inf, error)
    error = np.where((actual == expected) | (np.isnan(actual) & np.isnan(expected)), 0, error)
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0)
    # TensorFlow flushes denormal numbers to zero.
    floor = (RELATIVE_ERROR[dtype] + slack) * min(sizes.max(), LARGEST_SCALE) + np.finfo(expected.dtype).tiny
    return error, np.asarray(floor + RELATIVE_ERROR[dtype] * sizes)


def widened(array: Array) -> Array:
    """Half floats as float32."""
    return array.astype(np.float32) if kind_of(array.dtype) == "f" and array.itemsize == 2 else array


def largest(array: Array) -> float:
    sizes = np.abs(widened(array))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def has_nans(array: Array) -> bool:
    return kind_of(array.dtype) in "fc" and bool(np.isnan(array).any())


def is_informative(array: Array) -> bool:
    """Agreeing with no values, or only with NaNs, proves little."""
    return array.size > 0 and not (kind_of(array.dtype) in "fc" and np.isnan(array).all())


def _spelled(number: Any) -> str:
    return str(number) if isinstance(number, int) else f"{number:.8g}"
