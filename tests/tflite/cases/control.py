import numpy as np

from tests.tflite.case import Q8, F, cases
from tests.tflite.models import Kind, Model


def binary(model, op, a, b, kind):
    return model.op(op, [a, b], kind, **({"fused_activation_function": "NONE"} if op in ("ADD", "SUB", "MUL") else {}))


def subgraph(c, *parameters):
    """Each parameter is a kind and a shape."""
    model = Model(c.model)
    model.graph.inputs = [model.tensor(kind, shape) for kind, shape in parameters]
    return model, model.graph.inputs


def handle(model, name="total"):
    return model.op("VAR_HANDLE", [], "resource", shared_name=name)


def initialise(c, kind, shape):
    c.runs, start = 3, Model(c.model)
    start.op("ASSIGN_VARIABLE", [handle(start), start.constant(c.values(kind, shape), kind)])
    c.model.op("CALL_ONCE", [], init_subgraph_index=start.index)


def accumulate(model, resource, x, kind):
    total = binary(model, "ADD", model.op("READ_VARIABLE", [resource], kind), x, kind)
    model.op("ASSIGN_VARIABLE", [resource, total])


@cases("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")
def variables(c):
    """A sliding window, as in streaming models."""
    kind, model, width = c.kind(F, "int32", Q8), c.model, c.int(1, 4)
    initialise(c, kind, [3, width])
    resource = handle(model)
    before = model.op("READ_VARIABLE", [resource], kind)
    joined = model.op("CONCATENATION", [before, c.fed(kind, [c.int(1, 2), width])], kind, axis=0)
    bounds = [model.constant(each) for each in ([-3, 0], [0, 0], [1, 1])]
    model.op("ASSIGN_VARIABLE", [resource, model.op("STRIDED_SLICE", [joined, *bounds], kind, end_mask=3)])
    return [joined, model.op("READ_VARIABLE", [resource], kind)] if c.chance() else joined


@cases("IF")
def if_(c):
    kind, shape, stateful = c.kind(F, "int32"), c.sizes(), c.chance(0.4)
    if stateful:
        initialise(c, kind, shape)
    branches = []
    for op in "ADD", "MUL":
        branch, (a, b) = subgraph(c, (kind, shape), (kind, shape))
        if stateful and op == "ADD":
            accumulate(branch, handle(branch), a, kind)
        branches.append(branch.returning(binary(branch, op, a, b, kind)).index)
    inputs = [c.fed(Kind("bool"), c.choice([[], [1]]), fixed=[0]), c.fed(kind, shape), c.either(kind, shape)]
    result = c.add(inputs, kind, then_subgraph_index=branches[0], else_subgraph_index=branches[1])
    return [result, c.model.op("READ_VARIABLE", [handle(c.model)], kind)] if stateful else result


@cases("WHILE")
def while_(c):
    kind, shape, mode = c.kind(F, "int32"), c.sizes(), c.choice(["plain", "growing", "stateful"])
    parameters = [("int32", []), (kind, shape), (kind, shape)]
    if mode == "stateful":
        initialise(c, kind, shape)
    condition, (count, *_) = subgraph(c, *parameters)
    condition.returning(binary(condition, "LESS", count, condition.constant(c.int(0, 4)), "bool"))
    body, (count, x, step) = subgraph(c, *parameters)
    if mode == "stateful":
        accumulate(body, handle(body), x, kind)
    x = body.op("CONCATENATION", [x, step], kind, axis=0) if mode == "growing" else binary(body, "SUB", x, step, kind)
    body.returning(binary(body, "ADD", count, body.constant(1), "int32"), x, step)
    inputs = [c.integers(np.int32(c.int(0, 1)), computed=0.5), c.fed(kind, shape), c.either(kind, shape)]
    results = c.add(inputs, "int32", kind, kind, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return [*results[:2], *[c.model.op("READ_VARIABLE", [handle(c.model)], kind) for _ in "a" if mode == "stateful"]]
