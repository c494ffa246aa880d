"""A GraphDef, MetaGraphDef or SavedModel in protobuf's binary format."""

import re
from itertools import islice
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from tfgraph_import.errors import FormatError, LimitError
from tfgraph_import.formats.payloads import LIFT_BYTES, Payloads
from tfgraph_import.formats.tf_schema import GraphDef, MetaGraphDef, SavedModel
from tfgraph_import.formats.wire import TruncatedError, WireError, delimited_fields, delimited_tag, varint
from tfgraph_import.memory import ALIGNMENT, Arena

_NODE, _OP, _ONNX_GRAPH = 1, 2, 7
_WRAPPED = 2  # both SavedModel.meta_graphs and MetaGraphDef.graph_def
_ROOTS = (GraphDef, MetaGraphDef, SavedModel)  # each wraps the one before
_TO_CONTENT = (_NODE, 5, 2, 8, 4)  # node, attr, value, tensor, tensor_content
_OP_NAME = re.compile(rb"[A-Za-z_]")

_LIFT_FILE_BYTES = 1 << 20
_BYTES_PER_STEP = 2048  # stepping over a field in Python costs as much as protobuf's copies of this many bytes


def parse_binary(stream: BinaryIO, size: int, payloads: Payloads) -> Any:
    try:
        wrappers = _count_wrappers(stream, size)
        if size < _LIFT_FILE_BYTES:
            data = _read(stream, 0, size)
        else:
            room = Arena(size + size // LIFT_BYTES * ALIGNMENT)
            data = _lift(stream, 0, size, (_WRAPPED,) * wrappers + _TO_CONTENT, payloads, room)
        message = _ROOTS[wrappers].FromString(data)
    except (WireError, DecodeError) as error:
        if "depth" in str(error).lower():
            raise LimitError("its messages are nested deeper than protobuf allows") from None
        raise FormatError(_diagnose(stream, size)) from None
    if not wrappers and not message.node and _is_onnx(stream, size):
        raise FormatError(_diagnose(stream, size))
    return message


def _read(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)


def _find(stream: BinaryIO, span: tuple[int, int], number: int) -> tuple[int, int]:
    """The body of the first field with this number; empty if there is none, or the bytes are no message."""
    try:
        return next(((body, end) for found, _, body, end in delimited_fields(stream, *span) if found == number), (0, 0))
    except WireError:
        return 0, 0


def _count_wrappers(stream: BinaryIO, size: int) -> int:
    """How many messages lie around the graph. Field numbers alone cannot tell, so look for a node with an op."""
    span = 0, size
    for wrappers in range(len(_ROOTS)):
        start, end = _find(stream, _find(stream, span, _NODE), _OP)
        if _OP_NAME.match(_read(stream, start, min(start + 1, end))):
            return wrappers
        span = _find(stream, span, _WRAPPED)
    return 0


def _lift(stream: BinaryIO, start: int, end: int, path: tuple[int, ...], payloads: Payloads, room: Arena) -> bytes:
    """The message in a span, with each large field at the end of `path` read straight into an aligned array."""
    if not path:
        content = room.take(end - start)
        stream.seek(start)
        if stream.readinto(content) != len(content):  # type: ignore[attr-defined]
            raise TruncatedError
        return payloads.lift(content)
    pieces = []
    for number, tag, body, stop in islice(delimited_fields(stream, start, end), (end - start) // _BYTES_PER_STEP):
        if number == path[0] and stop - body >= LIFT_BYTES:
            pieces.append(_read(stream, start, tag))
            inner = _lift(stream, body, stop, path[1:], payloads, room)
            pieces += delimited_tag(number), varint(len(inner)), inner
            start = stop
    pieces.append(_read(stream, start, end))
    return b"".join(filter(None, pieces))  # joining a lone piece does not copy it


def _is_onnx(stream: BinaryIO, size: int) -> bool:
    starts_with_ir_version = _read(stream, 0, 1) == b"\x08"
    return starts_with_ir_version and _find(stream, (0, size), _ONNX_GRAPH) != (0, 0)


def _diagnose(stream: BinaryIO, size: int) -> str:
    if _is_onnx(stream, size):
        return "it is already an ONNX model; run it with ONNX Runtime, or pass the TensorFlow model that it came from"
    if _read(stream, 0, 1) not in (b"\x08", b"\x0a", b"\x12", b"\x22"):
        return "it is not a GraphDef, SavedModel, .meta, .tflite or .net file"
    try:
        for _ in delimited_fields(stream, 0, size):
            pass
    except TruncatedError:
        return f"it is truncated: it ends in the middle of a field, after {size} bytes; download or copy it again"
    except WireError:
        pass
    return "it is damaged, or not a TensorFlow model: its bytes are not a valid graph; download or copy it again"
