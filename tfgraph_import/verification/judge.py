"""Judges a network against the evidence, one source tensor at a time.

A node is right on the reference back end if it turns the oracle's inputs into the oracle's output. On ONNX Runtime it
is right if it matches the oracle, or else if the reference kernels make the same of ONNX Runtime's own inputs to it. A
tensor that differs although its node and all before it are right has only accumulated rounding.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from tfgraph_import.errors import BackendError, RunError, UsageError
from tfgraph_import.feeds import FeedChecker
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.program import Program, assemble
from tfgraph_import.graph.types import Array
from tfgraph_import.network import Network
from tfgraph_import.verification.compare import Difference, difference
from tfgraph_import.verification.evidence import Call, Evidence, Trial
from tfgraph_import.verification.findings import Findings, Outcome
from tfgraph_import.verification.stepping import Regions, Sensitivity, Stepped, is_random, step_through

REFERENCE, RUNTIME = "reference", "onnxruntime"
STEPS = {REFERENCE: 0, RUNTIME: 2}
"""The error that one quantised node may add."""
DRIFT_FACTOR = 10
"""Another order of rounding may be this much worse than those that were shown to be sound."""

Results = dict[Value, Array]


class Judge:
    def __init__(self, program: Program, evidence: Evidence, threads: int | None) -> None:
        self.program, self.evidence, self.threads = program, evidence, threads
        if missing := evidence.outputs.keys() - program.outputs.keys():
            raise UsageError(f"the network has no output {min(missing)!r}; it has {list(program.outputs)}")
        self.outputs = {tensor: program.outputs[name] for name, tensor in evidence.outputs.items()}
        self.tensors = program.sources | self.outputs
        self.findings = Findings(evidence, self.tensors)
        self.has_checked = False
        self._nodes = program.graph.nodes
        self._by_chance: set[Value] = set()
        for node in self._nodes:
            if is_random(node) or not self._by_chance.isdisjoint(node.inputs):
                self._by_chance.update(node.outputs)
        self._drift: dict[Value, float] = {}
        """The largest difference from the oracle that rounding explains, in units of the tolerance."""

    def check(self, backends: Collection[str]) -> list[str]:
        """Returns the back ends that could be checked."""
        self.has_checked = True
        faults = [self._check_reference(trial, REFERENCE in backends) for trial in self.evidence.trials]
        if RUNTIME not in backends:
            return list(backends)
        try:
            for trial, shared in zip(self.evidence.trials, faults):
                self._check_runtime(trial, shared)
            for trial in self.evidence.trials:
                self._check_whole(trial)
        except BackendError as error:
            if REFERENCE not in backends:
                raise
            self.findings.notes.append(f"Only the reference back end was checked: {error}")
            return [REFERENCE]
        return list(backends)

    def leading_to(self, values: Iterable[Value]) -> list[Value]:
        """The computed values that these need, themselves included, in order."""
        needed, found = set(values), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.outputs):
                found += [x for x in node.outputs if x in needed]
                needed.update(node.inputs)
        return found[::-1]

    def is_rounding(self, value: Value, found: Difference) -> bool:
        drift = max((self._drift.get(x, 0) for x in self.leading_to([value])), default=0)
        return drift > 0 and found.excess <= DRIFT_FACTOR * drift

    def difference(
        self, name: str, actual: Array, expected: Array, backend: str, spread: Array | float = 0
    ) -> Difference | None:
        steps = STEPS[backend] if self.tensors[name].type.quantization else None
        return difference(actual, expected, steps, self.evidence.origins[name].slack, spread)

    def is_by_chance(self, value: Value) -> bool:
        return value in self._by_chance

    def _arguments(self, call: Call, state: Mapping[str, Array]) -> Results:
        feeds = FeedChecker(self.program.inputs, self.program.defaults).checked({**call.feeds, **state})
        return {value: feeds[name] for name, value in self.program.inputs.items()}

    def _next_state(self, values: Results) -> dict[str, Array]:
        ends = {name: self.program.outputs[output] for name, output in self.program.state.items()}
        return {name: array for name, x in ends.items() if (array := values.get(x, x.constant)) is not None}

    def _firsts(self, call: Call) -> dict[Value, str]:
        """Several source tensors may be one value. The first is what its node makes, and the rest are copies."""
        return {value: name for name, value, _ in reversed(list(self._answered(call))) if value.constant is None}

    def _answered(self, call: Call) -> Iterable[tuple[str, Value, Array]]:
        return ((name, value, call.answers[name]) for name, value in self.tensors.items() if name in call.answers)

    def _check_reference(self, trial: Trial, reported: bool) -> set[str]:
        """Returns the tensors whose nodes are wrong there."""
        faults = set()
        forced_state: dict[str, Array] = {}
        own_state: dict[str, Array] = {}
        fed = {value for name, value in self.program.inputs.items() if name not in self.program.state}
        for call in trial:
            firsts = self._firsts(call)
            known = {value: call.answers[name] for value, name in firsts.items() if value not in fed}
            forced = step_through(self._nodes, self._arguments(call, forced_state), known)
            own = step_through(self._nodes, self._arguments(call, own_state), {})
            regions = Regions(self._nodes, known)
            for name, value, expected in self._answered(call):
                if firsts.get(value) == name and value in forced.computed:
                    outcome = self._judged_alone(name, expected, REFERENCE, regions, forced)
                elif (copy := forced.used.get(value, value.constant)) is not None and firsts.get(value) != name:
                    outcome = self.difference(name, copy, expected, REFERENCE)
                else:
                    continue
                if isinstance(outcome, Difference):
                    faults.add(name)
                elif value in own.computed:
                    self._record_drift(name, self.difference(name, own.computed[value], expected, REFERENCE), REFERENCE)
                if reported:
                    self.findings.record(name, REFERENCE, outcome, expected)
            for node, error in (forced.errors if faults or forced.errors else own.errors).items() if reported else ():
                self.findings.fail(node, REFERENCE, Difference(error))
            forced_state, own_state = self._next_state(forced.used), self._next_state(own.used)
        return faults

    def _check_runtime(self, trial: Trial, reference_faults: set[str]) -> None:
        network, probes = self._exposed
        network.reset_state()
        for call in trial:
            arguments, firsts = self._arguments(call, network.state), self._firsts(call)
            try:
                arrays = network.run(call.feeds, "onnxruntime")
            except (RunError, BackendError):
                return  # The whole network decides whether this matters.
            results = {value: arrays[name] for name, value in probes.items()}
            regions, redone = Regions(self._nodes, results), None
            for name, value, expected in self._answered(call):
                if (actual := results.get(value, arguments.get(value, value.constant))) is None:
                    continue
                outcome: Outcome
                outcome = found = self.difference(name, actual, expected, RUNTIME)
                if found and name not in reference_faults and (value not in results or firsts.get(value) != name):
                    outcome = None  # It is a copy of a tensor that was judged before.
                elif found and name not in reference_faults:
                    redone = redone or step_through(self._nodes, arguments, results)
                    if value in redone.computed:
                        outcome = self._judged_alone(name, actual, RUNTIME, regions, redone)
                        outcome = found if isinstance(outcome, Difference) else outcome
                self.findings.record(name, RUNTIME, outcome, expected)
                if not isinstance(outcome, Difference):
                    self._record_drift(name, found, RUNTIME)

    def _judged_alone(self, name: str, other: Array, backend: str, regions: Regions, stepped: Stepped) -> Outcome:
        """Compares `other` with what the reference kernels made of the same inputs."""
        value = self.tensors[name]
        ours = stepped.computed[value]
        if (found := self.difference(name, ours, other, backend)) is None:
            return None
        region = regions.nodes(value)
        if any(map(is_random, region)):
            # Its shape can be compared too, unless something could make that differ by chance.
            if ours.shape == other.shape or (ours.ndim == other.ndim and not region[-1].layer.random):
                return "random" if ours.dtype == other.dtype else found
            return found
        sensitivity = Sensitivity(region, value, stepped)
        found = self.difference(name, ours, other, backend, sensitivity.spread())
        return "rounding alone changes it" if found and sensitivity.jumps(found) else found

    def _check_whole(self, trial: Trial) -> None:
        """With no inner tensor exposed, ONNX Runtime and our own passes fuse more."""
        fault = self._fault_when_cut(list(self.outputs), trial)
        if fault is None:
            for name in (name for name, value in self.outputs.items() if value not in self._by_chance):
                if not self.findings.was_judged(name):
                    self.findings.record(name, RUNTIME, None, trial[0].answers[name])
        elif not self.findings.any_failed:
            name, found = self._earliest(*fault, trial)
            self.findings.fail(
                name, RUNTIME, found._replace(description=f"in the optimised network, {found.description}")
            )

    def _fault_when_cut(self, names: list[str], trial: Trial) -> tuple[str, Difference] | None:
        """Runs the network that has just these outputs."""
        network = self._network({f"tensor {name}": self.tensors[name] for name in names})
        for call in trial:
            try:
                results = network.run(call.feeds, "onnxruntime")
            except (RunError, BackendError) as error:
                if isinstance(error, BackendError) and "refused the network" not in str(error):
                    raise
                return names[0], Difference(str(error))
            for name in names:
                found = self.difference(name, results[f"tensor {name}"], call.answers[name], RUNTIME)
                value = self.tensors[name]
                if found and value not in self._by_chance and not self.is_rounding(value, found):
                    return name, found
        return None

    def _earliest(self, name: str, found: Difference, trial: Trial) -> tuple[str, Difference]:
        """Bisects the tensors before a wrong one for one that is wrong although those before it are right."""
        firsts = {value: first for value, first in self._firsts(trial[0]).items() if _is_exchangeable(value)}

        def up_to(*values: Value) -> list[Value]:
            return [x for x in self.leading_to(values) if x in firsts]

        # A failure to run says nothing of which output it belongs to.
        suspects = up_to(*(self.outputs.values() if found.element is None else [self.tensors[name]]))
        while suspects:
            middle = suspects[len(suspects) // 2]
            earlier = set(up_to(middle))
            if fault := self._fault_when_cut([firsts[middle]], trial):
                name, found = fault
                suspects = [x for x in suspects if x in earlier and x is not middle]
            else:
                suspects = [x for x in suspects if x not in earlier]
        return name, found

    @cached_property
    def _exposed(self) -> tuple[Network, dict[str, Value]]:
        values = dict.fromkeys(x for x in self.tensors.values() if x.node is not None and _is_exchangeable(x))
        probes = {f"tensor {place}": value for place, value in enumerate(values or self.outputs.values())}
        return self._network(probes), probes

    def _network(self, outputs: dict[str, Value]) -> Network:
        program = self.program
        outputs = outputs | {name: program.outputs[name] for name in program.state.values()}
        return Network(
            assemble(self._nodes, program.inputs, outputs, program.defaults, program.state), threads=self.threads
        )

    def _record_drift(self, name: str, found: Difference | None, backend: str) -> None:
        value = self.tensors[name]
        if found and value not in self._by_chance:
            self._drift[value] = max(self._drift.get(value, 0), found.excess)
            self.findings.drifts(name, backend, found)


def _is_exchangeable(value: Value) -> bool:
    """Whether ONNX Runtime can hand it to NumPy."""
    return value.dtype.kind in "biuf"
