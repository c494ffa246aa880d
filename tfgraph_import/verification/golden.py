"""Evidence in a file: a .npz of numbered arrays, and one more that holds JSON saying what they are."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tfgraph_import.arrays import read_arrays, write_arrays
from tfgraph_import.errors import FormatError
from tfgraph_import.files import PathLike, writing
from tfgraph_import.graph.types import Array, dtype_named
from tfgraph_import.verification.evidence import Call, Evidence, Origin

_INDEX = "tfgraph_import.golden.1"


def save_golden(evidence: Evidence, path: PathLike, sources: Iterable[Path]) -> None:
    stored: dict[str, Array] = {}

    def entries(arrays: dict[str, Array]) -> dict[str, tuple[str, str]]:
        """Many source tensors are copies of another, and are stored once."""
        keys = {}
        for name, array in arrays.items():
            key = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()[:32]
            stored[key], keys[name] = array, (key, array.dtype.name)
        return keys

    trials = [[list(map(entries, call)) for call in trial] for trial in evidence.trials]
    index = json.dumps(evidence._asdict() | {"trials": trials}).encode()
    with writing(path, sources) as stream:
        write_arrays(stream, {_INDEX: np.frombuffer(index, np.uint8), **stored})


def load_golden(path: PathLike) -> Evidence:
    stored = read_arrays(path)
    if not isinstance(stored, dict) or _INDEX not in stored:
        raise FormatError(f"{path} is not a golden file of this version; record one with --save-golden")

    def arrays(entries: Any) -> dict[str, Array]:
        return {name: stored[key].astype(dtype_named(dtype), copy=False) for name, (key, dtype) in entries.items()}

    try:
        index = json.loads(stored[_INDEX].tobytes())
        origins = {name: Origin(str(a), str(b), dict(c), float(d)) for name, (a, b, c, d) in index["origins"].items()}
        trials = [[Call(*map(arrays, call)) for call in trial] for trial in index["trials"]]
        outputs = dict(index["outputs"])
        for call in (trials[0][0], *(call for trial in trials for call in trial)):
            if not set(outputs.values()) <= call.answers.keys() <= origins.keys():
                raise ValueError("its lists of tensors disagree")
        return Evidence(f"{index['oracle']}, as recorded", outputs, origins, trials, list(map(str, index["notes"])))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"the golden file {path} is damaged: {error!r}") from None
