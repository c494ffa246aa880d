"""The contents of a TensorFlow Lite tensor as an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfgraph_import.errors import FormatError, UnsupportedError
from tfgraph_import.formats.tflite import Sparsity, Tensor
from tfgraph_import.limits import check_tensor_size

_NUMERIC = {"bool", "float16", "float32", "float64", "complex64", "complex128"}
_NUMERIC |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def tensor_dtype(tensor: Tensor) -> np.dtype[Any]:
    """4-bit integers are held in 8 bits."""
    if tensor.type == "bfloat16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    if tensor.type != "int4" and tensor.type not in _NUMERIC:
        raise UnsupportedError(f"the tensor {tensor.name!r} has the unsupported type {tensor.type}")
    return np.dtype("int8" if tensor.type == "int4" else tensor.type)


def tensor_array(tensor: Tensor) -> NDArray[Any]:
    """A view of the file, unless the tensor is sparse or packed."""
    if min(tensor.shape, default=0) < 0 or len(tensor.shape) > 32:
        raise FormatError(f"the constant {tensor.name!r} has the invalid shape {list(tensor.shape[:33])}")
    check_tensor_size([size for size in tensor.shape if size], tensor_dtype(tensor).itemsize)
    if tensor.sparsity is None:
        return _values(tensor, math.prod(tensor.shape)).reshape(tensor.shape)
    try:
        places = _sparse_places(tensor.shape, tensor.sparsity)
    except (ValueError, IndexError, ZeroDivisionError):
        raise FormatError(f"the indices of the sparse tensor {tensor.name!r} do not fit its shape") from None
    values = _values(tensor, len(places))
    dense = np.zeros(tensor.shape, values.dtype)
    dense.flat[places] = values
    return dense


def _values(tensor: Tensor, count: int) -> NDArray[Any]:
    dtype, data = tensor_dtype(tensor), tensor.data or memoryview(b"")
    needed = (count + 1) // 2 if tensor.type == "int4" else count * dtype.itemsize
    if len(data) < needed or (len(data) > needed and tensor.type != "int4" and count):
        raise FormatError(f"the tensor {tensor.name!r} has {len(data):,} bytes, but its shape needs {needed:,}")
    if tensor.type == "int4":
        pairs = np.frombuffer(data, np.int8, needed)
        return np.stack([pairs << 4 >> 4, pairs >> 4], -1).ravel()[:count]
    if tensor.type == "bool":
        return np.frombuffer(data, np.uint8, count).astype(bool)
    return np.require(np.frombuffer(data, dtype, count), requirements="A")


def _sparse_places(shape: tuple[int, ...], sparsity: Sparsity) -> NDArray[Any]:
    """The flat index of each stored value. Axes after the tensor's own run inside the blocks."""
    rank = len(shape)
    levels = dict(zip(sparsity.order, sparsity.levels, strict=True))
    if sorted(sparsity.order) != list(range(rank + len(sparsity.block_map))):
        raise ValueError
    sizes, steps = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(sparsity.block_map, rank):
        block = levels[inner].size
        if not 0 <= axis < rank or block < 1 or sizes[axis] % block:
            raise ValueError
        sizes.append(block)
        steps.append(steps[axis])
        sizes[axis], steps[axis] = sizes[axis] // block, steps[axis] * block
    places = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.segments is None:
            check_tensor_size([len(places), sizes[axis]], places.itemsize)
            places = (places[:, None] + np.arange(sizes[axis]) * steps[axis]).ravel()
            continue
        indices = np.array(level.indices, np.int64)
        if level.segments[-1] - level.segments[0] != len(indices) or ((indices < 0) | (indices >= sizes[axis])).any():
            raise ValueError
        counts = np.diff(level.segments)
        if counts.min(initial=0) < 0:
            raise ValueError
        places = places.repeat(counts) + indices * steps[axis]
    return places
