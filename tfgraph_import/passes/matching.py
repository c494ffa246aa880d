"""What passes ask of the graph that they are about to rewrite."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from tfgraph_import.graph.graph import Graph, Layer, Node, Value, needed_nodes
from tfgraph_import.graph.replay import Lookup, Rule
from tfgraph_import.graph.types import Array

_Layer = TypeVar("_Layer", bound=Layer)
Replacement = Callable[[Lookup], Value]
"""Makes the new value for an old one. What computed the old one is dropped, unless something else needs it."""


class Uses:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.outputs = set(graph.outputs)
        for node in graph.nodes:
            # Reading a size needs the tensor no less, but any replacement has the same sizes.
            for value in dict.fromkeys(node.inputs) if node.layer.kind != "sizes" else ():
                self.users[value].append(node)

    def only_user(self, value: Value) -> Node | None:
        users = self.users.get(value, ())
        return users[0] if len(users) == 1 and value not in self.outputs else None


def replacing(replacements: dict[Value, Replacement]) -> Rule | None:
    def rule(node: Node, lookup: Lookup) -> list[Value] | None:
        replacement = replacements.get(node.outputs[0]) if node.outputs else None
        return [replacement(lookup)] if replacement else None

    return rule if replacements else None


def layer_of(value: Value, cls: type[_Layer]) -> _Layer | None:
    return value.node.layer if value.node and isinstance(value.node.layer, cls) else None


def op_of(value: Value) -> str:
    """The kind of the layer that makes the value, or for arithmetic its op. A scatter's "add" is not an addition."""
    if not value.node:
        return ""
    layer: Any = value.node.layer
    return str(layer.op if layer.kind in ("unary", "binary", "reduce") else layer.kind)


def operands(value: Value, *names: str) -> tuple[Value, ...]:
    """The inputs of the node that makes the value, if `op_of` it is one of `names`; otherwise none."""
    return value.node.inputs if value.node and op_of(value) in names else ()


def with_constant(value: Value, op: str) -> tuple[Value, Array] | None:
    """For a commutative op with one constant operand: the other operand, and the constant."""
    if inputs := operands(value, op):
        for x, other in inputs, inputs[::-1]:
            if other.constant is not None:
                return x, other.constant
    return None


def flattened(value: Value, op: str, most: int = 8) -> list[Value]:
    """The leaves of a tree of one associative op."""
    leaves: list[Value] = []
    pending = [value]
    while pending:
        value = pending.pop()
        if len(leaves) + len(pending) < most and (inputs := operands(value, op)):
            pending += inputs
        else:
            leaves.append(value)
    return leaves


def part(nodes: Iterable[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """The nodes between these values, and those with effects, as a graph to replay."""
    given: Collection[Value] = set(inputs)
    rest = [node for node in nodes if not node.outputs or not all(x in given for x in node.outputs)]
    return Graph(inputs, needed_nodes(rest, outputs), outputs)
