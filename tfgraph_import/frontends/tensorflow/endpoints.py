"""Which tensors are the inputs and outputs, and what they are called."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfgraph_import.errors import UsageError, near_matches
from tfgraph_import.formats.model_file import TensorFlowModel
from tfgraph_import.frontends.request import Request
from tfgraph_import.frontends.tensorflow.defaults import likely_outputs
from tfgraph_import.frontends.tensorflow.nodes import Ref, parse_ref, spell
from tfgraph_import.graph.types import DType, PartialShape


class Endpoints(NamedTuple):
    """A request with its names resolved. Placeholders that it does not mention become inputs too."""

    inputs: dict[str, Ref]
    outputs: dict[str, Ref]
    shapes: dict[Ref, PartialShape]
    dtypes: dict[Ref, DType]
    constants: dict[Ref, Any]
    listed: bool
    """The inputs were chosen, so a PlaceholderWithDefault that is not among them keeps its default."""


def resolve_endpoints(model: TensorFlowModel, nodes: Mapping[str, Any], request: Request) -> Endpoints:
    def find(name: str) -> Ref:
        ref = (name, 0) if name in nodes else parse_ref(name)
        if ref[0] not in nodes:
            raise UsageError(f"the graph has no node {ref[0]!r}{near_matches(ref[0], nodes)}")
        return ref

    if request.signature is not None:
        raise UsageError("only a SavedModel has signatures")
    constants = {find(name): value for name, value in request.constants.items()}
    inputs = {name: ref for name in request.inputs or () if (ref := find(name)) not in constants}
    if len(set(inputs.values())) < len(inputs):
        raise UsageError(f"the inputs {list(inputs)} name one tensor twice")
    if request.outputs:
        outputs = {name: find(name) for name in request.outputs}
    else:
        outputs = {spell(ref): ref for ref in likely_outputs(nodes)}
    shapes = {find(name): shape for name, shape in request.shapes.items()}
    dtypes = {find(name): dtype for name, dtype in request.dtypes.items()}
    return Endpoints(inputs, outputs, shapes, dtypes, constants, request.inputs is not None)
