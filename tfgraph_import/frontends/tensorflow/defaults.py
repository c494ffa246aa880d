"""Which tensors a user most likely wants as outputs."""

from collections.abc import Mapping
from typing import Any

from tfgraph_import.errors import UsageError
from tfgraph_import.frontends.tensorflow.nodes import Ref, parse_ref


def likely_outputs(nodes: Mapping[str, Any]) -> list[Ref]:
    used = {parse_ref(text.lstrip("^"))[0] for node in nodes.values() for text in node.input}
    ends = [(name, 0) for name, node in nodes.items() if name not in used and node.input and node.op != "NoOp"]
    if not ends:
        raise UsageError("no node looks like an output; name them with outputs= or --outputs")
    return ends
