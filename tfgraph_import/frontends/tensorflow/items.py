"""What an op's output can be while a graph is converted, and the report when the outputs cannot be had."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

from tfgraph_import.errors import Error, UnsupportedError
from tfgraph_import.graph.graph import Value


class Handle:
    """A resource that exists only at import, such as a variable."""


class Variable(Handle):
    def __init__(self, name: str, load: Callable[[], "Item"]) -> None:
        self.name, self._load = name, load

    @cached_property
    def initial(self) -> "Item":
        """Its value when a run starts. Loaded only if something reads it."""
        return self._load()


class Failure:
    """Stands for a value that could not be converted. It is an error only if an output depends on it."""

    def __init__(
        self, error: Error | None = None, causes: Iterable["Failure"] = (), op: str = "", node: str = ""
    ) -> None:
        self.causes = list(dict.fromkeys(causes))
        self.op, self.node = op, node
        """Set where the fault is that this op is not supported, or that it holds strings."""
        self.error: Error | None = error or next((cause.error for cause in self.causes if cause.error), None)
        """Any other fault, here or upstream."""

    def origins(self, through: bool = True) -> Iterator["Failure"]:
        """The unsupported ops behind it; unless `through`, only the last on each path."""
        pending, seen = [self], {self}
        while pending:
            failure = pending.pop()
            if failure.op:
                yield failure
            if through or not failure.op:
                pending += [cause for cause in failure.causes if cause not in seen]
                seen.update(failure.causes)


Item: TypeAlias = Value | Handle | Failure
STRINGS = "<strings>"
_MOST_LISTED = 40
_STRING_WORDS = ("String", "Table", "Ragged", "Regex", "Unicode", "Parse", "Decode", "Substr", "ReadFile")


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def failure_among(items: Iterable[object]) -> Failure | None:
    failures = [item for item in items if isinstance(item, Failure)]
    if not failures:
        return None
    return failures[0] if all(failure is failures[0] for failure in failures) else Failure(causes=failures)


def report(failure: Failure) -> Error:
    """Every unsupported op at once, or else the first other fault."""
    nodes: dict[str, list[str]] = defaultdict(list)
    for found in failure.origins():
        nodes[found.op].append(found.node)
    strings = nodes.pop(STRINGS, [])
    if not nodes and failure.error:
        return failure.error
    ranked = sorted(nodes.items(), key=lambda entry: (-len(set(entry[1])), entry[0]))
    listed = [f"{op} ({len(set(names))}, such as {names[0]!r})" for op, names in ranked[:_MOST_LISTED]]
    more = f" and {len(ranked) - _MOST_LISTED} more" if len(ranked) > _MOST_LISTED else ""
    sentences = [f"unsupported ops: {', '.join(listed)}{more}"] if nodes else []
    if any("PyFunc" in op for op in nodes):
        sentences.append("A PyFunc calls Python code that is not in the file")
    if strings or any(word in op for op in nodes for word in _STRING_WORDS):
        sentences.append("String tensors, lookup tables and ragged ops are not supported")
        sentences[-1] += f", and {strings[0]!r} holds strings" if strings else ""
    cuts = sorted({found.node for found in failure.origins(through=False) if found.op != STRINGS})[:8]
    if cuts:
        remedy = f"Feed what comes out of them, with inputs={cuts} or --inputs"
        sentences.append(f"{remedy}, choose earlier outputs, or add a converter with @tfgraph_import.converter")
    return UnsupportedError(". ".join(sentences))
