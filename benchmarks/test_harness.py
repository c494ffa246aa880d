"""The harness must not credit a wrong answer, or blame a contender for the harness's own memory."""

import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.processes import ROOT, Failure, Workers, launch
from benchmarks.report import Table, draw_chart, markdown
from benchmarks.runner import Runner
from benchmarks.synthetic import write_dense_sum
from benchmarks.targets import COMPARISONS

BY_TITLE = {comparison.title: comparison for comparison in COMPARISONS}


def test_peak_memory_is_the_childs_own():
    ballast = np.ones(200 << 20, np.uint8)
    assert launch([sys.executable, "-c", "pass"], 10).peak_bytes < ballast.nbytes / 4
    assert launch([sys.executable, "-c", "b'x' * (100 << 20)"], 10).peak_bytes > 100 << 20


@pytest.mark.parametrize(("code", "message"), [("import time; time.sleep(9)", "timed out"), ("1 / 0", "ZeroDivision")])
def test_a_hang_or_an_error_is_a_failure(code, message):
    with pytest.raises(Failure, match=message):
        launch([sys.executable, "-c", code], 1)


def test_only_a_right_answer_gets_a_time(tmp_path):
    case = write_dense_sum(tmp_path / "case", nodes=60, width=4)
    comparison = BY_TITLE["Steady state, real models"]
    with closing(Workers(60)) as workers:
        runner = Runner(workers, ["tensorflow"], repeats=1, patience=0)
        assert runner.compare(comparison, case)["tensorflow"]["seconds"] > 0
        stored = dict(np.load(case.folder / "io.npz"))
        np.savez(case.folder / "io.npz", in0=stored["in0"], out0=stored["out0"] * np.float32(1.001))
        result = runner.compare(comparison, case)["tensorflow"]
    assert list(result) == ["problem"]
    assert result["problem"].startswith("wrong")


def test_ratios_are_to_the_best_right_peer(tmp_path):
    rows = {
        "a": {"ours": {"seconds": 1}, "tensorflow": {"seconds": 9}, "openvino": {"seconds": 8}},
        "b|c": {"ours": {"seconds": 2}, "tensorflow": {"seconds": 1}, "openvino": {"problem": "wrong: y"}},
        "d": {"ours": {"problem": "crashed"}, "tensorflow": {"seconds": 1}, "openvino": {"seconds": 1}},
    }
    table = Table(BY_TITLE["Steady state, full-size models"], rows)
    assert [finding[1:] for finding in table.findings()] == [
        ("2.00x on 2 of 3 models", True),
        ("at worst 0.50x", False),
        ("1 of 3 failed or wrong", False),
    ]
    assert r"| b\|c | 2,000 | 1,000 | wrong | **0.50x** |" in markdown([table], {})
    draw_chart([table], tmp_path / "chart.svg")
    assert "full-size models: 2.00x" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_openvino_is_refused_while_its_telemetry_is_installed(tmp_path, monkeypatch):
    record = tmp_path / "openvino_telemetry-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: openvino-telemetry\nVersion: 1.0\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks", "--targets", "3", "--models", "none", "--contenders", "openvino"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip uninstall openvino-telemetry" in done.stderr
