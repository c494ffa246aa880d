import numpy as np
import tensorflow as tf

from tests.oracle import Model, floats


def batch_only(place, axis):
    return axis == 0


def perceptron():
    """Its weights are large enough to be lent to ONNX Runtime, not copied."""

    def build(x):
        hidden = tf.nn.relu(tf.matmul(x, floats(20, 30)), name="hidden")
        return tf.matmul(hidden, floats(30, 2))

    return Model(build, floats(3, 20), symbolic=batch_only)


def nested_loops():
    """A TF1 loop in a loop, with a cond and a TensorArray. Build it under `dataflow_control`."""

    def build(x, count):
        def outer(i, rows):
            def inner(j, y):
                return j + 1, tf.cond(tf.reduce_sum(y) > 0, lambda: y - 1, lambda: y * -2)

            _, row = tf.while_loop(lambda j, _: j < count + i, inner, [0, x[i]])
            return i + 1, rows.write(i, row)

        size = tf.shape(x)[0]
        rows = tf.TensorArray(tf.float32, size, element_shape=[4])
        return tf.while_loop(lambda i, _: i < size, outer, [0, rows])[1].stack()

    return Model(build, floats(3, 4), np.int32(2), symbolic=batch_only)
