"""Small graphs in the styles of widely shared models."""

import numpy as np
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

from tests.oracle import Model, check, dataflow_control, floats, tf1
from tests.routes import assert_routes


def test_a_graph_saved_after_optimisation():
    def build(x):
        x = tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, floats(3, 3, 2, 4), 1, "SAME"), floats(4)))
        return tf.nn.relu(tf.nn.bias_add(tf.reduce_max(x, [1, 2]) @ floats(4, 3), floats(3)))

    model = Model(build, floats(2, 5, 5, 2))
    meta = tf1.train.export_meta_graph(graph_def=model.graph_def, graph=model.graph)
    meta.collection_def["train_op"].node_list.value.extend(model.outputs)
    for node in meta.graph_def.node:
        node.device = "/device:CPU:0"
    model.graph_def = tf_optimizer.OptimizeGraph(tf1.ConfigProto(), meta)
    assert {"_FusedConv2D", "_FusedMatMul"} <= {node.op for node in model.graph_def.node}
    assert_routes(model.network(), model.feeds, model.answers())


def test_detections_are_suppressed_by_class_and_padded_for_each_image():
    def padded(x):
        filler = tf.concat([[4 - tf.shape(x)[0]], tf.shape(x)[1:]], 0)
        return tf.cond(tf.shape(x)[0] > 4, lambda: x[:4], lambda: tf.concat([x, tf.zeros(filler)], 0))

    def of_class(boxes, scores):
        likely = tf.reshape(tf.where(scores > 0.5), [-1])
        boxes, scores = tf.gather(boxes, likely), tf.gather(scores, likely)
        kept = tf.image.non_max_suppression(boxes, scores, tf.minimum(3, tf.size(scores)))
        return tf.gather(boxes, kept), tf.gather(scores, kept)

    def of_image(rows):
        boxes, scores = (tf.concat(x, 0) for x in zip(*(of_class(rows[:, :4], rows[:, at]) for at in (4, 5))))
        with tf.control_dependencies([tf.Assert(tf.equal(tf.shape(boxes)[0], tf.size(scores)), ["unequal"])]):
            scores, order = tf.nn.top_k(scores, tf.size(scores))
        return padded(tf.gather(boxes, order)), padded(scores)

    with dataflow_control():
        nothing = np.zeros([1, 2, 6], np.float32)
        check(
            lambda x: tf.map_fn(of_image, x, fn_output_signature=(tf.float32,) * 2), floats(2, 9, 6), also=[(nothing,)]
        )


def test_a_physics_informed_network_differentiates_itself():
    def build(x, t):
        u = tf.tanh(tf.concat([x, t], 1) @ floats(2, 5) + floats(5)) @ floats(5, 1)
        (slope,) = tf.gradients(u, x)
        return tf.gradients(u, t)[0] + u * slope - tf.gradients(slope * x, x)[0]

    check(build, floats(4, 1), floats(4, 1, seed=1), also=[(floats(1, 1), floats(1, 1, seed=1))])


def test_resizing_with_antialiasing():
    def build(x):
        return [tf.image.resize(x, [3, 9], method, antialias=True) for method in ("bilinear", "bicubic", "lanczos3")]

    check(build, floats(2, 40, 5, 3))
