"""A test for your own CI, which needs no TensorFlow: pytest examples/golden_test.py

Record the answers once, on a machine that has TensorFlow, and commit the file beside the model:

    tfgraph2net verify examples/mirror_pad.pbtxt --save-golden examples/mirror_pad.golden.npz
"""

from pathlib import Path

from tfgraph_import import import_graph, verify

HERE = Path(__file__).parent


def test_the_shipped_file_gives_tensorflows_answers(tmp_path):
    import_graph(HERE / "mirror_pad.pbtxt").to_onnx(tmp_path / "shipped.onnx")
    report = verify(HERE / "mirror_pad.pbtxt", golden=HERE / "mirror_pad.golden.npz", against=tmp_path / "shipped.onnx")
    assert report, report
