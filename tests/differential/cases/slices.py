import numpy as np

from tests.differential.cases.shapes import MOVABLE, tensor
from tests.differential.draw import INDICES, cases


def coordinates(draw, leading, sizes, policy=""):
    """Indices into `sizes`, none if it is empty. Some lie outside if the policy is to ignore those."""
    leading, spill = [0, *leading] if 0 in sizes else leading, 2 * (policy == "IGNORE")
    indices = draw.rng.integers(-spill, np.maximum(np.array(sizes, int), 1) + spill, [*leading, len(sizes)])
    return indices.astype(draw.choice(INDICES))


def bad_indices_policy(draw):
    return draw.choice(["", "", "DEFAULT", "ERROR", "IGNORE"])


@cases("Slice")
def slice_(draw):
    x, dtype = tensor(draw), draw.choice(INDICES)
    begin = [draw.int(0, size) * draw.chance(0.6) for size in x.shape]
    sizes = [draw.choice([-1, size - start, draw.int(0, size - start)]) for size, start in zip(x.shape, begin)]
    return {"input": x, "begin": draw.argument(begin, dtype), "size": draw.argument(sizes, dtype)}


@cases("StridedSlice")
def strided_slice(draw):
    x, dtype = tensor(draw, 0, 5), draw.choice(INDICES)
    kinds = [draw.choice(["range", "range", "shrink_axis"]) for _ in range(draw.int(0, x.ndim))]
    at = draw.int(0, len(kinds)) if draw.chance(0.35) else None
    sizes = list(x.shape[: len(kinds)] if at is None else x.shape[:at] + x.shape[x.ndim - len(kinds) + at :])
    items = [(kind if size else "range", size) for kind, size in zip(kinds, sizes)]
    if at is not None:
        items.insert(at, ("ellipsis", 0))
    for _ in range(draw.choice([0, 0, 1, 2])):
        items.insert(draw.int(0, len(items)), ("new_axis", 0))
    masks = {f"{name}_mask": 0 for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
    begin, end, strides = [], [], []
    extremes = [np.iinfo(dtype).max, -np.iinfo(dtype).max]
    for place, (kind, size) in enumerate(items):
        bounds = [draw.choice(extremes) if draw.chance(0.08) else draw.int(-size - 2, size + 2) for _ in range(2)]
        step = draw.choice([1, 1, 1, 2, 3, -1, -1, -2, -3])
        if kind == "shrink_axis":
            bounds[0], step = draw.axis(size), abs(step)
        elif draw.chance(0.7):
            bounds.sort(key=lambda bound: bound + size * (bound < 0), reverse=step < 0)
        # Where several masks claim one place, an ellipsis wins, then a new axis.
        extra = {"ellipsis": ["new_axis", "shrink_axis"], "new_axis": ["shrink_axis"]}.get(kind, [])
        for name in kind, *(name for name in ["begin", "end", *extra] if draw.chance(0.3)):
            if name != "range":
                masks[f"{name}_mask"] |= 1 << place
        for vector, value in zip((begin, end, strides), (*bounds, step)):
            vector.append(value)
    vectors = {"begin": begin, "end": end, "strides": strides}
    return {"input": x, **{name: draw.argument(values, dtype) for name, values in vectors.items()}, **masks}


@cases("Gather", "GatherV2")
def gather(draw):
    x = tensor(draw, 1, 4)
    axis = 0 if draw.op == "Gather" else draw.int(0, x.ndim - 1)
    batch_dims = draw.int(0, axis) * draw.chance()
    own = draw.shape(0, 2) if x.shape[axis] else [0]
    indices = draw.array([*x.shape[:batch_dims], *own], draw.choice(INDICES), 0, max(x.shape[axis] - 1, 0))
    case = {"params": x, "indices": draw.choice([np.asarray, draw.argument])(indices)}
    if draw.op == "Gather":
        return case | {"validate_indices": draw.chance()}
    batch_dims -= indices.ndim * (bool(own) and draw.chance(0.3))
    return case | {"axis": draw.index(axis - x.ndim * draw.chance(0.3)), "batch_dims": batch_dims}


@cases("GatherNd")
def gather_nd(draw):
    x, policy = tensor(draw, 1, 4), bad_indices_policy(draw)
    indices = coordinates(draw, draw.shape(0, 3), x.shape[: draw.int(0, x.ndim)], policy)
    return {"params": x, "indices": draw.argument(indices), "bad_indices_policy": policy}


@cases("Reverse")
def reverse(draw):
    x = tensor(draw)
    return {"tensor": x, "dims": draw.argument(draw.array([x.ndim], "bool"))}


@cases("ReverseV2")
def reverse_v2(draw):
    x = tensor(draw)
    axes = [axis - x.ndim * draw.chance() for axis in draw.rng.permutation(x.ndim) if draw.chance()]
    return {"tensor": x, "axis": draw.index(axes)}


@cases("ReverseSequence")
def reverse_sequence(draw):
    x = tensor(draw, 2, 5)
    batch, sequence = draw.rng.permutation(x.ndim)[:2].tolist()
    lengths = draw.array([x.shape[batch]], draw.choice(INDICES), 0, x.shape[sequence])
    return {"input": x, "seq_lengths": lengths, "seq_dim": sequence, "batch_dim": batch}


@cases("Roll")
def roll(draw):
    x = draw.array(draw.shape(1, 4), draw.choice(MOVABLE))
    count = [] if draw.chance(0.3) else [draw.int(0, 3)]
    shifts, axes = draw.array(count, "int64", -12, 12), draw.array(count, "int64", -x.ndim, x.ndim - 1)
    return {"input": x, "shift": draw.index(shifts), "axis": draw.index(axes)}
