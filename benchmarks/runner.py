"""Run comparisons. Contenders take turns on each model, so that a busy moment hits them alike."""

import statistics
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.measures import Sample, Trial
from benchmarks.processes import Failure, Workers
from benchmarks.report import Result, cell
from benchmarks.targets import Comparison


@dataclass
class Runner:
    workers: Workers
    contenders: Collection[str]
    repeats: int
    patience: float  # seconds that a contender may use on one model before its repeats are cut short

    def entrants(self, comparison: Comparison) -> list[str]:
        return [name for name in (comparison.subject, *comparison.peers) if name in self.contenders]

    def compare(self, comparison: Comparison, case: Case) -> dict[str, Result]:
        samples: dict[str, list[Sample]] = {contender: [] for contender in self.entrants(comparison)}
        problems: dict[str, str] = {}
        for _ in range(self.repeats if comparison.starts_processes else 1):
            for contender, taken in samples.items():
                if contender in problems or sum(sample.seconds for sample in taken) > self.patience:
                    continue
                with tempfile.TemporaryDirectory() as scratch:
                    try:
                        trial = Trial(case, contender, Path(scratch), self.workers, comparison.seconds)
                        taken.append(comparison.measure(trial))
                    except Failure as failure:
                        problems[contender] = " ".join(str(failure).split())[:400]
        results = {name: summarise(taken, problems.get(name)) for name, taken in samples.items()}
        line = ", ".join(f"{name} {cell(result)}" for name, result in results.items())
        print(f"{comparison.title}, ms: {case.name}: {line}", file=sys.stderr)
        return results


def summarise(samples: list[Sample], problem: str | None) -> Result:
    if problem:
        return {"problem": problem}
    times = [sample.seconds for sample in samples]
    result: Result = {"seconds": statistics.median(times), "samples": times}
    if peaks := [sample.peak_bytes for sample in samples if sample.peak_bytes]:
        result["peak_bytes"] = statistics.median_low(peaks)
    return result
