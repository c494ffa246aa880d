"""NumPy's .npy and .npz files, never with pickles."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from tfgraph_import.errors import FormatError
from tfgraph_import.files import PathLike
from tfgraph_import.graph.types import FLOAT32, Array


def read_arrays(path: PathLike) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as stream:
            if not stream.peek(2).startswith((b"\x93N", b"PK")):
                raise ValueError("it is not a .npy or .npz file; save the data with numpy.save or numpy.savez")
            loaded = np.load(stream, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {name: np.asarray(loaded[name]) for name in loaded}
    except Exception as error:  # A damaged file fails in NumPy, zipfile or zlib, each in its own way.
        reason = "it holds Python objects, not numbers" if "allow_pickle" in str(error) else error
        raise FormatError(f"cannot read {path}: {getattr(error, 'strerror', None) or reason}") from None


def write_array(stream: BinaryIO, array: Array) -> None:
    """The format has no bfloat16, so that is widened."""
    np.save(stream, array.astype(FLOAT32) if array.dtype.name == "bfloat16" else array, allow_pickle=False)


def write_arrays(stream: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` would take a tensor named "file" for its own argument."""
    import zipfile

    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array)  # type: ignore[arg-type]
