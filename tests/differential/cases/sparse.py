import numpy as np

from tests.differential.cases.shapes import MOVABLE
from tests.differential.draw import ANY, FLOATS, INDICES, REALS, cases


def entries(draw, shape, ordered=False):
    """Distinct indices into `shape`."""
    indices = np.argwhere(draw.rng.random(shape) < draw.choice([0, 0.2, 0.4, 0.4, 1]))
    return indices if ordered else draw.rng.permutation(indices)


def repeating(draw, shape):
    indices = entries(draw, shape)
    return np.concatenate([indices, indices[: draw.int(0, 2)]])


@cases("SparseToDense")
def sparse_to_dense(draw):
    shape, validate, index, dtype = draw.shape(1, 3), draw.chance(), draw.choice(INDICES), draw.choice(ANY)
    indices = (entries(draw, shape, ordered=True) if validate else repeating(draw, shape)).astype(index)
    values = draw.array([] if draw.chance(0.3) else [len(indices)], dtype)
    if len(shape) == 1 and draw.chance():
        indices = indices.reshape(() if len(indices) == 1 else -1)
    return {
        "sparse_indices": indices,
        "output_shape": draw.argument(shape, index),
        "sparse_values": values,
        "default_value": draw.array([], dtype),
        "validate_indices": validate,
    }


@cases("SparseReshape")
def sparse_reshape(draw):
    shape, target = draw.shape(1, 4), [1] * draw.int(1, 4)
    indices = entries(draw, shape)
    if draw.chance(0.2):
        shape[0], indices[:, 0] = shape[0] * 10**16 + 1, indices[:, 0] * (10**16 - 1)
    for size in shape:
        target[draw.int(0, len(target) - 1)] *= size
    if draw.chance():
        target[draw.int(0, len(target) - 1)] = -1
    shapes = {"input_shape": draw.argument(shape, "int64"), "new_shape": draw.argument(target, "int64")}
    return {"input_indices": indices, **shapes}


@cases("SparseFillEmptyRows")
def fill_empty_rows(draw):
    shape, dtype = draw.shape(1, 3), draw.choice(MOVABLE)
    indices = entries(draw, shape, ordered=draw.chance())
    values = {"values": draw.array([len(indices)], dtype), "default_value": draw.array([], dtype)}
    return {"indices": indices, "dense_shape": draw.argument(shape, "int64"), **values}


@cases("SparseTensorDenseAdd")
def sparse_dense_add(draw):
    dense, index = draw.array(draw.shape(1, 4), draw.choice([*REALS, "complex64"])), draw.choice(INDICES)
    indices = repeating(draw, dense.shape).astype(index)
    values = draw.array([len(indices)], dense.dtype)
    return {"a_indices": indices, "a_values": values, "a_shape": draw.argument(dense.shape, index), "b": dense}


@cases("SparseTensorDenseMatMul")
def sparse_dense_matmul(draw):
    (rows, inner, columns), dtype = draw.shape(3, 3), draw.choice([*FLOATS, "int32", "complex64"])
    adjoint_a, adjoint_b = draw.chance(), draw.chance()
    shape = [inner, rows] if adjoint_a else [rows, inner]
    indices = repeating(draw, shape).astype(draw.choice(INDICES))
    return {
        "a_indices": indices,
        "a_values": draw.array([len(indices)], dtype),
        "a_shape": draw.argument(shape, "int64"),
        "b": draw.array([columns, inner] if adjoint_b else [inner, columns], dtype),
        "adjoint_a": adjoint_a,
        "adjoint_b": adjoint_b,
    }


@cases("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def sparse_with_dense(draw):
    shape, dtype = draw.shape(1, 3, empty=0), draw.choice([*FLOATS, *INDICES])
    indices = entries(draw, shape)
    return {
        "sp_indices": indices,
        "sp_values": draw.array([len(indices)], dtype),
        "sp_shape": draw.argument(shape, "int64"),
        "dense": draw.array(draw.broadcastable(shape), dtype, 1, 5),
    }


@cases("DenseToDenseSetOperation")
def set_operation(draw):
    groups, dtype = draw.shape(1, 2, 3), draw.choice([*INDICES, "int8", "uint8", "int16"])
    a, b = (draw.array([*groups, draw.int(0, 5)], dtype, -3, 4) for _ in range(2))
    return {"set1": a, "set2": b, "set_operation": draw.choice(["intersection", "union", "a-b", "b-a"])}
