from tests.differential.draw import ANY, cases


@cases("Pad", "PadV2", "MirrorPad")
def pad(draw):
    x = draw.array(draw.shape(0, 5), draw.choice(ANY))
    mode = draw.choice(["REFLECT", "SYMMETRIC"])
    most = [max(size - (mode == "REFLECT"), 0) if draw.op == "MirrorPad" else 3 for size in x.shape]
    paddings = draw.index([[draw.int(0, limit), draw.int(0, limit)] for limit in most])
    extra = {"PadV2": {"constant_values": draw.argument(draw.array([], x.dtype))}, "MirrorPad": {"mode": mode}}
    return {"input": x, "paddings": draw.argument(paddings.array.reshape(-1, 2)), **extra.get(draw.op, {})}


@cases("ExpandDims")
def expand_dims(draw):
    x = draw.array(draw.shape(0, 5), draw.choice(ANY))
    axis = draw.axis(x.ndim + 1)
    return {"input": x, "axis": draw.index([axis] if draw.chance(0.3) else axis)}
