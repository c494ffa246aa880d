"""The fused recurrent operators on 8-bit inputs and weights, with 16-bit state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.frontends.tflite.call import Call
from tfgraph_import.frontends.tflite.converters import recurrent
from tfgraph_import.frontends.tflite.integer.arithmetic import rescale, shift_right, steps, stored
from tfgraph_import.frontends.tflite.pruning import Variable
from tfgraph_import.frontends.tflite.registry import integer_version
from tfgraph_import.frontends.tflite.tensors import stored_quantization
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT64, INT64, Array
from tfgraph_import.layers import fixed_point as fixed
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.quantization import INT8, INT16, Encoding, encoding_of
from tfgraph_import.layers.shape import concat, split
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast, clip

GATE_SCALE = np.float32(2**-12)
"""Unlike the other operators, an LSTM rounds its multipliers to float32."""


def _sums(x: Value, weights: Value, bias: Value | None = None) -> Value:
    """float64 holds these sums exactly, and has a fast matrix product."""
    sums = cast(matmul(cast(x, FLOAT64), cast(weights, FLOAT64), transpose_b=True), INT64)
    return sums if bias is None else sums + cast(bias, INT64)


def _scale(weights: Value) -> float:
    return float(encoding_of(weights).scale)


def _saturated(x: Value) -> Value:
    return clip(x, -32768, 32767)


def _looked_up(table: Value, x: Value) -> Value:
    return cast(gather(table, x + 32768, trusted=True), INT64)


def _table(function: Any, whole: int) -> Value:
    entries: Array = function(np.arange(-32768, 32768, dtype=INT64), whole, 16)
    return constant(entries.astype(INT16))


def _encoding(call: Call, index: int) -> Encoding:
    tensor = call.tensors[index]
    return Encoding.of(np.dtype(tensor.type), stored_quantization(tensor))


def _state_encoding(call: Call, variable: Any) -> Encoding:
    if not isinstance(variable, Variable):
        raise ModelError("its state must be in a variable tensor")
    return _encoding(call, variable.tensor)


@integer_version("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    x: Value, *inputs: Any | None, kernel_type: str = "FULL", cell_clip: float = 0, proj_clip: float = 0, call: Call
) -> Value:
    recurrent.check_full_lstm(inputs, kernel_type)
    weights = recurrent.lstm_weights(inputs[:17], inputs[19:])
    gates = weights.gates
    if x.dtype != INT8 or len(call.operator.intermediates) != 5 or any(gate.norm for gate in gates):
        raise UnsupportedError("an integer LSTM must have int8 inputs, 16-bit gates and no layer normalisation")
    if gates[-1].peephole and len(set(gates[0].recurrent.shape)) > 1:
        raise UnsupportedError("LiteRT misplaces an integer LSTM's peepholes when a projection changes the width")
    shown, cells = (_state_encoding(call, variable) for variable in inputs[17:19])
    hidden, point = _encoding(call, call.operator.intermediates[4]), -round(math.log2(cells.scale))
    # LiteRT negates this zero point where a projection follows.
    hidden = hidden._replace(dtype=INT8, zero=-hidden.zero if weights.projection else hidden.zero)
    if not 9 <= point <= 15:
        raise ModelError(
            f"the cell state's scale is 2^{-point}, and LiteRT's own kernel is wrong outside 2^-15 to 2^-9; "
            "quantise the model again with other samples, or use its float form"
        )
    sigmoid, tanh, cell_tanh = _table(fixed.logistic, 3), _table(fixed.tanh, 3), _table(fixed.tanh, 15 - point)

    def weighted(values: Value, own: Encoding, matrix: Value, bias: Value | None = None) -> Value:
        return rescale(_sums(values, matrix, bias), encoding_of(matrix).scale * own.scale / GATE_SCALE)

    def opened(gate: recurrent.GateWeights, total: Value, cell: Value) -> Value:
        if gate.peephole:
            factor = 2.0**-point * _scale(gate.peephole) / float(GATE_SCALE)
            total = _saturated(total + rescale(cell * cast(gate.peephole, INT64), np.float32(factor)))
        return _looked_up(sigmoid, total)

    def step(inward: Value, output: Value, state: Value) -> list[Value]:
        previous, cell = cast(output, INT64) - shown.zero, cast(state, INT64)
        parts = zip(split(inward, len(gates), -1), gates)
        totals = [_saturated(part + weighted(previous, shown, gate.recurrent)) for part, gate in parts]
        kept = opened(gates[-3], totals[-3], cell)
        taken = opened(gates[0], totals[0], cell) if len(gates) == 4 else 32767 - kept
        cell = _saturated(shift_right(kept * cell, 15) + shift_right(taken * _looked_up(tanh, totals[-2]), 30 - point))
        cell = _clipped(cell, cell_clip, cells)
        product = opened(gates[-1], totals[-1], cell) * _looked_up(cell_tanh, cell)
        output = stored(rescale(product, np.float32(2.0**-30 / float(hidden.scale))), hidden)
        if weights.projection:
            sums = _sums(cast(output, INT64) - hidden.zero, weights.projection, weights.projection_bias)
            factor = encoding_of(weights.projection).scale * hidden.scale / shown.scale
            output = _clipped(stored(rescale(sums, factor), shown), proj_clip, call.out)
        return [output, cast(cell, INT16)]

    inward = concat([_saturated(weighted(steps(x), encoding_of(x), gate.input, gate.bias)) for gate in gates], -1)
    return recurrent.scan(call, step, inward, recurrent.lstm_state(weights, inputs[17:19]))


def _clipped(x: Value, bound: float, encoding: Encoding) -> Value:
    limit = int(min(float(np.float32(bound) / encoding.scale), encoding.limits[1]))
    return clip(x, -limit, limit) if limit > 0 else x


@integer_version("SVDF")
def svdf(
    x: Value, weights: Value, times: Value, bias: Value | None, state: Variable, *, rank: int, call: Call
) -> Value:
    """LiteRT's integer kernel applies no activation."""
    remembered = _state_encoding(call, state)
    features = rescale(_sums(steps(x), weights), _scale(weights) * encoding_of(x).over(remembered))
    memory = cast(recurrent.svdf_memory(call, stored(features, remembered), times, state), INT64) - remembered.zero
    sums = recurrent.svdf_sums(memory, cast(times, INT64), rank, bias and cast(bias, INT64))
    return stored(rescale(sums, _scale(times) * remembered.over(call.out)), call.out)
