from tests.differential.cases.indices import with_edge_values
from tests.differential.cases.shapes import MOVABLE
from tests.differential.draw import FLOATS, INDICES, cases


def matrices(draw):
    return with_edge_values(draw, draw.array(draw.shape(0, 2, largest=3) + draw.shape(2, 2), draw.choice(MOVABLE)))


def band(draw, x):
    """The arguments that choose diagonals of `x`, and the shape of those diagonals."""
    *batch, rows, columns = x.shape
    if not draw.op.endswith(("V2", "V3")):
        return {}, [*batch, min(rows, columns)]
    low, high = sorted(draw.int(1 - rows, columns - 1) if rows and columns else 0 for _ in range(2))
    high = low if draw.chance(0.3) else high
    k = [low, high] if low < high else draw.choice([low, [low]])
    case = {"k": draw.argument(k, "int32")}
    if draw.op.endswith("V3"):
        case["align"] = draw.choice(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
    longest = min(rows + min(high, 0), columns - max(low, 0))
    return case, [*batch, *[high - low + 1] * (low < high), longest]


@cases("Diag", "DiagPart")
def diag(draw):
    shape, dtype = draw.shape(1, 3, largest=3), draw.choice([*FLOATS, *INDICES, "complex64"])
    name, shape = ("diagonal", shape) if draw.op == "Diag" else ("input", shape * 2)
    return {name: with_edge_values(draw, draw.array(shape, dtype))}


@cases("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(draw):
    x = matrices(draw)
    case, shape = band(draw, x)
    if case:
        case["padding_value"] = draw.argument(draw.array([], x.dtype))
        for name, size in zip(("num_rows", "num_cols"), x.shape[-2:]):
            case[name] = draw.argument(draw.choice([-1, size]), "int32")
    return case | {"diagonal": with_edge_values(draw, draw.array(shape, x.dtype))}


@cases("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(draw):
    x = matrices(draw)
    case, _ = band(draw, x)
    return case | {"input": x} | ({"padding_value": draw.argument(draw.array([], x.dtype))} if case else {})


@cases("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(draw):
    x = matrices(draw)
    case, shape = band(draw, x)
    return case | {"input": x, "diagonal": draw.array(shape, x.dtype)}


@cases("MatrixBandPart")
def matrix_band_part(draw):
    x, dtype = matrices(draw), draw.choice(INDICES)
    lower, upper = (draw.argument(draw.int(-2, size), dtype) for size in x.shape[-2:])
    return {"input": x, "num_lower": lower, "num_upper": upper}
