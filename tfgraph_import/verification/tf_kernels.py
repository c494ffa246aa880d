"""Keeps TensorFlow on its own kernels.

On some processors it swaps in oneDNN's, which give other answers for empty tensors, infinities and NaNs. Its switch is
read once, at import, but the swap does not reach into a function that is called by name and not inlined.
"""

from typing import Any

from tfgraph_import.verification.tf_inlining import op_definition, output_labels


def shield_from_onednn(graph: Any) -> None:
    """Moves each op that oneDNN has a kernel for into a function of its own."""
    for place, node in enumerate(graph.node):
        if op_definition(f"_Mkl{node.op}") or op_definition(f"_MklNative{node.op}"):
            function = graph.library.function.add()
            _wrap(node, function)
            node.op = function.signature.name = f"Plain{node.op}{place}"
            node.ClearField("attr")


def _wrap(node: Any, function: Any) -> None:
    definition, signature = op_definition(node.op), function.signature
    defaults = {attr.name: attr.default_value for attr in definition.attr if attr.HasField("default_value")}
    attrs = defaults | dict(node.attr)

    def types(arguments: Any) -> list[int]:
        counts = [attrs[x.number_attr].i if x.number_attr else 1 for x in arguments]
        return [x.type or attrs[x.type_attr].type for x, count in zip(arguments, counts) for _ in range(count)]

    for place, dtype in enumerate(types(definition.input_arg)):
        signature.input_arg.add(name=f"x{place}", type=dtype)
    for place, (dtype, label) in enumerate(zip(types(definition.output_arg), output_labels(definition, attrs))):
        function.ret[signature.output_arg.add(name=f"y{place}", type=dtype).name] = f"{node.name}:{label}"
    function.node_def.add(name=node.name, op=node.op, input=[x.name for x in signature.input_arg], attr=attrs)
    function.attr["_noinline"].b = True
