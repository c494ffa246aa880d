import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.tflite.case import ARITHMETIC, Q8, Q16, U8, F, cases
from tests.tflite.models import Kind


def weighted(c, kind, shape, axis, biased=0.85):
    """Weights with output channels on `axis`, perhaps a bias, and a kind that suits the result."""
    channels, depth = shape[axis], math.prod(shape) // shape[axis]
    if kind.scale is None:
        weights = c.stored(kind, shape)
        if c.chance(0.2):
            weights = c.model.op("DEQUANTIZE", [c.stored(Kind("float16"), shape)], F)
        return weights, c.stored(kind, [channels]) if c.chance(biased) else None, kind
    own = c.kind(U8, span=2)
    if kind.dtype != "uint8":
        own = Kind("int8", c.rng.uniform(0.004, 0.012, channels if c.chance(0.7) else 1), 0, axis)
    values = c.values(own, shape, *((0, 255) if kind.dtype == "uint8" else (-127, 127)))
    if kind.dtype == "int8" and c.op != "TRANSPOSE_CONV" and c.chance(0.15):
        nibbles = np.append(values.ravel() >> 4, np.int8(0))[: (values.size + 1) // 2 * 2] & 15
        own = own._replace(dtype="int4", scale=own.scale * 16)
        weights = c.model.constant(nibbles[::2] | nibbles[1::2] << 4, own, shape)
    else:
        weights = c.model.constant(values, own)
    wide = "int64" if kind.dtype == "int16" and c.chance(0.7) else "int32"
    scales = np.float32(own.scale) * np.float32(kind.scale)
    bias = c.stored(Kind(wide, scales), [channels], -9000, 9000) if c.chance(biased) else None
    return weights, bias, c.like(kind, span=15 * depth**0.5)


def sliding(c, axes="hw", dilated=True):
    options = {f"stride_{axis}": c.choice([1, 1, 2, 3]) for axis in axes}
    options |= {f"dilation_{axis}_factor": c.choice([1, 1, 2]) for axis in axes if dilated}
    return options | {"padding": c.choice(["SAME", "VALID"]), "fused_activation_function": c.activation()}


@cases("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D")
def convolution(c):
    axes = "dhw" if c.op == "CONV_3D" else "hw"
    kind, options = Kind(F) if c.op == "CONV_3D" else c.kind(*ARITHMETIC), sliding(c, axes)
    size, channels, outputs = [c.int(1, 3) for _ in axes], c.choice([1, 2, 3, 8, 16]), c.int(1, 5)
    if c.op == "DEPTHWISE_CONV_2D":
        options["depth_multiplier"] = c.choice([1, 1, 2])
        filters = [1, *size, channels * options["depth_multiplier"]], 3
    elif c.op == "CONV_2D":
        groups = 2 if channels % 2 == 0 and c.chance(0.3) else 1
        filters = [outputs * groups, *size, channels // groups], 0
    else:
        filters = [*size, channels, outputs], 4
    x = c.fed(kind, [c.int(1, 2), *(c.int(5, 9) for _ in axes), channels], fixed=[-1])
    *inputs, out = weighted(c, kind, *filters, biased=0.5 if c.op == "CONV_3D" else 1)
    return c.add([x, *(each for each in inputs if each is not None)], out, **options)


@cases("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transposed_convolution(c):
    axes = "hw" if c.op == "TRANSPOSE_CONV" else "dhw"
    kind, options = c.kind(*ARITHMETIC) if axes == "hw" else Kind(F), sliding(c, axes, dilated=False)
    size, channels, outputs = [c.int(1, 4) for _ in axes], c.int(1, 5), c.int(1, 5)
    wanted, valid = [c.int(4, 9) for _ in axes], options["padding"] == "VALID"
    counts = [-(-(n - (k - 1) * valid) // options[f"stride_{axis}"]) for n, k, axis in zip(wanted, size, axes)]
    x = c.fed(kind, [batch := c.int(1, 2), *counts, channels], fixed=[-1])
    filters = ([outputs, *size, channels], 0) if axes == "hw" else ([*size, outputs, channels], 3)
    weights, bias, out = weighted(c, kind, *filters, biased=0.6)
    inputs = [c.integers([batch, *wanted, outputs]), weights, x, *[bias] * (bias is not None)]
    return c.add(inputs, out, **options)


@cases("FULLY_CONNECTED")
def fully_connected(c):
    kind, shape = c.kind(*ARITHMETIC), [*c.sizes(1, 3), c.int(1, 40)]
    keep = c.chance()
    *inputs, out = weighted(c, kind, [c.int(1, 9), shape[-1] * (1 if keep or c.chance() else shape[-2])], 0, 0.7)
    return c.add([c.fed(kind, shape), *inputs], out, keep_num_dims=keep, fused_activation_function=c.activation())


@cases("BATCH_MATMUL")
def batch_matmul(c):
    kind, batch, depth = c.kind(F, Q8, Q16, span=2), c.sizes(0, 2, 3), c.int(1, 12)
    adjoint = {"adj_x": c.chance(), "adj_y": c.chance()}
    a = c.fed(kind, [*batch, *[c.int(1, 5), depth][:: -1 if adjoint["adj_x"] else 1]])
    b = c.either(
        c.like(kind, span=2), [*c.broadcastable(batch), *[depth, c.int(1, 5)][:: -1 if adjoint["adj_y"] else 1]]
    )
    return c.add([a, b], c.like(kind, span=6), **adjoint)


@cases("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(c):
    kind = Kind(F) if c.op == "L2_POOL_2D" else c.kind(*ARITHMETIC)
    x = c.fed(kind, [c.int(1, 2), c.int(4, 9), c.int(4, 9), c.int(1, 5)])
    return c.add([x], kind, filter_height=c.int(1, 4), filter_width=c.int(1, 4), **sliding(c, dilated=False))


@cases("LOCAL_RESPONSE_NORMALIZATION")
def lrn(c):
    c.kernels = "BUILTIN"  # The reference kernel leaves out the last channel of each window.
    options = {"bias": c.rng.uniform(0.5, 2), "alpha": c.rng.uniform(0.01, 1), "beta": c.choice([0.5, 0.75, 1.0])}
    return c.add([c.fed(Kind(F), c.sizes(4, 4, 6))], F, radius=c.int(0, 3), **options)


@cases("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(c):
    kind, shape = c.kind(*ARITHMETIC), c.sizes(4, 4, 6)
    size = [c.choice([2 * side, c.int(1, 14)]) for side in shape[1:3]]
    options = c.choice([{"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}])
    return c.add([c.fed(kind, shape), c.integers(size)], kind, **options)


def sparse_constant(c, dense, block, kind=None):
    """Compressed rows of blocks that are `block` wide."""
    blocks = dense.reshape(len(dense), -1, block)
    kept = blocks.any(-1)
    vectors = np.cumsum([0, *kept.sum(1)]), np.nonzero(kept)[1]
    segments, indices = (schema.Int32VectorT(values.astype(np.int32)) for values in vectors)
    levels = [schema.DimensionMetadataT(0, len(dense)), schema.DimensionMetadataT(1, 0, 1, segments, 1, indices)]
    sparsity = schema.SparsityParametersT([0, 1], None, levels)
    if block > 1:
        sparsity = schema.SparsityParametersT([0, 1, 2], [1], [*levels, schema.DimensionMetadataT(0, block)])
    return c.model.constant(blocks[kept].ravel(), kind, dense.shape, sparsity=sparsity)


@cases("DENSIFY")
def densify(c):
    block, shape = c.choice([1, 4]), [c.int(2, 6), 4 * c.int(1, 3)]
    dense = c.array(shape) * np.repeat(c.array([shape[0], shape[1] // 4], "bool"), 4, 1)
    dense[0, 0] = 1
    return c.model.op(
        "ADD", [c.add([sparse_constant(c, dense, block)], F), c.fed(Kind(F), shape)], F, pot_scale_int16=0
    )


@cases("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppression(c):
    count = c.int(1, 25)
    corners = c.array([count, 2], F, 0, 1)
    boxes = c.feed(np.concatenate([corners, corners + c.array([count, 2], F, 0.2, 1)], 1), fixed=[1])
    numbers = [c.rng.uniform(0.1, 0.7), c.rng.uniform(0, 0.5), *[c.choice([0, 0.5])] * c.op.endswith("5")]
    inputs = [boxes, c.fed(Kind(F), [count], 0, 1), c.integers(c.int(1, 12)), *(c.integers(x, F) for x in numbers)]
    return c.add(inputs, "int32", *[F] * c.op.endswith("5"), "int32")


@cases("AudioSpectrogram")
def spectrogram(c):
    options = {"window_size": c.int(2, 40), "stride": c.int(1, 30), "magnitude_squared": c.chance()}
    return c.add([c.fed(Kind(F), [c.int(40, 120), c.int(1, 2)])], F, custom=flexbuffers.Dumps(options))


@cases("Mfcc")
def mfcc(c):
    options = {"lower_frequency_limit": c.rng.uniform(20, 300), "upper_frequency_limit": c.rng.uniform(3000, 7000)}
    options |= {"filterbank_channel_count": c.int(13, 40), "dct_coefficient_count": c.int(1, 13)}
    power = c.fed(Kind(F), [c.int(1, 2), c.int(1, 4), 257], 0.1, 9)
    return c.add([power, c.integers([16000])], F, custom=flexbuffers.Dumps(options))


@cases("TFLite_Detection_PostProcess")
def detection(c):
    count, classes, most, regular = c.int(1, 30), c.int(1, 4), c.int(1, 12), c.chance()
    # LiteRT does not say which of several equal scores comes first, when it keeps more than one.
    kind = c.kind(F, U8, span=6)
    per_box = 1 if regular or kind.scale else c.int(1, classes)
    chances, prior = (Kind("uint8", 1 / 256) if kind.scale else kind for _ in "ab")
    bounds = (20, 255) if kind.scale else (0.1, 1)
    scores = c.fed(chances, [1, count, classes + c.int(0, 1)], *bounds, fixed=[0, 2])
    inputs = [c.fed(kind, [1, count, c.choice([4, 6])], fixed=[0, 2]), scores, c.stored(prior, [count, 4], *bounds)]
    options = {"max_detections": most, "max_classes_per_detection": per_box, "num_classes": classes}
    options |= {"nms_score_threshold": c.choice([0.0, 0.5, 0.75]), "nms_iou_threshold": c.rng.uniform(0.1, 0.8)}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    options |= {"use_regular_nms": True, "detections_per_class": c.int(1, 5)} if regular else {}

    def defined(answers):
        *rows, found = answers.values()
        for array in rows:
            array[:, int(found[0]) * per_box :] = 0
        return answers

    c.defined = defined
    return c.add(inputs, F, F, F, F, custom=flexbuffers.Dumps(options))
