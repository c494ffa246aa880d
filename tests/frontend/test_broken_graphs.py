"""A graph that breaks a rule is refused with the node, its op and a remedy, and a big one is not a problem."""

import time

import numpy as np
import pytest

from tfgraph_import import Error, LimitError, import_graph
from tfgraph_import.formats.tf_schema import GraphDef


def node(name, op, *inputs, attrs="", field="node"):
    return f'{field} {{ name: "{name}" op: "{op}" {" ".join(f"input: {text!r}" for text in inputs)} {attrs} }}\n'


def attr(key, value):
    return f'attr {{ key: "{key}" value {{ {value} }} }} '


X = node("x", "Placeholder", attrs=attr("dtype", "type: DT_FLOAT") + attr("shape", "shape { dim { size: 2 } }"))


def library(**bodies):
    """Each function takes `a`, and returns the output of its node `r`."""
    signature = 'input_arg { name: "a" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    functions = (
        f'function {{ signature {{ name: "{name}" {signature} }} {body} ret {{ key: "y" value: "r:y:0" }} }}'
        for name, body in bodies.items()
    )
    return f"library {{ {' '.join(functions)} }}"


def inner(*arguments, **options):
    return node(*arguments, field="node_def", **options)


def imported(text):
    return import_graph(text.encode(), outputs=["y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (node("a", "Add", "x", "y") + node("y", "Neg", "a"), r"'a' \(Add\) and 'y' form a cycle.*cut it"),
        (node("y", "Neg", "y"), r"'y' \(Neg\) and 'y' form a cycle"),
        (node("y", "Neg", "x", "^a") + node("a", "NoOp", "^y"), "form a cycle"),
        (node("y", "Neg", "x") * 2, "more than one node is named 'y'; remove or rename"),
        (node("y", "Neg", "ghost"), r"'y' \(Neg\) takes input from 'ghost'.*export the whole graph"),
        (node("y", "Neg", "x", "^ghost"), r"'y' \(Neg\) takes input from 'ghost'"),
        (node("a", "Neg", "x") + node("y", "Neg", "a:1"), r"'a' \(Neg\) has no output 1; name one of its ports"),
        (node("y", "Neg", "x:1"), r"'x' \(Placeholder\) has no output 1"),
        (node("y", "Neg", "x", "x"), r"'y' \(Neg\): it has 2 inputs, and takes 1"),
        (node("y", "LeakyRelu", "x", attrs=attr("alpha", 's: "a"')), r"'y' \(LeakyRelu\).*'alpha' must be float"),
        (node("y", "Neg", "x", attrs=attr("twice", "b: true")), r"'y' \(Neg\).*'twice' is not known"),
        (node("y", "Neg", "x", attrs=attr("T", "type: DT_INT32")), r"'y' \(Neg\).*'T' is int32.*float32"),
        (node("y", "", "x"), "no op at all.*'y'"),
        (node("y", "Cast", "x"), r"'y' \(Cast\).*'DstT' is missing"),
        (node("y", "Merge", "x", "x"), r"'y' \(Merge\).*not the two sides of one predicate"),
        (node("y", "Exit", "x"), r"'y' \(Exit\)"),
        (node("y", "Switch", "x"), r"'y' \(Switch\): it has 1 inputs"),
        (node("y", "TensorListLength", "x"), r"'y' \(TensorListLength\): expected a list"),
        (node("y", "TensorArraySizeV3", "x", "x"), "not a TensorArray"),
        (node("y", "AssignAdd", "x", "x"), r"'y' \(AssignAdd\).*not a variable"),
        (node("y", "PartitionedCall", "x", attrs=attr("f", 'func { name: "f" }')), "'f' is not in the graph's library"),
        (node("y", "f", "x") + library(f=inner("r", "f", "a")), r"'y/r' \(f\).*calls itself; rewrite"),
        (node("y", "f", "x") + library(f=inner("r", "g", "a"), g=inner("r", "f", "a")), "calls itself"),
        (node("y", "f", "x", "x") + library(f=inner("r", "Neg", "a")), "takes 1 arguments, not 2"),
        (node("y", "f", "x") + library(f=inner("r", "Neg", "b")), "takes input from 'b'"),
        (node("y", "f", "x") + library(f=inner("q", "Neg", "a")), "returns 'r', which it lacks"),
    ],
)
def test_a_broken_graph_is_refused(text, message):
    with pytest.raises(Error, match=message):
        imported(X + text)


def test_calls_that_double_at_each_level_are_refused_at_once():
    bodies = {f"f{i}": inner("q", f"f{i + 1}", "a") + inner("r", f"f{i + 1}", "q:y:0") for i in range(40)}
    started = time.process_time()
    with pytest.raises(LimitError, match="expands past the limit"):
        imported(X + node("y", "f0", "x") + library(**bodies, f40=inner("r", "Neg", "a")))
    assert time.process_time() - started < 5


def test_calls_that_nest_too_deeply_are_refused():
    bodies = {f"f{i}": inner("r", f"f{i + 1}", "a") for i in range(2000)}
    with pytest.raises(LimitError, match="nest deeper"):
        imported(X + node("y", "f0", "x") + library(**bodies, f2000=inner("r", "Neg", "a")))


def test_a_long_chain_of_branches_needs_no_recursion():
    graph = GraphDef()
    graph.node.add(name="p", op="Placeholder").attr["dtype"].type = 10
    graph.node.add(name="m0", op="Placeholder").attr["dtype"].type = 1
    for i in range(1501):
        graph.node.add(name=f"s{i}", op="Switch", input=[f"m{i}", "p"])
        graph.node.add(name=f"n{i}", op="Neg", input=[f"s{i}:1"])
        graph.node.add(name=f"m{i + 1}", op="Merge", input=[f"s{i}", f"n{i}"])
    network = import_graph(graph, outputs=["m1501"], input_shapes={"m0": []})
    assert [network.run({"p": flag, "m0": np.float32(2)}, "reference")["m1501"] for flag in (True, False)] == [-2, 2]
