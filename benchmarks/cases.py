"""A case is a folder with a model, case.json, and io.npz with the feeds and the oracle's answers."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DEFAULT_MODELS = Path("build/benchmark_models")
RELATIVE_ERROR = {"float16": 1e-2, "float32": 2e-4, "float64": 1e-9}


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.name = self.folder.name
        self.spec: dict[str, Any] = json.loads((folder / "case.json").read_text())
        self.model: Path = self.folder / self.spec["model"]
        self.format: str = self.spec["format"]

    def mismatch(self, results: Sequence[Array]) -> str | None:
        """Say how the results differ from the stored answers, or return None."""
        names = self.spec["outputs"]
        if len(results) != len(names):
            return f"{len(results)} outputs, expected {len(names)}"
        slacks = self.spec.get("slack", [0.0] * len(names))
        with np.load(self.folder / "io.npz") as stored:
            for index, name in enumerate(names):
                if problem := difference(results[index], stored[f"out{index}"], slacks[index]):
                    return f"{name}: {problem}"
        return None


def difference(actual: Array, expected: Array, slack: float = 0.0) -> str | None:
    """Floats must agree relative to the largest expected value, and integers exactly, give or take `slack`."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    distance = np.abs(actual.astype(float) - expected)
    if expected.dtype.kind == "f":
        relative = RELATIVE_ERROR[expected.dtype.name]
        scale = min(float(np.abs(expected[np.isfinite(expected)]).max(initial=0)), 1e4)
        good = np.isclose(actual, expected, rtol=relative, atol=slack + relative * scale, equal_nan=True)
    else:
        good = distance <= slack if slack else actual == expected
    if good.all():
        return None
    return f"{(~good).sum()} of {good.size} values differ, by up to {distance[~good].max():.3g}"


def find_cases(folder: Path) -> list[Case]:
    return [Case(spec.parent) for spec in sorted(folder.glob("*/case.json"))]


def write_case(
    model: Path, model_format: str, feeds: Mapping[str, Array], answers: Mapping[str, Array], **details: Any
) -> Case:
    """Make the folder that holds `model` a case. case.json comes last, so a half-built folder is not one."""
    arrays: dict[str, Any] = {f"in{index}": array for index, array in enumerate(feeds.values())}
    arrays |= {f"out{index}": array for index, array in enumerate(answers.values())}
    np.savez(model.parent / "io.npz", **arrays)
    spec = {
        "model": model.name,
        "format": model_format,
        "inputs": {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in feeds.items()},
        "outputs": list(answers),
        "signature": None,
        **details,
    }
    (model.parent / "case.json").write_text(json.dumps(spec, indent=1))
    return Case(model.parent)
