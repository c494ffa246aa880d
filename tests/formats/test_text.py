import contextlib
import random
import re
import time

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from tfgraph_import.errors import Error, FormatError, LimitError
from tfgraph_import.formats.model_file import read_model
from tfgraph_import.formats.payloads import Payloads
from tfgraph_import.formats.text import parse_text
from tfgraph_import.formats.text_transcoder import Transcoder
from tfgraph_import.formats.tf_schema import GraphDef
from tfgraph_import.limits import Limits, applying

# Protobuf's own parser warns of unknown escapes.
pytestmark = pytest.mark.filterwarnings("ignore:.*invalid.* escape:DeprecationWarning")

SAMPLE = r"""node {
  name: "x" op: "Placeholder"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: -1 } dim: [{ size: 3 }, < size: 0x2 >] } } }
}
# a comment with "quotes and { braces
node: <
  name: 'w' "é"; op: "Const", input: ["^x", '^y']
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "a" value { tensor { dtype: 1 float_val: 1.5 float_val: -inf float_val: [1e-3, .5f] } } }
  attr { key: "b" value { tensor { tensor_content: "\000\377\\\"\x41\n" } } }
  attr { key: "c" value { list { i: 1 i: 017 b: [t, false] s: "" type: [] } } }
>
library { function { signature { name: "f" } ret { key: "y" value: "x" } } }
versions { producer: 27 }
"""
FRAGMENTS = [
    *"{}<>[]:;,\"'\\#\n -.0x?é\xa0",
    *["\\x4", "\\u00e9", "\\400", "\\q", "1e400", "99999999999", 'name: "n"', "i: 1", "versions {}", "node {}"],
]


def in_node(body):
    return f'node {{ name: "x" op: "Op" {body} }}'.encode()


def in_attribute(body):
    return in_node(f'attr {{ key: "k" value {{ {body} }} }}')


def canonical(graph):
    return graph.SerializeToString(deterministic=True)


def strings(rng):
    pieces = ["a", "{", "}", "#", "é", "\\n", "\\\\", '\\"', "\\'", "\\001", "\\x7f", "\\x9 ", "\\u00e9", "node "]
    quoted = [quote + "".join(rng.choices(pieces, k=rng.randint(0, 4))) + quote for quote in '"\'"']
    return " ".join(rng.sample(quoted, rng.choice([1, 1, 1, 2])))


def spell_message(descriptor, rng, depth):
    """Random valid text for a message, in any of the spellings that the format allows."""

    def gap():
        return rng.choice([" ", " ", " ", "\n", "\r\n", "\t", " # {'\n"])

    def value(field):
        if field.message_type:
            opener, closer = rng.choice(["{}", "{}", "<>"])
            return opener + spell_message(field.message_type, rng, depth + 1) + closer
        if field.enum_type:
            return rng.choice(["DT_FLOAT", "3"])
        if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            return strings(rng)
        if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
            return rng.choice(["1", "-0.0", "0.1", "1e-46", "3.5e38", "2.f", ".5", "-Infinity", "nan"])
        return rng.choice(["true", "f", "1"] if field.type == field.TYPE_BOOL else ["0", "7", "0x1F", "017"])

    chosen = {
        field.containing_oneof or field: field for field in rng.choices(descriptor.fields, k=4 if depth < 3 else 2)
    }
    text = ""
    for field in chosen.values() if depth < 7 else ():
        colon = rng.choice(["", ":"]) if field.message_type else ":"
        values = [value(field) for _ in range(rng.randint(0, 2) if field.is_repeated else 1)]
        if field.is_repeated and rng.random() < 0.3:
            values = ["[" + f",{gap()}".join(values) + "]"]
        text += "".join(f"{field.name}{colon}{gap()}{item}{rng.choice(['', '', ',', ';'])}{gap()}" for item in values)
    return text


SEEDS = st.integers(0, 1 << 32).map(random.Random)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(SEEDS)
def test_every_spelling_takes_the_fast_path_to_the_same_message(rng):
    text = "node {" + spell_message(GraphDef.DESCRIPTOR.fields[0].message_type, rng, 0) + "}\n"
    text += text + spell_message(GraphDef.DESCRIPTOR, rng, 0)
    fast = GraphDef.FromString(Transcoder(text.encode(), Payloads()).transcode(GraphDef))
    assert canonical(fast) == canonical(text_format.Parse(text, GraphDef()))


