"""Classes of the published `tflite` schema binding, loaded one at a time.

Importing the package runs all of its 180 generated modules, which takes longer than reading a model that needs 20.
"""

import builtins
import functools
import importlib.machinery
import importlib.util
import re
from types import ModuleType
from typing import Any

_HELPERS = re.compile(r"_|Init$|GetRootAs|.*(HasIdentifier|AsNumpy|Length|IsNone)$")


def _import(name: str, *details: Any) -> ModuleType:
    return _module(name) if name.startswith("tflite.") else builtins.__import__(name, *details)


@functools.cache
def _module(name: str) -> ModuleType:
    """A private copy of a generated module, whose imports of its siblings come back here."""
    package = importlib.util.find_spec("tflite")
    spec = package and importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


def table(name: str) -> Any:
    return getattr(_module(f"tflite.{name}"), name)


@functools.cache
def enum_names(name: str) -> dict[int, str]:
    return {number: key for key, number in vars(table(name)).items() if isinstance(number, int) and key[0] != "_"}


@functools.cache
def fields(name: str) -> dict[str, str]:
    """Maps each field of a table, spelled as in the schema, to its accessor."""
    accessors = [accessor for accessor in vars(table(name)) if not _HELPERS.match(accessor)]
    return {re.sub(r"(?<=.)(?=[A-Z])", "_", accessor).lower(): accessor for accessor in accessors}
