import math

import numpy as np

from tests.differential.cases.shapes import MOVABLE
from tests.differential.draw import ANY, INDICES, REALS, cases


def with_edge_values(draw, x):
    if x.dtype.kind == "f" and draw.chance(0.3):
        edges = draw.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], x.shape)
        return np.where(draw.rng.random(x.shape) < 0.3, edges, x).astype(x.dtype)
    return x


def repetitive(draw, dtype):
    """Two vectors drawn from the same few values."""
    pool = with_edge_values(draw, draw.array([5], dtype))
    return [draw.rng.choice(pool, draw.int(0, most)) for most in (12, 3)]


@cases("OneHot")
def one_hot(draw):
    depth, dtype = draw.int(0, 6), draw.choice(MOVABLE)
    indices = draw.array(draw.shape(0, 3), draw.choice([*INDICES, "uint8", "int8"]), -2, depth + 1)
    values = {name: draw.argument(with_edge_values(draw, draw.array([], dtype))) for name in ("on_value", "off_value")}
    return {"indices": indices, "depth": draw.argument(depth, "int32"), **values, "axis": draw.int(-1, indices.ndim)}


@cases("Where")
def where(draw):
    x = with_edge_values(draw, draw.array(draw.shape(), draw.choice([*MOVABLE, *["bool"] * 9])))
    return {"condition": np.where(draw.rng.random(x.shape) < draw.choice([0, 0.5, 0.5, 1]), np.zeros_like(x), x)}


@cases("Unique", "UniqueWithCounts")
def unique(draw):
    return {"x": repetitive(draw, draw.choice(ANY))[0], "out_idx": draw.choice(INDICES)}


@cases("ListDiff")
def list_diff(draw):
    x, y = repetitive(draw, draw.choice(REALS))
    return {"x": x, "y": y, "out_idx": draw.choice(INDICES)}


@cases("InvertPermutation")
def invert_permutation(draw):
    return {"x": draw.rng.permutation(draw.int(0, 8)).astype(draw.choice(INDICES))}


@cases("UnravelIndex")
def unravel_index(draw):
    dtype = draw.choice(INDICES)
    sizes = draw.shape(1, 4, largest=draw.choice([5, 200 if dtype == "int32" else 50_000]), empty=0)
    indices = draw.array(draw.shape(0, 1, empty=0), dtype, 0, math.prod(sizes) - 1)
    return {"indices": indices, "dims": draw.argument(sizes, dtype)}
