"""The four ways to get a result from a network, and what it means for two results to agree."""

import tempfile
from pathlib import Path

import numpy as np

from tfgraph_import import load_network

RELATIVE_ERROR = {"bfloat16": 4e-2, "float16": 1e-2, "float32": 2e-4, "float64": 1e-9}
RELATIVE_ERROR |= {"complex64": 2e-4, "complex128": 1e-9}


def exported(network, **options):
    """The network as an ONNX model that has passed the full check."""
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        network.to_onnx(Path(folder, "model.onnx"), **options)
        model = onnx.load(Path(folder, "model.onnx"))
    onnx.checker.check_model(model, full_check=True)
    return model


def run_onnx(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {name: np.asarray(x) for name, x in feeds.items()})))


def reloaded(network):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        network.save(Path(folder, "model.net"))
        return load_network(Path(folder, "model.net"))


ROUTES = {
    "reference": lambda network, feeds: network.run(feeds, backend="reference"),
    "onnxruntime": lambda network, feeds: network.run(feeds, backend="onnxruntime", threads=1),
    "net": lambda network, feeds: reloaded(network).run(feeds, backend="reference"),
    "onnx": lambda network, feeds: run_onnx(exported(network), feeds),
}


def assert_same(actual, expected, where=""):
    """Integers match exactly; floats within their dtype's share of the largest value."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{where}: {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    )
    relative = RELATIVE_ERROR.get(expected.dtype.name)
    if relative is None:
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=relative, atol=relative * min(scale, 1e4), err_msg=where)


def assert_routes(network, feeds, expected, routes=tuple(ROUTES)):
    """`expected` maps output names to the oracle's answers."""
    for route in routes:
        results = ROUTES[route](network, feeds)
        for name, answer in expected.items():
            assert_same(results[name], answer, f"{name} on {route}")
