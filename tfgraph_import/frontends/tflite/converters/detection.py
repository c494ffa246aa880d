"""Non-maximum suppression, and the post-processing of SSD detectors."""

from __future__ import annotations

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.formats.flexbuffer import read_numbers
from tfgraph_import.frontends.tflite.call import Call
from tfgraph_import.frontends.tflite.registry import builtin, custom
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, INT32, INT64
from tfgraph_import.layers.binary import minimum
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.control import cond
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import broadcast, concat, full, reshape, transpose
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.top_k import top_k
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.slicing import gather_nd
from tfgraph_import.recipes.suppression import non_max_suppression, scalar, soft_non_max_suppression, suppress_by_class

_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
_REQUIRED = ("max_detections", "num_classes", "nms_score_threshold", "nms_iou_threshold", *_SCALES)
_DEFAULTS = {"max_classes_per_detection": 1, "detections_per_class": 100, "use_regular_nms": 0}


def _padded(x: Value, length: Dim | Value) -> Value:
    """With rows of zeros."""
    whole = concat([x, full([as_value(length, INT64) - x.shape[0], *x.shape[1:]], 0, x.dtype)], 0)
    return reshape(whole, [length, *x.shape[1:]])


def _hard(boxes: Value, scores: Value, limit: Value, overlap: Value, threshold: Value) -> list[Value]:
    # LiteRT also drops a box whose overlap equals the threshold.
    kept = non_max_suppression(boxes, scores, limit, overlap * float(np.nextafter(np.float32(1), 0)), threshold)
    return [kept, gather(scores, kept, trusted=True)]


@builtin("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    boxes: Value, scores: Value, limit: Value, overlap: Value, threshold: Value, sigma: Value | None
) -> list[Value]:
    if sigma is None:
        results = _hard(boxes, scores, limit, overlap, threshold)[:1]
    else:
        require(sigma >= 0, "soft_nms_sigma must not be negative")
        results = cond(
            sigma > 0,
            lambda: soft_non_max_suppression(boxes, scores, limit, threshold, sigma, overlap),
            lambda: _hard(boxes, scores, limit, overlap, threshold),
        )
    results[0] = cast(results[0], INT32)
    return [*(_padded(x, scalar(limit, INT64)) for x in results), as_value(results[0].shape[0], INT32)]


@custom("TFLite_Detection_PostProcess")
def detection_post_process(encodings: Value, scores: Value, anchors: Value, *, call: Call) -> list[Value]:
    """Gives boxes, classes, scores and their count. Rows after the count are zeros."""
    options = _DEFAULTS | read_numbers(call.operator.custom_options, *_REQUIRED, *_DEFAULTS)
    if missing := [name for name in _REQUIRED if name not in options]:
        raise ModelError(f"the option {missing[0]} is missing")
    classes, most, per_box = (
        int(options[key]) for key in ("num_classes", "max_detections", "max_classes_per_detection")
    )
    check_rank(encodings, 3, "the box encodings")
    check_rank(scores, 3, "the scores")
    require_shape([encodings.shape[0], *scores.shape[:2]], [1, 1, anchors.shape[0]], "the batch and the count of boxes")
    background = as_value(scores.shape[2] - classes, INT64)
    require((background >= 0) & (background <= 1), f"there must be scores for {classes} classes, or for one more")
    boxes = _decoded(encodings[0, :, :4] / constant([options[key] for key in _SCALES], FLOAT32), anchors)
    # A score that equals the threshold counts here.
    threshold = np.nextafter(np.float32(options["nms_score_threshold"]), -np.inf)
    thresholds = options["nms_iou_threshold"], float(threshold)
    scores = scores[0, :, scores.shape[2] - classes :]
    if options["use_regular_nms"]:
        per_class = min(int(options["detections_per_class"]), most)
        results, count = _best_of_each_class(boxes, scores, most, per_class, thresholds)
    else:
        results, count = _best_boxes(boxes, scores, most, per_box, min(per_box, classes), thresholds)
    return [*(_padded(cast(x, FLOAT32), most * per_box)[None] for x in results), as_value([count], FLOAT32)]


def _decoded(offsets: Value, anchors: Value) -> Value:
    """From centres and sizes relative to the anchors, to corners."""
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = 0.5 * unary("exp", offsets[:, 2:]) * anchors[:, 2:]
    return concat([centres - halves, centres + halves], 1)


def _best_of_each_class(
    boxes: Value, scores: Value, most: int, per_class: int, thresholds: tuple[float, float]
) -> tuple[list[Value], Dim]:
    by_class = transpose(scores, (1, 0))
    rows = suppress_by_class(boxes[None], by_class[None], per_class, *thresholds)[:, 1:]
    best, order = top_k(gather_nd(by_class, rows), minimum(as_value(rows.shape[0], INT64), most))
    rows = gather(rows, order, trusted=True)
    return [gather(boxes, rows[:, 1], trusted=True), rows[:, 0], best], best.shape[0]


def _best_boxes(
    boxes: Value, scores: Value, most: int, per_box: int, filled: int, thresholds: tuple[float, float]
) -> tuple[list[Value], Dim]:
    """Each box competes with its best score, and has `per_box` rows, of which `filled` hold its best classes."""
    kept = non_max_suppression(boxes, reduce("max", scores, [1]), most, *thresholds)
    count = kept.shape[0]
    best, labels = top_k(gather(scores, kept, trusted=True), filled)
    corners = broadcast(gather(boxes, kept, trusted=True)[:, None], [count, filled, 4])
    rows = [concat([x, full([count, per_box - filled, *x.shape[2:]], 0, x.dtype)], 1) for x in (corners, labels, best)]
    return [reshape(x, [count * per_box, *x.shape[2:]]) for x in rows], count
