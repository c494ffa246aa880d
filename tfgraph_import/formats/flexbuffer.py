"""The options of TensorFlow Lite's custom operators, which are FlexBuffers."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from tfgraph_import.errors import FormatError


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (struct.error, TypeError, ValueError, LookupError, OverflowError):
        raise FormatError("a custom operator's options are damaged") from None


def read_numbers(data: bytes, *keys: str) -> dict[str, float]:
    """The entries that a map has under these keys."""
    from flatbuffers import flexbuffers

    numbers = {}
    with _decoding():
        entries = flexbuffers.GetRoot(data).AsMap
        for key in keys:
            try:
                entry = entries[key]
            except KeyError:
                continue
            numbers[key] = entry.AsFloat if entry.IsFloat else entry.AsInt
    return numbers


def read_pair(data: bytes) -> tuple[bytes, bytes]:
    """The two strings of a vector, as bytes."""
    from flatbuffers import flexbuffers

    with _decoding():
        entries = flexbuffers.GetRoot(data).AsVector
        return bytes(entries[0].AsStringBytes), bytes(entries[1].AsStringBytes)
