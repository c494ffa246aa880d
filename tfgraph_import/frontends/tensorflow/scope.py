"""Converts ops on demand, in the order of their dependencies, and inlines functions."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfgraph_import.errors import Error, LimitError, ModelError, UnsupportedError
from tfgraph_import.formats.model_file import TensorFlowModel
from tfgraph_import.frontends.tensorflow.items import STRINGS, Failed, Failure, Handle, Item, Variable, failure_among
from tfgraph_import.frontends.tensorflow.nodes import Op, Ref, by_name, fed_name, in_order, reachable, spell
from tfgraph_import.frontends.tensorflow.registry import CONVERTERS, INJECTED, Converter, FunctionRef
from tfgraph_import.frontends.tensorflow.structure import structure
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import constant, current
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.interpreter import KERNEL_ERRORS
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.control import switch
from tfgraph_import.layers.operands import NotConstant
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import stack
from tfgraph_import.limits import active_limits

Results = Sequence[Item | None] | Failure
"""An op's outputs by port. None is an output that its converter does not provide."""
MOST_CANDIDATES = 128


class Function(NamedTuple):
    ops: dict[str, Op]
    arguments: list[str]
    results: list[Ref]
    effects: list[str]


class Context:
    """What one conversion shares across its functions, branches and loops."""

    def __init__(self, model: TensorFlowModel) -> None:
        self.model = model
        self.definitions = {function.signature.name: function for function in model.graph.library.function}
        self.assigned: dict[Variable, Item] = {}
        """The current values of the variables that have been assigned."""
        self.sources: dict[str, Value] = {}
        self.calls: list[str] = []
        self.limits = active_limits()
        self.converted = 0
        self._functions: dict[str, Function] = {}

    def read(self, variable: Variable) -> Item:
        return self.assigned.get(variable) or variable.initial

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self.definitions:
                raise ModelError(f"the function {name!r} is not in the graph's library")
            self._functions[name] = self._parsed(self.definitions[name])
        return self._functions[name]

    def _parsed(self, definition: Any) -> Function:
        nodes = by_name(definition.node_def)
        arguments = [(argument.name, 0) for argument in definition.signature.input_arg]

        def parse(text: str) -> Ref:
            """Inside a function, a tensor is spelled node:output_name:index."""
            name, *rest = text.split(":")
            if len(rest) != 2 or name not in nodes:
                return (fed_name((name, 0)), 0) if (name, 0) in argument_set else (name, 0)
            op = nodes[name].op
            if op in self.definitions:
                outputs: Sequence[str] = [output.name for output in self.definitions[op].signature.output_arg]
            else:
                outputs = CONVERTERS[op].outputs if op in CONVERTERS else ()
            if outputs and rest[0] not in outputs:
                raise ModelError(f"node {name!r} ({op}) has no output named {rest[0]!r}")
            return name, (outputs.index(rest[0]) if outputs else 0) + int(rest[1])

        argument_set = set(arguments)
        results = [parse(definition.ret.get(output.name, "")) for output in definition.signature.output_arg]
        # Functions from before control outputs run every stateful node.
        effects = [name for name, node in nodes.items() if node.op.startswith(("Assign", "Resource"))]
        effects = list(dict.fromkeys([*sorted(definition.control_ret.values()), *effects]))
        names = [fed_name(argument) for argument in arguments]
        roots = [name for name, _ in results] + effects
        if missing := set(roots) - nodes.keys() - set(names):
            raise ModelError(f"the function {definition.signature.name!r} returns {min(missing)!r}, which it lacks")
        ops = reachable(nodes, roots, arguments, parse)
        return Function(ops, names, structure(ops, results), effects)


