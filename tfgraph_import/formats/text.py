"""A GraphDef, MetaGraphDef or SavedModel in protobuf's text format."""

import codecs
import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tfgraph_import.errors import FormatError, LimitError
from tfgraph_import.formats.payloads import Payloads
from tfgraph_import.formats.text_transcoder import (
    IrregularTextError,
    Transcoder,
    UnknownFieldError,
    with_signs_attached,
)
from tfgraph_import.formats.tf_schema import GraphDef, MetaGraphDef, SavedModel

_ROOTS = {field.name: root for root in (GraphDef, MetaGraphDef, SavedModel) for field in root.DESCRIPTOR.fields}
_ROOT_FIELD = re.compile(rb"(?:%s)\b" % "|".join(_ROOTS).encode())


def parse_text(text: bytes, payloads: Payloads) -> Any:
    text = text.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in text:  # With CR line ends, a comment would run on to the end of the file.
        text = text.replace(b"\r", b"\n")
    if not _ROOT_FIELD.search(text) and (first := re.search(rb"(?m)^[ \t]*([^#\s].{0,40})", text)):
        start = first[1].strip().decode(errors="replace")
        raise FormatError(f"it is text, but not a TensorFlow graph: it has no nodes, and starts with {start!r}")
    transcoder = Transcoder(text, payloads)
    root = GraphDef
    try:
        try:
            root = _root_of(transcoder)
            return root.FromString(transcoder.transcode(root))
        except IrregularTextError:
            if (attached := with_signs_attached(text)) != text:
                return parse_text(attached, payloads)
            _parse_plainly(text, root, transcoder.sound_until, allow_unknown_field=True)
        except DecodeError:
            _parse_plainly(text, root, allow_unknown_field=True)
        # Protobuf found no error, so the spelling is a rare one. It skips unknown fields everywhere or nowhere.
        return _parse_plainly(text, root, allow_unknown_field=False)
    except UnknownFieldError as error:
        raise FormatError(f"{_position(text, error.offset)}: {error}") from None
    except RecursionError:
        raise LimitError("its messages are nested deeper than protobuf allows") from None


def _root_of(transcoder: Transcoder) -> Any:
    return next((_ROOTS[name] for name in transcoder.top_level_names() if name in _ROOTS), GraphDef)


def _line_and_column(text: bytes, offset: int) -> tuple[int, int]:
    before = text[text.rfind(b"\n", 0, offset) + 1 : offset]
    return text.count(b"\n", 0, offset) + 1, len(before.decode(errors="replace")) + 1


def _position(text: bytes, offset: int) -> str:
    return "line {}, column {}".format(*_line_and_column(text, offset))


def _parse_plainly(text: bytes, root: Any, start: int = 0, *, allow_unknown_field: bool) -> Any:
    """Protobuf's own reading of the text from `start`, with errors at their place in the whole."""
    line, column = _line_and_column(text, start)
    try:
        rest = "\n" * (line - 1) + " " * (column - 1) + text[start:].decode()
        return text_format.Parse(rest, root(), allow_unknown_field=allow_unknown_field)
    except UnicodeDecodeError as error:
        raise FormatError(f"{_position(text, start + error.start)}: the text is not UTF-8; save it as UTF-8") from None
    except (text_format.ParseError, ValueError) as error:
        if isinstance(error, text_format.ParseError) and error.GetLine():
            raise FormatError(_describe(error, rest.split("\n"))) from None
        raise FormatError(f"syntax error after {_position(text, start)}: {_shortened(str(error))}") from None


def _describe(error: Any, lines: list[str]) -> str:
    line, column = error.GetLine(), error.GetColumn()
    # Protobuf quotes the whole line, which may be megabytes of weights.
    reason = _shortened(str(error).partition(" : ")[2].removeprefix(f"'{lines[line - 1]}': ").removeprefix("'': "))
    unclosed = sum(each.count("{") - each.count("}") for each in lines)
    if unclosed and not any(later.strip() for later in lines[line:]):
        reason += " (This is the last line: the file may be truncated, or a bracket may be missing or extra.)"
    return f"syntax error at line {line}, column {column}: {reason}"


def _shortened(reason: str) -> str:
    return re.sub(r"[\0-\x1f\x7f-\x9f]", "?", reason if len(reason) <= 200 else reason[:200] + "...")
