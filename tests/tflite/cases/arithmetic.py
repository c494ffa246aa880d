import numpy as np

from tests.tflite.case import ARITHMETIC, MOVABLE, Q8, Q16, QUANTIZED, U8, F, cases
from tests.tflite.models import Kind

BOOL, INT32 = Kind("bool"), Kind("int32")
SIGNED = (F, Q8, Q16)


@cases("ABS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SIN", "COS", "SQUARE", "EXP", "ELU", "GELU", "LEAKY_RELU")
@cases("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH")
def unary(c):
    kind = c.kind(F, *QUANTIZED, *["int32"] * (c.op in ("ABS", "NEG", "SIGN")))
    if c.op in ("NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SIN", "COS", "SQUARE") and c.chance(0.7):
        kind = Kind(F)
    options = {"GELU": {"approximate": c.chance()}, "LEAKY_RELU": {"alpha": c.choice([0.01, 0.2, 1.5, -0.3])}}
    return c.add([c.fed(kind, c.sizes(0, 4, 9))], c.like(kind), **options.get(c.op, {}))


@cases("SQRT", "RSQRT", "LOG")
def positive_unary(c):
    kind = c.kind(*SIGNED)
    bounds = (0.01, 9) if kind.scale is None else (kind.zero, np.iinfo(kind.dtype).max)
    return c.add([c.fed(kind, c.sizes(0, 4, 9), *bounds)], c.like(kind))


def fraction_kind(kind, signed=False):
    """The scale that LiteRT demands of a result between 0 or -1 and 1."""
    if kind.scale is None:
        return kind
    if kind.dtype == "int16":
        return Kind("int16", 2**-15)
    return Kind(kind.dtype, (1 + signed) / 256, np.iinfo(kind.dtype).min + 128 * signed)


@cases("LOGISTIC", "TANH")
def squashing(c):
    kind = c.kind(*ARITHMETIC, span=20)
    return c.add([c.fed(kind, c.sizes(0, 4, 9))], fraction_kind(kind, c.op == "TANH"))


@cases("SOFTMAX")
def softmax(c):
    kind = c.kind(*ARITHMETIC, span=c.choice([3, 12, 60]))
    out = Kind("int16", 2**-16, -32768) if kind.dtype == "int8" and c.chance(0.15) else fraction_kind(kind)
    return c.add([c.fed(kind, [*c.sizes(0, 3), c.int(1, 40)])], out, beta=c.choice([1.0, 1.0, 0.5, 2.3]))


@cases("LOG_SOFTMAX")
def log_softmax(c):
    kind = c.kind(F, Q8, U8, span=c.choice([3, 12, 60]))
    out = kind.scale and Kind(kind.dtype, 1 / 16, np.iinfo(kind.dtype).max)
    return c.add([c.fed(kind, [*c.sizes(0, 3), c.int(1, 40)])], out or kind)


@cases("L2_NORMALIZATION")
def l2_normalization(c):
    kind = c.kind(F, Q8, U8)
    x = c.fed(kind, [*c.sizes(0, 3), c.int(1, 20)])
    return c.add([x], fraction_kind(kind, True), fused_activation_function="NONE")


def operands(c, first, second, *bounds):
    shapes = [shape := c.sizes(0, 4, 6), c.broadcastable(shape)][:: c.choice([1, -1])]
    return [c.fed(first, shapes[0]), c.either(second, shapes[1], *bounds)]


@cases("ADD", "SUB", "MUL")
def fused_binary(c):
    kind = c.kind(*ARITHMETIC, "int32", "int64")
    other, out = c.like(kind), c.like(kind, span=30)
    options = {} if c.op == "MUL" else {"pot_scale_int16": False}
    if options and kind.dtype == "int16" and c.chance(0.3):
        kind, other, out = (Kind("int16", 2.0**power) for power in (-12, -12 - c.int(0, 3), -12))
        # LiteRT aborts if these broadcast.
        inputs = [c.fed(kind, shape := c.sizes()), c.either(other, shape)]
        return c.add(inputs, out, fused_activation_function=c.activation(), pot_scale_int16=True)
    return c.add(operands(c, kind, other), out, fused_activation_function=c.activation(), **options)


