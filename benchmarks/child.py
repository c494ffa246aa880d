"""The measured process. With a job as its argument it gives one first result; without, it serves jobs from stdin."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.contenders import LOADERS, Feeds, Job, import_network, read_graph


def read_feeds(job: Job) -> Feeds:
    return {name: np.load(f"{job['scratch']}/in{index}.npy") for index, name in enumerate(job["spec"]["inputs"])}


def save_results(job: Job, label: str, results: Sequence[Any]) -> None:
    np.savez(f"{job['scratch']}/{label}.npz", *results)


def repeat(action: Callable[[], Any], seconds: float, at_least: int) -> tuple[float, Any]:
    """Return the median time of `action`, and its last result."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = action()
        end = time.perf_counter()
        times.append(end - start)
        if end > deadline and len(times) >= at_least:
            return float(np.median(times)), result


def first_result(job: Job) -> None:
    results = LOADERS[job["contender"]](job, read_feeds(job))()
    finished = time.monotonic()
    save_results(job, "first", results)
    with open(f"{job['scratch']}/finished", "w") as file:
        file.write(repr(finished))


def answer(job: Job, seconds: float) -> float:
    save_results(job, "first", LOADERS[job["contender"]](job, read_feeds(job))())
    return 0.0


def steady_state(job: Job, seconds: float) -> float:
    run = LOADERS[job["contender"]](job, read_feeds(job))
    save_results(job, "first", run())
    repeat(run, seconds / 4, at_least=1)
    median, results = repeat(run, seconds, at_least=3)
    save_results(job, "last", results)
    return median


def import_time(job: Job, seconds: float) -> float:
    median, network = repeat(lambda: import_network(job), seconds, at_least=1)
    save_results(job, "first", list(network.run(read_feeds(job), backend="reference").values()))
    return median


def parse_time(job: Job, seconds: float) -> float:
    from tfgraph_import.formats.model_file import TensorFlowModel, read_model
    from tfgraph_import.formats.tf_schema import GraphDef

    if job["contender"] == "ours":
        median, model = repeat(lambda: read_model(job["model"]), seconds, at_least=3)
        assert isinstance(model, TensorFlowModel)
        message = GraphDef(node=[model.whole(node) for node in model.graph.node], versions=model.graph.versions)
    else:
        median, message = repeat(lambda: read_graph(GraphDef(), job["model"]), seconds, at_least=1)
    with open(f"{job['scratch']}/parsed.pb", "wb") as file:
        file.write(message.SerializeToString(deterministic=True))
    return median


def serve() -> None:
    actions = {action.__name__: action for action in (answer, steady_state, import_time, parse_time)}
    # Libraries print, so replies get stdout to themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        action, job, seconds = json.loads(line)
        reply: float | str
        try:
            reply = actions[action](job, seconds)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        first_result(json.loads(sys.argv[1]))
    else:
        serve()
