"""Float operators with 8-bit weights. LiteRT also rounds their inputs to 8 bits, so it agrees only roughly."""

from itertools import product

import numpy as np
import pytest

from tests.routes import ROUTES
from tests.tflite.case import Case, F
from tests.tflite.cases.recurrent import lstm_inputs, state
from tests.tflite.models import Kind, LiteRt, assert_within

STRIDES = {"stride_h": 1, "stride_w": 1}
TANH = {"fused_activation_function": "TANH"}


def lstm(c, weights):
    inputs = lstm_inputs(c, 8, 4, 4, *[lambda _, *shape: weights(*shape)] * 2)
    return [c.array([2, 3, 8]), *inputs, state(c, 2, 4), state(c, 2, 4)], TANH


OPERATORS = {
    "FULLY_CONNECTED": lambda c, w: ([c.array([2, 8]), w(5, 8), None], {"keep_num_dims": False}),
    "CONV_2D": lambda c, w: ([c.array([1, 5, 5, 4]), w(3, 2, 2, 4), c.stored(Kind(F), [3])], STRIDES),
    "EMBEDDING_LOOKUP": lambda c, w: ([np.int32([3, 0, 1]), w(5, 8)], {}),
    "SVDF": lambda c, w: ([c.array([2, 8]), w(4, 8), w(4, 3), None, state(c, 2, 12)], {"rank": 2}),
    "RNN": lambda c, w: ([c.array([2, 8]), w(4, 8), w(4, 4), c.stored(Kind(F), [4]), state(c, 2, 4)], TANH),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm,
}


@pytest.mark.parametrize(
    ("op", "label", "zero"),
    [*product(OPERATORS, ["int8", "uint8"], [0]), ("CONV_2D", "uint8", 128), ("RNN", "int8", 9)],
)
def test_weights_are_signed_and_symmetric_whatever_their_label(op, label, zero):
    c = Case(op, 0)

    def weights(*shape):
        return c.model.constant(c.array(shape, "int8", -127, 127), Kind(label, 0.003, zero))

    (x, *others), options = OPERATORS[op](c, weights)
    model = c.model.returning(c.add([c.feed(x), *others], F, **options))
    ((name, answer),) = LiteRt(model.data())(model.feeds).items()
    for route, run in ROUTES.items():
        assert_within(run(model.network(), model.feeds)[name], answer, 0.03 * np.abs(answer).max(), route)
