"""Score a large array over a Dask cluster: python examples/dask_scoring.py [SCHEDULER_ADDRESS]

With no address it starts a cluster on this machine. It needs `pip install "dask[array,distributed]"`.
"""

import sys
from pathlib import Path

import dask.array
import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

from tfgraph_import import import_graph


class Scorer(WorkerPlugin):
    """Carries the network, pickled, to each worker once, also to one that joins later. Its threads share it."""

    name = "scorer"

    def __init__(self, network):
        self.network = network


def score(block):
    return get_worker().plugins["scorer"].network.run(block)["scores"]


def main(address=None):
    # Dask runs one task to a core, so each run keeps to one thread.
    network = import_graph(Path(__file__).with_name("small_classifier.pbtxt"), threads=1)
    cluster = address or LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with Client(cluster) as client:
        client.register_plugin(Scorer(network))
        rows = dask.array.random.default_rng(0).random((4_000_000, 4), np.float32, chunks=(200_000, -1))
        result = network.outputs["scores"]
        scores = rows.map_blocks(score, chunks=(rows.chunks[0], result.shape[1]), meta=np.empty((0, 0), result.dtype))
        counts = dask.array.bincount(scores.argmax(1), minlength=3).compute()
        print("scored", counts.sum(), "rows; the share of each class:", np.round(counts / counts.sum(), 2))
    if not address:
        cluster.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
