"""LSTM, GRU and RNN. MIL stacks the gates in another order than ONNX, and lays directions side by side."""

from collections.abc import Sequence
from typing import Any

from mdiff.readers.coreml.call import Call, Translation

_ACTIVATIONS = {  # each with the alpha and beta that it takes
    "sigmoid": ("Sigmoid",),
    "tanh": ("Tanh",),
    "scaled_tanh": ("Tanh",),
    "relu": ("Relu",),
    "hard_sigmoid": ("HardSigmoid", 0.2, 0.5),
    "linear": ("Affine", 1.0, 0.0),
}
_DIRECTIONS = {name: name for name in ("forward", "reverse", "bidirectional")}


class _Cell:
    def __init__(self, c: Call, gates: Sequence[int], *activations: str) -> None:
        """`gates` says where MIL keeps each of ONNX's gates."""
        self._call, self._gates = c, gates
        self._x = c["x"]
        self._hidden = c.size(1, "weight_hh")
        direction = c.choice("direction", _DIRECTIONS)
        self._suffixes = ("", "_back") if direction == "bidirectional" else ("",)
        if direction == "reverse" and c.get("output_sequence"):  # steps come out as they are taken, unlike in ONNX
            self._x, direction = c.flip(self._x, 0), "forward"
        chosen = [c.choice(key, _ACTIVATIONS) for key in activations] * len(self._suffixes)
        names = tuple(name for name, *_ in chosen)
        self._attrs: dict[str, Any] = {"direction": direction, "hidden_size": self._hidden, "activations": names}
        if "Affine" in names:  # it has no defaults
            alphas, betas = zip(*(numbers for _, *numbers in chosen if numbers))
            self._attrs |= {"activation_alpha": alphas, "activation_beta": betas}

    def weights(self, key: str, gates: Sequence[int] = ()) -> str:
        c, hidden, gates = self._call, self._hidden, gates or self._gates
        directions = []
        for suffix in self._suffixes:
            if stacked := c.like(key + suffix):
                parts = [c.slice(stacked, (0, gate * hidden, (gate + 1) * hidden)) for gate in gates]
                directions.append(c.op("Concat", *parts, axis=0) if len(gates) > 1 else stacked)
            else:
                directions.append(c.op("Expand", c.number(0), c.builder.ints([len(gates) * hidden])))
        return c.stack(directions, 0) if directions[1:] else c.unsqueeze(directions[0], 0)

    def bias(self, of_input: str, of_state: str) -> str:
        if not any(key + suffix in self._call for key in (of_input, of_state) for suffix in self._suffixes):
            return ""
        return self._call.op("Concat", self.weights(of_input), self.weights(of_state), axis=1)

    def run(self, kind: str, bias: str, states: Sequence[str], *more: str, **attrs: float) -> list[str]:
        c = self._call
        matrices = self.weights("weight_ih"), self.weights("weight_hh")
        initial = [self._apart(c[key]) if key in c else "" for key in states]
        inputs = (self._x, *matrices, bias, "", *initial, *more)
        sequence, *finals = c.ops(kind, 1 + len(states), *inputs, **self._attrs, **attrs)
        finals = [self._together(final, (1, 0, 2)) for final in finals]
        steps = self._together(sequence, (0, 2, 1, 3)) if c.get("output_sequence") else c.unsqueeze(finals[0], 0)
        return [steps, *finals]

    def _apart(self, state: str) -> str:
        c = self._call
        if len(self._suffixes) == 1:
            return c.unsqueeze(state, 0)
        return c.transpose(c.reshape(state, [0, 2, self._hidden]), 1, 0, 2)

    def _together(self, name: str, order: tuple[int, ...]) -> str:
        c = self._call
        if len(self._suffixes) == 1:
            return c.squeeze(name, order[-2])
        return c.reshape(c.op("Transpose", name, perm=order), [0] * (len(order) - 2) + [-1])


def _lstm(c: Call) -> list[str]:
    cell = _Cell(c, (0, 2, 1, 3), "recurrent_activation", "cell_activation", "activation")
    peephole = [cell.weights("peephole", (0, 2, 1))] if "peephole" in c or "peephole_back" in c else []
    clip = {"cell_clip": c.get("clip")} if "clip" in c else {}
    return cell.run("LSTM", cell.bias("bias", ""), ("initial_h", "initial_c"), *peephole, **clip)


def _gru(c: Call) -> list[str]:
    cell = _Cell(c, (2, 0, 1), "recurrent_activation", "activation")
    resets_after = int(c.get("reset_after", False))
    bias = cell.bias("input_bias", "bias") if resets_after or "input_bias" in c else cell.bias("bias", "")
    return cell.run("GRU", bias, ("initial_h",), linear_before_reset=resets_after)


def _rnn(c: Call) -> list[str]:
    cell = _Cell(c, (0,), "activation")
    return cell.run("RNN", cell.bias("bias", ""), ("initial_h",))


TRANSLATIONS: dict[str, Translation] = {"gru": _gru, "lstm": _lstm, "rnn": _rnn}
