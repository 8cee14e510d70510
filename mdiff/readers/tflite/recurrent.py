"""Fused recurrent layers, as on their first call: state that the file does not store starts at zero."""

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.tflite.call import Call, Results, Translation

# Positions among an LSTM's operands, in the vocabulary's order of gates: input, output, forget, cell.
WEIGHTS, RECURRENT, PEEPHOLES, BIASES = (1, 4, 2, 3), (5, 8, 6, 7), (9, 11, 10), (12, 15, 13, 14)
HIDDEN, CELL = 18, 19
PROJECTION_AND_NORMS = (16, 17, 20, 21, 22, 23)


def _stacked(c: Call, *positions: int) -> str:
    """Operands joined, with the leading axis of a single direction."""
    parts = [c[position] for position in positions]
    return c.op("Unsqueeze", c.op("Concat", *parts, axis=0) if parts[1:] else parts[0], c.ints([0]))


def _biases(c: Call, hidden: int, *positions: int) -> str:
    """TFLite has one bias where the vocabulary has two."""
    zeros = c.number(np.broadcast_to(np.float32(0), (1, hidden * len(positions))))
    return c.op("Concat", _stacked(c, *positions), zeros, axis=1)


def _over_time(c: Call, kind: str, *operands: str, **attrs: object) -> str:
    def swap(x: str) -> str:
        return x if c.option("time_major") else c.transpose(x, 1, 0, 2)

    return swap(c.op("Squeeze", c.op(kind, swap(c[0]), *operands, **attrs), c.ints([1])))


def _activation(c: Call) -> str:
    return {"TANH": "Tanh", "RELU": "Relu"}[c.option("fused_activation_function")]


def _lstm(c: Call) -> Results:
    if any(map(c.has, PROJECTION_AND_NORMS)):
        raise Untranslatable
    c.option("proj_clip")  # of no effect without a projection
    hidden, activation, clip = c.size(WEIGHTS[1], 0), _activation(c), c.option("cell_clip")
    return _over_time(
        c,
        "LSTM",
        *(_stacked(c, *WEIGHTS), _stacked(c, *RECURRENT), _biases(c, hidden, *BIASES), ""),
        *(_stacked(c, HIDDEN), _stacked(c, CELL)),
        *([_stacked(c, *PEEPHOLES)] if c.has(PEEPHOLES[1]) else []),
        hidden_size=hidden,
        **({} if activation == "Tanh" else {"activations": ("Sigmoid", activation, activation)}),
        **({"cell_clip": clip} if clip > 0 else {}),
    )


def _rnn(c: Call) -> Results:
    hidden = c.size(1, 0)
    operands = _stacked(c, 1), _stacked(c, 2), _biases(c, hidden, 3), "", _stacked(c, 4)
    return _over_time(c, "RNN", *operands, hidden_size=hidden, activations=(_activation(c),))


TRANSLATIONS: dict[str, Translation] = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _rnn,
}
