"""One module to a family of TensorFlow ops. Importing a module registers its converters."""

import os
from functools import cache

_COMMONEST = ["basic", "math", "shapes", "convolution", "normalization", "pad", "linear", "reductions", "slices"]
_COMMONEST += ["pooling", "casts", "control", "lists", "variables", "images"]


@cache
def family_modules() -> list[str]:
    """Every module here, with those that most models need first."""
    found = {file.removesuffix(".py") for file in os.listdir(__path__[0]) if file.endswith(".py") and file[0] != "_"}
    names = [name for name in _COMMONEST if name in found] + sorted(found.difference(_COMMONEST))
    return [f"{__name__}.{name}" for name in names]
