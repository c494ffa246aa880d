import numpy as np

from tests.differential.draw import cases


def boxes(draw, shape):
    """Some are flipped or empty. Those on a coarse grid often overlap by exactly a threshold."""
    corners = draw.array([*shape, 4], "float32", -0.2, 1.2)
    return np.round(corners * 4) / 4 if draw.chance(0.4) else corners


@cases(*(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")))
def non_max_suppression(draw):
    version = int(draw.op.partition("V")[2] or 1)
    dtype = "float16" if version > 1 and draw.chance(0.1) else "float32"
    count = draw.choice([0, 1, 5, 12, 30, 60])
    soft = version == 5 and dtype == "float32" and draw.chance(0.7)
    scores = draw.array([count], dtype, draw.choice([0, 0, -1]), 1)
    if not soft and draw.chance(0.4):
        scores = np.round(scores * 4) / 4
    overlap = draw.choice([0.0, 0.1, 0.25, 0.5, 0.7, 1.0])
    case = {"boxes": boxes(draw, [count]).astype(dtype), "scores": scores}
    case["max_output_size"] = draw.argument(draw.choice([0, 1, 3, 10, 100]), "int32")
    case["iou_threshold"] = overlap if version == 1 else draw.argument(overlap, dtype)
    if version >= 3:
        case["score_threshold"] = draw.argument(draw.choice([-np.inf, -0.5, 0, 0.25, 0.6, 2]), dtype)
    if version >= 4:
        case["pad_to_max_output_size"] = draw.chance()
    if version == 5:
        case["soft_nms_sigma"] = draw.argument(draw.choice([0.1, 0.5, 2]) if soft else 0, dtype)
    return case


@cases("CombinedNonMaxSuppression")
def combined(draw):
    """TensorFlow orders equal scores arbitrarily here, so there are none."""
    batch, count, classes = draw.choice([0, 1, 1, 2, 2, 3]), draw.choice([0, 1, 4, 9, 20, 30]), draw.int(1, 4)
    return {
        "boxes": boxes(draw, [batch, count, draw.choice([1, classes])]),
        "scores": draw.array([batch, count, classes], "float32", draw.choice([0, 0, -4]), 1),
        "max_output_size_per_class": draw.argument(draw.int(1, 12), "int32"),
        "max_total_size": draw.argument(draw.int(1, 25), "int32"),
        "iou_threshold": draw.argument(draw.choice([0, 0.25, 0.5, 1]), "float32"),
        "score_threshold": draw.argument(draw.choice([-np.inf, 0, 0.5, 0.9]), "float32"),
        "pad_per_class": draw.chance(),
        "clip_boxes": draw.chance(),
    }
