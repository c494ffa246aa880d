"""Resizing, cropping and suppression: where rounding, ties and edges decide the answer."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle import check, check_refused, floats
from tests.routes import exported

ops = tf.raw_ops
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
RESIZES = [ops.ResizeNearestNeighbor, ops.ResizeBilinear, ops.ResizeBicubic]
BACK_ENDS = ("reference", "onnxruntime")


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(MODES))
def test_resize_rounds_positions_as_tensorflow_does(size, count, mode):
    def build(x):
        area = ops.ResizeArea(images=x, size=[2, count], align_corners="align_corners" in mode)
        return [area, *(op(images=x, size=[2, count], **mode) for op in RESIZES)]

    check(build, floats(1, 2, size, 1), routes=BACK_ENDS)


def test_a_whole_factor_does_not_always_repeat_pixels():
    # In float32, 41 * (1 / 41) is less than 1.
    check(lambda x: ops.ResizeNearestNeighbor(images=x, size=tf.shape(x)[1:3] * [1, 41]), floats(1, 1, 4, 1))


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_resizing_a_wide_picture_does_not_drift(mode):
    check(lambda x: ops.ResizeBilinear(images=x, size=[1, 7001], **mode), floats(1, 2, 20011, 3), routes=BACK_ENDS)


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_doubling_is_one_onnx_resize(method):
    network = check(lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2, method), floats(1, 3, 4, 16), symbolic=[True])
    assert [node.op_type for node in exported(network).graph.node].count("Resize") == 1


def test_a_crop_that_ends_on_the_edge_is_inside_only_if_tensorflow_says_so():
    boxes = np.concatenate([np.random.default_rng(0).random((200, 2), np.float32), np.ones((200, 2), np.float32)], 1)

    def build(x, boxes):
        return tf.image.crop_and_resize(x, boxes, np.zeros(200, np.int32), [7, 12], extrapolation_value=50)

    check(build, floats(1, 38, 23, 1), boxes)


def test_suppression_keeps_the_first_of_equal_scores_and_every_empty_box():
    boxes = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 0.5]] * 20, np.float32)
    check(lambda boxes, scores: tf.image.non_max_suppression(boxes, scores, 100, 0.5), boxes, np.ones(100, np.float32))


@pytest.mark.parametrize("sigma", [0, 0.5])
def test_suppression_skips_scores_that_are_not_numbers(sigma):
    scores = np.array([0.5, np.nan, 0.9, -np.inf, 0.7, 0.1], np.float32)
    check(
        lambda boxes, scores: tf.image.non_max_suppression_with_scores(boxes, scores, 6, soft_nms_sigma=float(sigma)),
        floats(6, 4),
        scores,
        also=[[floats(0, 4), floats(0)]],
    )


def crop(x, boxes=((0, 0, 1, 1),), owners=(0,), size=(2, 2)):
    return ops.CropAndResize(image=x, boxes=np.float32(boxes), box_ind=owners, crop_size=size)


REFUSALS = {
    "new size": lambda x: ops.ResizeBilinear(images=x, size=tf.shape(x)[1:3] - 4),
    "empty image": lambda x: ops.ResizeBicubic(images=x[:, :0], size=[2, 2]),
    "two modes": lambda x: ops.ResizeBilinear(images=x, size=[2, 2], align_corners=True, half_pixel_centers=True),
    "block of pixels": lambda x: tf.nn.space_to_depth(x, 2),
    "block of channels": lambda x: tf.nn.depth_to_space(x, 3),
    "not a colour": lambda x: tf.image.rgb_to_hsv(x),
    "box index": lambda x: crop(x, owners=[1]),
    "negative box index": lambda x: crop(x, owners=[-1]),
    "infinite box": lambda x: crop(x, boxes=[[0, 0, np.inf, 1]]),
    "number of scores": lambda x: tf.image.non_max_suppression(x[0, 0], x[0, 0, 0], 2),
    "overlap": lambda x: tf.image.non_max_suppression(x[0, 0], x[0, 0, :, 0], 2, 1.5),
    "boxes for each class": lambda x: tf.image.combined_non_max_suppression(x, x[:, :, 0], 2, 2),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_refused(fault):
    check_refused(REFUSALS[fault], floats(1, 4, 5, 4))