class Scope:
    """The values of the ops of one graph or call, or of one trace of a branch or loop body in it."""

    def __init__(
        self,
        context: Context,
        ops: Mapping[str, Op],
        values: MutableMapping[str, Results],
        prefix: str = "",
        bindings: Mapping[str, Any] | None = None,
    ) -> None:
        self.context, self.ops, self.values, self.prefix = context, ops, values, prefix
        self.bindings = bindings or {}

    def child(self, bound: dict[str, Results]) -> Scope:
        return Scope(self.context, self.ops, ChainMap(bound, self.values), self.prefix, self.bindings)

    def evaluate(self, refs: Sequence[Ref], effects: Sequence[str] = ()) -> list[Item]:
        builder, context = current(), self.context
        outer_name = builder.name
        for op in in_order(self.ops, [*(name for name, _ in refs), *effects], self.values):
            context.converted += 1
            if context.converted > context.limits.nodes:
                raise _Exhausted(f"the graph expands past the limit of {context.limits.nodes:,} nodes")
            name = builder.name = self.prefix + op.name.partition("<")[0]
            results = self.values[op.name] = self._convert(op, name)
            if builder.parent is None and not isinstance(results, Failure) and "<" not in op.name:
                for port, result in enumerate(results):
                    if isinstance(result, Value) and not result.type.elements:
                        context.sources[spell((name, port))] = result
        builder.name = outer_name
        if failure := self._fault_among(effects):
            raise Failed(failure)
        return [self._item(ref) for ref in refs]

    def call(self, function: FunctionRef, arguments: Sequence[Item]) -> list[Item]:
        context = self.context
        if function.name in context.calls:
            raise UnsupportedError(f"the function {function.name!r} calls itself, and recursion is not supported")
        if len(context.calls) >= context.limits.nesting:
            raise LimitError(f"function calls nest deeper than the limit of {context.limits.nesting}")
        body = context.function(function.name)
        if len(arguments) != len(body.arguments):
            raise ModelError(f"{function.name!r} takes {len(body.arguments)} arguments, not {len(arguments)}")
        bound: dict[str, Results] = {name: [item] for name, item in zip(body.arguments, arguments)}
        bindings = {name: self.bindings.get(attr.placeholder, attr) for name, attr in function.attrs.items()}
        context.calls.append(function.name)
        try:
            return Scope(context, body.ops, bound, f"{current().name}/", bindings).evaluate(body.results, body.effects)
        finally:
            context.calls.pop()

    def _item(self, ref: Ref) -> Item:
        name, port = ref
        results = self.values[name]
        if isinstance(results, Failure):
            return results
        if port < len(results) and (item := results[port]) is not None:
            return item
        where = f"node {self.prefix + name!r} ({self.ops[name].kind})"
        if port < len(results):
            return Failure(UnsupportedError(f"output {port} of {where} is not supported"))
        return Failure(ModelError(f"{where} has no output {port}; its ports are {list(range(len(results)))}"))

    def _fault_among(self, controls: Iterable[str]) -> Failure | None:
        """An op that only has to run first cannot change a value, so it matters only if it is bound to fail."""
        results = (self.values[name] for name in controls)
        return failure_among(x for x in results if isinstance(x, Failure) and isinstance(x.error, ModelError))

    def _convert(self, op: Op, name: str) -> Results:
        inputs = [self._item(ref) for ref in op.inputs]
        entry = CONVERTERS.get(op.kind) or (_DIRECT_CALL if op.kind in self.context.definitions else None)
        failure = op.controls and self._fault_among(op.controls)
        if entry is None:
            failure = Failure(None, [x for x in inputs if isinstance(x, Failure)], op.kind, name)
        elif not failure and entry.takes != "anything":
            failure = failure_among(inputs)
        if entry and not failure:
            try:
                return self._apply(entry, op, inputs)
            except Failed as failed:
                failure = failed.failure
            except _Exhausted:
                raise
            except (Error, *KERNEL_ERRORS) as error:
                family = next((cls for cls in type(error).__mro__ if cls.__module__ == Error.__module__), ModelError)
                explained = family(f"node {name!r} ({op.kind.strip('<>')}): {error}")
                explained.__cause__ = error
                failure = Failure(explained)
        assert isinstance(failure, Failure)
        if entry is None or op.kind.startswith(("Assign", "Resource")):
            # It may have changed the variables that it was given.
            changed = [x for x in inputs if isinstance(x, Variable) and not op.kind.startswith("ResourceGather")]
            self.context.assigned.update(dict.fromkeys(changed, failure))
        return failure

    def _apply(self, entry: Converter, op: Op, inputs: list[Item]) -> Results:
        if len(inputs) not in entry.arity:
            raise ModelError(f"it has {len(inputs)} inputs, and takes {entry.arity[0]}")
        if entry.takes == "tensors":
            # A TF1 variable is read by naming it.
            inputs = [self.context.read(x) if isinstance(x, Variable) else x for x in inputs]
            if failure := failure_among(inputs):
                return failure
            if any(isinstance(x, Handle) for x in inputs):
                raise ModelError("it takes tensors, and was given a resource")
        keywords = entry.arguments(op.attrs, self.bindings, self.context.model.array)
        keywords.update((name, value) for name, value in zip(INJECTED, (self, op)) if name in entry.keywords)
        return _for_each_candidate(partial(entry.function, **keywords), inputs)


class _Exhausted(LimitError):
    """Ends the whole conversion, where other faults only mark a value."""


def holds_strings() -> Failure:
    return Failure(op=STRINGS, node=current().name)


def _for_each_candidate(convert: Callable[..., Any], inputs: list[Item]) -> list[Any]:
    """Convert an op. If an axis or the like is computed, branch on the few values that it can have."""
    try:
        results = convert(*inputs)
        return list(results) if isinstance(results, list | tuple) else [results]
    except NotConstant as error:
        value, candidates = error.value, list(itertools.islice(error.candidates, MOST_CANDIDATES + 1))
        if not (0 < len(candidates) <= MOST_CANDIDATES and value in inputs and dims.is_static(value.shape)):
            raise
    shape: Any = value.shape
    options = [constant(np.reshape(candidate, shape), value.dtype) for candidate in candidates]
    matches = [reduce("min", equal(value, option)) for option in options]
    require(reduce("max", stack(matches)), "a computed argument has no value that the op allows")

    def fixed(option: Value) -> list[Any]:
        results = _for_each_candidate(convert, [option if x is value else x for x in inputs])
        if not all(isinstance(result, Value) for result in results):
            raise NotConstant(value, "an argument")
        return results

    return switch(matches[:-1], [partial(fixed, option) for option in options])


def _call_directly(*arguments: Item, scope: Scope, node: Op) -> list[Item]:
    return scope.call(FunctionRef(node.kind, node.attrs), arguments)


_DIRECT_CALL = Converter(_call_directly, (), ["*"], "anything")
