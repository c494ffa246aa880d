"""Branches and loops over items: tensors go through the layer, and handles, failures and variables are seen to here."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.frontends.tensorflow.items import Failed, Failure, Item, Variable, failure_among
from tfgraph_import.frontends.tensorflow.scope import Context
from tfgraph_import.graph.builder import Builder, current
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.control import switch, while_loop


class _Retrace(Exception):
    """The trace found another variable to carry, or a result that is no tensor."""


class _Carried:
    """What crosses the edge of a subgraph: the op's own items, then the values of the variables assigned inside."""

    def __init__(self, context: Context) -> None:
        self.context, self.before = context, context.assigned
        self.variables: list[Variable] = []
        self.fixed: dict[int | Variable, Item] = {}
        """Items that go around the layer, by their place or variable."""

    def tensors(self, items: Sequence[Item]) -> list[Value]:
        """Of these items and the current variables, those that go through the layer."""
        known = len(self.variables), len(self.fixed)
        for variable, item in self.context.assigned.items():
            if item is not self.before.get(variable) and variable not in self.variables:
                self.variables.append(variable)
        tensors = []
        keyed: list[tuple[int | Variable, Item]] = [*enumerate(items)]
        for key, item in keyed + [(variable, self.context.read(variable)) for variable in self.variables]:
            if key not in self.fixed and isinstance(item, Value):
                tensors.append(item)
            elif (earlier := self.fixed.setdefault(key, item)) is not item and not isinstance(earlier, Value):
                differing = UnsupportedError("a branch or loop chooses between resources")
                self.fixed[key] = failure_among([earlier, item]) or Failure(differing)
        if known != (len(self.variables), len(self.fixed)):
            raise _Retrace
        return tensors

    def items(self, tensors: Sequence[Value], count: int) -> list[Item]:
        """The reverse of `tensors`: it also sets the variables."""
        rest = iter(tensors)
        items = [self.fixed.get(place) or next(rest) for place in range(count)]
        self.context.assigned = self.before | {v: self.fixed.get(v) or next(rest) for v in self.variables}
        return items


def branch(context: Context, conditions: Sequence[Value], bodies: Sequence[Callable[[], list[Item]]]) -> list[Item]:
    """The first body whose condition holds, or else the last."""
    if all(condition.constant is not None for condition in conditions):
        return next((body for body, holds in zip(bodies, conditions) if holds.constant), bodies[-1])()
    carried, count = _Carried(context), 0

    def traced(body: Callable[[], list[Item]]) -> list[Value]:
        nonlocal count
        context.assigned = dict(carried.before)
        try:
            items = body()
        except Failed as failed:
            raise failed.failure.error or failed from None
        if (failure := failure_among(items)) and isinstance(failure.error, ModelError):
            raise failure.error
        count = len(items)
        return carried.tensors(items)

    while True:
        try:
            tensors = switch(conditions, [partial(traced, body) for body in bodies])
        except _Retrace:
            continue
        finally:
            context.assigned = carried.before
        return carried.items(tensors, count)


def loop(
    context: Context,
    initial: Sequence[Item],
    unchanged: Collection[int],
    condition: Callable[[list[Item]], Item],
    body: Callable[[list[Item]], list[Item]],
) -> list[Item]:
    """The body sees the items at the places `unchanged` as they are outside, so constants stay constant."""
    carried = _Carried(context)
    carried.fixed.update((place, initial[place]) for place in unchanged)

    def test(*tensors: Value) -> Value:
        items = carried.items(tensors, len(initial))
        assigned = dict(context.assigned)
        result = condition(items)
        if context.assigned != assigned:
            raise UnsupportedError("the loop's condition assigns a variable")
        if isinstance(result, Failure):
            with Builder(current()):  # Only to find the body's unsupported ops too.
                raise Failed(failure_among([result, *body(items)]) or result)
        if not isinstance(result, Value):
            raise ModelError("the loop's condition is not a tensor")
        return result

    def step(*tensors: Value) -> list[Value]:
        results = body(carried.items(tensors, len(initial)))
        if len(results) != len(initial):
            raise ModelError(f"the body takes {len(initial)} values and returns {len(results)}")
        return carried.tensors(results)

    while True:
        try:
            tensors = while_loop(test, step, carried.tensors(initial))
        except _Retrace:
            continue
        finally:
            context.assigned = carried.before
        return carried.items(tensors, len(initial))
