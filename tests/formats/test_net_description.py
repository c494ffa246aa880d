"""A .net file whose checksum is right, and whose description is not."""

import contextlib
import json
import random
import zlib

import pytest

from tests.core.test_files import HEADER, leaves
from tests.tflite.judge import GENERATORS, Case
from tfgraph_import import Error, Limits, import_graph, inspect

REPLACEMENTS = [None, True, 0.5, 2**40, "", "int8", [], [0], {}]


def mutated(data, rng):
    magic, version, _, length, _ = HEADER.unpack_from(data)
    end = HEADER.size + length
    holder = description = json.loads(data[HEADER.size : end])
    *route, key = rng.choice(list(leaves(description))[1:])
    for step in route:
        holder = holder[step]
    holder[key] = rng.choice(REPLACEMENTS)
    text = json.dumps(description).encode()
    body = text + bytes(-(HEADER.size + len(text)) % 64) + data[end + -end % 64 :]
    return HEADER.pack(magic, version, zlib.crc32(body), len(text), HEADER.size + len(body)) + body


@pytest.mark.parametrize("op", ["CONV_2D", "ADD", "PAD", "MEAN"])
def test_a_field_of_the_wrong_type_is_refused_on_loading(tmp_path, op):
    networks = (case.model.returning(GENERATORS[op](case)).network() for case in (Case(op, n) for n in range(20)))
    next(each for each in networks if each.layers[-1].outputs[0].quantization).save(tmp_path / "m.net")
    data, rng, results = (tmp_path / "m.net").read_bytes(), random.Random(0), 0
    for _ in range(400):
        with contextlib.suppress(Error):
            changed, limits = mutated(data, rng), Limits(tensor_bytes=1 << 20)
            import_graph(changed, limits=limits).to_onnx(tmp_path / "m.onnx")
            results += bool(inspect(changed, layers=True)._repr_html_())
    assert 0 < results < 100
