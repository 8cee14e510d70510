"""LSTM, GRU and RNN. PyTorch stacks the gates in another order than ONNX, and has all layers in one op."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from mdiff.graph import Untranslatable
from mdiff.readers.aten.call import Call, Table
from mdiff.readers.kit.call import as_list


class _Cell(NamedTuple):
    kind: str
    gates: Sequence[int]  # where PyTorch keeps each of ONNX's gates
    attrs: dict[str, Any]
    activation: str = ""


_CELLS = {
    "lstm": _Cell("LSTM", (0, 3, 1, 2), {}),
    "gru": _Cell("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "rnn_tanh": _Cell("RNN", (0,), {}, "Tanh"),
    "rnn_relu": _Cell("RNN", (0,), {}, "Relu"),
}


def _layer(cell: _Cell, c: Call, x: str, states: Sequence[str], directions: Sequence[Sequence[str]]) -> list[str]:
    """Each direction lists its two weights, and then its two biases if it has any."""
    hidden = c.static(c.shape(directions[0][1])[1])

    def reordered(stacked: str) -> str:
        return c.op("Concat", *(c.part(stacked, 0, gate * hidden, (gate + 1) * hidden) for gate in cell.gates), axis=0)

    weight, recurrent, *biases = (c.stack([*map(reordered, same)], 0) for same in zip(*directions))
    bias = c.op("Concat", *biases, axis=1) if biases else ""
    attrs = cell.attrs | {"hidden_size": hidden, "direction": "bidirectional" if directions[1:] else "forward"}
    if cell.activation:
        attrs["activations"] = (cell.activation,) * len(directions)
    return c.ops(cell.kind, 1 + len(states), x, weight, recurrent, bias, "", *states, **attrs)


def _sequence(
    cell: _Cell,
    c: Call,
    x: str,
    initial: str | Sequence[str],
    parameters: Sequence[str],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[str]:
    ways, each = 1 + bidirectional, 2 + 2 * has_biases
    if len(parameters) != layers * ways * each or (train and dropout):  # an LSTM with projections has more
        raise Untranslatable
    y, finals = c.transpose(x, 1, 0, 2) if batch_first else x, []
    for first in range(0, layers * ways, ways):
        states = [c.part(state, 0, first, first + ways) for state in as_list(initial)]
        directions = [parameters[i * each : (i + 1) * each] for i in range(first, first + ways)]
        y, *last = _layer(cell, c, y, states, directions)
        y = c.reshape(c.transpose(y, 0, 2, 1, 3), [0, 0, -1])
        finals.append(last)
    return [c.transpose(y, 1, 0, 2) if batch_first else y, *(c.op("Concat", *same, axis=0) for same in zip(*finals))]


def _step(cell: _Cell, c: Call, x: str, initial: str | Sequence[str], *parameters: str | None) -> list[str]:
    given = [parameter for parameter in parameters if parameter]
    if len(given) % 2:
        raise Untranslatable
    states = [c.unsqueeze(state, 0) for state in as_list(initial)]
    return [c.squeeze(state, 0) for state in _layer(cell, c, c.unsqueeze(x, 0), states, [given])[1:]]


_SEQUENCE = "input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first"
_STEP = "input, hx, w_ih, w_hh, b_ih=None, b_hh=None"

OPS: Table = {
    **{f"{name}.input({_SEQUENCE})": partial(_sequence, cell) for name, cell in _CELLS.items()},
    **{f"{name}_cell({_STEP})": partial(_step, cell) for name, cell in _CELLS.items()},
}
