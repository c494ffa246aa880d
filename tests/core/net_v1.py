"""Files of .net version 1, kept with their feeds and the oracle's answers so that no release stops reading them.

python -m tests.core.net_v1 adds a file for each layer that none of them has. It never replaces one.
"""

import io
from collections import defaultdict
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.differential.draw import load_generators
from tests.differential.judge import drawn_model
from tests.tflite import judge as lite
from tfgraph_import import Error, import_graph
from tfgraph_import.archive import write_net

STORE = Path(__file__).with_suffix(".npz")
_DRAWS = 8


def stored_cases():
    """For each case: the file's bytes, its feeds, and its answers."""
    parts = defaultdict(lambda: defaultdict(dict))
    for key, array in np.load(STORE).items() if STORE.exists() else ():
        case, part, name = key.split("|")
        parts[case][part][name] = array
    return {case: (each["file"][""].tobytes(), each["feed"], each["answer"]) for case, each in parts.items()}


def layer_variants(network):
    layers = [node.layer for node in network.program.graph.walk()]
    return {(layer.kind, *(x for x in layer.attributes.values() if isinstance(x, str))) for layer in layers}


def _tensorflow_case(op, seed):
    model = drawn_model(op, seed)
    return model.network(), model.feeds, model.answers()


def _lite_case(op, seed):
    case = lite.Case(op, seed)
    data = case.model.returning(lite.GENERATORS[op](case)).data()
    answers = lite.LiteRt(data, case.kernels)(case.model.feeds)
    return import_graph(data), case.model.feeds, case.defined(answers) if case.defined else answers


def _candidates():
    for draw, ops in (_tensorflow_case, load_generators()), (_lite_case, lite.GENERATORS):
        for op in sorted(ops):
            for seed in range(_DRAWS):
                try:
                    yield f"{op}-{seed}", *draw(op, seed)
                except (Error, tf.errors.OpError, RuntimeError, ValueError, TypeError):
                    continue


def _extend_store():
    def without_messages(variants):
        return {variant for variant in variants if variant[0] != "check" or not any(x[0] == "check" for x in seen)}

    arrays = dict(np.load(STORE)) if STORE.exists() else {}
    seen = set().union(*(layer_variants(import_graph(data)) for data, _, _ in stored_cases().values()))
    for case, network, feeds, answers in _candidates():
        write_net(network.program, stream := io.BytesIO())
        ends = {f"feed|{name}": x for name, x in feeds.items()} | {f"answer|{name}": x for name, x in answers.items()}
        plain = all(np.asarray(x).dtype.kind != "V" and 0 < np.size(x) < 500 for x in ends.values())
        if plain and f"{case}|file|" not in arrays and without_messages(layer_variants(network) - seen):
            seen |= layer_variants(network)
            arrays[f"{case}|file|"] = np.frombuffer(stream.getvalue(), np.uint8)
            arrays.update((f"{case}|{key}", x) for key, x in ends.items())
    np.savez_compressed(STORE, **arrays)


if __name__ == "__main__":
    _extend_store()
