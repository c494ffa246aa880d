"""A V2 checkpoint, or tensor bundle: an index of entries, and shards that hold their bytes."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tfgraph_import.errors import Error, FormatError, ModelError, UnsupportedError
from tfgraph_import.formats import checkpoint_paths, slices
from tfgraph_import.formats.foreign import HEAD_BYTES, identify, identify_stand_in
from tfgraph_import.formats.table import masked, read_table
from tfgraph_import.formats.tensors import (
    dtype_name,
    known_shape,
    numpy_dtype,
    read_string_lengths,
    read_strings,
)
from tfgraph_import.formats.tf_schema import BundleEntryProto, BundleHeaderProto, TrackableObjectGraph
from tfgraph_import.limits import check_tensor_size

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"

_VERSION = 1
_CHUNK_BYTES = 1 << 20  # small enough to be checksummed while it is still in the cache
_V1_ADVICE = (
    "it is in the V1 format of TensorFlow 0.11 and earlier; to upgrade it, restore it with "
    "tf.compat.v1.train.Saver and save it again with write_version=tf.compat.v1.train.SaverDef.V2"
)


class Bundle:
    """Reads the index on first use, and a variable's bytes only when that variable is asked for."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix

    def keys(self) -> list[str]:
        # The header's key is empty, and those of the parts of partitioned variables start with a zero.
        return [key.decode(errors="surrogateescape") for key in self._index if key[:1] not in (b"", b"\0")]

    def __contains__(self, key: str | bytes) -> bool:
        return bool(key) and _encoded(key) in self._index

    def dtype_enum(self, key: str | bytes) -> int:
        with self._entry(key) as entry:
            return int(entry.dtype)

    def dtype(self, key: str | bytes) -> np.dtype[Any]:
        with self._entry(key) as entry:
            return numpy_dtype(entry.dtype)

    def shape(self, key: str | bytes) -> tuple[int, ...]:
        with self._entry(key) as entry:
            return known_shape(entry.shape)

    def read(self, key: str | bytes, shape_and_slice: str | bytes = "") -> NDArray[Any]:
        """A variable as a read-only array, or the part that a restore op's spec, such as "10 4 0,5:-", names."""
        with self._entry(key) as entry:
            name, shape = dtype_name(entry.dtype), known_shape(entry.shape)
            if name in ("resource", "variant"):
                raise UnsupportedError(f"values of type {name!r} are not supported")
            wanted = tuple(map(range, shape))
            if shape_and_slice:
                whole_shape, extents = slices.parse_spec(_encoded(shape_and_slice).decode(errors="replace"))
                if whole_shape != shape:
                    raise ModelError(f"the graph expects the shape {list(whole_shape)}, but it has {list(shape)}")
                wanted = slices.box_of(extents, shape)
            array = self._assemble(wanted, numpy_dtype(entry.dtype), list(self._parts(key, entry, shape)))
        array.flags.writeable = False
        return array

    def object_graph(self) -> Any:
        """The TrackableObjectGraph that ties objects to keys, or None in a checkpoint that is keyed by name."""
        if OBJECT_GRAPH_KEY not in self:
            return None
        stored = self.read(OBJECT_GRAPH_KEY)
        with self._entry(OBJECT_GRAPH_KEY):
            if stored.dtype != object or stored.size != 1:
                raise FormatError("it is not one string")
            return TrackableObjectGraph.FromString(stored.item())

    @cached_property
    def _index(self) -> dict[bytes, bytes]:
        path = checkpoint_paths.beside(self.prefix, ".index")
        if not path.is_file():
            is_v1 = any(map(checkpoint_paths.is_table, checkpoint_paths.files_of(self.prefix)))
            reason = _V1_ADVICE if is_v1 else f"its index, {path.name}, is missing"
            raise FormatError(f"cannot read the checkpoint {self.prefix}: {reason}")
        data = b""
        with _naming(f"cannot read {path}"):
            try:
                index = read_table(data := path.read_bytes())
            except FormatError as error:
                raise FormatError(identify(data[:HEAD_BYTES]) or str(error)) from None
            header = BundleHeaderProto.FromString(index.get(b"", b""))
            if header.endianness != BundleHeaderProto.LITTLE:
                raise UnsupportedError("it was written on a big-endian machine")
            if header.version.min_consumer > _VERSION:
                raise UnsupportedError(f"it is in a newer format, version {header.version.min_consumer}")
            if header.num_shards < 1:
                raise FormatError("it is damaged: it has no header")
        return index

    @contextmanager
    def _entry(self, key: str | bytes) -> Iterator[Any]:
        """The key's entry; any failure within gets the key and the checkpoint added to its message."""
        name = _encoded(key).decode(errors="replace")
        if key not in self:
            import difflib

            near = difflib.get_close_matches(name, self.keys())
            advice = f"; it has {', '.join(map(repr, near))}" if near else ""
            raise ModelError(f"the checkpoint {self.prefix} has no variable {name!r}{advice}")
        with _naming(f"cannot read {name!r} from the checkpoint {self.prefix}"):
            yield BundleEntryProto.FromString(self._index[_encoded(key)])

    def _parts(self, key: str | bytes, entry: Any, shape: tuple[int, ...]) -> Iterator[tuple[slices.Box, Any]]:
        """The entries that hold the bytes, each with its place in the variable."""
        if not entry.slices:
            yield tuple(map(range, shape)), entry
        for stored in entry.slices:
            extents = [
                (axis.start, axis.length if axis.HasField("length") else slices.WHOLE_AXIS) for axis in stored.extent
            ]
            box = slices.box_of(extents, shape)
            part = BundleEntryProto.FromString(self._index.get(slices.slice_key(_encoded(key), extents), b""))
            if part.dtype != entry.dtype or known_shape(part.shape) != _shape_of(box):
                raise FormatError(f"its part {extents} is missing or damaged")
            yield box, part

    def _assemble(self, wanted: slices.Box, dtype: np.dtype[Any], parts: list[tuple[slices.Box, Any]]) -> NDArray[Any]:
        check_tensor_size(_shape_of(wanted), dtype.itemsize)
        needed = [(box, part) for box, part in parts if all(slices.overlap(box, wanted))]
        _check_tiling(wanted, [slices.overlap(box, wanted) for box, _ in needed])
        for box, part in needed:
            self._check_extent(part, math.prod(_shape_of(box)), dtype)
        array = np.empty(_shape_of(wanted), dtype)
        for box, part in needed:
            common = slices.overlap(box, wanted)
            target = array[slices.index_within(common, wanted)]
            if common == box and target.flags.c_contiguous:
                self._read_into(target, part)
            else:
                check_tensor_size(_shape_of(box), dtype.itemsize)
                self._read_into(stored := np.empty(_shape_of(box), dtype), part)
                target[...] = stored[slices.index_within(common, box)]
        return array

    def _shard(self, entry: Any) -> Path:
        count = BundleHeaderProto.FromString(self._index[b""]).num_shards
        return checkpoint_paths.beside(self.prefix, f".data-{entry.shard_id:05}-of-{count:05}")

    def _check_extent(self, entry: Any, count: int, dtype: np.dtype[Any]) -> None:
        """Before anything is allocated: the entry has the bytes for its values, and its shard has those bytes."""
        fits = entry.size >= count if dtype.kind == "O" else entry.size == count * dtype.itemsize
        if not fits or entry.offset < 0:
            raise FormatError(f"its entry has {entry.size} bytes at {entry.offset} for {count} values of {dtype}")
        shard = self._shard(entry)
        if not shard.is_file():
            raise FormatError(f"the shard {shard.name} is missing; it belongs beside the .index file")
        size = os.path.getsize(shard)
        if entry.offset + entry.size > size:
            truncated = f"it is truncated: it has {size} bytes of at least {entry.offset + entry.size}"
            raise _shard_error(shard, truncated)

    def _read_into(self, target: NDArray[Any], entry: Any) -> None:
        shard = self._shard(entry)
        with shard.open("rb") as file:
            file.seek(entry.offset)
            if target.dtype == object:
                strings, crc = _decode_strings(file.read(entry.size), target.size)
                target[...] = strings.reshape(target.shape)
            else:
                raw, crc = target.reshape(-1).view(np.uint8), 0
                for start in range(0, len(raw), _CHUNK_BYTES):
                    chunk = raw[start : start + _CHUNK_BYTES]
                    crc = google_crc32c.extend(crc, chunk[: file.readinto(chunk.data)])
        if masked(crc) != entry.crc32c:
            raise _shard_error(shard, "its bytes fail their checksum, so it is damaged or belongs to another index")