@cases("DIV", "FLOOR_DIV", "FLOOR_MOD")
def division(c):
    kind = c.kind(F, "int32", *[Q8, U8, Q16] * (c.op == "DIV"))
    other, shape = c.like(kind), c.sizes(0, 4, 6)
    divisors = c.values(other, c.broadcastable(shape))
    divisors = np.where(divisors == other.zero, np.array(3 if other.zero != 3 else 4, other.dtype), divisors)
    options = {"fused_activation_function": c.activation()} if c.op == "DIV" else {}
    dividends, out = c.values(kind, shape), c.like(kind)
    if kind.scale:
        # For a smaller quotient LiteRT shifts by more than 31 bits, which C leaves undefined.
        dividends = np.where(
            np.abs(dividends.astype(int) - kind.zero) < 32, dividends ^ dividends.dtype.type(64), dividends
        )
    return c.add([c.feed(np.asarray(dividends), kind), c.feed(divisors, other)], out, **options)


@cases("SQUARED_DIFFERENCE")
def squared_difference(c):
    kind = c.kind(F, Q8, Q16, "int32")
    return c.add(operands(c, kind, c.like(kind)), c.like(kind, span=100))


@cases("PRELU")
def prelu(c):
    kind, shape = c.kind(F, Q8, U8, Q16), c.sizes(1, 4, 6)
    slope = c.either(c.kind(Q8, span=2) if kind.dtype == "int16" else c.like(kind, span=2), c.broadcastable(shape))
    return c.add([c.fed(kind, shape), slope], c.like(kind))


@cases("POW")
def power(c):
    kind, shape = c.kind(F, "int32"), c.sizes(0)
    return c.add([c.fed(kind, shape, 1, 5), c.either(kind, c.broadcastable(shape), 0, 4)], kind)


@cases("ATAN2")
def atan2(c):
    kind, shape = c.kind(F, "float64"), c.sizes()
    return c.add([c.fed(kind, shape), c.fed(kind, shape)], kind)


@cases("MAXIMUM", "MINIMUM")
def extreme(c):
    kind = c.kind(*MOVABLE)
    return c.add(operands(c, kind, kind), kind)


