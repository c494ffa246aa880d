"""Non-maximum suppression."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT32, INT64
from tfgraph_import.layers.binary import equal, maximum, minimum, select
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.control import cond
from tfgraph_import.layers.indexing import scatter
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.reduce import cumsum
from tfgraph_import.layers.shape import arange, concat, full, reshape, transpose, vector
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, clip
from tfgraph_import.recipes.suppression import non_max_suppression, scalar, soft_non_max_suppression, suppress_by_class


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


@converter("CombinedNonMaxSuppression", outputs=["nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"])
def suppress_combined(
    boxes: Value,
    scores: Value,
    class_limit: Value,
    total_limit: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Value]:
    check_rank(boxes, 4, "the boxes")
    check_rank(scores, 3, "the scores")
    batch, count, classes = scores.shape
    each, width = scalar(class_limit, INT64), scalar(total_limit, INT64)
    require((each > 0) & (width > 0), "the numbers of boxes to keep must be positive")
    if pad_per_class:
        width = minimum(width, each * classes)
    images, detections = _detections(boxes, scores, each, iou_threshold, score_threshold)
    totals = scatter("add", full([batch], 0, INT64), images, full(images.shape, 1, INT64))
    # Each image has room for every class's boxes. TensorFlow leaves spare places at a score and class of -1, and
    # ranks them with the rest.
    filler = as_value(detections.shape[0], INT64)
    table = concat([detections, as_value([[0, 0, 0, 0, -1, -1], [0] * 6], FLOAT32)], 0)
    room = maximum(minimum(each, count) * classes, 1)
    starts = cumsum(totals, 0, exclusive=True)[:, None]

    def rows(places: Value) -> Value:
        return select(places < totals[:, None], starts + places, filler)

    _, ranked = top_k(gather(table[:, 4], rows(arange(0, room)), trusted=True), minimum(width, room))
    ranked = concat([ranked, full([batch, width - ranked.shape[1]], 0, INT64)], 1)
    valid = minimum(totals, width)
    ranked = reshape(ranked, [batch, width])
    chosen = gather(table, select(arange(0, width) < valid[:, None], rows(ranked), filler + 1), trusted=True)
    corners = chosen[..., :4]
    return [clip(corners, 0, 1) if clip_boxes else corners, chosen[..., 4], chosen[..., 5], cast(valid, INT32)]


def _detections(boxes: Value, scores: Value, *bounds: Value) -> tuple[Value, Value]:
    """For each box that its class keeps, in the order of the images: its image, and (y, x, y, x, score, class)."""
    batch, count, classes = scores.shape
    versions = boxes.shape[2]
    require_shape(boxes.shape, [batch, count, versions, 4], "the shape of the boxes")
    require(
        equal(vector([versions]), 1) | equal(vector([versions]), classes), "there must be 1 box or 1 for each class"
    )
    boxes, scores = transpose(boxes, [0, 2, 1, 3]), transpose(scores, [0, 2, 1])
    # Classes with boxes of their own count as separate images.
    sharing = classes if versions == 1 else classes // dims.maximum(versions, 1)
    kept = suppress_by_class(
        reshape(boxes, [batch * versions, count, 4]), reshape(scores, [batch * versions, sharing, count]), *bounds
    )
    group, member, box = (kept[:, column] for column in range(3))
    pair = group * sharing + member
    corners = gather(reshape(boxes, [batch * versions * count, 4]), group * count + box, trusted=True)
    score = gather(reshape(scores, [batch * classes * count]), pair * count + box, trusted=True)
    divisor = dims.maximum(classes, 1)
    return pair // divisor, concat([corners, score[:, None], cast(pair % divisor, FLOAT32)[:, None]], 1)
