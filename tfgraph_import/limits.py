"""Bounds on what a model may ask for, so that a small file cannot exhaust the machine."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tfgraph_import.errors import LimitError


class Limits(NamedTuple):
    tensor_bytes: int = 16 << 30
    """The size of one tensor."""
    nodes: int = 1_000_000
    """Nodes converted, counting each call of a function anew."""
    nesting: int = 64
    """Depth of nested messages in a file, and of nested calls, branches and loops."""


_active = ContextVar("limits", default=Limits())  # noqa: B039 - a NamedTuple is immutable


def active_limits() -> Limits:
    return _active.get()


@contextmanager
def applying(limits: Limits | None) -> Iterator[None]:
    token = _active.set(limits or active_limits())
    try:
        yield
    finally:
        _active.reset(token)


def check_tensor_size(shape: Sequence[int], itemsize: int) -> None:
    size, limit = math.prod(shape) * itemsize, active_limits().tensor_bytes
    if size > limit:
        raise LimitError(
            f"a tensor of shape {list(shape)} is too large: {size / 2**30:.4g} GiB, over the limit of "
            f"{limit / 2**30:.4g} GiB (raise it with Limits(tensor_bytes=...) or --limit tensor_bytes=...)"
        )
