"""Decode a TensorFlow Lite flatbuffer into plain records, with every index checked."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tfgraph_import.errors import FormatError
from tfgraph_import.formats.tflite_schema import enum_names, fields, table

Ints = tuple[int, ...]

_ENUM_OPTIONS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "mode": "MirrorPadMode",
    "kernel_type": "LSTMKernelType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    **dict.fromkeys(("output_type", "out_type", "idx_out_type", "quantized_bias_type"), "TensorType"),
}
_REUSE = 4
"""Tables may share vectors, so a small file could ask for endless decoding: allow this many items for each byte."""


class Level(NamedTuple):
    """One level of a sparse tensor: `size` entries if it is dense, or else compressed rows."""

    size: int
    segments: Ints | None
    indices: Ints


class Sparsity(NamedTuple):
    order: Ints
    block_map: Ints
    levels: tuple[Level, ...]


class Tensor(NamedTuple):
    name: str
    """Unique in its subgraph: a nameless or repeated one ends in `#` and its index."""
    type: str
    """The schema's name in lower case, such as "float32", "int4" or "resource"."""
    shape: Ints
    signature: tuple[int | None, ...]
    """The shape, with None for each dynamic dim."""
    data: memoryview | None
    scales: tuple[float, ...]
    zero_points: Ints
    quantized_axis: int
    custom_quantization: bool
    """It has a scheme other than one scale for the tensor or for each channel."""
    is_variable: bool
    sparsity: Sparsity | None


class Operator(NamedTuple):
    op: str
    """The builtin's name, or a custom op's own."""
    custom: bool
    inputs: tuple[int | None, ...]
    """Indices of tensors, with None for an omitted one."""
    outputs: Ints
    intermediates: Ints
    options: Mapping[str, Any]
    """Builtin options as the schema spells them, with enums by name."""
    custom_options: bytes


class Subgraph(NamedTuple):
    name: str
    tensors: tuple[Tensor, ...]
    inputs: Ints
    outputs: Ints
    operators: tuple[Operator, ...]


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class LiteModel(NamedTuple):
    subgraphs: tuple[Subgraph, ...]
    """The first is the main one."""
    signatures: dict[str, Signature]
    description: str


def read_tflite(data: bytes) -> LiteModel:
    """Weights are views of `data`; `tflite_tensors.tensor_array` decodes them."""
    if data[4:8] != b"TFL3":
        raise FormatError("this is not a TensorFlow Lite model")
    try:
        return _Reader(data).model()
    except (struct.error, TypeError, ValueError, OverflowError):
        # That is how the flatbuffers runtime reports an offset outside the file.
        raise _damaged("it points outside itself") from None


def _damaged(reason: str) -> FormatError:
    return FormatError(f"the TensorFlow Lite file is truncated or damaged: {reason}")


def _checked(indices: Iterable[int], count: int, what: str) -> Ints:
    result = tuple(indices)
    for index in result:
        if not 0 <= index < count:
            raise _damaged(f"it refers to {what} {index}, and has {count}")
    return result


