"""Message classes from the descriptor sets that protos/compile.py writes."""

import os
from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def load_schema(package: str) -> Callable[[str], Any]:
    """Return a function from a message's name to its class.

    The pool is private: TensorFlow and ONNX register the same names in the default one.
    """
    pool: Any = descriptor_pool.DescriptorPool()
    with open(os.path.join(os.path.dirname(__file__), f"{package}.desc"), "rb") as compiled:
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file:
            pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
