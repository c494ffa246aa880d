"""Judges an ONNX file from any tool.

Its outputs decide. Other tools reuse a source name for a fused or transposed tensor, so inner tensors serve only to
find where a wrong output first went wrong.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfgraph_import.backends.onnx.runtime import load_runtime
from tfgraph_import.errors import BackendError, FormatError, RunError, UsageError
from tfgraph_import.formats.onnx_schema import ModelProto
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.types import Array, PartialShape
from tfgraph_import.layers.quantization import INT8, UINT8, flipped
from tfgraph_import.verification.compare import Difference
from tfgraph_import.verification.evidence import Call
from tfgraph_import.verification.findings import Findings, Verification
from tfgraph_import.verification.judge import REFERENCE, RUNTIME, Judge

_LABEL = "the ONNX file"
_OUR_SUFFIXES = r"(/transposed)?(__\d+)?$"
"""Our own files have these. Where a node became several layers, the last one makes its tensor."""


def _bare(name: str) -> str:
    return name.removesuffix(":0")


class OnnxFile:
    def __init__(self, path: Path, threads: int | None) -> None:
        self._path, self._threads = path, threads
        try:
            self._model = ModelProto.FromString(path.read_bytes())
        except DecodeError:
            self._model = ModelProto()
        graph = self._model.graph
        if not graph.output:
            raise FormatError(f"{path} is neither a .net file nor an ONNX model")
        optional = {tensor.name for tensor in graph.initializer}
        self.inputs: dict[str, PartialShape] = {x.name: _shape(x) for x in graph.input if x.name not in optional}
        self.outputs: list[str] = [x.name for x in graph.output]
        self._accepted = {_bare(x.name): x for x in graph.input}
        self._inner = {_bare(re.sub(_OUR_SUFFIXES, "", name)): name for node in graph.node for name in node.output}

    def sizes(self, program: Program) -> dict[str, int]:
        """The symbols of the source model that are fixed in this file."""
        sizes: dict[str, int] = {}
        for name, x in program.inputs.items():
            shape = _shape(self._accepted[_bare(name)]) if _bare(name) in self._accepted else ()
            shape = (shape[0], *shape[2:], shape[1]) if _is_channels_first(x.shape, shape) else shape
            sizes |= {str(dim): size for dim, size in zip(x.shape, shape) if isinstance(size, int)}
        return sizes

    def judged(self, judge: Judge) -> Verification:
        """The file has no state of ours to carry, so each trial's first call is compared."""
        evidence = judge.evidence
        ours = {_bare(name): name for name in self.outputs}
        ends = {x: ours[key] for name, x in evidence.outputs.items() for key in (x, _bare(name)) if key in ours}
        if not ends:
            raise UsageError(f"{self._path} has the outputs {self.outputs}, and the model {list(evidence.outputs)}")
        inner = {x: self._inner[_bare(x)] for x in evidence.origins if _bare(x) in self._inner and x not in ends}
        findings = Findings(evidence, judge.tensors)
        for call in (trial[0] for trial in evidence.trials):
            try:
                wrong = self._compared(judge, findings, ends, call)
            except RunError as error:
                findings.fail(next(iter(ends)), _LABEL, Difference(str(error)))
                continue
            if wrong and not judge.has_checked:
                judge.check([REFERENCE, RUNTIME])  # Our own back ends show how much rounding this model accumulates.
            for name, found in list(wrong.items()):
                if not judge.findings.any_failed and judge.is_rounding(judge.tensors[name], found):
                    findings.record(name, _LABEL, None, call.answers[name])
                    findings.drifts(name, _LABEL, wrong.pop(name))
            with suppress(RunError, BackendError):
                self._locate(judge, findings, inner, wrong.keys(), call)
            for name, found in wrong.items():
                findings.fail(name, _LABEL, found)
        return findings.report([_LABEL])

    def _locate(
        self, judge: Judge, findings: Findings, inner: dict[str, str], wrong: Iterable[str], call: Call
    ) -> None:
        """An inner tensor that differs is wrong if it leads to a wrong output, and to no tensor that agrees."""
        differing = self._compared(judge, findings, inner, call)
        sound = (judge.tensors[name] for name in inner.keys() & call.answers.keys() - differing.keys())
        suspects = set(judge.leading_to(judge.tensors[name] for name in wrong)).difference(judge.leading_to(sound))
        for name, found in differing.items():
            outcome = found if judge.tensors[name] in suspects else "different, but not the cause of a wrong output"
            findings.record(name, _LABEL, outcome, call.answers[name])

    def _compared(self, judge: Judge, findings: Findings, names: dict[str, str], call: Call) -> dict[str, Difference]:
        """Records the tensors that agree, channels first or last, and returns the others."""
        names = {name: theirs for name, theirs in names.items() if name in call.answers and name in judge.tensors}
        differing = {}
        for name, actual in zip(names, self._run(list(names.values()), call.feeds) if names else ()):
            expected = call.answers[name]
            if names[name] not in self.outputs and {actual.dtype, expected.dtype} == {INT8, UINT8}:
                actual = flipped(actual)  # Our own files hold int8 activations as uint8.
            layouts = [actual, np.moveaxis(actual, 1, -1)] if actual.ndim > 2 else [actual]
            fitting = [array for array in layouts if array.shape == expected.shape] or [actual]
            found = [each for array in fitting if (each := judge.difference(name, array, expected, RUNTIME))]
            if len(found) < len(fitting):
                findings.record(name, _LABEL, None, expected)
            elif judge.is_by_chance(judge.tensors[name]):
                findings.record(name, _LABEL, "random", expected)
            else:
                differing[name] = found[0]
        return differing

    def _run(self, names: list[str], feeds: dict[str, Array]) -> list[Array]:
        runtime, graph = load_runtime(), self._model.graph
        del graph.output[len(self.outputs) :]
        for name in dict.fromkeys(names).keys() - self.outputs:
            graph.output.add(name=name)
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, self._threads or 0
        folder = str(self._path.absolute().parent)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        try:
            session = runtime.InferenceSession(self._model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            raise BackendError(f"ONNX Runtime cannot load {self._path}: {error}") from error
        inputs = ((self._accepted.get(_bare(name)), array) for name, array in feeds.items())
        arranged = {x.name: _arranged(array, _shape(x)) for x, array in inputs if x is not None}
        if missing := self.inputs.keys() - arranged.keys():
            raise UsageError(f"{self._path} has the input {min(missing)!r}, and the model has {list(feeds)}")
        try:
            return [np.asarray(result) for result in session.run(names, arranged)]
        except Exception as error:
            raise RunError(f"it does not run on inputs that the source model takes: {error}") from error


def _shape(declared: Any) -> PartialShape:
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in declared.type.tensor_type.shape.dim)


def _is_channels_first(source: Sequence[Any], shape: PartialShape) -> bool:
    return len(source) == len(shape) > 2 and shape[1] == source[-1] and source[-1] not in (shape[-1], source[1])


def _arranged(array: Array, shape: PartialShape) -> Array:
    return np.moveaxis(array, -1, 1).copy() if _is_channels_first(array.shape, shape) else array
