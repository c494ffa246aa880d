"""Just enough of protobuf's wire format to find a field without parsing the message around it."""

from collections.abc import Iterator
from typing import BinaryIO

VARINT, DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class WireError(Exception):
    """The bytes are not a message. Readers turn this into an error that names the file."""


class TruncatedError(WireError):
    """The bytes end in the middle of a field."""


def read_varint(stream: BinaryIO) -> int:
    value = shift = 0
    while byte := stream.read(1):
        if byte[0] < 0x80:
            return value | byte[0] << shift
        value |= (byte[0] & 0x7F) << shift
        shift += 7
        if shift > 63:
            raise WireError
    raise TruncatedError


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited_tag(number: int) -> bytes:
    return varint(number << 3 | DELIMITED)


def delimited_fields(stream: BinaryIO, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """For each string or message in a span: its field number, and where its tag starts, its body starts and it ends.

    The caller may move the stream between fields.
    """
    while start < end:
        stream.seek(start)
        number, kind = divmod(read_varint(stream), 8)
        if number == 0 or kind not in (VARINT, DELIMITED, *_FIXED_SIZES):
            raise WireError
        size = _FIXED_SIZES.get(kind) or read_varint(stream)
        body = stream.tell()
        stop = body if kind == VARINT else body + size
        if stop > end:
            raise TruncatedError
        if kind == DELIMITED:
            yield number, start, body, stop
        start = stop
