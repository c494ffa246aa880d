"""Block LSTM and GRU cells."""

from __future__ import annotations

from collections.abc import Sequence

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.control import for_loop
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.pad import pad
from tfgraph_import.layers.shape import as_dims, concat, reshape, split
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast
from tfgraph_import.recipes.activations import widened
from tfgraph_import.recipes.recurrent import Gate, LstmStep, lstm_step, sigmoid, tanh

LSTM_OUTPUTS = ["i", "cs", "f", "o", "ci", "co", "h"]


class _BlockCell:
    """`order` is that of the gates along the weights' columns: input, forget, candidate and output."""

    def __init__(
        self, tensors: Sequence[Value], order: str, forget_bias: float, cell_clip: float, use_peephole: bool
    ) -> None:
        x, cell, output, weights, wci, wcf, wco, bias = map(widened, tensors)
        check_rank(cell, 2, "cs_prev")
        width, units = x.shape[-1], cell.shape[1]
        for name, state in ("cs_prev", cell), ("h_prev", output):
            require_shape(state.shape, [x.shape[-2], units], f"the shape of {name}")
        require_shape(weights.shape, [width + units, 4 * units], "the shape of w")
        require_shape(bias.shape, [4 * units], "the shape of b")
        self._peepholes = {"i": wci, "f": wcf, "o": wco} if use_peephole else {}
        for peephole in self._peepholes.values():
            require_shape(peephole.shape, [units], "the shape of a peephole")
        self._order, self._forget_bias, self._cell_clip = order, forget_bias, cell_clip
        self._recurrent_weights = weights[width:]
        self.initial = cell, output
        self.projected = matmul(x, weights[:width]) + bias
        """The input's share of the gates, for all steps at once."""

    def step(self, projected: Value, cell: Value, output: Value) -> LstmStep:
        totals = dict(zip(self._order, split(projected + matmul(output, self._recurrent_weights), 4, 1)))
        gates = [Gate(totals[name], self._peepholes.get(name)) for name in "ifco"]
        return lstm_step(cell, *gates, forget_bias=self._forget_bias, cell_clip=self._cell_clip)

    def sequence(self, length: Value) -> list[Value]:
        """Steps past `length` give zeros."""
        check_rank(self.projected, 3, "x")
        steps, (count,) = self.projected.shape[0], as_dims(reshape(length, [1]), "seq_len_max")
        require(as_value(count) <= steps, "seq_len_max must not be above the number of time steps")

        def body(time: Value, cell: Value, output: Value) -> tuple[list[Value], LstmStep]:
            step = self.step(gather(self.projected, time, trusted=True), cell, output)
            return [reshape(step.cell, cell.shape), reshape(step.output, output.shape)], step

        stacks = for_loop(count, body, self.initial)[2:]
        shape = self.initial[0].shape
        return [pad(reshape(x, [count, *shape]), [[0, steps - count], [0, 0], [0, 0]]) for x in stacks]


@converter("LSTMBlockCell", outputs=LSTM_OUTPUTS)
def lstm_cell(
    x: Value, *tensors: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> list[Value]:
    check_rank(x, 2, "x")
    cell = _BlockCell([x, *tensors], "icfo", forget_bias, cell_clip, use_peephole)
    return [cast(y, x.dtype) for y in cell.step(cell.projected, *cell.initial)]


@converter("BlockLSTM", outputs=LSTM_OUTPUTS)
def block_lstm(
    length: Value, *tensors: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> list[Value]:
    cell = _BlockCell(tensors, "icfo", forget_bias, cell_clip, use_peephole)
    return [cast(y, tensors[0].dtype) for y in cell.sequence(length)]


@converter("BlockLSTMV2", outputs=LSTM_OUTPUTS)
def block_lstm_v2(length: Value, *tensors: Value, cell_clip: float = 0.0, use_peephole: bool = False) -> list[Value]:
    cell = _BlockCell(tensors, "ifco", 0.0, cell_clip, use_peephole)
    return [cast(y, tensors[0].dtype) for y in cell.sequence(length)]


@converter("GRUBlockCell", outputs=["r", "u", "c", "h"])
def gru_cell(x: Value, previous: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value) -> list[Value]:
    check_rank(x, 2, "x")
    check_rank(previous, 2, "h_prev")
    units = previous.shape[1]
    for name, weights, bias, columns in ("ru", w_ru, b_ru, 2 * units), ("c", w_c, b_c, units):
        require_shape(weights.shape, [x.shape[1] + units, columns], f"the shape of w_{name}")
        require_shape(bias.shape, [columns], f"the shape of b_{name}")
    reset, update = split(sigmoid(matmul(concat([x, previous], 1), w_ru) + b_ru), 2, 1)
    candidate = tanh(matmul(concat([x, previous * reset], 1), w_c) + b_c)
    return [reset, update, candidate, update * (previous - candidate) + candidate]
