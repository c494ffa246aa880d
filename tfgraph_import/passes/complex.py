"""Rewrites complex tensors as pairs of real numbers along a last axis, as ONNX Runtime has no complex dtypes."""

from collections.abc import Callable, Sequence

from tfgraph_import.errors import BackendError
from tfgraph_import.graph.builder import apply_all, current
from tfgraph_import.graph.graph import Graph, Layer, Node, Value
from tfgraph_import.graph.replay import Lookup, Rule, replay
from tfgraph_import.layers.binary import binary, equal, select
from tfgraph_import.layers.complex import ComplexView, as_pairs, common_scale, hypot, part_dtype, split_pairs
from tfgraph_import.layers.lists import ListGet, ListReserve
from tfgraph_import.layers.matmul import MatMul, matmul
from tfgraph_import.layers.shape import full, stack, vector
from tfgraph_import.layers.unary import Cast, cast, unary

Parts = tuple[Value, Value]
_LINEAR = {"add", "sub", "neg", "sum", "mean", "set"}
"""A layer with one of these as its `op` treats the two parts alike, as does one that only moves data."""


def rewrite(graph: Graph) -> Rule:
    if any(map(_is_complex, (*graph.inputs, *graph.outputs))):
        raise BackendError("ONNX Runtime has no complex inputs or outputs; cut the network where its tensors are real")
    return _Rewriter(graph)


def _is_complex(x: Value) -> bool:
    return (x.type.elements or x).dtype.kind == "c"


def _paired(x: Value) -> Value:
    """Of the new values, only constants are still complex."""
    return as_pairs(x) if x.dtype.kind == "c" else x


def _replay_nested(graph: Graph, arguments: Sequence[Value]) -> list[Value]:
    return [_paired(x) for x in replay(graph, arguments, _Rewriter)]


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._parts: dict[Value, Parts] = {}
        """Remembered, so that a chain of layers does not join and split its parts at every step."""

    def __call__(self, node: Node, lookup: Lookup) -> list[Value] | None:
        layer, ends = node.layer, (*node.inputs, *node.outputs)
        if not layer.subgraphs and not any(map(_is_complex, ends)):
            return None
        inputs = [_paired(lookup(x)) for x in node.inputs]
        if (results := layer.rebuild(inputs, _replay_nested)) is not None:
            return results
        if isinstance(layer, ComplexView):
            return inputs
        if any(x.type.elements for x in ends):
            return _list_layer(layer, inputs)
        operands = [self._split(new) if _is_complex(old) else (new, new) for old, new in zip(node.inputs, inputs)]
        if isinstance(layer, Cast):
            return [self._cast(layer, operands[0], _is_complex(node.inputs[0]))]
        op = layer.kind if isinstance(layer, MatMul) else layer.attributes.get("op")
        if op == "equal":
            return [equal(operands[0][0], operands[1][0]) & equal(operands[0][1], operands[1][1])]
        if op in _LINEAR or (layer.moves_data and all(map(_is_complex, node.outputs))):
            return list(map(self._join, zip(*(apply_all(layer, *side) for side in zip(*operands)))))
        if op in _FUNCTIONS and (layer.elementwise or isinstance(layer, MatMul)):
            return [self._join(_FUNCTIONS[op](*operands))]
        raise BackendError(f"layer {node.name!r} ({layer.kind}): ONNX Runtime has no complex {op or layer.kind}")

    def _split(self, pairs: Value) -> Parts:
        if pairs not in self._parts:
            self._parts[pairs] = split_pairs(pairs)
        return self._parts[pairs]

    def _join(self, parts: Sequence[Value]) -> Value:
        pairs = stack(parts, -1)
        if parts[0].shape == parts[1].shape:
            self._parts[pairs] = parts[0], parts[1]
        return pairs

    def _cast(self, layer: Cast, parts: Parts, from_complex: bool) -> Value:
        real, imaginary = parts
        if layer.dtype.kind != "c":
            return cast(real, layer.dtype)
        dtype = part_dtype(layer.dtype)
        return self._join([cast(real, dtype), cast(imaginary, dtype) if from_complex else full(real.shape, 0, dtype)])


def _list_layer(layer: Layer, inputs: list[Value]) -> list[Value]:
    """Only two layers state the type of the elements; the others take it from their inputs."""
    if isinstance(layer, ListReserve | ListGet):
        shape_at = 1 if isinstance(layer, ListReserve) else 2
        inputs = [*inputs[:shape_at], *(vector([shape, 2]) for shape in inputs[shape_at:])]
        layer = layer.replace(dtype=part_dtype(layer.dtype))
    if isinstance(layer, ListReserve) and layer.hint is not None:
        layer = layer.replace(hint=(*layer.hint, 2))
    return current().add(layer, inputs)


def _product(z: Parts, w: Parts, times: Callable[[Value, Value], Value] = Value.__mul__) -> Parts:
    return times(z[0], w[0]) - times(z[1], w[1]), times(z[0], w[1]) + times(z[1], w[0])


def _quotient(z: Parts, w: Parts) -> Parts:
    scale = common_scale(*w)
    c, d = w[0] / scale, w[1] / scale
    norm = c * c + d * d
    real, imaginary = _product(z, (c / norm, -d / norm))
    by_zero = equal(norm, 0)
    return select(by_zero, z[0] / norm, real / scale), select(by_zero, z[1] / norm, imaginary / scale)


def _exp(z: Parts) -> Parts:
    size = unary("exp", z[0])
    return size * unary("cos", z[1]), select(equal(z[1], 0), 0, size * unary("sin", z[1]))


def _log(z: Parts) -> Parts:
    return unary("log", hypot(*z)), binary("atan2", z[1], z[0])


def _sqrt(z: Parts) -> Parts:
    real, imaginary = z
    larger = unary("sqrt", unary("abs", real) / 2 + hypot(*z) / 2)
    smaller = select(equal(larger, 0), 0, unary("abs", imaginary) / (larger * 2))
    # On the negative real axis, the sign of zero picks the root.
    sign = 1 - cast((imaginary < 0) | (1 / imaginary < 0), real.dtype) * 2
    return select(real < 0, smaller, larger), select(real < 0, larger, smaller) * sign


def _power(z: Parts, w: Parts) -> Parts:
    real, imaginary = _exp(_product(_log(z), w))
    base_zero, exponent_zero = (equal(a, 0) & equal(b, 0) for a, b in (z, w))
    exact = exponent_zero | (base_zero & (w[0] > 0))
    return select(exact, cast(exponent_zero, real.dtype), real), select(exact, 0, imaginary)


_FUNCTIONS: dict[str | None, Callable[..., Parts]] = {
    "mul": _product,
    "matmul": lambda z, w: _product(z, w, matmul),
    "div": _quotient,
    "pow": _power,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
}
