"""Weights kept outside the graph's message, since protobuf copies bytes on the way in and again on the way out."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfgraph_import.formats.tensors import decode_tensor
from tfgraph_import.formats.tf_schema import NodeDef

LIFT_BYTES = 16 << 10
"""A smaller tensor_content is cheaper to copy than to lift."""


class Payloads:
    """The large tensor_content fields of a graph's own nodes; those of functions stay in place.

    Each is replaced by a reference drawn at random after the file was written, so no file can hold one.
    """

    def __init__(self) -> None:
        self._lifted: dict[bytes, NDArray[np.uint8]] = {}

    def lift(self, content: NDArray[np.uint8]) -> bytes:
        reference = os.urandom(16)
        content.flags.writeable = False
        self._lifted[reference] = content
        return reference

    def _content(self, tensor: Any) -> NDArray[np.uint8] | None:
        return self._lifted.get(tensor.tensor_content) if self._lifted else None

    def array(self, tensor: Any) -> NDArray[Any]:
        return decode_tensor(tensor, self._content(tensor))

    def whole(self, node: Any) -> Any:
        restored = NodeDef()
        restored.CopyFrom(node)
        for value in restored.attr.values():
            if (content := self._content(value.tensor)) is not None:
                value.tensor.tensor_content = content.tobytes()
        return restored
