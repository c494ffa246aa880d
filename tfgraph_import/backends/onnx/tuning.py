"""Chooses between the session that is tuned for this processor and the plain one."""

import math
from collections.abc import Callable, Collection
from functools import cache

import numpy as np

from tfgraph_import.backends.onnx.block_size import block_size
from tfgraph_import.backends.onnx.model import OnnxModel
from tfgraph_import.backends.onnx.runtime import CPU, Providers, Session
from tfgraph_import.graph.types import Array

Lower = Callable[[Callable[[], int] | None, Collection[str]], OnnxModel]
"""Given a way to ask for the block size, it may restate the network for ONNX Runtime's CPU kernels.

The names are of passes to leave out.
"""


def tuned_runner(
    lower: Lower, threads: int | None, providers: Providers | None
) -> Callable[[dict[str, Array]], list[Array]]:
    on_cpu = providers is None or list(providers) == [CPU]
    model = lower(block_size if on_cpu else None, ())
    tuned = Session(model, threads, providers).run
    if not model.graph.has_any(("Conv", "LSTM", "GRU", "RNN")):
        return tuned
    plain = cache(lambda: Session(lower(None, ["recurrent"]), threads, providers))

    def run(feeds: dict[str, Array]) -> list[Array]:
        # Restated convolutions mix rows and multiply by zeros, which would spread a NaN or an infinity.
        # ONNX Runtime's recurrent kernels clip their gates, which would lose a NaN.
        for x in feeds.values():
            if x.dtype.kind == "f" and not math.isfinite(np.vdot(x, x)):
                return plain().run(feeds)
        return tuned(feeds)

    return run
