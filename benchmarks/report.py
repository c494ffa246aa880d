"""Judge the results against the goals, and write them as Markdown and as a chart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import TypedDict

from benchmarks.targets import Comparison

MAX_OVERHEAD_SECONDS = 10e-6
MAX_LARGE_IMPORT_SECONDS = 5


class Result(TypedDict, total=False):
    """Either a problem, or the time of a right answer."""

    problem: str
    seconds: float
    samples: list[float]
    peak_bytes: int


@dataclass
class Table:
    comparison: Comparison
    rows: dict[str, dict[str, Result]]  # model -> contender -> result

    def seconds(self, model: str, contender: str) -> float | None:
        return self.rows.get(model, {}).get(contender, {}).get("seconds")

    def speedups(self, peers: tuple[str, ...] | None = None) -> dict[str, float]:
        """The best peer's time over ours, on each model where both are right."""
        ratios = {}
        for model in self.rows:
            ours = self.seconds(model, self.comparison.subject)
            theirs = [time for peer in peers or self.comparison.peers if (time := self.seconds(model, peer))]
            if ours and theirs:
                ratios[model] = min(theirs) / ours
        return ratios

    def memory_ratios(self) -> Iterator[float]:
        for row in self.rows.values():
            peaks = {name: result["peak_bytes"] for name, result in row.items() if "peak_bytes" in result}
            theirs = [peak for name, peak in peaks.items() if name.startswith("openvino")]
            if theirs and "ours" in peaks:
                yield peaks["ours"] / min(theirs)

    def failures(self) -> int:
        return sum("problem" in row.get(self.comparison.subject, {}) for row in self.rows.values())

    def findings(self) -> Iterator[tuple[str, str, bool | None]]:
        """Yield each goal, what was measured, and whether it was met."""
        goal, also = self.comparison.speedup_goal, self.comparison.also
        if also != "overhead" and (speedups := self.speedups()):
            mean = geometric_mean(speedups.values())
            measured = f"{mean:.2f}x on {len(speedups)} of {len(self.rows)} models"
            yield (f"{goal:g}x the best peer", measured, mean >= goal) if goal else ("", measured, None)
        if also == "memory" and (ratios := list(self.memory_ratios())):
            mean = geometric_mean(ratios)
            yield "Peak memory at most OpenVINO's", f"{mean:.2f} of it, at worst {max(ratios):.2f}", mean <= 1
        if also == "never_behind_tensorflow" and (speedups := self.speedups(("tensorflow",))):
            worst = min(speedups.values())
            yield "Never slower than TensorFlow", f"at worst {worst:.2f}x", worst >= 1
        if also == "overhead":
            for model in self.rows:
                if (ours := self.seconds(model, "ours")) and (bare := self.seconds(model, "onnxruntime")):
                    extra = ours - bare
                    yield (
                        f"Under {MAX_OVERHEAD_SECONDS * 1e6:g} µs",
                        f"{extra * 1e6:.1f} µs",
                        extra < MAX_OVERHEAD_SECONDS,
                    )
        if also == "scaling":
            small, large = (self.seconds(model, "ours") for model in self.comparison.models)
            if small and large:
                measured = f"{large:.2f} s, {large / small:.1f} times as long as 5,000"
                yield f"50,000 nodes within {MAX_LARGE_IMPORT_SECONDS} s", measured, large <= MAX_LARGE_IMPORT_SECONDS
        if failed := self.failures():
            yield "Every answer right", f"{failed} of {len(self.rows)} failed or wrong", False


def cell(result: Result) -> str:
    if "problem" in result:
        return result["problem"].partition(":")[0]
    milliseconds = result["seconds"] * 1e3
    time = f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
    return f"{time} ({result['peak_bytes'] / 2**20:,.0f} MiB)" if "peak_bytes" in result else time


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def as_text(name: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]", r"\\\g<0>", name)


def markdown(tables: list[Table], setting: dict[str, str]) -> str:
    verdicts = {True: "yes", False: "**no**", None: ""}
    summary = [
        [table.comparison.target, table.comparison.title, goal, measured, verdicts[met]]
        for table in tables
        for goal, measured, met in table.findings()
    ]
    parts = [
        markdown_table(["Target", "Measure", "Goal", "Result", "Met"], summary),
        "![Speed relative to the best peer](performance.svg)",
        "\n".join(f"- {name}: {value}" for name, value in setting.items()),
        "Times are medians in ms, with peak memory in brackets. A speed-up is the best peer's time over ours, in bold\n"
        "where a peer wins; results above are their geometric means.",
    ]
    for table in tables:
        speedups = {
            model: f"{ratio:.2f}x" if ratio >= 1 else f"**{ratio:.2f}x**" for model, ratio in table.speedups().items()
        }
        contenders = list(next(iter(table.rows.values())))
        rows = [
            [as_text(model), *map(cell, row.values()), speedups.get(model, "")] for model, row in table.rows.items()
        ]
        parts += [f"### {table.comparison.title}", markdown_table(["Model", *contenders, "Speed-up"], rows)]
    return "\n\n".join(parts) + "\n"


def draw_chart(tables: list[Table], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    shown = [table for table in tables if table.comparison.also != "overhead" and table.speedups()]
    figure = Figure(figsize=(8.5, 1.4 + 0.4 * len(shown)), layout="constrained")
    axes = figure.subplots()
    labels = []
    for row, table in enumerate(shown):
        ratios = list(table.speedups().values())
        mean = geometric_mean(ratios)
        labels.append(f"{table.comparison.title}: {mean:.2f}x")
        axes.plot(ratios, [row] * len(ratios), "o", color="#7fa8cf", alpha=0.6, markersize=5, label="one model")
        axes.plot(mean, row, "D", color="#12436d", markersize=7, label="geometric mean")
        if goal := table.comparison.speedup_goal:
            axes.plot(goal, row, "|", color="#d4580a", markersize=18, markeredgewidth=2, label="goal")
    axes.axvline(1, color="0.4", linewidth=0.8, zorder=0)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed relative to the best peer (right is faster)")
    axes.set_yticks(range(len(shown)), labels)
    axes.set_ylim(len(shown), -1)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    legend = {line.get_label(): line for line in axes.lines if line.get_marker() != "None"}
    figure.legend(handles=list(legend.values()), loc="outside upper right", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None})