def assert_read_as_protobuf_reads(text):
    try:
        expected = text_format.Parse(text, GraphDef(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError) as error:
        with pytest.raises(FormatError) as refusal:
            parse_text(text.encode(), Payloads())
        position = re.match(r"(\d+):(\d+) : ", str(error))
        if position and not re.search("skipping it|not a TensorFlow graph", str(refusal.value)):
            assert f"line {position[1]}, column {position[2]}:" in str(refusal.value)
        return
    try:
        assert canonical(parse_text(text.encode(), Payloads())) == canonical(expected)
    except FormatError:
        with pytest.raises(text_format.ParseError, match="has no field named"):
            text_format.Parse(text, GraphDef())


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(
    st.lists(st.tuples(st.integers(0, len(SAMPLE)), st.integers(0, 3), st.sampled_from(["", *FRAGMENTS])), max_size=3)
)
def test_edited_text_gives_protobufs_message_or_error_position(edits):
    text = SAMPLE
    for at, removed, inserted in edits:
        text = text[:at] + inserted + text[at + removed :]
    if not re.search(r"\\\?|-[\s#]", text):
        assert_read_as_protobuf_reads(text)


def test_a_gap_after_a_minus_sign():
    text = in_attribute('list { i: - 1 f: [-\n# - "\n 2.5, - inf] s: "- 3" }')
    values = read_model(text).graph.node[0].attr["k"].list
    assert (values.i, values.f, values.s) == ([-1], [-2.5, -np.inf], [b"- 3"])


def test_the_question_mark_escape():
    assert read_model(in_attribute(r's: "a\?\\?"')).graph.node[0].attr["k"].s == b"a?\\?"


@pytest.mark.parametrize(
    "text", [b"\xef\xbb\xbf" + SAMPLE.encode(), *(SAMPLE.replace("\n", end).encode() for end in ("\r\n", "\r"))]
)
def test_a_byte_order_mark_and_other_line_ends(text):
    assert canonical(read_model(text).graph) == canonical(text_format.Parse(SAMPLE, GraphDef()))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named(encoding):
    with pytest.raises(FormatError, match="UTF-16"):
        read_model(SAMPLE.encode(encoding))


def test_unknown_fields_are_skipped():
    text = b"future: [1, 2] " + in_node('new { id: NEW s: "}" }') + b" flag: true; debug_info <>"
    assert read_model(text).graph == read_model(in_node("")).graph


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (in_attribute("tensor { float_vals: 1 }"), "float_vals"),
        (in_attribute("shape { dim { length: 1 } }"), "length"),
        (in_attribute("list { ints: 1 }"), "ints"),
        (in_node('attr { key: "k" val { i: 1 } }'), "val"),
        (in_node('attrs { key: "transpose_a" value { b: true } }'), "attrs"),
    ],
)
def test_unknown_fields_that_could_change_values_are_refused(text, name):
    with pytest.raises(FormatError, match=f"line 2, column {text.index(name.encode()) + 1}: .*'{name}'"):
        read_model(b"\n" + text)


def test_an_error_on_a_long_line_gets_a_short_message():
    with pytest.raises(FormatError, match=r"line 2, column \d+.*truncated") as refusal:
        read_model(in_node("") + b"\n" + in_attribute('s: "' + "\\001" * 10000)[:-9])
    assert len(str(refusal.value)) < 500


def test_a_whole_file_on_one_line_is_not_called_truncated():
    with pytest.raises(FormatError, match=r"DT_FLAOT\.$"):
        read_model(in_attribute("type: DT_FLAOT"))


@pytest.mark.parametrize(
    "level", ['func { attr { key: "f" value { %s } } }', "list { func { attr { value { %s } } } }"]
)
def test_nesting_is_limited(level):
    def nested(times):
        before, after = level.split("%s")
        return in_attribute(before * times + after * times)

    assert read_model(nested(15)).graph.node
    with applying(Limits(nesting=10)), pytest.raises(LimitError, match="nested"):
        read_model(nested(15))
    with pytest.raises(LimitError, match="nested"):
        read_model(nested(5000))
    with applying(Limits(nesting=10**6)), pytest.raises(LimitError, match="nested"):
        read_model(nested(5000))


def test_nesting_is_limited_in_unknown_fields():
    with pytest.raises(LimitError, match="nested"):
        read_model(in_node("a {" * 5000 + "}" * 5000))


def test_mutated_bytes_give_a_result_or_a_refusal():
    rng, results = random.Random(0), 0
    for _ in range(1500):
        text = bytearray(SAMPLE.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 9)] = rng.choice([rng.randbytes(1), rng.choice(FRAGMENTS).encode(), b""])
        with contextlib.suppress(Error):
            results += bool(read_model(bytes(text)).graph.node)
    assert 50 < results < 1400


def seconds(call):
    start = time.thread_time()
    call()
    return time.thread_time() - start


def many_nodes(graph):
    for number in range(2000):
        graph.node.add(name=f"add_{number}", op="AddV2", input=[f"add_{number - 1}", "c"]).attr["T"].type = 1


def long_list(graph):
    graph.node.add(op="Const").attr["value"].tensor.float_val.extend(np.random.default_rng(0).normal(size=20000))


def long_literal(graph):
    graph.node.add(op="Const").attr["value"].tensor.tensor_content = random.Random(0).randbytes(500_000)


@pytest.mark.parametrize("fill", [many_nodes, long_list, long_literal])
def test_three_times_faster_than_protobuf(fill):
    fill(graph := GraphDef())
    text = text_format.MessageToBytes(graph)
    model = read_model(text)
    assert [model.whole(node) for node in model.graph.node] == list(graph.node)
    assert 3 * min(seconds(lambda: read_model(text)) for _ in range(3)) < seconds(
        lambda: text_format.Parse(text, GraphDef())
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda size: in_node("") + b" debug_info {" + b"line: 1 " * size + b"}",
        lambda size: in_attribute("s: '" + "\\\\" * size + "'"),
        lambda size: in_node("") * size,
    ],
)
def test_time_grows_linearly_on_one_long_line(make):
    small, large = make(2000), make(32000)
    assert seconds(lambda: read_model(large)) < 50 * seconds(lambda: read_model(small)) + 0.1
