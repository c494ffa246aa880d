"""Take a frozen graph that came with no documentation through inspect, pin, convert and verify.

It writes classifier.pb and classifier.onnx in the current folder, and needs TensorFlow.
"""

import shlex
import subprocess
import sys

import numpy as np
import tensorflow.compat.v1 as tf


def write_graph(path):
    """A classifier as training left it: with a flag for dropout, and a summary on the real output."""
    weights = np.random.default_rng(0).standard_normal
    with tf.Graph().as_default() as graph:
        image = tf.placeholder(tf.float32, [None, 28, 28, 1], "image")
        training = tf.placeholder(tf.bool, [], "is_training")
        x = tf.nn.relu(tf.nn.conv2d(image, weights((3, 3, 1, 8), "float32"), 1, "SAME"))
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [-1, 14 * 14 * 8])
        kept = tf.cond(training, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)
        scores = tf.nn.softmax(kept @ (weights((14 * 14 * 8, 10), "float32") / 100), name="scores")
        tf.summary.histogram("score_histogram", scores)
    tf.io.write_graph(graph, ".", path, as_text=False)


def tfgraph2net(arguments):
    print(f"\n$ tfgraph2net {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "tfgraph_import", *shlex.split(arguments)], check=True)


write_graph("classifier.pb")
tfgraph2net("inspect classifier.pb")
tfgraph2net("classifier.pb --set is_training=false -o classifier.onnx")
tfgraph2net("verify classifier.pb --set is_training=false --against classifier.onnx")
