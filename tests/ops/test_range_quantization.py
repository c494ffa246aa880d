import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle import Model, check, check_refused, floats
from tests.routes import ROUTES


def check_exactly(build, x):
    """A wrong tie moves a value by one step, which a tolerance could hide."""
    model = Model(build, x)
    network, expected = model.network(), model.answers()
    for route, run in ROUTES.items():
        for name, result in run(network, model.feeds).items():
            np.testing.assert_array_equal(result, expected[name], f"{name} on {route}")


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(-600, 0), st.integers(1, 600), st.booleans())
def test_ties_fall_as_in_the_kernels(low, high, narrow):
    low, high = low / 100, high / 100
    steps = [(high - low) / (255 - narrow), high / 127, low / (128 - narrow)]
    ties = np.float32(np.outer(steps, np.arange(-256, 256) + 0.5)).reshape(-1, 1)

    def build(x):
        ops, options = tf.quantization, {"narrow_range": narrow}
        modes = "MIN_COMBINED", "MIN_FIRST", "SCALED"
        stored = [ops.quantize(x, low, high, tf.qint8, mode, **options)[0] for mode in modes]
        return (
            ops.fake_quant_with_min_max_args(x, low, high, **options),
            ops.fake_quant_with_min_max_vars(x, low, high, **options),
            ops.fake_quant_with_min_max_vars_per_channel(x, [low], [high], **options),
            ops.quantize_and_dequantize_v2(x, low, high, range_given=True, **options),
            [tf.bitcast(levels, tf.int8) for levels in stored],
        )

    check_exactly(build, np.hstack([np.nextafter(ties, -9), ties, np.nextafter(ties, 9)]).reshape(-1, 1))


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
def test_large_constant_weights_fold(mode):
    weights = np.random.default_rng(0).integers(0, 256, [1100, 1000], np.uint8)

    def build(x):
        return x @ tf.quantization.dequantize(tf.constant(weights, tf.quint8), -0.3, 0.4, mode)

    network = check(build, floats(1, 1100), symbolic=[False], routes=["reference"])
    assert [node.layer.kind for node in network.program.graph.nodes] == ["matmul"]


def test_a_range_too_small_for_a_step_gives_zeros():
    model = Model(
        lambda: tf.quantization.dequantize(tf.constant(np.uint8([0, 0]), tf.quint8), 0, 2.0**-126, "MIN_FIRST")
    )
    np.testing.assert_array_equal(model.network().run({})["y0"], [0, 0])


def test_a_reversed_range_is_refused():
    arrays = floats(3), np.float32(1), np.float32(-1)
    check_refused(lambda *args: tf.quantization.quantize(*args, tf.qint8)[1], *arrays, match="max_range")
    check_refused(lambda *args: tf.quantization.quantize_and_dequantize_v2(*args, range_given=True), *arrays)
