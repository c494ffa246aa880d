"""Protobuf text to wire bytes, many times faster than `text_format.Parse`.

This walks the brackets, and takes three short cuts: a block seen before is looked up, a string is decoded in one
call, and a run of numbers is split in one call. Every other value goes to protobuf. It never
reports a syntax error itself: at anything unexpected it gives up, and protobuf reads the whole text.
"""

import codecs
import re
import warnings
from collections.abc import Callable, Iterator, MutableMapping, MutableSequence
from functools import partial
from typing import Any

import numpy as np
from google.protobuf import message_factory, text_format
from google.protobuf.descriptor import FieldDescriptor

from tfgraph_import.errors import LimitError
from tfgraph_import.formats.payloads import LIFT_BYTES, Payloads
from tfgraph_import.formats.wire import delimited_tag, varint
from tfgraph_import.limits import active_limits

_GAP = rb"\s*+(?:#[^\n]*+\s*+)*+"
_WORD = rb"[\w.+-]++"
_STRING = rb"""(?:"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+')"""
_NO_MORE_STRINGS = _GAP + rb"""(?!["'])"""
_SEPARATOR = _GAP + rb"[,;]?+"

# The start of a field, with its value if that is a plain string; or the end of a message, or of the text.
_FIELD = re.compile(
    rb'%s(?:(\w[\w+-]*+)%s(:?+)%s(?:"([ !#-\[\]-~]*+)"%s[,;]?+)?+|([}>]|\Z))' % (_GAP, _GAP, _GAP, _NO_MORE_STRINGS)
)
_SCALAR = re.compile(rb"%s|(?:%s%s)++" % (_WORD, _STRING, _GAP))
_NUMBER_LIST = re.compile(rb"\[\s*+(%s(?:\s*+,\s*+%s)*+)\s*+\]" % (_WORD, _WORD))
_PUNCTUATION = re.compile(rb"%s([],]?+)%s" % (_GAP, _GAP))
_AFTER_FIELD = re.compile(_SEPARATOR)
_NEXT_TOKEN = re.compile(_GAP)
_BRACKET = re.compile(rb"""(?:[^][{}<>"'#]++|%s|#[^\n]*+)*+(?:([\[{<])|[]}>])""" % _STRING)
_LIKELY_CLOSING_QUOTES = {quote: re.compile(rb"%s(?<![^\\]\\.)" % quote) for quote in (b'"', b"'")}
_BEFORE_LINE_BREAK = re.compile(rb"%s|#[^\n]*+|[ ,;}>]" % _STRING)
_DETACHED_SIGN = re.compile(rb"(%s|#[^\n]*+)|(?<![\w.+-])(-)(?=[\s#])(%s)" % (_STRING, _GAP))
_CLOSERS = {b"{": b"}", b"<": b">"}


def _block_pattern(depth: int) -> bytes:
    """Braces around text that is easy to delimit. Strings with escapes are weights, which do not repeat."""
    inner = rb"|" + _block_pattern(depth - 1) if depth else b""
    return rb"""\{(?:[^{}"'#]++|"[^"\\\n]*+"%s)*+\}""" % inner


_BLOCK = re.compile(_block_pattern(4))
_BLOCK_BYTES = 2048

_STRICT_MESSAGES = ("AttrEntry", "AttrValue", "TensorProto", "TensorShapeProto")
_LIFTED_PATH = ("node", "attr", "value", "tensor", "tensor_content")
_NUMBER_PARSERS: dict[int, Callable[[str], Any]] = {
    FieldDescriptor.TYPE_FLOAT: text_format.ParseFloat,
    FieldDescriptor.TYPE_DOUBLE: text_format.ParseFloat,
    FieldDescriptor.TYPE_BOOL: text_format.ParseBool,
    FieldDescriptor.TYPE_INT32: partial(text_format.ParseInteger, is_signed=True),
    FieldDescriptor.TYPE_INT64: partial(text_format.ParseInteger, is_signed=True, is_long=True),
    FieldDescriptor.TYPE_UINT32: text_format.ParseInteger,
    FieldDescriptor.TYPE_UINT64: partial(text_format.ParseInteger, is_long=True),
}
_SHORT_LENGTHS = [varint(length) for length in range(256)]


class IrregularTextError(Exception):
    """The text has a syntax error, or a spelling that only protobuf knows."""


