"""All are channels-last, as most CPU kernels are. tests/ops/test_convolutions.py turns them channels-first."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.differential.draw import ANY, FLOATS, REALS, Custom, cases

MOSTLY_FLOAT32 = REALS + ("float32",) * 10


class Sliding(NamedTuple):
    size: list
    input: list
    output: list
    attributes: dict


def sliding(draw, axes, explicit=False, dilations=None, pad_below_size=False):
    size = [draw.int(1, 4 if axes == 2 else 3) for _ in range(axes)]
    strides = [draw.choice([1, 1, 2, 2, 3]) for _ in size]
    if "Depthwise" in draw.op:
        strides[1] = strides[0]
    if (axes == 3 and "Backprop" not in draw.op) or "Fused" in draw.op:
        # Past this, TensorFlow's own kernels disagree about where SAME puts the window.
        strides = [min(step, k + 1) for step, k in zip(strides, size)]
    rates = [draw.int(1, 3) for _ in size] if dilations and draw.chance(0.4) else [1] * axes
    padding = draw.choice(["SAME", "VALID"] + ["EXPLICIT"] * explicit)
    pads = [[draw.int(0, k - 1 if pad_below_size else 3) * (padding == "EXPLICIT") for _ in "ab"] for k in size]
    spans = [(k - 1) * rate + 1 for k, rate in zip(size, rates)]
    least = [1 if padding == "SAME" else max(span - sum(sides), 1) for span, sides in zip(spans, pads)]
    sizes = [low + draw.int(0, 6) for low in least]
    output = [
        -(-n // step) if padding == "SAME" else (n + sum(sides) - span) // step + 1
        for n, step, sides, span in zip(sizes, strides, pads, spans)
    ]
    attributes = {"strides": [1, *strides, 1], "padding": padding}
    if dilations:
        attributes[dilations] = [1, *rates, 1]
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *np.ravel(pads).tolist(), 0, 0]
    return Sliding(size, sizes, output, attributes)


def batch(draw):
    return 0 if draw.chance(0.06) else draw.int(1, 3)


def as_filter(draw, weights):
    """Mostly a constant, and sometimes an input whose very size is unknown."""
    return weights if draw.chance(0.25) else draw.argument(weights)


def channels(draw):
    """ONNX Runtime has other kernels for multiples of 16."""
    return draw.choice([1, 2, 3, 4, 5, 16])


@cases("Conv2D", "Conv3D", "Conv", "DepthwiseConv2dNative")
def convolution(draw):
    axes = {"Conv3D": 3, "Conv": draw.int(2, 3)}.get(draw.op, 2)
    window = sliding(draw, axes, explicit=axes == 2, dilations="dilations" if draw.chance(0.7) else None)
    dtype = draw.choice(FLOATS * 2 + ("int32",) * (draw.op == "Conv2D"))
    groups = draw.choice([1, 1, 2, 3]) if draw.op == "Conv2D" else 1
    inputs, outputs, batches = channels(draw), channels(draw), [batch(draw)]
    if draw.op == "Conv" and draw.chance():
        batches = draw.shape(0, 3, 3, empty=0)
        window.attributes["batch_dims"] = len(batches)
    x = draw.array([*batches, *window.input, inputs * groups], dtype)
    weights = draw.array([*window.size, inputs, outputs * groups], dtype)
    return {"input": x, "filter": as_filter(draw, weights), **window.attributes}


@cases("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def transposed_convolution(draw):
    axes = 3 if "3D" in draw.op else 2
    window = sliding(draw, axes, explicit=axes == 2, dilations="dilations" if draw.chance(0.3) else None)
    dtype = draw.choice(FLOATS * 2 + ("int32",) * (draw.op == "Conv2DBackpropInput"))
    count, inputs, outputs = batch(draw), channels(draw), draw.int(1, 4)
    sizes = window.input if draw.op == "Conv2DBackpropInput" and draw.chance(0.3) else [count, *window.input, inputs]
    return {
        "input_sizes": draw.argument(sizes, "int32"),
        "filter": as_filter(draw, draw.array([*window.size, inputs, outputs], dtype)),
        "out_backprop": draw.array([count, *window.output, outputs * inputs if "Depth" in draw.op else outputs], dtype),
        **window.attributes,
    }


@cases("FusedPadConv2D", "FusedResizeAndPadConv2D")
def fused_convolution(draw):
    window, dtype, inputs = sliding(draw, 2), draw.choice(FLOATS), draw.int(1, 4)
    mode = draw.choice(["REFLECT", "SYMMETRIC"])
    pads = [[draw.int(0, min(size - (mode == "REFLECT"), 3)) for _ in "ab"] for size in window.input]
    case = {"paddings": draw.argument([[0, 0], *pads, [0, 0]], "int32"), "mode": mode, **window.attributes}
    case["filter"] = as_filter(draw, draw.array([*window.size, inputs, draw.int(1, 4)], dtype))
    spatial = window.input
    if "Resize" in draw.op:
        case |= {"size": draw.argument(spatial, "int32"), "resize_align_corners": draw.chance()}
        spatial = draw.shape(2, 2, 9, empty=0)
    # In a larger batch, TensorFlow's kernel reuses rows of the first image.
    return {"input": draw.array([1, *spatial, inputs], dtype), **case}


@cases("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D", "MaxPoolWithArgmax")
def pool(draw):
    axes = 3 if "3D" in draw.op else 2
    window = sliding(draw, axes, explicit=draw.op == "MaxPool", pad_below_size=True)
    dtype = "float32" if axes == 3 else draw.choice(FLOATS if draw.op == "AvgPool" else MOSTLY_FLOAT32)
    case, depth = {"ksize": [1, *window.size, 1], **window.attributes}, channels(draw)
    if draw.op in ("MaxPool", "MaxPoolV2") and draw.chance(0.15):
        ksize = [1, 1, 1, draw.int(2, 3)]
        case, depth = {"ksize": ksize, "strides": ksize, "padding": draw.choice(["SAME", "VALID"])}, depth * ksize[3]
    x = draw.array([batch(draw), *window.input, depth], dtype)
    if draw.op == "MaxPoolV2":
        case |= {name: draw.argument(case[name], "int32") for name in ("ksize", "strides")}
    if draw.op == "MaxPoolWithArgmax":
        case["include_batch_in_index"] = draw.chance()
        x = np.round(x) if draw.chance() else x
    return {"value" if draw.op == "AvgPool" else "input": x, **case}


@cases("Dilation2D")
def dilation(draw):
    window, dtype, depth = sliding(draw, 2, dilations="rates"), draw.choice(MOSTLY_FLOAT32), draw.int(1, 4)
    x = draw.array([batch(draw), *window.input, depth], dtype)
    return {"input": x, "filter": as_filter(draw, draw.array([*window.size, depth], dtype)), **window.attributes}


@cases("ExtractImagePatches")
def patches(draw):
    window = sliding(draw, 2, dilations="rates")
    x = draw.array([batch(draw), *window.input, draw.int(1, 4)], draw.choice(ANY))
    return {"images": x, "ksizes": [1, *window.size, 1], **window.attributes}


@cases("BiasAdd", "BiasAddV1")
def bias_add(draw):
    x = draw.array(draw.shape(2, 5), draw.choice(MOSTLY_FLOAT32))
    extra = {"data_format": "NCHW"} if draw.op == "BiasAdd" and draw.chance() else {}
    return {"value": x, "bias": draw.array([x.shape[1 if extra else -1]], x.dtype), **extra}


@cases("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(draw):
    data_format = draw.choice(["NHWC", "NCHW"] + ["NDHWC", "NCDHW"] * (draw.op == "FusedBatchNormV3"))
    shape = [batch(draw), *draw.shape(len(data_format) - 1, len(data_format) - 1, empty=0)]
    x = draw.array(shape, "float16" if draw.op != "FusedBatchNorm" and draw.chance(0.2) else "float32")
    depth, training, factor = shape[data_format.index("C")], draw.chance(), draw.choice([1.0, 1.0, 0.25])
    known = 0 if training and factor == 1 and draw.chance() else depth
    parameters = [draw.array([depth]), draw.array([depth]), draw.array([known]), draw.array([known], "float32", 0, 3)]
    attributes = {"data_format": data_format, "is_training": training, "exponential_avg_factor": factor}
    attributes["epsilon"] = draw.choice([0.0001, 0.001, 0.1])
    defined = (5 if x.size else 3) if training else (3 if x.size else 1)

    def build(*inputs):
        named = dict(zip(["x", "scale", "offset", "mean", "variance"], inputs))
        return list(getattr(tf.raw_ops, draw.op)(**named, **attributes))[:defined]

    return Custom(build, [x, *(draw.argument(each) if draw.chance(0.8) else each for each in parameters)])


@cases("BatchNormWithGlobalNormalization")
def global_batch_norm(draw):
    x = draw.array([batch(draw), *draw.shape(3, 3, empty=0)], draw.choice(FLOATS))
    inputs = [x, *(draw.argument(draw.array(x.shape[3:], x.dtype, low, 2)) for low in (-2, 0, -2, -2))]
    attributes = {"variance_epsilon": draw.choice([0.001, 0.5]), "scale_after_normalization": draw.chance()}

    def build(*tensors):
        # TensorFlow runs this op only in graphs as old as it is.
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 8}))
        named = dict(zip(["t", "m", "v", "beta", "gamma"], tensors))
        return tf.raw_ops.BatchNormWithGlobalNormalization(**named, **attributes)

    return Custom(build, inputs)


@cases("LRN")
def lrn(draw):
    return {
        "input": draw.array([*draw.shape(3, 3), draw.int(1, 14)], draw.choice(["float32"] * 4 + ["float16"])),
        "depth_radius": draw.choice([0, 1, 2, 5, 20]),
        "bias": draw.choice([1.0, 2.0, 0.01]),
        "alpha": draw.choice([1.0, 0.0001, 0.3, 0.0]),
        "beta": draw.choice([0.5, 0.75, 1.0, 0.3, 0.0, -0.5]),
    }