@contextmanager
def _naming(subject: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{subject}: {error}") from None
    except OSError as error:
        raise FormatError(f"{subject}: {error.strerror}") from None
    except DecodeError:
        raise FormatError(f"{subject}: it is damaged") from None


def _encoded(key: str | bytes) -> bytes:
    return key.encode(errors="surrogateescape") if isinstance(key, str) else key


def _shape_of(box: slices.Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def _shard_error(shard: Path, otherwise: str) -> FormatError:
    with shard.open("rb") as file:
        return FormatError(
            f"the shard {shard.name} is unusable: {identify_stand_in(file.read(HEAD_BYTES)) or otherwise}"
        )


def _check_tiling(whole: slices.Box, boxes: list[slices.Box]) -> None:
    covered = sum(math.prod(_shape_of(box)) for box in boxes)
    if covered != math.prod(_shape_of(whole)) or slices.any_overlap(boxes):
        raise FormatError("its saved parts overlap, or do not cover it")


def _decode_strings(raw: bytes, count: int) -> tuple[NDArray[Any], int]:
    """Varint lengths, a checksum of those, then the bytes. The entry's checksum takes the lengths as 32-bit words."""
    stream = io.BytesIO(raw)
    lengths = read_string_lengths(stream, count)
    after_lengths = stream.tell()
    stream.read(4)
    strings = read_strings(stream, lengths)
    return strings, google_crc32c.extend(google_crc32c.value(np.array(lengths).astype("<u4")), raw[after_lengths:])
