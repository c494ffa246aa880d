"""The ONNX Runtime back end."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfgraph_import.backends.onnx.model import OnnxModel
from tfgraph_import.backends.onnx.serialize import serialized
from tfgraph_import.backends.onnx.writer import CHECK_MARK
from tfgraph_import.errors import BackendError, RunError, UsageError
from tfgraph_import.graph.types import Array

Providers = Sequence[str | tuple[str, dict[str, Any]]]
_FATAL_ONLY = 4


def load_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


class Session:
    def __init__(self, model: OnnxModel, threads: int | None = None, providers: Providers | None = None) -> None:
        for slot, type in (*model.graph.inputs, *model.graph.outputs):
            if type.dtype.name == "bfloat16":
                raise BackendError(f"ONNX Runtime cannot exchange {model.names[slot]!r} with NumPy as bfloat16")
        self._runtime = runtime = load_runtime()
        providers = list(providers or ["CPUExecutionProvider"])
        self._weights: dict[str, Any] = {}

        def lend(name: str, array: Array) -> dict[str, Any] | None:
            if array.dtype.name == "bfloat16":
                return None
            self._weights[name] = runtime.OrtValue.ortvalue_from_numpy(np.require(array, requirements=["C", "A"]))
            return {"location": "memory", "length": array.nbytes}

        pieces = serialized(model, lend)
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads or 0
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        try:
            session = runtime.InferenceSession(
                b"".join(piece if isinstance(piece, bytes) else piece.tobytes() for piece in pieces),
                options,
                providers=providers,
                enable_fallback=0,
            )
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            raise BackendError(f"ONNX Runtime refused the network: {error}") from error
        check_providers(providers, session.get_providers())
        self._run = session.run
        self._outputs = [model.names[slot] for slot, _ in model.graph.outputs]
        inputs = {slot for slot, _ in model.graph.inputs}
        self._passed_through = [place for place, (slot, _) in enumerate(model.graph.outputs) if slot in inputs]
        self._loops = any(node.op in ("Loop", "If") for node in model.graph.nodes)

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        try:
            if self._loops and threading.current_thread() is threading.main_thread():
                results = self._interruptibly(lambda options: self._run(self._outputs, feeds, options))
            else:
                results = self._run(self._outputs, feeds)
        except Exception as error:
            raise RunError(_explained(str(error))) from error
        for place in self._passed_through:
            results[place] = results[place].copy()
        return results

    def _interruptibly(self, run: Callable[[Any], list[Array]]) -> list[Array]:
        """Python sees Ctrl-C only between calls, so a run that may not end goes to another thread."""
        from concurrent.futures import ThreadPoolExecutor

        options = self._runtime.RunOptions()
        with ThreadPoolExecutor(1) as worker:
            try:
                return worker.submit(run, options).result()
            finally:
                options.terminate = True


def check_providers(providers: Providers, present: list[str] | None = None) -> None:
    """ONNX Runtime itself would fall back to the CPU."""
    if isinstance(providers, str) or not providers:
        raise UsageError(f"providers must be a list of at least one name, not {providers!r}")
    present = present or load_runtime().get_available_providers()
    wanted = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    if missing := [name for name in wanted if name not in present]:
        raise UsageError(f"ONNX Runtime cannot use {', '.join(missing)} here; it has {', '.join(present)}")


def _explained(message: str) -> str:
    """The innermost failing node, and the cause."""
    *outer, innermost = message.split("Name:'")
    found = re.match(r"(.*)' Status Message: (.*)", innermost, re.DOTALL)
    if not outer or not found:
        return message
    name, _, requirement = found[1].partition(CHECK_MARK)
    return f"node {name!r}: {re.sub(r'__[0-9]+$', '', requirement) or found[2].strip()}"
