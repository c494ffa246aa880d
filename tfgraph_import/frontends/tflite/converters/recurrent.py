"""The fused recurrent operators in floating point. Their state is in variable tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.frontends.tflite.call import Call, activated
from tfgraph_import.frontends.tflite.pruning import Variable
from tfgraph_import.frontends.tflite.registry import builtin
from tfgraph_import.graph import dims
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.checks import require_shape
from tfgraph_import.layers.control import for_loop
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import check_rank
from tfgraph_import.layers.quantization import recode
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import concat, move_axis, reshape, split
from tfgraph_import.layers.slicing import gather, reverse
from tfgraph_import.layers.unary import clip, unary
from tfgraph_import.recipes.recurrent import Gate, lstm_step

Step = Callable[..., Sequence[Value]]
"""From one step's input and the state, to the next state, whose first part is the step's output."""


class GateWeights(NamedTuple):
    input: Value
    recurrent: Value
    peephole: Value | None
    bias: Value
    norm: Value | None


class LstmWeights(NamedTuple):
    gates: list[GateWeights]
    """Input, forget, candidate and output. The first is left out where it is coupled to the second."""
    projection: Value | None
    projection_bias: Value | None


def lstm_weights(inputs: Sequence[Any], norms: Sequence[Any] = ()) -> LstmWeights:
    """From the 17 inputs that hold one direction's weights, and the 4 for layer normalisation."""
    peepholes, norms = (inputs[8], inputs[9], None, inputs[10]), [*norms, *[None] * 4]
    gates = list(map(GateWeights, inputs[:4], inputs[4:8], peepholes, inputs[11:15], norms))[inputs[0] is None :]
    needed = [x for gate in gates for x in (gate.input, gate.recurrent, gate.bias)]
    if any(x is None for x in needed):
        raise ModelError("some of its weights are missing")
    return LstmWeights(gates, *inputs[15:17])


def read_state(call: Call, variable: Any, batch: dims.Dim, size: dims.Dim) -> Value:
    if not isinstance(variable, Variable):
        raise ModelError("its state must be in a variable tensor")
    state = call.variables.read(variable, batch)
    what = "the size of its state (to change the batch, fix it with input_shapes= or --shape)"
    require_shape([dims.product(state.shape)], [batch * size], what)
    return reshape(state, [batch, size])


def write_state(call: Call, variable: Variable, state: Value) -> None:
    before = call.variables.read(variable)
    call.variables.assigned[variable] = recode(reshape(state, before.shape), state.dtype, before.type.quantization)


def scan(call: Call, step: Step, x: Value, state: dict[Any, dims.Dim], backward: bool = False) -> Value:
    """Runs over [time, batch, features], or once on [batch, features]. `state` gives each variable's width."""
    if x.rank not in (2, 3):
        raise ModelError(f"the input must have rank 2 or 3, but has shape {list(x.shape)}")
    batch_first = x.rank == 3 and not call.operator.options.get("time_major", call.operator.op == "LSTM")
    x = move_axis(x, 0, 1) if batch_first else x
    initial = [read_state(call, variable, x.shape[-2], width) for variable, width in state.items()]
    if x.rank == 2:
        finals = list(step(x, *initial))
        y = finals[0]
    else:
        x = reverse(x, [0]) if backward else x

        def body(time: Value, *values: Value) -> tuple[Sequence[Value], Sequence[Value]]:
            results = step(gather(x, time, trusted=True), *values)
            return results, results[:1]

        *finals, y = for_loop(x.shape[0], body, initial)
        y = reverse(y, [0]) if backward else y
    for variable, final in zip(state, finals):
        write_state(call, variable, final)
    return move_axis(y, 0, 1) if batch_first else y


def lstm_state(weights: LstmWeights, variables: Sequence[Any]) -> dict[Any, dims.Dim]:
    cells, outputs = weights.gates[0].recurrent.shape
    return dict(zip(variables, (outputs, cells), strict=True))


def _normalized(gate: GateWeights, x: Value) -> Value:
    if gate.norm is None:
        return x
    centred = x - reduce("mean", x, [-1], keep_dims=True)
    variance = reduce("mean", centred * centred, [-1], keep_dims=True)
    return centred / unary("sqrt", variance + 1e-8) * gate.norm + gate.bias


