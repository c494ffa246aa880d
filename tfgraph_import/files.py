"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tfgraph_import.errors import UsageError

PathLike = str | os.PathLike[str]


def protect(sources: Iterable[Path], output: PathLike) -> None:
    if os.path.exists(output) and any(source.exists() and source.samefile(output) for source in sources):
        raise UsageError(f"{output} is one of the source files; choose another output path")


@contextmanager
def writing(path: PathLike, sources: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Open a scratch file that replaces `path` on success. Refuses to replace any of `sources`."""
    target = Path(os.path.realpath(path))
    protect(sources, target)
    if os.path.exists(target) and not target.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    scratch = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with open(scratch, "xb") as stream:
            yield stream
        scratch.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
