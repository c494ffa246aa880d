"""Each measure times one contender on one case, and raises Failure unless the answer is right."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.contenders import Job, tensor_name
from benchmarks.processes import CHILD, TFGRAPH2NET, Failure, Workers, launch

# OpenVINO's quickest conversion; the ovc command does the same after a slower start.
SAVE_OPENVINO = (
    "import sys, openvino as ov; ov.save_model(ov.Core().read_model(sys.argv[1]), sys.argv[2], compress_to_fp16=False)"
)


class Sample(NamedTuple):
    seconds: float
    peak_bytes: int | None = None


@dataclass
class Trial:
    case: Case
    contender: str
    scratch: Path  # empty at the start
    workers: Workers
    seconds: float  # how long to keep repeating inside one process

    def job(self, contender: str | None = None, model: Path | None = None) -> Job:
        with np.load(self.case.folder / "io.npz") as stored:
            for index in range(len(self.case.spec["inputs"])):
                np.save(self.scratch / f"in{index}.npy", stored[f"in{index}"])
        return Job(
            contender=contender or self.contender,
            model=str(model or self.case.model),
            spec=self.case.spec,
            scratch=str(self.scratch),
        )

    def check(self, label: str = "first") -> None:
        with np.load(self.scratch / f"{label}.npz") as results:
            if problem := self.case.mismatch(list(results.values())):
                raise Failure(f"wrong: {problem}")

    def check_file(self, reader: str, model: Path) -> None:
        self.workers.ask("answer", self.job(reader, model))
        self.check()


def first_result(trial: Trial) -> Sample:
    usage = launch([*CHILD, json.dumps(trial.job())], trial.workers.time_limit)
    trial.check()
    return Sample(float((trial.scratch / "finished").read_text()) - usage.start, usage.peak_bytes)


def conversion(trial: Trial) -> Sample:
    spec, source = trial.case.spec, str(trial.case.model)
    target, reader = trial.scratch / "converted.onnx", "onnx_file"
    if trial.contender == "ours":
        command = [TFGRAPH2NET, source, "-o", str(target)]
    elif trial.contender == "openvino":
        target, reader = target.with_suffix(".xml"), "openvino"
        command = [sys.executable, "-c", SAVE_OPENVINO, source, str(target)]
    else:
        command = [sys.executable, "-m", "tf2onnx.convert", "--output", str(target)]
        if spec["format"] == "saved_model":
            command += ["--saved-model", source, "--signature_def", spec["signature"]]
        else:
            inputs, outputs = (",".join(map(tensor_name, spec[side])) for side in ("inputs", "outputs"))
            command += ["--graphdef", source, "--inputs", inputs, "--outputs", outputs]
    usage = launch(command, trial.workers.time_limit)
    trial.check_file(reader, target)
    return Sample(usage.end - usage.start, usage.peak_bytes)


def steady_state(trial: Trial) -> Sample:
    seconds = trial.workers.ask("steady_state", trial.job(), trial.seconds)
    trial.check()
    # A model with variables may keep state, and only its first answer is stored.
    if "variables" not in trial.case.spec.get("features", ()):
        trial.check("last")
    return Sample(seconds)


def import_time(trial: Trial) -> Sample:
    seconds = trial.workers.ask("import_time", trial.job(), trial.seconds)
    trial.check()
    return Sample(seconds)


def parse_time(trial: Trial) -> Sample:
    seconds = trial.workers.ask("parse_time", trial.job(), trial.seconds)
    if (trial.scratch / "parsed.pb").read_bytes() != trial.case.model.with_suffix(".pb").read_bytes():
        raise Failure("wrong: not the message that the text was printed from")
    return Sample(seconds)
