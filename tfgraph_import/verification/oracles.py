"""Imports a model, and sets up the oracle for its format."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfgraph_import.errors import UsageError
from tfgraph_import.formats.model_file import RawModel, TensorFlowModel
from tfgraph_import.frontends.request import Request
from tfgraph_import.graph.program import Program
from tfgraph_import.importing import convert_model
from tfgraph_import.verification.evidence import Oracle


def imported(model: TensorFlowModel | RawModel, request: Request) -> tuple[Program, Callable[[], Oracle]]:
    """The oracle is made on demand, so that nothing is loaded for a model or feed that we refuse."""
    if model.format == "net":
        raise UsageError(
            "a .net file has no oracle; verify its source model with against= or --against, or use golden= or --golden"
        )
    program = convert_model(model, request)

    def oracle() -> Oracle:
        if isinstance(model, TensorFlowModel):
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
            with _needing("tensorflow", "tensorflow-cpu"):
                from tfgraph_import.verification.tf_oracle import TensorFlowOracle
            return TensorFlowOracle(model, request, program)
        with _needing("ai_edge_litert", "ai-edge-litert"):
            from tfgraph_import.verification.litert_oracle import LiteOracle
        return LiteOracle(model.data or b"", request, program)

    return program, oracle


@contextmanager
def _needing(module: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"verifying this model needs {module} ({error}): run `pip install {package}`, or check against answers "
            "recorded elsewhere with golden= or --golden"
        ) from None
