import numpy as np

from tests.differential.draw import ANY, FLOATS, INTEGERS, REALS, SIGNED, cases

COMPLEX = ("complex64", "complex128")
EDGES = [0.0, 0.0, 1.0, -1.0, 0.5, -2.5, 1.5, np.inf, -np.inf, np.nan]


def values(draw, shape, dtype, low=None, high=None):
    """Now and then with edge values among them."""
    x = draw.array(shape, dtype, low, high)
    if x.dtype.kind in "ifu" and low is None and draw.chance(0.4):
        limits = np.iinfo(x.dtype) if x.dtype.kind != "f" else None
        edges = [0, 1, limits.min, limits.max, limits.max - 1, max(limits.min, -1)] if limits else EDGES
        x = np.where(draw.rng.random(shape) < 0.4, draw.rng.choice(np.array(edges, dtype), shape), x)
    return x


def pair(draw, dtypes):
    shape, dtype = draw.shape(), draw.choice(dtypes)
    return [values(draw, draw.broadcastable(shape), dtype) for _ in range(2)]


def nonzero(x):
    return np.where(x == 0, 3, x).astype(x.dtype) if x.dtype.kind in "iu" else x


@cases("Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Inv", "Reciprocal")
@cases("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")
def analytic(draw):
    x = values(draw, draw.shape(), draw.choice(FLOATS * 2 + COMPLEX))
    return {"x": np.asarray(x * draw.choice([1, 1, 1, 0.3, 1e-3]), x.dtype)}


@cases("Floor", "Ceil", "Erf", "Erfc", "IsFinite", "IsInf", "IsNan")
def of_floats(draw):
    x = values(draw, draw.shape(), draw.choice(FLOATS))
    # TensorFlow's float64 Erf of infinity is NaN, where we give 1.
    return {"x": np.asarray(x.clip(-30, 30)) if draw.op == "Erf" and x.dtype == np.float64 else x}


_DTYPES = {
    "Abs": FLOATS + SIGNED,
    "Neg": FLOATS + SIGNED + COMPLEX,
    "Sign": FLOATS + SIGNED + COMPLEX,
    "Square": REALS + COMPLEX,
    "Round": (*FLOATS, "int32", "int64"),
    "Rint": ("float32", "float64"),
    "Invert": INTEGERS,
    "LogicalNot": ("bool",),
}


@cases(*_DTYPES)
def of_one(draw):
    return {"x": values(draw, draw.shape(), draw.choice(_DTYPES[draw.op]))}


@cases("Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign", "LeakyRelu")
def activation(draw):
    x = values(draw, draw.shape(), draw.choice(REALS if draw.op.startswith("Relu") else FLOATS))
    if x.dtype.kind == "f":
        x = np.asarray(x * draw.choice([1, 1, 5, 100]), x.dtype)
    alpha = {"alpha": draw.choice([0.2, 0.2, 0.01, 0.0, 1.0, 2.5, -0.3])} if draw.op == "LeakyRelu" else {}
    return {"features": x, **alpha}


