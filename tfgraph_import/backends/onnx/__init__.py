"""Lowering to ONNX, for a file or for ONNX Runtime."""
