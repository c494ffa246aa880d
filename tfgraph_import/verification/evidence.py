"""What an oracle computed, which is all that a network is judged against."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from tfgraph_import.errors import RunError, UsageError
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.program import Program
from tfgraph_import.graph.types import Array
from tfgraph_import.network import Network
from tfgraph_import.verification.compare import has_nans, is_informative
from tfgraph_import.verification.seeding import Seeder

STATEFUL_CALLS = 3
_LARGEST_CONSTANT_BYTES = 1 << 26
"""A larger one is checked only through the nodes that use it."""


class Origin(NamedTuple):
    """The source node that makes a tensor."""

    node: str
    op: str
    attributes: dict[str, str]
    slack: float = 0.0
    """Error, as a share of the largest value, that the oracle's own kernel adds by design."""


class Call(NamedTuple):
    feeds: dict[str, Array]
    answers: dict[str, Array]
    """By the names of source tensors."""


Trial = list[Call]
"""Calls in a row, starting from the saved state."""


class Evidence(NamedTuple):
    oracle: str
    outputs: dict[str, str]
    """The source tensor behind each output."""
    origins: dict[str, Origin]
    trials: list[Trial]
    notes: list[str]


class Oracle(Protocol):
    name: str
    outputs: dict[str, str]
    origins: dict[str, Origin]
    """Has every tensor that it can give."""
    typical: dict[str, Array]
    """Values for the inputs where a random one would mean nothing."""

    def answers(self, calls: Sequence[Mapping[str, Array]], names: Collection[str]) -> list[dict[str, Array]]:
        """Run the calls in a row from the saved state. Raises RunError if it refuses the feeds."""

    def close(self) -> None: ...


def gather(oracle: Oracle, program: Program, given: dict[str, Array], sizes: dict[str, int], seed: int) -> Evidence:
    """Ask the oracle about the user's feeds, with seeded values for the other inputs. `sizes` fixes symbols."""
    seeder = Seeder(program, oracle.typical | given, sizes, seed, STATEFUL_CALLS if program.state else 1)
    names = [name for name, value in program.sources.items() if name in oracle.origins and not _is_huge(value)]
    names = list(dict.fromkeys([*names, *oracle.outputs.values()]))
    trials = [_first_sound_trial(oracle, program, seeder, names)]
    notes = []
    if seeder.varies:
        seeder.move_on(trials[0][0].feeds)
        computed = [name for name in names if name not in program.sources or program.sources[name].constant is None]
        try:
            trials.append(_first_sound_trial(oracle, program, seeder, [*computed, *oracle.outputs.values()]))
        except RunError as error:
            notes.append(f"Only one set of inputs was checked: {error}")
    origins = {name: oracle.origins[name] for name in names}
    return Evidence(oracle.name, oracle.outputs, origins, trials, notes)


def _is_huge(value: Value) -> bool:
    return value.constant is not None and value.constant.nbytes > _LARGEST_CONSTANT_BYTES


def _check_limits(program: Program, feeds: Mapping[str, Array]) -> None:
    """The oracle would allocate whatever it is asked to. Sizes that were known at import have been checked."""
    if not all(isinstance(dim, int) for node in program.graph.walk() for x in node.outputs for dim in x.shape):
        with suppress(RunError, UsageError):
            Network(program).run(feeds, "reference")


def _first_sound_trial(oracle: Oracle, program: Program, seeder: Seeder, names: list[str]) -> Trial:
    """Tries sizes until the oracle accepts one, and at that size ranges of values until no output has a NaN."""
    refusal: RunError | None = None
    for choices in seeder.attempts():
        best, best_score = None, -1
        for calls in choices:
            _check_limits(program, calls[0])
            try:
                trial = list(map(Call, calls, oracle.answers(calls, names)))
            except RunError as error:
                refusal = refusal or error
                continue
            results = [call.answers[name] for call in trial for name in oracle.outputs.values()]
            score = sum(is_informative(x) + (not has_nans(x)) for x in results)
            if score == 2 * len(results):
                return trial
            if score > best_score:
                best, best_score = trial, score
        if best is not None:
            return best
    if seeder.invents:
        reason = f" ({refusal})" if refusal else ""
        raise RunError(f"{oracle.name} refused every seeded input{reason}; give real ones with feeds= or --feed")
    raise RunError(f"{oracle.name} refused the feeds: {refusal}")
