"""The inputs and outputs that a graph gets when none are named."""

from contextlib import nullcontext

import pytest
import tensorflow as tf

from tests.oracle import dataflow_control, floats, tf1
from tests.report.models import graph_def
from tfgraph_import import UsageError, inspect


def logits():
    x = tf1.placeholder(tf.float32, [None, 4], "x")
    hidden = tf.nn.relu(x @ tf1.Variable(floats(4, 5), use_resource=False), "hidden")
    return tf.matmul(hidden, tf1.Variable(floats(5, 3)), name="y")


def labels():
    return tf1.placeholder(tf.float32, [None, 3], "labels")


def saved():
    logits(), tf1.global_variables_initializer(), tf1.train.Saver(), labels()


def summarised():
    y = logits()
    tf1.summary.histogram("values", y), tf1.summary.scalar("mean", tf.reduce_mean(y)), tf1.summary.merge_all()


def asserted():
    tf1.assert_less(logits(), 9.0).mark_used()


def trained_on_cross_entropy():
    y, wanted = logits(), labels()
    tf1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(wanted, y)))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(y, 1), tf.argmax(wanted, 1)), tf.float32))
    tf1.train.Saver()


def trained_on_squares():
    error = tf.reduce_sum(tf.square(logits() - labels()))
    decay = tf.add_n([tf.nn.l2_loss(weights) for weights in tf1.trainable_variables()])
    tf1.train.GradientDescentOptimizer(tf1.placeholder(tf.float32, [], "rate")).minimize(error + decay)


@pytest.mark.parametrize("build", [saved, summarised, asserted, trained_on_cross_entropy, trained_on_squares])
@pytest.mark.parametrize("form", [dataflow_control, nullcontext])
def test_what_only_trains_saves_logs_or_checks_is_left_out(build, form):
    with form():
        summary = inspect(graph_def(build))
    assert [end.name for end in summary.inputs + summary.outputs] == ["x", "y"]


def from_decoder():
    tf.cast(tf.io.decode_png(tf.io.read_file("a.png"), 3, name="image"), tf.float32, "y")


def with_two_heads():
    x = tf1.placeholder(tf.float32, [4], "x")
    tf.sin(x, "wave"), tf.math.top_k(x, 2, name="best")


def with_a_loop():
    x = tf1.placeholder(tf.float32, [4], "x")
    tf.identity(tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * x), [0, x])[1], "y")


@pytest.mark.parametrize(
    ("build", "names"),
    [(from_decoder, ["image", "y"]), (with_two_heads, ["x", "wave", "best", "best:1"]), (with_a_loop, ["x", "y"])],
)
def test_other_ends(build, names):
    with dataflow_control():
        summary = inspect(graph_def(build))
    assert summary.importable and [end.name for end in summary.inputs + summary.outputs] == names


def test_a_graph_that_computes_nothing_has_no_output():
    summary = inspect(graph_def(labels))
    assert "no node looks like an output" in summary.problem
    with pytest.raises(UsageError, match="nothing to draw"):
        summary.to_svg()
