"""ONNX's messages, as declared in protos/."""

from typing import Any

from tfgraph_import.formats.schema import load_schema

_message = load_schema("onnx")

AttributeProto: Any = _message("AttributeProto")
GraphProto: Any = _message("GraphProto")
ModelProto: Any = _message("ModelProto")
NodeProto: Any = _message("NodeProto")
TensorProto: Any = _message("TensorProto")
TensorShapeProto: Any = _message("TensorShapeProto")
TypeProto: Any = _message("TypeProto")
ValueInfoProto: Any = _message("ValueInfoProto")
