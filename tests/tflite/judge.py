"""Runs one drawn case through LiteRT's reference kernels and through every route."""

from tests.routes import ROUTES
from tests.tflite import cases  # noqa: F401 - registers the generators
from tests.tflite.case import GENERATORS, Case
from tests.tflite.models import LiteRt, assert_matches, assert_within
from tfgraph_import import BackendError, Error, import_graph

RIGHT, REFERENCE_ONLY, REFUSED, WRONG, INVALID = "right", "right on the reference only", "refused", "wrong", "invalid"


def verdict_on(data, feeds, answers, slack=None):
    """`answers` has one entry for each run in a row."""
    verdict, detail, route = RIGHT, "", "import"
    try:
        network = import_graph(data)
        for route in ROUTES:
            try:
                assert_matches(network, feeds, answers[0], slack, [route])
            except BackendError as error:
                if "ONNX Runtime has no" not in str(error):
                    raise
                verdict, detail = REFERENCE_ONLY, str(error)
        for route in ("reference", "onnxruntime") if len(answers) > 1 else ():
            network.reset_state()
            for run, expected in enumerate(answers):
                results = ROUTES[route](network, feeds)
                for name, answer in expected.items():
                    assert_within(results[name], answer, 0, f"{name} in run {run}")
    except Error as error:
        return REFUSED, f"{route}: {error}"
    except Exception as error:
        return WRONG, f"{route}: {type(error).__name__}: {error}"
    return verdict, detail


def judge(op, seed):
    """A verdict, and what went wrong. A case is invalid if LiteRT itself refuses it."""
    case = Case(op, seed)
    data, feeds = case.model.returning(GENERATORS[op](case)).data(), case.model.feeds
    try:
        oracle = LiteRt(data, case.kernels)
        answers = [oracle(feeds) for _ in range(case.runs)]
    except (RuntimeError, ValueError) as error:
        return INVALID, str(error)
    return verdict_on(data, feeds, list(map(case.defined, answers)) if case.defined else answers)
