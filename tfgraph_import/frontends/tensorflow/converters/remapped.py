"""The fused ops that TensorFlow's graph optimiser leaves in a graph that was saved after it ran."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.frontends.tensorflow.converters.convolution import bias_add, plain_conv
from tfgraph_import.frontends.tensorflow.converters.linear import mat_mul
from tfgraph_import.frontends.tensorflow.converters.normalization import fused_batch_norm
from tfgraph_import.frontends.tensorflow.data_format import Layout
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import Ints
from tfgraph_import.layers.unary import leaky_relu, unary
from tfgraph_import.recipes.activations import gelu, relu6

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    **{op: partial(unary, op.lower()) for op in ("Relu", "Elu", "Tanh", "Sigmoid")},
    "Relu6": relu6,
    "GeluExact": gelu,
    "GeluApproximate": partial(gelu, approximate=True),
}


def _finished(
    x: Value, arguments: Sequence[Value], ops: Sequence[str], epsilon: float, alpha: float, data_format: str = "NHWC"
) -> Value:
    """A bias or a batch norm, and then perhaps an activation."""
    activations = _ACTIVATIONS | {"LeakyRelu": partial(leaky_relu, alpha=alpha)}
    if not ops or ops[0] not in ("BiasAdd", "FusedBatchNorm") or not activations.keys() >= set(ops[1:]):
        raise UnsupportedError(f"the fusion of {list(ops)} is not supported; import the graph from before optimising")
    if len(arguments) != (1 if ops[0] == "BiasAdd" else 4):
        raise ModelError(f"{ops[0]} cannot take {len(arguments)} arguments")
    if ops[0] == "BiasAdd":
        x = bias_add(x, *arguments, data_format=data_format)
    else:
        x = fused_batch_norm(x, *arguments, epsilon=epsilon, data_format=data_format, is_training=False)[0] or x
    for op in ops[1:]:
        x = activations[op](x)
    return x


@converter("_FusedMatMul", ignore=["num_args"])
def fused_mat_mul(
    a: Value,
    b: Value,
    *arguments: Value,
    transpose_a: bool = False,
    transpose_b: bool = False,
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    product = mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finished(product, arguments, fused_ops, epsilon, leakyrelu_alpha)


@converter("_FusedConv2D", ignore=["num_args", "num_host_args", "TArgs"])
def fused_conv_2d(
    x: Value,
    weights: Value,
    *arguments: Value,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    filter_format: str = "HWIO",
    dilations: Ints = (1, 1, 1, 1),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    if filter_format != "HWIO":
        raise UnsupportedError(f"the filter format {filter_format} is not supported")
    layout = Layout(data_format)
    x = plain_conv(layout, x, weights, layout.sliding(strides, padding, explicit_paddings, dilations))
    return _finished(x, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)
