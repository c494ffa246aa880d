"""The arrays that --feed and --set give."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tfgraph_import.arrays import read_arrays
from tfgraph_import.errors import UsageError
from tfgraph_import.frontends.request import LONE
from tfgraph_import.graph.types import Array

_WORDS = {"true": "True", "false": "False", "inf": "1e999"}


class ValueReader:
    def __init__(self) -> None:
        self.paths: list[Path] = []
        """The files that were read, which no output may replace."""

    def read(self, flag: str, arguments: Iterable[str]) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for argument in arguments:
            for name, array in self._entries(flag, argument).items():
                if arrays.setdefault(name, array) is not array:
                    raise UsageError(f"{flag} gives {name or 'the input'!r} twice")
        if LONE in arrays and (flag != "--feed" or len(arrays) > 1):
            raise UsageError(f"{flag} needs a name for each array, as in {flag} NAME=x.npy")
        return arrays

    def _entries(self, flag: str, argument: str) -> dict[str, Array]:
        """Both a name and a path may hold '=', so the longest ending that is a file is the value."""
        for start in (0, *(found.end() for found in re.finditer("=", argument))):
            if os.path.isfile(path := os.path.expanduser(argument[start:])):
                return self._from_file(argument[: max(start - 1, 0)], Path(path))
        name, _, text = argument.rpartition("=")
        if (array := _literal(text)) is None:
            raise UsageError(f"{flag} {argument}: {text!r} is not a file, nor a literal such as 0.5, true or [1,2]")
        return {name: array}

    def _from_file(self, name: str, path: Path) -> dict[str, Array]:
        self.paths.append(path)
        loaded = read_arrays(path)
        if not isinstance(loaded, dict):
            return {name: loaded}
        if name == LONE:
            return {LONE: loaded["arr_0"]} if list(loaded) == ["arr_0"] else loaded
        if name not in loaded and len(loaded) != 1:
            raise UsageError(f"{path} has no array {name!r}; it holds {list(loaded)}")
        return {name: loaded[name if name in loaded else next(iter(loaded))]}


def _literal(text: str) -> Array | None:
    import ast

    spelled = re.sub(r"[A-Za-z]+", lambda word: _WORDS.get(word[0].lower(), word[0]), text.strip())
    try:
        array = np.array(ast.literal_eval(spelled))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None
    return array if array.dtype.kind in "biufc" else None