def _enum(name: str, number: int) -> str:
    return enum_names(name).get(number) or f"{name.upper()}_{number}"


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.allowance = memoryview(data).toreadonly(), _REUSE * len(data)
        self.root = root = table("Model").GetRootAs(data)
        if root.Version() != 3:
            raise FormatError(f"the TensorFlow Lite file has schema version {root.Version()}; only 3 can be read")
        self.buffers = [self.buffer(buffer) for buffer in self.tables(root, "Buffers")]
        self.codes = [self.code(code) for code in self.tables(root, "OperatorCodes")]

    def spend(self, items: int) -> None:
        self.allowance -= items
        if self.allowance < 0:
            raise _damaged("its tables hold more than the file can")

    def tables(self, owner: Any, field: str) -> Iterable[Any]:
        count = getattr(owner, f"{field}Length")()
        self.spend(16 * count)
        return map(getattr(owner, field), range(count))

    def numbers(self, owner: Any, field: str) -> tuple[Any, ...]:
        array = getattr(owner, f"{field}AsNumpy")()
        if isinstance(array, int):  # The binding gives 0 for an absent vector.
            return ()
        self.spend(array.size)
        return tuple(array.tolist())

    def text(self, raw: bytes | None) -> str:
        self.spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def span(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self.data):
            raise _damaged(f"it has data up to byte {offset + size:,}, but ends at {len(self.data):,}")
        return self.data[offset : offset + size]

    def buffer(self, buffer: Any) -> memoryview | None:
        array = buffer.DataAsNumpy()
        if not isinstance(array, int) and array.size:
            return memoryview(array)
        return self.span(buffer.Offset(), buffer.Size()) or None if buffer.Offset() > 1 else None

    def code(self, code: Any) -> tuple[str, bool]:
        # The binding's own accessor takes the old field whenever the new one is below 127, though the old may be unset.
        place = code._tab.Offset(10)
        newer = struct.unpack_from("<i", self.data, code._tab.Pos + place)[0] if place else 0
        name = _enum("BuiltinOperator", max(newer, code.DeprecatedBuiltinCode()))
        return (self.text(code.CustomCode()), True) if name == "CUSTOM" else (name, False)

    def model(self) -> LiteModel:
        subgraphs = tuple(map(self.subgraph, self.tables(self.root, "Subgraphs")))
        if not subgraphs:
            raise _damaged("it has no subgraph")
        signatures = {
            self.text(entry.SignatureKey()): self.signature(entry, subgraphs)
            for entry in self.tables(self.root, "SignatureDefs")
        }
        return LiteModel(subgraphs, signatures, self.text(self.root.Description()))

    def signature(self, entry: Any, subgraphs: Sequence[Subgraph]) -> Signature:
        (index,) = _checked([entry.SubgraphIndex()], len(subgraphs), "subgraph")
        inputs, outputs = (
            {self.text(end.Name()): end.TensorIndex() for end in self.tables(entry, side)}
            for side in ("Inputs", "Outputs")
        )
        _checked([*inputs.values(), *outputs.values()], len(subgraphs[index].tensors), "tensor")
        return Signature(index, inputs, outputs)

    def subgraph(self, graph: Any) -> Subgraph:
        tensors = list(map(self.tensor, self.tables(graph, "Tensors")))
        inputs, outputs = (_checked(self.numbers(graph, end), len(tensors), "tensor") for end in ("Inputs", "Outputs"))
        operators = tuple(self.operator(operator, len(tensors)) for operator in self.tables(graph, "Operators"))
        return Subgraph(self.text(graph.Name()), _named(tensors, (*inputs, *outputs)), inputs, outputs, operators)

    def tensor(self, tensor: Any) -> Tensor:
        shape, signature = self.numbers(tensor, "Shape"), self.numbers(tensor, "ShapeSignature")
        buffer, quantization, sparsity = tensor.Buffer(), tensor.Quantization(), tensor.Sparsity()
        _checked([buffer], len(self.buffers) or 1, "buffer")
        scales = self.numbers(quantization, "Scale") if quantization else ()
        return Tensor(
            self.text(tensor.Name()),
            _enum("TensorType", tensor.Type()).lower(),
            shape,
            tuple(None if size < 0 else size for size in (signature if len(signature) == len(shape) else shape)),
            self.buffers[buffer] if buffer else None,
            scales,
            self.numbers(quantization, "ZeroPoint") if scales else (),
            quantization.QuantizedDimension() if len(scales) > 1 else 0,
            bool(quantization and quantization.DetailsType()),
            tensor.IsVariable(),
            sparsity and self.sparsity(sparsity),
        )

    def sparsity(self, sparsity: Any) -> Sparsity:
        levels = [
            Level(level.DenseSize(), None, ())
            if _enum("DimensionType", level.Format()) == "DENSE"
            else Level(0, self.index_vector(level, "ArraySegments"), self.index_vector(level, "ArrayIndices"))
            for level in self.tables(sparsity, "DimMetadata")
        ]
        return Sparsity(self.numbers(sparsity, "TraversalOrder"), self.numbers(sparsity, "BlockMap"), tuple(levels))

    def index_vector(self, level: Any, field: str) -> Ints:
        _, vector = self.union(level, field, "SparseIndexVector")
        return self.numbers(vector, "Values") if vector else ()

    def union(self, owner: Any, field: str, union: str) -> tuple[str, Any]:
        kind = enum_names(union).get(getattr(owner, f"{field}Type")(), "NONE")
        if kind == "NONE" or (found := getattr(owner, field)()) is None:
            return kind, None
        member = table(kind)()
        member.Init(found.Bytes, found.Pos)
        return kind, member

    def operator(self, operator: Any, count: int) -> Operator:
        (code,) = _checked([operator.OpcodeIndex()], len(self.codes), "operator code")
        op, custom = self.codes[code]
        inputs = self.numbers(operator, "Inputs")
        _checked((index for index in inputs if index != -1), count, "tensor")
        return Operator(
            op,
            custom,
            tuple(None if index == -1 else index for index in inputs),
            _checked(self.numbers(operator, "Outputs"), count, "tensor"),
            _checked(self.numbers(operator, "Intermediates"), count, "tensor"),
            self.options(operator, "BuiltinOptions") or self.options(operator, "BuiltinOptions2"),
            self.custom_options(operator) if custom else b"",
        )

    def custom_options(self, operator: Any) -> bytes:
        if operator.LargeCustomOptionsOffset() > 1:
            self.spend(operator.LargeCustomOptionsSize())
            return bytes(self.span(operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()))
        return bytes(self.numbers(operator, "CustomOptions"))

    def options(self, operator: Any, union: str) -> dict[str, Any]:
        if not getattr(operator, f"{union}Type")():
            return {}
        kind, member = self.union(operator, union, union)
        return {name: self.option(member, name, accessor) for name, accessor in fields(kind).items()} if member else {}

    def option(self, member: Any, name: str, accessor: str) -> Any:
        if hasattr(member, f"{accessor}AsNumpy"):
            return self.numbers(member, accessor)
        value = getattr(member, accessor)()
        if name.endswith("subgraph_index"):
            _checked([value], self.root.SubgraphsLength(), "subgraph")
        if name in _ENUM_OPTIONS:
            return _enum(_ENUM_OPTIONS[name], value)
        return self.text(value) if value is None or isinstance(value, bytes) else value


def _named(tensors: list[Tensor], ends: Ints) -> tuple[Tensor, ...]:
    """Where a name is shared, an input or output keeps it."""
    owners: dict[str, int] = {}
    for index in (*ends, *range(len(tensors))):
        owners.setdefault(tensors[index].name, index)
    for index, tensor in enumerate(tensors):
        if not tensor.name or owners[tensor.name] != index:
            name = f"{tensor.name}#{index}"
            while name in owners:
                name += f"#{index}"
            owners[name], tensors[index] = index, tensor._replace(name=name)
    return tuple(tensors)
