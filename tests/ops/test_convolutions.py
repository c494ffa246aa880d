"""Convolutions, pools and norms: what the random cases cannot reach, and what must be refused."""

import numpy as np
import pytest
import tensorflow as tf

from tests.differential.draw import Argument, Draw, load_generators
from tests.oracle import Model, check, check_refused, floats
from tests.routes import assert_routes, exported
from tfgraph_import import Error

ops = tf.raw_ops
ONES = [1, 1, 1, 1]


def assert_matches(build, oracle, *arrays):
    """For a graph that TensorFlow's CPU kernels cannot run: `oracle` builds an equal one that they can."""
    expected = Model(oracle, *arrays).answers()
    for symbolic in False, True:
        model = Model(build, *arrays, symbolic=symbolic)
        assert_routes(model.network(), model.feeds, expected)


def channels_first_form(op, case, image):
    """The channels-last `case` as a function of its image, and the same by way of the channels-first op."""
    rank = case[image].ndim
    order = [0, rank - 1, *range(1, rank - 1)]
    moved = dict(case, data_format="CHANNELS_FIRST" if op == "Conv" else "NCDHW" if rank == 5 else "NCHW")
    for name in case.keys() & {"strides", "dilations", "ksize", "input_sizes", "explicit_paddings"}:
        if len(case[name]) >= rank:
            moved[name] = np.reshape(case[name], (rank, -1))[order].ravel().tolist()

    def first(x):
        return tf.transpose(getattr(ops, op)(**moved | {image: tf.transpose(x, order)}), np.argsort(order))

    return first, lambda x: getattr(ops, op)(**case | {image: x})


@pytest.mark.parametrize(
    "op",
    """Conv2D Conv3D Conv DepthwiseConv2dNative Conv2DBackpropInput Conv3DBackpropInputV2 MaxPool MaxPoolV2 MaxPool3D
    DepthwiseConv2dNativeBackpropInput AvgPool AvgPool3D DepthToSpace SpaceToDepth""".split(),  # noqa: SIM905
)
def test_channels_first(op):
    compared = 0
    for seed in range(40):
        drawn = load_generators()[op](Draw(op, seed))
        case = {name: x.array if isinstance(x, Argument) else x for name, x in drawn.items()}
        (image,) = case.keys() & {"input", "value", "out_backprop"}
        if "batch_dims" in case:
            continue
        try:
            assert_matches(*channels_first_form(op, case, image), case[image])
        except (tf.errors.OpError, TypeError):
            continue
        compared += 1
        if compared == 3:
            return
    pytest.fail("TensorFlow ran too few of the cases")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dilations_that_the_cpu_lacks(padding, dtype):
    flat, solid = floats(2, 3, 2, 3, dtype=dtype), floats(2, 3, 2, 2, 3, dtype=dtype)

    def spread(weights, rates):
        result = np.zeros([(n - 1) * rate + 1 for n, rate in zip(weights.shape, [*rates, 1, 1])], dtype)
        result[tuple(slice(None, None, rate) for rate in rates)] = weights
        return result

    def build(dilated):
        def both(x):
            results = []
            for op, weights, images, rates in (
                (ops.DepthwiseConv2dNative, flat, x[:, 0], [3, 2]),
                (ops.Conv3D, solid, x, [2, 1, 3]),
            ):
                form = (
                    {"filter": weights, "dilations": [1, *rates, 1]} if dilated else {"filter": spread(weights, rates)}
                )
                results.append(op(input=images, strides=[1, *[2] * len(rates), 1], padding=padding, **form))
            return results

        return both

    assert_matches(build(True), build(False), floats(2, 5, 7, 8, 2, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grouped_transposed_convolution(dtype):
    weights, sliding = floats(3, 2, 2, 6, dtype=dtype), {"strides": [1, 2, 3, 1], "padding": "SAME"}

    def transposed(x, weights, channels):
        return ops.Conv2DBackpropInput(input_sizes=[2, 6, 7, channels], filter=weights, out_backprop=x, **sliding)

    assert_matches(
        lambda x: transposed(x, weights, 4),
        lambda x: tf.concat([transposed(x[..., at : at + 3], weights[..., at : at + 3], 2) for at in (0, 3)], 3),
        floats(2, 3, 3, 6, dtype=dtype),
    )


def test_one_network_takes_any_number_of_groups():
    weights = floats(2, 2, 2, 6)
    others = [[floats(1, 4, 5, channels)] for channels in (4, 6, 12)]
    check(lambda x: tf.nn.conv2d(x, weights, 1, "SAME"), floats(1, 4, 4, 2), also=others)


def test_extra_batch_axes():
    convolve = {"filter": floats(2, 2, 3, 4), "strides": ONES, "padding": "VALID"}
    model = Model(lambda x: ops.Conv(input=x, batch_dims=2, **convolve), floats(2, 3, 4, 5, 3), symbolic=True)
    (node,) = (node for node in model.graph_def.node if node.op == "Conv")
    node.op = "Conv2D"
    for name in "batch_dims", "groups", "data_format", "dilations":
        del node.attr[name]
    assert_routes(model.network(), model.feeds, model.answers())


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_transposed_convolution_to_the_shape_of_another_tensor(padding):
    weights = floats(3, 3, 2, 4)

    def build(x):
        return tf.nn.conv2d_transpose(tf.nn.conv2d(x, weights, 2, padding), weights, tf.shape(x), 2, padding)

    check(build, floats(1, 7, 8, 2), also=[[floats(2, 4, 3, 2)]])


def test_same_starts_at_the_edge_when_the_stride_passes_the_window():
    sliding = {"ksize": [1] * 5, "strides": [1, 4, 1, 3, 1], "padding": "SAME"}
    assert_matches(
        lambda x: [ops.MaxPool3D(input=x, **sliding), ops.AvgPool3D(input=x, **sliding)],
        lambda x: [x[:, ::4, :, ::3]] * 2,
        floats(1, 8, 2, 6, 2),
    )


def test_fused_convolution_treats_each_image_alike():
    weights, pads = floats(3, 3, 2, 2), [[0, 0], [1, 2], [2, 0], [0, 0]]
    assert_matches(
        lambda x: ops.FusedResizeAndPadConv2D(
            input=x, size=[5, 6], paddings=pads, filter=weights, mode="REFLECT", strides=ONES, padding="VALID"
        ),
        lambda x: tf.nn.conv2d(tf.pad(ops.ResizeBilinear(images=x, size=[5, 6]), pads, "REFLECT"), weights, 1, "VALID"),
        floats(3, 4, 4, 2),
    )


def test_pooling_infinities_and_large_integers():
    check(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), np.full((1, 3, 3, 1), -np.inf, np.float32), routes=["reference"])
    check(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), 2**62 + np.arange(9).reshape(1, 3, 3, 1))


