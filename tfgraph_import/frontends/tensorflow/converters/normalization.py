"""Batch normalisation."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.converters.convolution import Layout
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.binary import maximum
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.unary import cast, unary
from tfgraph_import.recipes.normalization import lrn

_OUTPUTS = ["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"]


@converter("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", outputs=_OUTPUTS)
def fused_batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value | None]:
    layout = Layout(data_format)
    wide = cast(layout.to_last(x), scale.dtype)
    if not is_training:
        factor = scale / unary("sqrt", variance + epsilon)
        y = wide * factor + (offset - mean * factor)
        return [layout.back(cast(y, x.dtype)), mean, variance, mean, variance, None]
    axes = range(x.rank - 1)
    batch_mean = reduce("mean", wide, axes)
    centred = wide - batch_mean
    batch_variance = reduce("mean", centred * centred, axes)
    y = centred * (scale / unary("sqrt", batch_variance + epsilon)) + offset
    count = as_value(dims.product(wide.shape[:-1]), scale.dtype)
    running = [batch_mean, batch_variance * (count / maximum(count - 1, 1))]
    if exponential_avg_factor != 1:
        running = [
            (1 - exponential_avg_factor) * old + exponential_avg_factor * new
            for old, new in zip((mean, variance), running)
        ]
    return [layout.back(cast(y, x.dtype)), *running, batch_mean, batch_variance, None]


@converter("LRN")
def local_response_norm(
    x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    check_rank(x, 4)
    return lrn(x, depth_radius, bias, alpha, beta)
