import numpy as np

from tests.routes import assert_same, exported, reloaded, run_onnx


def assert_calls(network, calls, answers):
    """Successive runs give TensorFlow's successive answers on every route, and again after a reset."""

    def assert_sequence(run, route):
        for place, (feeds, expected) in enumerate(zip(calls, answers, strict=True)):
            results = run(feeds)
            for name, answer in expected.items():
                assert_same(results[name], answer, f"{name} in call {place} on {route}")

    for backend in "reference", "onnxruntime":
        network.reset_state()
        assert_sequence(lambda feeds, backend=backend: network.run(feeds, backend, threads=1), backend)
    assert_sequence(reloaded(network).run, "net")

    model, state = exported(network), {}

    def run_file(feeds):
        results = run_onnx(model, feeds | state)
        state.update((name, np.asarray(results[f"{name}/next"])) for name in network.state)
        return results

    assert_sequence(run_file, "onnx")
