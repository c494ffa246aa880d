import numpy as np

from tests.differential.cases.elementwise import COMPLEX, values
from tests.differential.draw import ANY, FLOATS, INDICES, REALS, cases


def signed(draw, axes, rank):
    return [int(axis) - rank * draw.chance() for axis in axes]


def summable(draw, shape, dtype):
    """TensorFlow rounds a float16 sum at each step, in an order that it leaves open; sums of quarters are exact."""
    x = values(draw, shape, dtype)
    return np.asarray(np.round(x * 4) / 4, dtype) if x.dtype == np.float16 else x


def tied(draw, shape, dtype):
    x = values(draw, shape, dtype)
    return np.round(x).astype(dtype) if x.dtype.kind == "f" and draw.chance() else x


@cases("Sum", "Prod", "Mean", "Max", "Min", "Any", "All", "EuclideanNorm")
def reduction(draw):
    dtypes = {"Any": ["bool"], "All": ["bool"], "Max": REALS, "Min": REALS}.get(draw.op, REALS + COMPLEX)
    shape, dtype = draw.shape(0, 5, 4, empty=0.15), np.dtype(draw.choice(dtypes))
    if draw.op == "EuclideanNorm" and dtype.kind == "i":
        # The root of a sum that has wrapped below zero is not defined.
        x = draw.array(shape[:3], dtype, *((-1, 1) if dtype.itemsize == 1 else (-20, 20)))
    elif draw.op == "Prod" and dtype.kind in "fc":
        # Whether a product overflows on its way depends on the order of its factors.
        x = draw.array(shape[:3], dtype, 0.6, 1.3)
    else:
        x = summable(draw, shape, dtype)
    axes = signed(draw, draw.rng.permutation(x.ndim)[: draw.int(0, x.ndim)], x.ndim)
    axis = draw.index(axes[0] if len(axes) == 1 and draw.chance() else axes)
    return {"input": x, "axis": axis, "keep_dims": draw.chance()}


@cases("L2Loss")
def l2_loss(draw):
    return {"t": values(draw, draw.shape(0, 3), draw.choice(FLOATS))}


@cases("ArgMax", "ArgMin")
def arg_extreme(draw):
    x = tied(draw, draw.shape(1, 3, draw.choice([5, 40])), draw.choice(ANY))
    return {"input": x, "dimension": draw.index(draw.axis(x.ndim)), "output_type": draw.choice(INDICES)}


@cases("Cumsum", "Cumprod")
def cumulative(draw):
    x = summable(draw, draw.shape(1, 4, empty=0.15), draw.choice(REALS + COMPLEX))
    return {"x": x, "axis": draw.index(draw.axis(x.ndim)), "exclusive": draw.chance(), "reverse": draw.chance()}


@cases("Softmax", "LogSoftmax")
def softmax(draw):
    x = values(draw, draw.shape(1, 4), draw.choice(FLOATS))
    return {"logits": np.asarray(x * draw.choice([1, 1, 100]), x.dtype)}


@cases("SoftmaxCrossEntropyWithLogits")
def cross_entropy(draw):
    shape, dtype = draw.shape(2, 2), draw.choice(FLOATS)
    first, second = (shape, draw.broadcastable(shape))[:: draw.choice([1, -1])]
    return {"features": draw.array(first, dtype), "labels": draw.array(second, dtype, 0, 1)}


@cases("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(draw):
    batch, classes = draw.int(0, 5), draw.int(1, 6)
    labels = draw.array([batch], draw.choice(INDICES), 0, classes - 1)
    return {"features": draw.array([batch, classes], draw.choice(FLOATS)), "labels": labels}


@cases("TopKV2")
def top_k(draw):
    # TensorFlow leaves open where NaN ranks, and the order without `sorted`.
    x = tied(draw, draw.shape(1, 3, draw.choice([5, 40])), draw.choice(REALS))
    k = draw.argument(draw.int(0, x.shape[-1]), draw.choice(["int32", "int32", "int64", "int16"]))
    index_type = draw.choice(["int32", "int32", "int64", "int16"])
    return {"input": np.where(x == x, x, 0).astype(x.dtype), "k": k, "index_type": index_type}


@cases("InTopKV2", "InTopK")
def in_top_k(draw):
    x, dtype, k = tied(draw, draw.shape(2, 2), "float32"), draw.choice(INDICES), draw.int(0, 5)
    targets = draw.array(x.shape[:1], dtype, -1, x.shape[1])
    return {"predictions": x, "targets": targets, "k": k if draw.op == "InTopK" else draw.argument(k, dtype)}


@cases("Bucketize")
def bucketize(draw):
    x = tied(draw, draw.shape(), draw.choice(["float32", "float64", "int32", "int64"]))
    return {"input": x, "boundaries": sorted(np.round(draw.array([draw.int(0, 9)]), draw.int(0, 1)).tolist())}


@cases("LowerBound", "UpperBound")
def bound(draw):
    batch, dtype = draw.int(0, 3), draw.choice(REALS)
    rows, wanted = (tied(draw, [batch, draw.int(0, 9)], dtype) for _ in range(2))
    rows = np.sort(np.where(rows == rows, rows, 0).astype(dtype))
    return {"sorted_inputs": rows, "values": wanted, "out_type": draw.choice(INDICES)}


@cases("LinSpace")
def lin_space(draw):
    dtype = draw.choice(["float32", "float64"])
    return {"start": draw.array([], dtype), "stop": draw.array([], dtype), "num": draw.index(draw.int(1, 9))}