@cases("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def comparison(c):
    kind = c.kind(F, "int32", "int64", Q8, U8, Q16, span=1)
    return c.add(operands(c, kind, c.like(kind, span=1) if c.chance() else kind), BOOL)


@cases("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logical(c):
    return c.add([c.fed(BOOL, c.sizes(0))] if c.op == "LOGICAL_NOT" else operands(c, BOOL, BOOL), BOOL)


@cases("BITWISE_XOR", "RIGHT_SHIFT")
def bitwise(c):
    kind = c.kind("int8", "uint8", "int16", "uint16", "int32", "uint32")
    return c.add(operands(c, kind, kind, 0, 7), kind)


@cases("ADD_N")
def add_n(c):
    kind, shape = c.kind(F, "int32"), c.sizes()
    return c.add([c.fed(kind, shape) for _ in range(c.int(2, 4))], kind)


@cases("SELECT", "SELECT_V2")
def select(c):
    kind, shape = c.kind(*MOVABLE), c.sizes()
    shapes = [c.choice([shape, shape[:1]]), shape] if c.op == "SELECT" else [c.broadcastable(shape) for _ in "ab"]
    return c.add([c.fed(BOOL, shapes[0]), c.fed(kind, shape), c.either(kind, shapes[1])], c.model.tensor(kind, shape))


@cases("CAST")
def cast(c):
    dtypes = (F, "int32", "int64", "uint8", "int16", "bool", "float16", "float64")
    return c.add([c.fed(c.kind(*dtypes, U8), c.sizes(0), 0, 100)], c.kind(*dtypes))


@cases("BITCAST")
def bitcast(c):
    source, target = (c.kind("int8", "uint8", "int16", "int32", "uint32") for _ in "ab")
    parts = np.dtype(target.dtype).itemsize // np.dtype(source.dtype).itemsize
    return c.add([c.fed(source, [*c.sizes(1, 3), *[parts] * (parts > 1)], fixed=[-1])], target)


@cases("QUANTIZE")
def quantize(c):
    kind, shape = c.kind(F, F, *QUANTIZED), c.sizes(1, 4, 9)
    out = c.kind(*QUANTIZED)
    if kind.dtype == "int8" and c.chance(0.3):
        out = Kind("uint8", kind.scale, kind.zero + 128)
    elif kind.dtype == F and shape[0] > 1 and not c.dynamic and c.chance(0.2):
        out = Kind("int8", c.rng.uniform(0.01, 0.1, shape[0]), c.int(-9, 9))
        return c.add([c.fed(kind, shape)], c.model.tensor(out, shape))
    return c.add([c.fed(kind, shape)], out)


@cases("DEQUANTIZE")
def dequantize(c):
    kind, shape = c.kind("float16", *QUANTIZED), c.sizes(1, 4, 9)
    if kind.dtype == "int8" and c.chance(0.3):
        axis = c.int(0, len(shape) - 1)
        kind = Kind("int8", c.rng.uniform(0.01, 0.1, shape[axis]), c.int(-9, 9), axis)
    return c.add([c.fed(kind, shape)], F)


@cases("FAKE_QUANT")
def fake_quant(c):
    low, high = -c.rng.uniform(0, 5), c.rng.uniform(0.1, 5)
    return c.add([c.fed(Kind(F), c.sizes())], F, min=low, max=high, num_bits=c.choice([4, 8]))


@cases("SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def reduction(c):
    kind, shape = BOOL if c.op in ("REDUCE_ANY", "REDUCE_ALL") else c.kind(*MOVABLE), c.sizes()
    if c.op == "REDUCE_PROD":
        kind, shape = c.kind(F, "int32", Q8, Q16, span=2), c.sizes(1, 2, 2)
    listed = [c.axis(len(shape)) for _ in range(c.int(0 if c.chance(0.2) else 1, 3))]
    axes = c.integers(listed, computed=0.2 * (len({axis % len(shape) for axis in listed}) == len(listed)))
    rescales = c.op in ("SUM", "MEAN", "REDUCE_PROD") and c.chance(0.8)
    out = c.like(kind, span=40 if c.op == "SUM" else 6) if rescales else kind
    return c.add([c.fed(kind, shape), axes], out, keep_dims=c.chance())


@cases("ARG_MAX", "ARG_MIN")
def arg_reduction(c):
    shape, out = c.sizes(), c.kind("int32", "int64")
    inputs = [c.fed(c.kind(F, "int32", Q8, U8), shape), c.integers([c.axis(len(shape))], "int32", "int64")]
    return c.add(inputs, out, output_type=out.dtype.upper())


@cases("CUMSUM")
def cumsum(c):
    kind, shape = c.kind(F, "int32", "int64"), c.sizes()
    inputs = [c.fed(kind, shape), c.integers(c.axis(len(shape)))]
    return c.add(inputs, kind, exclusive=c.chance(), reverse=c.chance())


@cases("TOPK_V2")
def top_k(c):
    kind, shape = c.kind(*MOVABLE), c.sizes(1, 3, 9)
    return c.add([c.fed(kind, shape), c.integers(c.int(1, shape[-1]))], kind, INT32)


@cases("BUCKETIZE")
def bucketize(c):
    boundaries = sorted(c.array([c.int(1, 6)]).round(1).tolist())
    return c.add([c.fed(c.kind(F, "int32", "int64"), c.sizes())], INT32, boundaries=boundaries)


@cases("REAL", "IMAG", "COMPLEX_ABS", "RFFT2D")
def spectrum(c):
    lengths = c.integers([2 ** c.int(0, 3), 2 ** c.int(1, 4)], computed=0)
    z = c.model.op("RFFT2D", [c.fed(Kind(F), c.sizes(2, 3, 9)), lengths], "complex64")
    return c.model.op(c.choice(["REAL", "IMAG"]) if c.op == "RFFT2D" else c.op, [z], F)
