"""Message classes from the descriptor sets that protos/compile.py writes."""

import os
from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pool, message_factory

from tfgraph_import.formats.wire import delimited_fields


def load_schema(package: str) -> Callable[[str], Any]:
    """Return a function from a message's name to its class.

    The pool is private: TensorFlow and ONNX register the same names in the default one.
    """
    pool: Any = descriptor_pool.DescriptorPool()
    with open(os.path.join(os.path.dirname(__file__), f"{package}.desc"), "rb") as compiled:
        # A descriptor set is only a list of files, and importing descriptor_pb2 to read it would slow every start.
        for _, _, start, stop in delimited_fields(compiled, 0, os.fstat(compiled.fileno()).st_size):
            pool.AddSerializedFile(compiled.read(stop - start))
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
