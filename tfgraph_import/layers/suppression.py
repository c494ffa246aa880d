"""Greedy non-maximum suppression."""

from typing import Any

import numpy as np

from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer
from tfgraph_import.graph.types import INT64, Array, TensorType


class NonMaxSuppression(Layer):
    """Takes float32 boxes [batch, count, 4], scores [batch, classes, count], and three scalars.

    Gives a row of (batch, class, box) for each box that it keeps: at most `limit` for each class of each batch, best
    first, and of equal scores the earlier first. A box is any two opposite corners; one with no area overlaps nothing.
    """

    kind = "non_max_suppression"

    def infer(self, boxes: Value, scores: Value, limit: Value, overlap: Value, threshold: Value) -> TensorType:
        return TensorType(INT64, (dims.fresh(), 3))

    def compute(self, boxes: Array, scores: Array, limit: Array, overlap: Array, threshold: Array) -> Array:
        rows: list[tuple[int, ...]] = []
        for batch, label in np.ndindex(scores.shape[:2]):
            own = scores[batch, label]
            candidates = np.flatnonzero(own > threshold)
            candidates = candidates[np.argsort(-own[candidates], kind="stable")]
            rows += [(batch, label, candidates[at]) for at in _survivors(boxes[batch, candidates], int(limit), overlap)]
        return np.array(rows, INT64).reshape(-1, 3)

    def lower(self, w: Writer, boxes: Wire, scores: Wire, *scalars: Wire) -> Wire:
        return w.op("NonMaxSuppression", boxes, scores, *(w.reshape(x, [1]) for x in scalars), dtype=INT64)


def _survivors(boxes: Array, limit: int, overlap: Array) -> list[Any]:
    """The places of the boxes that no earlier survivor overlaps too much."""
    low, high = np.minimum(boxes.T[:2], boxes.T[2:], order="C"), np.maximum(boxes.T[:2], boxes.T[2:], order="C")
    areas = (high - low).prod(0)
    alive = np.ones(len(boxes), bool)
    kept: list[Any] = []
    while len(kept) < limit and alive.any():
        best = alive.argmax()
        kept.append(best)
        sides = np.maximum(np.minimum(high, high[:, best, None]) - np.maximum(low, low[:, best, None]), 0)
        shared = sides[0] * sides[1]
        alive[shared / (areas + areas[best] - shared) > overlap] = False
        alive[best] = False
    return kept
