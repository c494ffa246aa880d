"""A GraphDef, MetaGraphDef or SavedModel in protobuf's text format."""

import codecs
import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tfgraph_import.errors import FormatError, LimitError
from tfgraph_import.formats.payloads import Payloads
from tfgraph_import.formats.text_transcoder import IrregularTextError, Transcoder, UnknownFieldError
from tfgraph_import.formats.tf_schema import GraphDef, MetaGraphDef, SavedModel

_ROOTS = {field.name: root for root in (GraphDef, MetaGraphDef, SavedModel) for field in root.DESCRIPTOR.fields}


def parse_text(text: bytes, payloads: Payloads) -> Any:
    text = text.removeprefix(codecs.BOM_UTF8)
    transcoder = Transcoder(text, payloads)
    root = GraphDef
    try:
        try:
            root = _root_of(transcoder)
            return root.FromString(transcoder.transcode(root))
        except (IrregularTextError, DecodeError):
            # Protobuf finds the error. If there is none, the spelling is a rare one, and it reads that too;
            # but it can only skip unknown fields everywhere or nowhere.
            _parse_plainly(text, root, allow_unknown_field=True)
            return _parse_plainly(text, root, allow_unknown_field=False)
    except UnknownFieldError as error:
        raise FormatError(f"{_position(text, error.offset)}: {error}") from None
    except RecursionError:
        raise LimitError("its messages are nested deeper than protobuf allows") from None


def _root_of(transcoder: Transcoder) -> Any:
    unknown = []
    for name in transcoder.top_level_names():
        if name in _ROOTS:
            return _ROOTS[name]
        unknown.append(name)
    if unknown:
        raise FormatError(
            f"it is text, but not a TensorFlow graph: it starts with {unknown[0][:40]!r} and has no nodes"
        )
    return GraphDef


def _position(text: bytes, offset: int) -> str:
    line = text.count(b"\n", 0, offset) + 1
    column = len(text[text.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="replace")) + 1
    return f"line {line}, column {column}"


def _parse_plainly(text: bytes, root: Any, *, allow_unknown_field: bool) -> Any:
    try:
        lines = text.decode().split("\n")
        return text_format.ParseLines(lines, root(), allow_unknown_field=allow_unknown_field)
    except UnicodeDecodeError as error:
        raise FormatError(f"{_position(text, error.start)}: the text is not UTF-8; save it as UTF-8") from None
    except text_format.ParseError as error:
        raise FormatError(_describe(error, lines)) from None
    except ValueError as error:  # a number that does not fit its field
        raise FormatError(str(error)[:200]) from None


def _describe(error: Any, lines: list[str]) -> str:
    line, column = error.GetLine(), error.GetColumn()
    if line is None:
        return f"syntax error: {str(error)[:200]}"
    # Protobuf quotes the whole line, which may be megabytes of weights.
    reason = str(error).partition(" : ")[2].removeprefix(f"'{lines[line - 1]}': ").removeprefix("'': ")
    reason = re.sub(r"[\0-\x1f]", "?", reason if len(reason) <= 200 else reason[:200] + "...")
    if not any(later.strip() for later in lines[line:]) and re.match(r'Expected "[}>]"|String missing', reason):
        reason += " The file may be truncated, or a bracket or quote is not closed."
    return f"syntax error at line {line}, column {column}: {reason}"
