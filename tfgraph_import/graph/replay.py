"""Rebuilding a graph through a new Builder, which is how passes, inlining and loading all work."""

from collections.abc import Callable, Sequence

from tfgraph_import.graph.builder import Builder, current
from tfgraph_import.graph.graph import Graph, Node, Value
from tfgraph_import.graph.program import Program, assemble

Lookup = Callable[[Value], Value]
Rule = Callable[[Node, Lookup], list[Value] | None]
"""Given an old node and the map from old values to new ones: its new outputs, or None to copy it."""
Pass = Callable[[Graph], Rule | None]
"""Studies each graph or subgraph before it is replayed. None means that it has nothing to change there."""


def replay(
    graph: Graph, arguments: Sequence[Value], rewrite: Pass | None = None, mapping: dict[Value, Value] | None = None
) -> list[Value]:
    """Add the graph's nodes to the current Builder. `mapping` is filled with the new value for each old one."""
    builder = current()
    new = {} if mapping is None else mapping
    new.update(zip(graph.inputs, arguments, strict=True))
    rule = rewrite(graph) if rewrite else None

    def lookup(value: Value) -> Value:
        return value if value.scope is None else new[value]

    def nested(subgraph: Graph, values: Sequence[Value]) -> list[Value]:
        return replay(subgraph, values, rewrite)

    outer_name = builder.name
    for node in graph.nodes:
        builder.name = node.name
        results = rule(node, lookup) if rule else None
        if results is None:
            inputs = [lookup(x) for x in node.inputs]
            results = node.layer.rebuild(inputs, nested)
            if results is None:
                results = builder.add(node.layer, inputs)
        new.update(zip(node.outputs, results, strict=True))
    builder.name = outer_name
    return [lookup(x) for x in graph.outputs]


def rebuilt(program: Program, rewrite: Pass | None = None) -> Program:
    """A rewrite may change what inner values mean, so only a plain copy keeps the names of source tensors."""
    mapping: dict[Value, Value] = {}
    rule = rewrite(program.graph) if rewrite else None
    if rewrite and rule is None and not any(node.layer.subgraphs for node in program.graph.nodes):
        return program

    def studied(graph: Graph) -> Rule | None:
        return rewrite(graph) if rewrite and graph is not program.graph else rule

    with Builder() as builder:
        inputs = {name: builder.parameter(value.type) for name, value in program.inputs.items()}
        outputs = replay(program.graph, list(inputs.values()), studied, mapping)
    sources = {} if rewrite else {name: mapping.get(value, value) for name, value in program.sources.items()}
    return assemble(
        builder.nodes, inputs, dict(zip(program.outputs, outputs)), program.defaults, program.state, sources
    )
