"""Slices against NumPy, with sizes that are known only when the network runs."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from tests.oracle import Model, check, check_refused, floats
from tests.routes import assert_routes, exported
from tfgraph_import.graph import dims

BACKENDS = ("reference", "onnxruntime")
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
bounds = st.integers(-7, 7) | st.sampled_from([2**31 - 1, -(2**31)])
steps = st.integers(-3, 3).filter(bool)
slices = st.builds(slice, st.none() | bounds, st.none() | bounds, st.none() | steps)


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


@quick
@given(st.data(), array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4))
def test_basic_indexing_matches_numpy(data, shape):
    key = data.draw(basic_indices(shape, allow_newaxis=True).filter(lambda key: key != ()))
    model = Model(lambda x: x[key], counting(*shape), symbolic=True)
    assert_routes(model.network(), model.feeds, {"y0": counting(*shape)[key]}, BACKENDS)


@quick
@given(slices, slices)
def test_symbolic_length_is_right_for_every_size(first, second):
    network = Model(lambda x: x[first][second], counting(1), symbolic=True).network()
    (size,), (length,) = network.program.inputs["x0"].shape, network.program.outputs["y0"].shape
    for count in range(10):
        expected = counting(count)[first][second]
        assert_routes(network, {"x0": counting(count)}, {"y0": expected}, BACKENDS)
        if isinstance(length, int) or length.symbols == size.symbols:
            assert dims.evaluate(length, {str(size): count}) == len(expected)


@pytest.fixture(scope="module")
def computed_slice():
    return Model(lambda x, at: x[at[0] : at[1] : at[2]], counting(1), np.ones(3, np.int32), symbolic=True).network()


@settings(quick, max_examples=300)
@given(count=st.integers(0, 6), start=bounds, stop=bounds, step=steps)
def test_computed_bounds_match_numpy(computed_slice, count, start, stop, step):
    feeds = {"x0": counting(count), "x1": np.array([start, stop, step], np.int32)}
    assert_routes(computed_slice, feeds, {"y0": counting(count)[start:stop:step]}, BACKENDS)


@quick
@given(st.integers(-9, 9), st.integers(-3, 3), st.integers(1, 5), st.integers(-3, 3))
def test_what_is_proved_of_remainders_holds(offset, factor, divisor, scale):
    dim = scale * ((factor * dims.symbol("n") + offset) % divisor)
    values = [dims.evaluate(dim, {"n": n}) for n in range(12)]
    assert dims.at_least(dim, min(scale * (divisor - 1), 0))
    assert not dims.at_least(dim, min(values) + 1)
    assert not dims.at_least(max(values) - 1, dim)


@pytest.mark.parametrize("indices", [1, [2, 0], [[0, 1, 1], [2, 0, 1]]])
@pytest.mark.parametrize("axis", range(3))
def test_gather_keeps_a_pending_layout(indices, axis):
    network = check(lambda x: tf.gather(tf.transpose(x, [2, 0, 1]), indices, axis=axis), floats(3, 4, 5))
    assert exported(network).graph.node[0].op_type == "Gather"


def test_batched_gather_with_sizes_that_change():
    def build(x, indices):
        return tf.gather(x, indices, axis=2, batch_dims=1)

    other = floats(1, 2, 9, 0), np.array([[8]], np.int32)
    check(build, floats(2, 3, 4, 2), np.array([[3, 0], [1, 1]], np.int32), also=[other])


REFUSALS = {
    "negative index": (tf.gather, [-1]),
    "index past the end": (tf.gather, [2]),
    "batched index in the next row": (lambda x, at: tf.gather(x, at, batch_dims=1), [3, 0]),
    "coordinate in the next row": (tf.gather_nd, [0, 3]),
    "negative coordinate": (tf.gather_nd, [1, -1]),
    "shrinking index past the end": (lambda x, at: x[at[0]], [2]),
    "shrinking index before the start": (lambda x, at: x[at[0]], [-3]),
    "stride of zero": (lambda x, at: x[:: at[0]], [0]),
    "slice past the end": (lambda x, size: tf.slice(x, [1, 0], size), [2, 1]),
    "slice from before the start": (lambda x, begin: tf.slice(x, begin, [1, 1]), [-1, 0]),
    "axis reversed twice": (tf.reverse, [1, -1]),
    "sequence longer than its axis": (lambda x, lengths: tf.reverse_sequence(x, lengths, 1, 0), [4, 1]),
    "roll of a missing axis": (lambda x, axes: tf.roll(x, [1], axes), [2]),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name):
    build, argument = REFUSALS[name]
    check_refused(build, floats(2, 3), np.array(argument, np.int32), symbolic=lambda place, axis: place == 0)
