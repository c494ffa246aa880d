"""Choosing among overlapping boxes. A box is two opposite corners, (y, x, y, x)."""

import math

from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT64, DType
from tfgraph_import.layers.binary import equal, maximum, minimum, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.control import loop
from tfgraph_import.layers.operands import Operand, as_value, check_rank
from tfgraph_import.layers.reduce import arg_extreme, reduce
from tfgraph_import.layers.shape import arange, reshape
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.suppression import NonMaxSuppression
from tfgraph_import.layers.unary import cast, unary


def scalar(operand: Operand, dtype: DType = FLOAT32) -> Value:
    return reshape(cast(as_value(operand, dtype), dtype), ())


def suppress_by_class(
    boxes: Value, scores: Value, limit: Operand, iou_threshold: Operand, score_threshold: Operand
) -> Value:
    """From boxes [batch, count, 4] and scores [batch, classes, count], the kept rows of (batch, class, box)."""
    check_rank(scores, 3, "the scores")
    require_shape(boxes.shape, [scores.shape[0], scores.shape[2], 4], "the shape of the boxes")
    overlap = scalar(iou_threshold)
    require((overlap >= 0) & (overlap <= 1), "the IoU threshold must be from 0 to 1")
    bounds = _limit(limit), overlap, scalar(score_threshold)
    return apply(NonMaxSuppression(), cast(boxes, FLOAT32), cast(scores, FLOAT32), *bounds)


def non_max_suppression(
    boxes: Value, scores: Value, limit: Operand, iou_threshold: Operand, score_threshold: Operand = -math.inf
) -> Value:
    """The int64 indices of the boxes to keep, best first. Both thresholds must be exceeded to take effect."""
    _check_boxes(boxes, scores)
    return suppress_by_class(boxes[None], scores[None, None], limit, iou_threshold, score_threshold)[:, 2]


def soft_non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Operand,
    score_threshold: Operand,
    sigma: Operand,
    iou_cutoff: Operand = math.inf,
) -> list[Value]:
    """The int64 indices of the boxes to keep, and their scores after each overlap has lowered them.

    `sigma` is positive. A box whose overlap with a kept one reaches `iou_cutoff` is dropped outright.
    """
    _check_boxes(boxes, scores)
    threshold, decay, cutoff = scalar(score_threshold), -0.5 / scalar(sigma), scalar(iou_cutoff)
    first, second = cast(boxes[:, :2], FLOAT32), cast(boxes[:, 2:], FLOAT32)
    lows, highs = ([bound[:, 0], bound[:, 1]] for bound in (minimum(first, second), maximum(first, second)))
    areas = (highs[0] - lows[0]) * (highs[1] - lows[1])
    original, places = cast(scores, FLOAT32), arange(0, scores.shape[0])

    def keep_best(index: Value, carried: list[Value]) -> tuple[Value, list[Value], list[Value]]:
        current, alive = carried
        # Decay raises a negative score, but TensorFlow still takes such boxes in their first order.
        best = arg_extreme(select(alive, minimum(current, original), -math.inf), 0, largest=True)

        def its(values: Value) -> Value:
            return gather(values, best, trusted=True)

        height, width = (maximum(minimum(hi, its(hi)) - maximum(lo, its(lo)), 0) for lo, hi in zip(lows, highs))
        shared = height * width
        overlaps = select(shared > 0, shared / (areas + its(areas) - shared), 0)
        decayed = current * unary("exp", decay * overlaps * overlaps)
        alive = alive & (decayed > threshold) & (overlaps < cutoff) & ~equal(places, best)
        return reduce("max", alive), [decayed, alive], [best, its(current)]

    candidates = original > threshold
    if scores.shape[0] == 0:
        return [places, scores]
    *_, indices, kept_scores = loop(_limit(limit), reduce("max", candidates), [original, candidates], keep_best)
    return [indices, cast(kept_scores, scores.dtype)]


def _check_boxes(boxes: Value, scores: Value) -> None:
    check_rank(scores, 1, "the scores")
    require_shape(boxes.shape, [scores.shape[0], 4], "the shape of the boxes")


def _limit(limit: Operand) -> Value:
    count = scalar(limit, INT64)
    require(count >= 0, "the number of boxes to keep must not be negative")
    return count