class UnknownFieldError(Exception):
    """Skipping this field could change the model's values."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


class _Place:
    """A message type at one path from the root."""

    def __init__(self, descriptor: Any, path: tuple[str, ...], strict: bool) -> None:
        self.descriptor = descriptor
        self.message_class: Any = message_factory.GetMessageClass(descriptor)
        self.path = path
        self.strict = strict or descriptor.name in _STRICT_MESSAGES
        self.fields: dict[bytes, _Field] = {}
        self.skipped: set[bytes] = set()

    def field(self, name: bytes) -> "_Field | None":
        if descriptor := self.descriptor.fields_by_name.get(name.decode()):
            self.fields[name] = _Field(descriptor, self)
        return self.fields.get(name)


class _Field:
    """A field at one path from the root, with the wire bytes of each spelling of its value seen so far."""

    def __init__(self, descriptor: Any, owner: _Place) -> None:
        self.name: str = descriptor.name
        self.owner = owner
        self.tag = delimited_tag(descriptor.number)
        path = (*owner.path, self.name)
        self.place = descriptor.message_type and _Place(descriptor.message_type, path, owner.strict)
        # Descriptors spell this differently from one protobuf release to the next.
        self.repeated = isinstance(getattr(owner.message_class(), self.name), MutableSequence | MutableMapping)
        self.slot = None if self.repeated else (descriptor.containing_oneof or descriptor).name
        self.is_string = descriptor.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)
        self.is_lifted = path[-len(_LIFTED_PATH) :] == _LIFTED_PATH
        self.parse_number = _NUMBER_PARSERS.get(descriptor.type) if self.repeated else None
        if self.parse_number:
            self.run = re.compile(rb"%s(?:\s++%s: %s)*+" % (_WORD, self.name.encode(), _WORD))
        self.known: dict[bytes, bytes] = {}

    def delimited(self, body: bytes) -> bytes:
        size = len(body)
        return self.tag + (_SHORT_LENGTHS[size] if size < 256 else varint(size)) + body


class Transcoder:
    """Each method that reads something takes its offset, and returns the offset after it."""

    def __init__(self, text: bytes, payloads: Payloads) -> None:
        self._text = text
        self._payloads = payloads
        self._nesting_limit = active_limits().nesting
        self.sound_until = 0
        """The end of the leading top-level fields that have no error, and can cause none later."""

    def top_level_names(self) -> Iterator[str]:
        position = 0
        while name := (found := self._match(_FIELD, position))[1]:
            yield name.decode()
            position = self._end_of_field(found, 0)
        if found[4]:
            raise IrregularTextError

    def transcode(self, root: Any) -> bytes:
        with warnings.catch_warnings():
            # Python only warns of the escapes that it reads differently from protobuf.
            warnings.filterwarnings("error", ".*invalid.* escape", module=re.escape(__name__))
            return self._message(_Place(root.DESCRIPTOR, (), strict=False), 0, b"")[0]

    def _match(self, pattern: re.Pattern[bytes], position: int) -> re.Match[bytes]:
        if found := pattern.match(self._text, position):
            return found
        raise IrregularTextError

    def _check_depth(self, depth: int) -> None:
        if depth > self._nesting_limit:
            raise LimitError(
                f"its messages are nested more than {self._nesting_limit} deep "
                "(raise the limit with Limits(nesting=...) or --limit nesting=...)"
            )

    def _message(self, place: _Place, position: int, closer: bytes) -> tuple[bytes, int]:
        self._check_depth(len(place.path))
        text, fields, match_field, match_after = self._text, place.fields, _FIELD.match, _AFTER_FIELD.match
        pieces: list[bytes] = []
        filled: set[str] = set()
        while found := match_field(text, position):
            if not (closer or filled):
                self.sound_until = position
            name, colon, plain, end = found.groups()
            position = found.end()
            if name is None:
                if end != closer:
                    break
                return b"".join(pieces), position
            field = fields.get(name) or place.field(name)
            if field is None:
                position = self._skip(place, found)
                continue
            if field.slot:
                if field.slot in filled:
                    break
                filled.add(field.slot)
            if not (colon or field.place):
                break
            if plain is not None:
                if not field.is_string:
                    break
                pieces.append(field.delimited(plain))
                continue
            if field.repeated and text.startswith(b"[", position):
                position = self._list(field, position, pieces)
            elif field.place:
                position = self._block(field, position, pieces)
            elif field.parse_number:
                run = self._match(field.run, position)
                pieces.append(_numbers(field, run[0], b":"))
                position = run.end()
            else:
                position = self._scalar(field, position, pieces)
            position = match_after(text, position).end()  # type: ignore[union-attr]
        raise IrregularTextError

    def _block(self, field: _Field, position: int, pieces: list[bytes]) -> int:
        text = self._text
        block = field.place.strict and _BLOCK.match(text, position, position + _BLOCK_BYTES)
        if block and (wire := field.known.get(block[0])):
            pieces.append(wire)
            return block.end()
        closer = _CLOSERS.get(text[position : position + 1])
        if closer is None:
            raise IrregularTextError
        body, end = self._message(field.place, position + 1, closer)
        pieces.append(field.delimited(body))
        if block:
            field.known[block[0]] = pieces[-1]
        return end

    def _list(self, field: _Field, position: int, pieces: list[bytes]) -> int:
        if field.parse_number and (numbers := _NUMBER_LIST.match(self._text, position)):
            pieces.append(_numbers(field, numbers[1], b","))
            return numbers.end()
        read_item = self._block if field.place else self._scalar
        mark = self._match(_PUNCTUATION, position + 1)
        if not mark[1]:
            mark = self._match(_PUNCTUATION, read_item(field, mark.end(), pieces))
            while mark[1] == b",":
                mark = self._match(_PUNCTUATION, read_item(field, mark.end(), pieces))
        if mark[1] != b"]":
            raise IrregularTextError
        return mark.end()

    def _scalar(self, field: _Field, position: int, pieces: list[bytes]) -> int:
        if field.is_string and (literal := self._string(position)):
            content, end = literal
            if field.is_lifted and len(content) >= LIFT_BYTES:
                content = self._payloads.lift(np.frombuffer(content, np.uint8))
            pieces.append(field.delimited(content))
            return end
        found = self._match(_SCALAR, position)
        spelling = found[0]
        if spelling not in field.known:
            field.known[spelling] = _ask_protobuf(field.owner, b"%s: %s" % (field.name.encode(), spelling))
        pieces.append(field.known[spelling])
        return found.end()

    def _string(self, position: int) -> tuple[bytes, int] | None:
        """Decode adjacent quoted strings, unless one has an escape that only protobuf knows."""
        text, parts = self._text, []
        while (quote := text[position : position + 1]) in _LIKELY_CLOSING_QUOTES:
            end = self._closing_quote(quote, position + 1)
            try:
                parts.append(codecs.escape_decode(memoryview(text)[position + 1 : end])[0])
            except (ValueError, Warning):
                return None
            position = self._match(_NEXT_TOKEN, end + 1).end()
        return (b"".join(parts), position) if parts else None

    def _closing_quote(self, quote: bytes, start: int) -> int:
        """Searching for quotes is far quicker than matching each escape on the way."""
        for candidate in _LIKELY_CLOSING_QUOTES[quote].finditer(self._text, start):
            end = first_backslash = candidate.start()
            while self._text.startswith(b"\\", first_backslash - 1):
                first_backslash -= 1
            if (end - first_backslash) % 2 == 0:
                if self._text.find(b"\n", start, end) < 0:
                    return end
                break
        raise IrregularTextError

    def _end_of_field(self, start: re.Match[bytes], depth: int) -> int:
        position = start.end()
        if start[3] is not None:
            return position
        if self._text.startswith((b"{", b"<", b"["), position):
            unclosed = 0
            while True:
                bracket = self._match(_BRACKET, position)
                position = bracket.end()
                unclosed += 1 if bracket[1] else -1
                if not unclosed:
                    break
                self._check_depth(depth + unclosed)
        else:
            position = self._match(_SCALAR, position).end()
        return self._match(_AFTER_FIELD, position).end()

    def _skip(self, place: _Place, start: re.Match[bytes]) -> int:
        name, kind = start[1].decode(), place.descriptor.name
        if place.strict or (kind in ("GraphDef", "NodeDef") and start[1] not in place.skipped):
            import difflib

            near = difflib.get_close_matches(name.lower(), list(place.descriptor.fields_by_name), 1, cutoff=0.85)
            if place.strict or near:
                advice = f"did you mean {near[0]!r}?" if near else "correct or remove it"
                raise UnknownFieldError(
                    f"{kind} has no field {name[:80]!r}, and skipping it could change values; {advice}", start.start(1)
                )
        end = self._end_of_field(start, len(place.path))
        spelling = self._text[start.start(1) : end]
        if spelling not in place.skipped:
            # Protobuf copies the whole line for each value that it skips, so keep lines short.
            _ask_protobuf(place, _BEFORE_LINE_BREAK.sub(rb"\g<0>\n", spelling), allow_unknown_field=True)
            place.skipped |= {start[1], spelling}
        return end


def with_signs_attached(text: bytes) -> bytes:
    """The format allows a gap between a minus and its number, but protobuf's Python parser does not."""
    return _DETACHED_SIGN.sub(rb"\1\3\2", text)


def _numbers(field: _Field, run: bytes, separator: bytes) -> bytes:
    """Encode `1, 2, 3` or `1 name: 2 name: 3`."""
    assert field.parse_number
    words = run.decode().replace(",", " ").split() if separator == b"," else run.decode().split()[::2]
    try:
        message = field.owner.message_class(**{field.name: list(map(field.parse_number, words))})
    except ValueError:
        raise IrregularTextError from None
    return bytes(message.SerializeToString())


def _ask_protobuf(place: _Place, field: bytes, *, allow_unknown_field: bool = False) -> bytes:
    # The format has the escape \? but protobuf's Python parser keeps its backslash.
    if b"\\?" in field:
        field = re.sub(rb"\\(\?)|(\\.)", rb"\1\2", field)
    try:
        message = text_format.Parse(field, place.message_class(), allow_unknown_field=allow_unknown_field)
    except (text_format.ParseError, ValueError):
        raise IrregularTextError from None
    return bytes(message.SerializeToString())
