"""A multiplier that is off in its last bits changes about one result in a million, so these tensors are large."""

import pytest

from tests.tflite.case import Q8, Q16, U8, Case
from tests.tflite.cases.networks import weighted
from tests.tflite.cases.recurrent import state
from tests.tflite.models import Kind, LiteRt, assert_matches

MANY = 50_000


def unary(c, kind):
    return c.add([c.fed(kind, [MANY])], c.like(kind), **({"alpha": 0.3} if c.op == "LEAKY_RELU" else {}))


def binary(c, kind):
    other = c.fed(c.like(kind, span=2), [MANY], 1, 32767)
    return c.add([c.fed(kind, [MANY], 32, 32767), other], "bool" if c.op == "LESS" else c.like(kind))


def softmax(c, kind):
    return c.add([c.fed(kind, [MANY, 4])], Kind("int16", 2**-15), beta=c.rng.uniform(0.3, 2))


def batch_matmul(c, kind):
    return c.add([c.fed(kind, [1000, 4]), c.fed(c.like(kind, span=1), [4, 1000])], c.like(kind), adj_x=False)


def depthwise(c, kind):
    *inputs, out = weighted(c, kind, [1, 2, 2, 40], 3, biased=1)
    return c.add([c.fed(kind, [1, 160, 160, 40]), *inputs], out, stride_h=1, stride_w=1)


def svdf(c, kind):
    weights = c.stored(c.kind(Q8, span=2)._replace(zero=0), [8, 8], -127, 127)
    inputs = [weights, c.stored(c.kind(Q16, span=2), [8, 1]), None, state(c, MANY, 8, kind=c.kind(Q16, span=60))]
    return c.add([c.fed(kind, [MANY, 8]), *inputs], c.like(kind), rank=1, fused_activation_function="RELU")


CASES = [
    *((op, unary, Q16) for op in ("RELU", "ABS", "LEAKY_RELU")),
    *((op, binary, Q16) for op in ("MUL", "DIV", "LESS")),
    ("SOFTMAX", softmax, Q16),
    ("BATCH_MATMUL", batch_matmul, Q8),
    ("DEPTHWISE_CONV_2D", depthwise, U8),
    ("SVDF", svdf, Q8),
]


@pytest.mark.parametrize(("op", "build", "dtype"), CASES, ids=[op for op, *_ in CASES])
def test_every_byte_of_a_large_result(op, build, dtype):
    for seed in 0, 2, 4:
        c = Case(op, seed)
        model = c.model.returning(build(c, c.kind(dtype)))
        assert_matches(model.network(), model.feeds, LiteRt(model.data())(model.feeds), routes=["reference"])
