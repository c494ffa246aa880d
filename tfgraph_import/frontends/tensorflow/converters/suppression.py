"""Non-maximum suppression."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT32, INT64
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.control import cond
from tfgraph_import.layers.operands import as_value
from tfgraph_import.layers.shape import concat, full
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes.suppression import non_max_suppression, scalar, soft_non_max_suppression


@converter("NonMaxSuppression")
def suppress_v1(boxes: Value, scores: Value, limit: Value, *, iou_threshold: float = 0.5) -> Value:
    return cast(non_max_suppression(boxes, scores, limit, iou_threshold), INT32)


@converter("NonMaxSuppressionV2", ignore=["T_threshold"])
def suppress_v2(boxes: Value, scores: Value, limit: Value, iou_threshold: Value) -> Value:
    return cast(non_max_suppression(boxes, scores, limit, iou_threshold), INT32)


@converter("NonMaxSuppressionV3", ignore=["T_threshold"])
def suppress_v3(boxes: Value, scores: Value, limit: Value, iou_threshold: Value, score_threshold: Value) -> Value:
    return cast(non_max_suppression(boxes, scores, limit, iou_threshold, score_threshold), INT32)


@converter("NonMaxSuppressionV4", outputs=["selected_indices", "valid_outputs"], ignore=["T_threshold"])
def suppress_v4(
    boxes: Value,
    scores: Value,
    limit: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    indices = suppress_v3(boxes, scores, limit, iou_threshold, score_threshold)
    return _with_count([indices], limit, pad_to_max_output_size)


@converter("NonMaxSuppressionV5", outputs=["selected_indices", "selected_scores", "valid_outputs"])
def suppress_v5(
    boxes: Value,
    scores: Value,
    limit: Value,
    iou_threshold: Value,
    score_threshold: Value,
    sigma: Value,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    def soft() -> list[Value]:
        return soft_non_max_suppression(boxes, scores, limit, score_threshold, sigma)

    def hard() -> list[Value]:
        indices = non_max_suppression(boxes, scores, limit, iou_threshold, score_threshold)
        return [indices, gather(scores, indices, trusted=True)]

    require(sigma >= 0, "soft_nms_sigma must not be negative")
    indices, kept_scores = cond(sigma > 0, soft, hard)
    return _with_count([cast(indices, INT32), kept_scores], limit, pad_to_max_output_size)


def _with_count(results: list[Value], limit: Value, padded: bool) -> list[Value]:
    count = as_value(results[0].shape[0], INT32)
    return [*(_padded(x, scalar(limit, INT64)) if padded else x for x in results), count]


def _padded(x: Value, length: Value) -> Value:
    return concat([x, full([length - x.shape[0]], 0, x.dtype)], 0)
