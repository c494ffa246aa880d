from tests.tflite.case import Q8, F, cases
from tests.tflite.models import Kind

FLOAT = Kind(F)


def weights(c, *shape):
    return c.stored(FLOAT, shape, -0.6, 0.6)


def state(c, *shape, kind=FLOAT):
    c.runs = 3
    return c.model.tensor(kind, shape, isVariable=True)


def lstm_state(c, *shape):
    """An earlier operator may write it, as in the converter's float16 models."""
    variable, op = state(c, *shape), c.choice([None, None, "DEQUANTIZE", "NEG"])
    if op:
        source = c.model.constant(c.array(shape, "float16")) if op == "DEQUANTIZE" else c.fed(FLOAT, shape)
        c.model.op(op, [source], variable)
    return variable


def sequence(c, kind, batch, features, time_major):
    """A dynamic batch must be the stored one, as in LiteRT."""
    steps = c.int(1, 5)
    return c.fed(kind, [*([steps, batch] if time_major else [batch, steps]), features], fixed=[-1])


def lstm_inputs(c, features, cells, outputs, make=weights, peep=weights, bias=weights, coupled=None):
    """The 17 weights of one direction."""
    coupled, peepholes, projected = c.chance(0.3) if coupled is None else coupled, c.chance(0.3), outputs != cells
    peepholes &= peep is not None
    gates = [not coupled, True, True, True]
    return [
        *(make(c, cells, width) if used else None for width in (features, outputs) for used in gates),
        *(peep(c, cells) if peepholes and used else None for used in gates[:3]),
        *(bias(c, cells) if used else None for used in gates),
        make(c, outputs, cells) if projected else None,
        bias(c, outputs) if projected and c.chance() else None,
    ]


def lstm_options(c):
    activation = c.choice(["TANH", "TANH", "RELU", "RELU6"])
    return {
        "fused_activation_function": activation,
        "cell_clip": c.choice([0, 0.4, 10]),
        "proj_clip": c.choice([0, 0.3]),
    }


@cases("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(c):
    batch, features, cells = c.int(1, 3), c.int(1, 6), c.int(2, 6)
    outputs, options = c.choice([cells, cells, c.int(1, 4)]), lstm_options(c)
    kind = c.kind(F, Q8, span=4)
    if c.op == "LSTM":
        x = c.fed(kind, [batch, features], fixed=[-1])
    else:
        options["time_major"] = c.chance()
        x = sequence(c, kind, batch, features, options["time_major"])
    if kind.scale:
        return integer_lstm(c, x, batch, features, cells, outputs, options | {"fused_activation_function": "TANH"})
    inputs = lstm_inputs(c, features, cells, outputs)
    norms = (
        [None if bias is None else weights(c, cells) for bias in inputs[11:15]] if cells > 3 and c.chance(0.4) else []
    )
    return c.add([x, *inputs, lstm_state(c, batch, outputs), lstm_state(c, batch, cells), *norms], F, **options)


def integer_lstm(c, x, batch, features, cells, outputs, options):
    def drawn(dtype, scale, most):
        return lambda c, *shape: c.stored(Kind(dtype, scale * c.rng.uniform(0.5, 1)), shape, -most, most)

    peepholes = drawn("int16", 3e-5, 32767) if outputs == cells else None
    makers = drawn("int8", 0.008, 127), peepholes, drawn("int32", 1e-4, 5000)
    out = Kind("int8", c.rng.uniform(0.004, 0.01), c.int(-20, 20))
    hidden = out if outputs == cells else Kind("int8", 0.007, c.int(-20, 20))
    states = state(c, batch, outputs, kind=out), state(c, batch, cells, kind=Kind("int16", 2.0 ** -c.int(10, 14)))
    intermediates = [c.model.tensor(kind) for kind in (*[Kind("int16", 2**-12)] * 4, hidden)]
    inputs = [x, *lstm_inputs(c, features, cells, outputs, *makers), *states, *[None] * 4]
    return c.add(inputs, out, intermediates=intermediates, **options)


@cases("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(c):
    batch, features, cells, time_major, merge = c.int(1, 3), c.int(1, 5), c.int(1, 5), c.chance(), c.chance()
    merge &= time_major or batch == 1  # Otherwise LiteRT writes past the end of the state.
    x = sequence(c, FLOAT, batch, features, time_major)
    coupled = c.chance(0.3)
    sides = [lstm_inputs(c, features, cells, cells, coupled=coupled) for _ in "ab"]
    extra = [None] * 9
    if c.chance(0.4):
        extra[0] = c.fed(FLOAT, c.model.graph.tensors[x].shape, fixed=[-1])
        if c.chance():
            extra[1:] = [None if each is None else weights(c, cells, features) for side in sides for each in side[:4]]
    inputs = [x, *sides[0], *sides[1], *(state(c, batch, cells) for _ in range(4)), *extra]
    return c.add(inputs, *[F] * (2 - merge), merge_outputs=merge, time_major=time_major, **lstm_options(c))


@cases("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(c):
    batch, features, units = c.int(1, 3), c.int(1, 5), c.int(1, 5)
    options = {"fused_activation_function": c.choice(["TANH", "RELU", "NONE"])}
    if c.op == "RNN":
        x = c.fed(FLOAT, [batch, features])
    else:
        options["time_major"] = c.chance()
        x = sequence(c, FLOAT, batch, features, options["time_major"])
    inputs = [x, weights(c, units, features), weights(c, units, units), weights(c, units), state(c, batch, units)]
    y = c.add(inputs, F, **options)
    return [y, c.model.op("FULLY_CONNECTED", [inputs[-1], weights(c, 2, units), None], F)] if c.chance() else y


@cases("SVDF")
def svdf(c):
    batch, features, units, rank, memory = c.int(1, 3), c.int(1, 9), c.int(1, 4), c.int(1, 3), c.int(1, 5)
    kind, filters = c.kind(F, Q8, span=4), units * rank
    kinds = [FLOAT] * 5
    if kind.scale:
        kinds = [Kind("int8", 0.008), Kind("int16", 2e-4), Kind("int32", 2e-7), Kind("int16", 1e-3), c.like(kind)]
    bounds = [(-127, 127), (-4000, 4000), (-(10**6), 10**6)] if kind.scale else [(-1, 1)] * 3
    shapes = [filters, features], [filters, memory], [units]
    inputs = [c.stored(each, shape, *bound) for each, shape, bound in zip(kinds, shapes, bounds)]
    inputs = [c.fed(kind, [batch, features]), *inputs, state(c, batch, memory * filters, kind=kinds[3])]
    activation = "RELU" if kind.scale else c.activation()
    return c.add(inputs, kinds[4], rank=rank, fused_activation_function=activation)
