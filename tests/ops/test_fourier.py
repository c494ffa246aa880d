import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.differential.cases.fourier import as_complex, as_real
from tests.oracle import Model, check, check_refused, floats
from tests.routes import assert_routes, exported
from tfgraph_import import BackendError


def check_complex(function, *arrays, **options):
    return check(lambda *xs: [as_real(z) for z in tf.nest.flatten(function(*map(as_complex, xs)))], *arrays, **options)


@pytest.mark.parametrize(("size", "step", "length"), [(400, 160, 512), (30, 10, 30), (255, 64, 255)])
def test_stft_and_its_inverse(size, step, length):
    def build(x):
        spectrum = tf.signal.stft(x, size, step, length, pad_end=True)
        window = tf.signal.inverse_stft_window_fn(step)
        return tf.abs(spectrum), tf.signal.inverse_stft(spectrum, size, step, length, window)

    check(build, floats(2, 1000), also=[(floats(1, 700),)])


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([np.float32, np.float64]))
def test_any_length_with_cropping_and_padding(size, length, dtype):
    def build(x, pairs):
        return as_real(tf.signal.rfft(x, [length])), tf.signal.irfft(as_complex(pairs), [length])

    check(build, floats(2, size, dtype=dtype), floats(size, 2, dtype=dtype), routes=["reference", "onnxruntime"])


@pytest.mark.parametrize("length", [16000, 16001])
def test_long_transforms_are_accurate(length):
    check_complex(lambda z: [tf.signal.fft(z), tf.signal.ifft(z)], floats(length, 2), symbolic=[False])


def test_common_lengths_avoid_the_slow_kernel():
    network = Model(lambda x: tf.abs(tf.signal.rfft(x)), floats(3, 400)).network()
    assert "DFT" not in {node.op_type for node in exported(network).graph.node}


@pytest.mark.parametrize("length", [8, 150, 256])
def test_real_frequencies_have_the_phase_pi_not_minus_pi(length):
    check(lambda x: tf.math.angle(tf.signal.rfft(x)), floats(12, length))


def test_empty_signals():
    check_complex(tf.signal.fft, floats(3, 0, 2))
    check(lambda x: as_real(tf.signal.rfft(x)), floats(0, 256))


def test_a_length_of_zero_gives_no_frequencies():
    """TensorFlow's shape rule says so, but its kernel aborts."""
    model = Model(lambda x, n: tf.abs(tf.raw_ops.RFFT(input=x, fft_length=n)), floats(3, 4), np.int32([0]))
    assert_routes(model.network(), model.feeds, {"y0": floats(3, 0)})


@pytest.mark.parametrize("length", [9, -1])
def test_bad_lengths_are_refused(length):
    check_refused(lambda x, n: tf.abs(tf.raw_ops.RFFT(input=x, fft_length=n)), floats(8), np.int32([length]))


def test_arithmetic():
    def build(z, w):
        return z + w, z - w, z * w, z / w, -z, tf.exp(z), tf.math.log(z), tf.sqrt(z), z**w, 1j * z + 2, tf.square(z)

    check_complex(build, floats(3, 4, 2), floats(4, 2))


def test_arithmetic_on_the_axes_and_at_extreme_sizes():
    z = np.float32([[0, 0], [-4, 0], [4, 0], [0, -2]])
    check_complex(lambda z: [tf.sqrt(z), tf.exp(z), tf.math.log(z), z**2], z)
    for scale in np.float32([1e-30, 1e30]):
        check(lambda x: tf.abs(as_complex(x)), floats(5, 2) * scale)
        check_complex(lambda z, w: z / w, floats(5, 2) * scale, floats(5, 2, seed=1) * scale)


def test_sums_and_products_of_matrices():
    def build(z, w):
        return tf.reduce_sum(z, 0), tf.reduce_mean(z, 1), tf.cumsum(z, 1), z @ w, tf.matmul(z, z, adjoint_a=True)

    check_complex(build, floats(3, 4, 2), floats(4, 5, 2))


def test_data_movement():
    def build(z):
        padded = tf.pad(z, [[1, 0], [0, 2]], constant_values=tf.constant(1 + 2j, z.dtype))
        chosen = tf.where(tf.math.real(z) > 0, z, tf.zeros_like(z))
        moved = tf.transpose(z), z[::-1, 1], tf.gather(z, [3, 0], axis=1), tf.tile(z, [2, 1]), tf.reshape(z, [-1])
        return padded, chosen, moved, tf.split(z, 2, 1), tf.concat([z, z], -1), tf.signal.fftshift(z)

    check_complex(build, floats(3, 4, 2))


def test_casts_and_equality():
    def build(x):
        z = as_complex(x)
        wide = tf.cast(z, tf.complex128)
        return as_real(wide), as_real(tf.cast(x, tf.complex64)), tf.cast(z, tf.int32), tf.equal(z, z[0]), tf.shape(z)

    check(build, np.float32([[1, 2], [1, 3], [0, 2], [1, 2]]))


def test_branches_loops_and_lists():
    def build(z):
        constant = tf.constant([1j, 2, 3], z.dtype)
        branch = tf.cond(tf.math.real(z[0, 0]) > 0, lambda: z[0] * 2j, lambda: constant)
        _, power = tf.while_loop(lambda i, w: i < 3, lambda i, w: (i + 1, w * constant), [0, constant * branch])
        return branch, power, tf.map_fn(tf.signal.fft, z), tf.scan(tf.multiply, z)

    check_complex(build, floats(4, 3, 2), also=[(-floats(4, 3, 2),)])


@pytest.mark.parametrize(
    ("build", "x"),
    [
        (tf.abs, floats(3).astype(np.complex64)),
        (tf.signal.rfft, floats(8)),
        (lambda x: tf.abs(tf.tanh(as_complex(x))), floats(3, 2)),
    ],
    ids=["input", "output", "layer"],
)
def test_what_onnx_cannot_hold_runs_on_the_reference(build, x):
    model = Model(build, x)
    with pytest.raises(BackendError, match="ONNX Runtime has no complex"):
        exported(model.network())
    assert_routes(model.network(), model.feeds, model.answers(), ["reference", "net"])


def test_a_real_graph_does_not_load_the_pass(tmp_path):
    Model(lambda x: x + 1, floats(3)).network().save(tmp_path / "real.net")
    script = (
        "import sys, tfgraph_import; tfgraph_import.load_network('real.net').to_onnx('real.onnx');"
        "print('tfgraph_import.passes' in sys.modules, 'tfgraph_import.passes.complex' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["True", "False"]
