"""Convert a SavedModel past protobuf's 2 GB limit, report peak memory, and check every route against TensorFlow."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.cases import Array, Case, write_case
from benchmarks.measures import Trial
from benchmarks.processes import TFGRAPH2NET, Failure, Usage, Workers, launch

MAX_MEMORY_PER_WEIGHT = 1.5
TIME_LIMIT = 900
WIDTH = 4096
LAYER_BYTES = 4 * WIDTH * WIDTH


def build(folder: Path, depth: int) -> None:
    """Write a case of `depth` residual dense layers, each of which shows in the answer."""
    import tensorflow as tf

    random = np.random.default_rng(0)
    model = tf.Module()
    model.kernels = [
        tf.Variable(random.standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)) for _ in range(depth)
    ]

    def serve(x: Array) -> dict[str, Array]:
        for kernel in model.kernels:
            x = x + 0.2 * tf.tanh(tf.matmul(x, kernel))
        return {"y": x}

    signature = tf.function(serve).get_concrete_function(tf.TensorSpec((None, WIDTH), name="x"))
    path = folder / "saved_model"
    tf.saved_model.save(model, str(path), signatures=signature)
    x = random.standard_normal((2, WIDTH), np.float32)
    answer = signature(tf.constant(x))["y"].numpy()
    write_case(path, "saved_model", {"x": x}, {"y": answer}, signature="serving_default", oracle="tf.saved_model.load")


def tfgraph2net(*arguments: str | Path) -> Usage:
    return launch([TFGRAPH2NET, *map(str, arguments)], TIME_LIMIT)


def run_route(case: Case, scratch: Path, model: Path | None = None) -> Usage:
    with np.load(case.folder / "io.npz") as stored:
        np.save(scratch / "x.npy", stored["in0"])
    usage = tfgraph2net("run", model or case.model, "--feed", f"x={scratch / 'x.npy'}", "-o", scratch / "y.npz")
    with np.load(scratch / "y.npz") as results:
        if problem := case.mismatch([results["y"]]):
            raise Failure(f"wrong: {problem}")
    return usage


def onnx_route(case: Case, scratch: Path) -> Usage:
    target = scratch / "model.onnx"
    usage = tfgraph2net(case.model, "-o", target)
    check = "import sys, onnx; onnx.checker.check_model(sys.argv[1], full_check=True)"
    launch([sys.executable, "-c", check, str(target)], TIME_LIMIT)
    with closing(Workers(TIME_LIMIT)) as workers:
        Trial(case, "onnx_file", scratch, workers, 0).check_file("onnx_file", target)
    return usage


def net_route(case: Case, scratch: Path) -> Usage:
    usage = tfgraph2net(case.model, "-o", scratch / "model.net")
    run_route(case, scratch, scratch / "model.net")
    return usage


ROUTES: dict[str, Callable[[Case, Path], Usage]] = {"to .onnx": onnx_route, "run": run_route, "to .net": net_route}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=3, help="size of the weights (default: 3)")
    parser.add_argument("--scratch", type=Path, help="a folder with room for twice the weights")
    args = parser.parse_args()
    depth = max(1, round(args.gib * 2**30 / LAYER_BYTES))
    weights = depth * LAYER_BYTES
    passed = True
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        folder = Path(name).resolve()
        # In a process of its own, so that TensorFlow's copy of the weights is gone before the conversions.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(build, folder, depth).result()
        print(f"Weights: {weights / 2**30:.2f} GiB")
        for label, route in ROUTES.items():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                try:
                    usage = route(Case(folder), Path(scratch))
                except Failure as failure:
                    print(f"{label}: {failure}")
                    passed = False
                    continue
            ratio = usage.peak_bytes / weights
            print(f"{label}: right, {usage.end - usage.start:.1f} s, peak memory {ratio:.2f}x the weights")
            if route is onnx_route and ratio >= MAX_MEMORY_PER_WEIGHT:
                print(f"{label}: peak memory must be under {MAX_MEMORY_PER_WEIGHT}x")
                passed = False
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