def test_a_pool_invents_no_row_for_an_input_smaller_than_its_window():
    model = Model(lambda x: tf.nn.max_pool2d(x, 3, 2, "VALID"), floats(1, 2, 5, 1), symbolic=True)
    assert_routes(model.network(), model.feeds, model.answers(), ["reference"])
    with pytest.raises(Error, match="must fit"):
        model.network().run(model.feeds, backend="onnxruntime")


@pytest.mark.parametrize("stride", [1, 2])
def test_images_with_no_rows(stride):
    def build(x):
        pools = [pool(x, 3, stride, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)]
        return [*pools, tf.nn.conv2d(x, floats(3, 3, 2, 4), stride, "SAME")]

    check(build, floats(2, 0, 5, 2), symbolic=[False])


def test_bfloat16():
    def build(x):
        x = tf.cast(x, tf.bfloat16)
        dilated = ops.Dilation2D(input=x, filter=x[0, :2, :2], strides=ONES, rates=ONES, padding="SAME")
        return tf.cast(tf.nn.max_pool2d(tf.nn.space_to_depth(dilated, 2), 2, 1, "SAME"), tf.float32)

    check(build, floats(1, 4, 6, 2))


def test_lrn_is_not_upset_by_a_huge_neighbour():
    x = floats(1, 2, 2, 12)
    x[..., 0] = 1e5
    check(lambda x: tf.nn.lrn(x, 2, beta=0.75), x)


def batch_norm(x, size=4, **attributes):
    scale, offset, mean, variance = np.abs(floats(4, size))
    return ops.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **attributes).y


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_cnn_is_transposed_only_at_its_ends(symbolic):
    def build(x):
        x = batch_norm(tf.nn.conv2d(x, floats(3, 3, 3, 4), 1, "SAME"), is_training=False)
        x = tf.nn.space_to_depth(tf.nn.lrn(tf.nn.max_pool2d(x, 3, 2, "SAME"), 2), 2)
        for size, method in ([7, 9], "bilinear"), ([14, 18], "nearest"), ([9, 7], "nearest"), ([8, 8], "bicubic"):
            x = tf.image.resize(x, size, method)
        x = tf.nn.depth_to_space(tf.image.resize(x, [5, 3], "area"), 2)
        return tf.nn.conv2d(x, floats(3, 3, 4, 2), 1, "SAME")

    network = check(build, floats(2, 12, 16, 3), symbolic=[lambda place, axis: symbolic and axis < 3])
    assert [node.op_type for node in exported(network).graph.node].count("Transpose") == 2


REFUSALS = {
    "channels": lambda x: tf.nn.conv2d(x, floats(1, 1, 2, 4), 1, "SAME"),
    "groups": lambda x: tf.nn.conv2d(x, floats(1, 1, 1, 4), 1, "SAME"),
    "depthwise channels": lambda x: tf.nn.depthwise_conv2d(x, floats(1, 1, 1, 2), ONES, "SAME"),
    "window": lambda x: tf.nn.conv2d(x, floats(9, 1, 3, 4), 1, "VALID"),
    "output shape": lambda x: tf.nn.conv2d_transpose(x, floats(2, 2, 1, 3), [1, 11, 10, 1], 2, "SAME"),
    "bias": lambda x: tf.nn.bias_add(x, floats(1)),
    "scale": lambda x: batch_norm(x, size=1, is_training=False),
    "depth pool": lambda x: ops.MaxPool(input=x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"),
    "pool padding": lambda x: ops.MaxPool(
        input=x, ksize=[1, 2, 2, 1], strides=ONES, padding="EXPLICIT", explicit_paddings=[0, 0, 2, 0, 0, 0, 0, 0]
    ),
    "dilation depth": lambda x: ops.Dilation2D(
        input=x, filter=floats(2, 2, 1), strides=ONES, rates=ONES, padding="SAME"
    ),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_refused(fault):
    check_refused(REFUSALS[fault], floats(1, 4, 5, 3))
