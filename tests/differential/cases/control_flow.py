import tensorflow as tf

from tests.differential.draw import ANY, REALS, Custom, cases
from tests.oracle import dataflow_control

raw = tf.raw_ops
# Each keeps the rank and dtype, and all but the first two may change the shape.
_STEPS = (
    lambda x, y: y,
    lambda x, y: tf.reverse(x, [0]),
    lambda x, y: tf.concat([x, y], 0),
    lambda x, y: x[1:],
    lambda x, y: tf.concat([y[:1], x[::2]], 0),
)
_DTYPES = [dtype for dtype in ANY if dtype not in ("uint32", "uint64")]


def _pair(draw):
    x = draw.array(draw.shape(1, 3, 4), draw.choice(_DTYPES))
    return [x, draw.array(x.shape, x.dtype)]


def _traced(function, *tensors):
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in tensors]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def _truth(draw):
    """If and While take any tensor as a condition."""
    return draw.array(
        [] if draw.chance(0.7) else draw.shape(1, 2, empty=0.5), draw.choice(["bool", "int32", "float32"])
    )


@cases("ToBool")
def to_bool(draw):
    dtype = draw.choice(["bool", "int32", "int64", "uint8", "float32", "float64"])
    return {"input": draw.array(draw.shape(0, 1, empty=0.5), dtype, 0, draw.int(0, 1))}


@cases("If", "StatelessIf")
def if_(draw):
    steps = draw.choice(_STEPS), draw.choice(_STEPS)

    def build(predicate, x, y):
        then, otherwise = (_traced(lambda a, b, step=step: (step(a, b), a), x, y) for step in steps)
        op = getattr(raw, draw.op)
        return op(cond=predicate, input=[x, y], Tout=[x.dtype] * 2, then_branch=then, else_branch=otherwise)

    return Custom(build, [_truth(draw), *_pair(draw)])


@cases("Case", "StatelessCase")
def case(draw):
    steps = [draw.choice(_STEPS) for _ in range(draw.int(1, 5))]

    def build(index, x, y):
        branches = [_traced(step, x, y) for step in steps]
        return getattr(raw, draw.op)(branch_index=index, input=[x, y], Tout=[x.dtype], branches=branches)

    return Custom(build, [draw.array([], "int32", -1, len(steps)), *_pair(draw)])


@cases("While", "StatelessWhile")
def while_(draw):
    step = draw.choice(_STEPS)
    condition = draw.choice([lambda n, x, y: n > 0, lambda n, x, y: n])

    def build(*inputs):
        body = _traced(lambda n, x, y: (n - 1, step(x, y), y), *inputs)
        shapes = [tf.TensorShape([None] * x.shape.rank) for x in inputs]
        return getattr(raw, draw.op)(input=inputs, cond=_traced(condition, *inputs), body=body, output_shapes=shapes)

    return Custom(build, [draw.array([], "int32", 0, 4), *_pair(draw)])


@cases("PartitionedCall", "StatefulPartitionedCall")
def call(draw):
    step = draw.choice(_STEPS)

    def build(x, y):
        function = _traced(lambda a, b: (b, tf.function(step, autograph=False)(a, b)), x, y)
        return getattr(raw, draw.op)(args=[x, y], Tout=[x.dtype] * 2, f=function)

    return Custom(build, _pair(draw))


@cases("Switch", "Merge", "RefSwitch")
def switch_and_merge(draw):
    steps, order, inputs = (draw.choice(_STEPS), draw.choice(_STEPS)), draw.choice([1, -1]), _pair(draw)

    def build(predicate, x, y):
        if draw.op == "RefSwitch":
            variable = raw.Assign(ref=raw.VariableV2(shape=inputs[0].shape, dtype=x.dtype), value=x)
            xs = raw.RefSwitch(data=variable, pred=predicate)
        else:
            xs = raw.Switch(data=x, pred=predicate)
        sides = [tf.identity(step(a, b)) for step, a, b in zip(steps, xs, raw.Switch(data=y, pred=predicate))]
        return raw.Merge(inputs=sides[::order])

    return Custom(build, [draw.array([], "bool"), *inputs])


@cases("Enter", "Exit", "LoopCond", "NextIteration")
def dataflow_loop(draw):
    step = draw.choice(_STEPS)

    def build(count, x, y):
        shapes = [tf.TensorShape([]), tf.TensorShape([None] * x.shape.rank)]
        with dataflow_control():
            return tf.while_loop(lambda i, a: i < count, lambda i, a: (i + 1, step(a, y)), [0, x], shapes)

    return Custom(build, [draw.array([], "int32", -1, 4), *_pair(draw)])


@cases("Assert")
def assertion(draw):
    def build(x):
        with tf.control_dependencies([raw.Assert(condition=tf.size(x) >= 0, data=["the size of", x], summarize=2)]):
            return tf.identity(x)

    return Custom(build, [draw.array(draw.shape(), draw.choice(REALS))])


@cases("Print")
def print_(draw):
    return Custom(
        lambda x: raw.Print(input=x, data=["x is", x], first_n=0), [draw.array(draw.shape(), draw.choice(ANY))]
    )


@cases("DeepCopy")
def deep_copy(draw):
    return {"x": draw.array(draw.shape(), draw.choice(["float32", "float64", "int32", "int64", "bool"]))}


@cases("PlaceholderWithDefault")
def placeholder_with_default(draw):
    x = draw.array(draw.shape(), draw.choice(ANY))
    return {"input": x, "shape": [None if draw.chance() else size for size in x.shape]}