_PAIR_DTYPES = {
    "Add": (*FLOATS, *SIGNED, "uint8", *COMPLEX),
    **dict.fromkeys(["AddV2", "Sub", "Mul"], REALS + COMPLEX),
    **dict.fromkeys(["RealDiv", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"], FLOATS * 2 + COMPLEX),
    **dict.fromkeys(["Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual"], REALS),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"], INTEGERS),
    **dict.fromkeys(["LogicalAnd", "LogicalOr"], ("bool",)),
    "SquaredDifference": (*FLOATS, "int32", "int64", *COMPLEX),
    "Atan2": FLOATS,
}


@cases(*_PAIR_DTYPES)
def of_two(draw):
    return dict(zip("xy", pair(draw, _PAIR_DTYPES[draw.op])))


@cases("Div", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod")
def division(draw):
    few = ("float32", "float64", "int32", "int64")
    x, y = pair(
        draw, {"Mod": few, "TruncateMod": few, "Div": FLOATS + INTEGERS + COMPLEX}.get(draw.op, FLOATS + INTEGERS)
    )
    return {"x": x, "y": draw.argument(nonzero(y)) if draw.chance(0.3) else nonzero(y)}


@cases("Pow")
def power(draw):
    x, y = pair(draw, FLOATS + SIGNED + COMPLEX)
    if x.dtype.kind == "i":
        y = draw.array(y.shape, y.dtype, 0, draw.choice([3, 40, 2**62]))
    elif draw.chance(0.4):
        y = np.asarray(draw.choice([0, 1, 2, 3, -1, 0.5, -0.5, 1.5]), x.dtype)
    return {"x": x, "y": draw.argument(y) if draw.chance() else y}


@cases("Equal", "NotEqual")
def equality(draw):
    x, y = pair(draw, ANY + COMPLEX)
    if x.shape == y.shape:
        y = np.where(draw.array(x.shape, "bool"), x, y)
    return {"x": x, "y": y, "incompatible_shape_error": draw.chance(0.7)}


@cases("ApproximateEqual")
def approximate_equal(draw):
    x, tolerance = values(draw, draw.shape(), draw.choice(["float32", "float64"])), draw.choice([1e-5, 0.5, 0.0])
    y = np.asarray(x + draw.rng.choice([0, 0.5, 1, -1, 2], x.shape) * tolerance, x.dtype)
    return {"x": x, "y": y, "tolerance": tolerance}


@cases("AddN")
def add_n(draw):
    shape, dtype = draw.shape(), draw.choice(REALS + COMPLEX)
    return {"inputs": [values(draw, shape, dtype) for _ in range(draw.int(1, 10))]}


@cases("ClipByValue")
def clip_by_value(draw):
    x = values(draw, draw.shape(), draw.choice((*FLOATS, *SIGNED, "uint8", "uint16", *COMPLEX)))
    low, high = (
        draw.array(x.shape, x.dtype) if draw.chance(0.4) else draw.argument(draw.array([], x.dtype)) for _ in "lh"
    )
    return {"t": x, "clip_value_min": low, "clip_value_max": high}


@cases("Select")
def select(draw):
    shape, dtype = draw.shape(), draw.choice(ANY + COMPLEX)
    condition = draw.array(draw.choice([shape, shape, shape[:1], []]), "bool")
    return {"condition": condition, "x": values(draw, shape, dtype), "y": values(draw, shape, dtype)}


@cases("SelectV2")
def select_v2(draw):
    shape, dtype = draw.shape(), draw.choice(ANY + COMPLEX)
    condition, t, e = (values(draw, draw.broadcastable(shape), each) for each in ("bool", dtype, dtype))
    return {"condition": condition, "t": t, "e": e}


@cases("Cast")
def cast(draw):
    source, target = (np.dtype(draw.choice((*ANY, *COMPLEX))) for _ in range(2))
    # A float that the integer dtype cannot hold has no defined result.
    bounds = (-100 * (target.kind == "i"), 100) if source.kind in "fc" and target.kind in "iu" else ()
    x = values(draw, draw.shape(), source, *bounds)
    return {"x": x, "DstT": target.name, "Truncate": draw.chance(0.4)}


@cases("Bitcast")
def bitcast(draw):
    source, target = (np.dtype(draw.choice(REALS + COMPLEX)) for _ in range(2))
    last = [target.itemsize // source.itemsize] if target.itemsize > source.itemsize else []
    x = values(draw, draw.shape(0, 3) + last, source)
    return {"input": np.where(x == x, x, 0).astype(source), "type": target.name}


@cases("CheckNumerics", "CheckNumericsV2")
def check_numerics(draw):
    return {"tensor": draw.array(draw.shape(), draw.choice(FLOATS)), "message": "checked"}
