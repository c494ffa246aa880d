"""What only a process of its own can show."""

import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from tests.report.models import CLASSIFIER, EXAMPLES

_LISTING_MODULES = """
import sys
from tfgraph_import.cli import main
assert main(sys.argv[1:]) == 0
print(*sys.modules, file=sys.stderr)
"""
_ENDLESS = """
import sys, tensorflow as tf
from tests.oracle import Model
from tfgraph_import.cli import main
from tfgraph_import.verification.tf_oracle import TensorFlowOracle

model = Model(lambda x: tf.while_loop(lambda x: x < 9, lambda x: [x * 1], [x]), 1.0)
open(sys.argv[-1], "wb").write(model.graph_def.SerializeToString())
answers = TensorFlowOracle.answers
TensorFlowOracle.answers = lambda *arguments: print("running", flush=True) or answers(*arguments)
main()
"""
GOLDEN = EXAMPLES / "mirror_pad.pbtxt", "--golden", EXAMPLES / "mirror_pad.golden.npz"


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        ([CLASSIFIER, "-o", "m.onnx"], set()),
        (["inspect", CLASSIFIER], {"rich"}),
        (["run", CLASSIFIER, "--feed", "[[1,2,3,4]]"], {"onnxruntime"}),
        (["verify", *GOLDEN], {"onnxruntime", "rich"}),
    ],
    ids=["convert", "inspect", "run", "golden"],
)
def test_a_command_loads_only_what_it_needs(tmp_path, arguments, needed):
    command = [sys.executable, "-c", _LISTING_MODULES, *arguments]
    loaded = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split()
    heavy = {"rich", "onnxruntime", "onnx", "tensorflow", "ai_edge_litert", "tflite", "pygraphviz", "ml_dtypes"}
    assert heavy.intersection(loaded) == needed


def test_a_terminal_gets_colour_and_a_command_in_one_piece():
    ours, theirs = pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "40"}
    subprocess.run([sys.executable, "-m", "tfgraph_import", "inspect", CLASSIFIER], stdout=theirs, env=environment)
    os.close(theirs)
    with open(ours, "rb", 0) as terminal:
        text = terminal.read(1 << 16).decode()
    assert f"\x1b[36m  tfgraph2net {CLASSIFIER} -o small_classifier.onnx --outputs scores\x1b[0m" in text


def test_a_closed_pipe_is_no_error_to_print():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "tfgraph_import", "inspect", CLASSIFIER], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_stops_tensorflow_in_an_endless_loop(tmp_path):
    command = [sys.executable, "-c", _ENDLESS, "verify", tmp_path / "loop.pb"]
    with subprocess.Popen(
        command,
        cwd=EXAMPLES.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "running\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[1].endswith("tfgraph2net: interrupted\n")
        finally:
            process.kill()
    assert process.returncode == 130
