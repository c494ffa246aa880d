"""The sorted key-value table, in LevelDB's layout, that indexes a checkpoint."""

import io
from collections.abc import Iterator

import google_crc32c

from tfgraph_import.errors import FormatError
from tfgraph_import.formats.checkpoint_paths import TABLE_MAGIC
from tfgraph_import.formats.wire import WireError, read_varint

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # after each block: its compression, and a checksum
_UNCOMPRESSED, _SNAPPY = 0, 1
_SNAPPY_GROWTH = 22  # at best, 3 bytes stand for 64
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


def _read_block(data: bytes, start: int, end: int) -> bytes:
    if end + _TRAILER_BYTES > len(data):
        raise WireError
    if masked(google_crc32c.value(data[start : end + 1])) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise FormatError(f"it is damaged: the block at byte {start} fails its checksum")
    stored, compression = data[start:end], data[end]
    if compression == _UNCOMPRESSED:
        return stored
    if compression != _SNAPPY or read_varint(io.BytesIO(stored)) > _SNAPPY_GROWTH * len(stored):
        raise WireError
    import cramjam  # only the checkpoints of early TensorFlow 1 need it

    try:
        return bytes(cramjam.snappy.decompress_raw(stored))
    except cramjam.DecompressionError:
        raise WireError from None


def _block_entries(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, bytes]]:
    content = _read_block(data, start, end)
    restart_points = int.from_bytes(content[-4:], "little")
    size = len(content) - 4 * (restart_points + 1)
    if size < 0:
        raise WireError
    block, key, key_budget = io.BytesIO(content[:size]), b"", _KEY_GROWTH * size
    while block.tell() < size:
        shared, added, value_size = read_varint(block), read_varint(block), read_varint(block)
        key_budget -= shared
        if shared > len(key) or block.tell() + added + value_size > size or key_budget < 0:
            raise WireError
        key = key[:shared] + block.read(added)
        yield key, block.read(value_size)
