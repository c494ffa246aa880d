"""The signatures of a SavedModel, which give keys to some of its tensors."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfgraph_import.errors import UsageError
from tfgraph_import.formats.model_file import TensorFlowModel
from tfgraph_import.formats.tensors import decode_shape, dtype_name, numpy_dtype
from tfgraph_import.frontends.request import Request
from tfgraph_import.frontends.tensorflow.nodes import Ref, parse_ref
from tfgraph_import.graph.types import DType, PartialShape

INIT_KEY = "__saved_model_init_op"
_TRAIN_KEY = "__saved_model_train_op"
_DEFAULT_KEY = "serving_default"


class Port(NamedTuple):
    """One input or output of a signature."""

    key: str
    ref: Ref
    info: Any
    """Its TensorInfo."""
    default: Any = None
    """A TensorProto, for an input that need not be fed."""

    @property
    def dtype(self) -> DType | None:
        return numpy_dtype(self.info.dtype) if self.info.dtype else None

    @property
    def shape(self) -> PartialShape | None:
        return decode_shape(self.info.tensor_shape) if self.info.HasField("tensor_shape") else None

    @property
    def holds_strings(self) -> bool:
        return dtype_name(self.info.dtype) == "string"


class Signature(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


def signature_names(model: TensorFlowModel) -> list[str]:
    return [] if model.meta is None else sorted(set(model.meta.signature_def) - {INIT_KEY, _TRAIN_KEY})


def read_signature(model: TensorFlowModel, name: str) -> Signature:
    definition = model.meta.signature_def[name]
    return Signature(_ports(definition.inputs, definition.defaults), _ports(definition.outputs, {}))


def chosen_signature(model: TensorFlowModel, request: Request) -> Signature | None:
    """None if the model has no signature, or if the request names tensors where there is no default one."""
    names = signature_names(model)
    if request.signature is not None:
        if request.signature not in names:
            choice = f"it has {', '.join(map(repr, names))}" if names else "it has no signatures at all"
            raise UsageError(f"the model has no signature {request.signature!r}; {choice}")
        return read_signature(model, request.signature)
    if _DEFAULT_KEY in names or len(names) == 1:
        return read_signature(model, _DEFAULT_KEY if _DEFAULT_KEY in names else names[0])
    keys = {key for name in names for key in model.meta.signature_def[name].outputs}
    if names and (not request.outputs or keys.intersection(request.outputs)):
        raise UsageError(
            f"the model has several signatures; set signature= or --signature to one of {', '.join(map(repr, names))}"
        )
    if not request.outputs and model.meta is not None and model.meta.object_graph_def.nodes:
        raise UsageError(
            "the SavedModel has no signature, so its graph holds no computation; save it again with "
            "tf.saved_model.save(model, path, signatures=...), or with model.export(path) in Keras"
        )
    return None


def _ports(infos: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Port]:
    return {
        name: Port(name, parse_ref(part.name), part, defaults.get(name))
        for key in sorted(infos)
        for name, part in _parts(key, infos[key])
    }


def _parts(key: str, info: Any) -> Iterator[tuple[str, Any]]:
    """A sparse or composite tensor is several plain ones."""
    if info.HasField("coo_sparse"):
        for part in "indices", "values", "dense_shape":
            yield f"{key}/{part}", type(info)(name=getattr(info.coo_sparse, f"{part}_tensor_name"))
    elif info.HasField("composite_tensor"):
        for place, component in enumerate(info.composite_tensor.components):
            yield from _parts(f"{key}/{place}", component)
    else:
        yield key, info
