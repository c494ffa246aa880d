"""The sorted key-value table, in LevelDB's layout, that indexes a checkpoint."""

import io
from collections.abc import Iterator

import google_crc32c

from tfgraph_import.errors import FormatError
from tfgraph_import.formats.checkpoint_paths import TABLE_MAGIC
from tfgraph_import.formats.wire import WireError, read_varint

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # after each block: its compression, and a checksum
# Keys share prefixes, but TensorFlow writes every 16th in full, so their total stays within a multiple of the block.
_KEY_GROWTH = 256


def masked(crc: int) -> int:
    """A CRC-32C as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_BYTES or not data.endswith(TABLE_MAGIC):
        raise FormatError("it is truncated, or not the index of a checkpoint")
    try:
        footer = io.BytesIO(data[-_FOOTER_BYTES:])
        _read_handle(footer)  # of a block of filters, which checkpoints leave empty
        entries: dict[bytes, bytes] = {}
        previous_end = 0
        for _, handle in _block_entries(data, *_read_handle(footer)):
            start, end = _read_handle(io.BytesIO(handle))
            if start < previous_end:
                raise WireError
            entries.update(_block_entries(data, start, end))
            previous_end = end
    except WireError:
        raise FormatError("it is damaged: its blocks do not fit together") from None
    return entries


def _read_handle(stream: io.BytesIO) -> tuple[int, int]:
    start = read_varint(stream)
    return start, start + read_varint(stream)


def _block_entries(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, bytes]]:
    if end + _TRAILER_BYTES > len(data):
        raise WireError
    if masked(google_crc32c.value(data[start : end + 1])) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise FormatError(f"it is damaged: the block at byte {start} fails its checksum")
    if data[end]:
        raise FormatError("it is compressed, which TensorFlow does not do; restore it in TensorFlow and save it again")
    restart_points = int.from_bytes(data[end - 4 : end], "little")
    size = end - start - 4 * (restart_points + 1)
    if size < 0:
        raise WireError
    block, key, key_budget = io.BytesIO(data[start : start + size]), b"", _KEY_GROWTH * size
    while block.tell() < size:
        shared, added, value_size = read_varint(block), read_varint(block), read_varint(block)
        key_budget -= shared
        if shared > len(key) or block.tell() + added + value_size > size or key_budget < 0:
            raise WireError
        key = key[:shared] + block.read(added)
        yield key, block.read(value_size)