def _lstm(call: Call, x: Value, weights: LstmWeights, variables: Sequence[Any], backward: bool = False) -> Value:
    options, gates = call.operator.options, weights.gates
    if options.get("diagonal_recurrent_tensors"):
        raise UnsupportedError("diagonal recurrent weights are not supported")
    activation = partial(activated, options.get("fused_activation_function", "NONE"))
    inward, recurrent = (concat(part, 0) for part in list(zip(*gates))[:2])
    bias = concat([gate.bias if gate.norm is None else gate.bias * 0 for gate in gates], 0)

    def step(total: Value, output: Value, cell: Value) -> list[Value]:
        totals = split(total + matmul(output, recurrent, transpose_b=True), len(gates), -1)
        parts = [Gate(x, g.peephole, partial(_normalized, g)) for x, g in zip(totals, gates)]
        first = parts[0] if len(parts) == 4 else None
        result = lstm_step(cell, first, *parts[-3:], cell_clip=options.get("cell_clip", 0), activation=activation)
        output = result.output
        if weights.projection:
            output = matmul(output, weights.projection, transpose_b=True)
            output = output + weights.projection_bias if weights.projection_bias else output
            output = clip(output, -limit, limit) if (limit := options.get("proj_clip", 0)) > 0 else output
        return [output, result.cell]

    return scan(call, step, matmul(x, inward, transpose_b=True) + bias, lstm_state(weights, variables), backward)


def check_full_lstm(inputs: Sequence[Any], kernel_type: str) -> None:
    if kernel_type != "FULL":
        raise UnsupportedError(f"the {kernel_type} kernel is not supported for these tensors")
    if len(inputs) not in (19, 23):
        raise ModelError(f"it has {len(inputs) + 1} inputs, and takes 20 or 24")


@builtin("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    x: Value, *inputs: Any | None, kernel_type: str = "FULL", fused_activation_function: str = "", call: Call
) -> list[Value]:
    if kernel_type == "BASIC" and len(inputs) == 4 and all(isinstance(each, Value) for each in inputs):
        return _basic_lstm(x, *inputs)
    check_full_lstm(inputs, kernel_type)
    return [_lstm(call, x, lstm_weights(inputs[:17], inputs[19:]), inputs[17:19])]


def _basic_lstm(x: Value, output: Any, weights: Any, bias: Any, cell: Any) -> list[Value]:
    joined = concat([x, output], -1)
    total = matmul(joined, weights, transpose_b=True) + bias
    taken, candidate, forget, shown = map(Gate, split(total, 4, -1))
    result = lstm_step(cell, taken, forget, candidate, shown)
    return [result.output, result.cell, joined, total]


@builtin("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    x: Value, *inputs: Any | None, merge_outputs: bool = False, fused_activation_function: str = "", call: Call
) -> list[Value]:
    if len(inputs) != 47:
        raise ModelError(f"it has {len(inputs) + 1} inputs, and takes 48")
    extra, results = inputs[38], []
    for side in 0, 1:
        own, source = list(inputs[17 * side : 17 * side + 17]), x
        extra_weights = inputs[39 + 4 * side : 43 + 4 * side]
        if extra is not None and extra_weights[1] is not None:
            source = concat([x, extra], -1)
            own[:4] = [a and b and concat([a, b], 1) for a, b in zip(own, extra_weights)]
        elif extra is not None and side:
            source = extra  # The backward output of the layer below.
        results.append(_lstm(call, source, lstm_weights(own), inputs[34 + 2 * side : 36 + 2 * side], bool(side)))
    return [concat(results, -1)] if merge_outputs else results


@builtin("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    state: Variable,
    *,
    fused_activation_function: str = "NONE",
    call: Call,
) -> Value:
    def step(total: Value, output: Value) -> list[Value]:
        return [activated(fused_activation_function, total + matmul(output, recurrent, transpose_b=True))]

    return scan(call, step, matmul(x, weights, transpose_b=True) + bias, {state: weights.shape[0]})


def svdf_memory(call: Call, features: Value, times: Value, state: Variable) -> Value:
    """Each filter's last few features, shaped [batch, filters, memory], after taking in the new ones."""
    check_rank(features, 2)
    batch, (filters, length) = features.shape[0], times.shape
    before = reshape(read_state(call, state, batch, filters * length), [batch, filters, length])
    memory = concat([before[:, :, 1:], features[:, :, None]], 2)
    write_state(call, state, memory)
    return memory


def svdf_sums(memory: Value, times: Value, rank: int, bias: Value | None) -> Value:
    batch, filters, length = memory.shape
    sums = reduce("sum", reshape(memory * times, [batch, filters // rank, rank * length]), [2])
    return sums if bias is None else sums + bias


@builtin("SVDF")
def svdf(
    x: Value,
    weights: Value,
    times: Value,
    bias: Value | None,
    state: Variable,
    *,
    rank: int,
    fused_activation_function: str = "NONE",
    call: Call,
) -> Value:
    memory = svdf_memory(call, matmul(x, weights, transpose_b=True), times, state)
    return activated(fused_activation_function, svdf_sums(memory, times, rank, bias))
