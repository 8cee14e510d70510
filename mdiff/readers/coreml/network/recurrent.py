"""Recurrent layers. They keep one matrix per gate, and their blobs are [step, batch, size, 1, 1]."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdiff.graph import Untranslatable
from mdiff.readers.caveats import NO_CELL_LIMIT
from mdiff.readers.coreml.network.layer import Layer, LayerTranslation

# Each with the only alpha and beta that it may have. Converters also leave both unset.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "sigmoid": ("sigmoid",),
    "tanh": ("tanh",),
    "ReLU": ("relu",),
    "sigmoidHard": ("hard_sigmoid", 0.2, 0.5),
    "scaledTanh": ("scaled_tanh", 1, 1),
    "linear": ("linear", 1, 0),
}
_LSTM_GATES = ("inputGate", "forgetGate", "outputGate", "blockInput")
_GRU_GATES = ("resetGate", "outputGate", "updateGate")
_DEFAULT_CLIP = 50.0


def _activation(message: Any) -> str:
    kind = message.WhichOneof("NonlinearityType")
    (name, *usual), params = _ACTIVATIONS[kind], getattr(message, kind)
    if params.ListFields() and not np.allclose((params.alpha, params.beta), usual):
        raise Untranslatable
    return str(name)


def _activations(keys: Sequence[str], messages: Sequence[Any]) -> dict[str, str]:
    return dict(zip(keys, map(_activation, messages), strict=True))


def _stacked(layer: Layer, holder: Any, gates: Sequence[str], part: str, *columns: int) -> str:
    rows = layer.params.outputVectorSize
    return layer.op("Concat", *(layer.weight(getattr(holder, gate + part), rows, *columns) for gate in gates), axis=0)


def _matrices(layer: Layer, holder: Any, gates: Sequence[str], has_bias: bool) -> dict[str, str]:
    return {
        "weight_ih": _stacked(layer, holder, gates, "WeightMatrix", layer.params.inputVectorSize),
        "weight_hh": _stacked(layer, holder, gates, "RecursionMatrix", layer.params.outputVectorSize),
        **({"bias": _stacked(layer, holder, gates, "BiasVector")} if has_bias else {}),
    }


def _run(layer: Layer, kind: str, tensors: dict[str, str], states: Sequence[str], **settings: Any) -> list[str]:
    """With two directions, the states come and go as (h, c, h, c); MIL has the directions side by side."""
    given = [layer.reshape(state, [-1, layer.params.outputVectorSize]) for state in layer.inputs[1:]]
    for position, key in enumerate(states[: len(given)]):
        parts = given[position :: len(states)]
        tensors[key] = layer.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    if "direction" not in settings:
        settings["direction"] = "reverse" if layer.params.reverseInput else "forward"
    sequence, *finals = layer.mil(kind, {"x": layer.squeeze(layer["x"], 3, 4), **tensors}, **settings)
    if settings["direction"] == "bidirectional":
        halves = [layer.ops("Split", 2, final, axis=1, num_outputs=2) for final in finals]
        finals = [half for direction in zip(*halves) for half in direction]
    results = [layer.unsqueeze(sequence, 3, 4), *(layer.unsqueeze(final, 0, 3, 4) for final in finals)]
    return results[: len(layer.results)]


def _simple(layer: Layer) -> list[str]:
    params, size = layer.params, layer.params.outputVectorSize
    tensors = {
        "weight_ih": layer.weight(params.weightMatrix, size, params.inputVectorSize),
        "weight_hh": layer.weight(params.recursionMatrix, size, size),
        **({"bias": layer.weight(params.biasVector, size)} if params.hasBiasVector else {}),
    }
    settings = _activations(["activation"], [params.activation])
    return _run(layer, "rnn", tensors, ["initial_h"], output_sequence=params.sequenceOutput, **settings)


def _gru(layer: Layer) -> list[str]:
    params = layer.params
    tensors = _matrices(layer, params, _GRU_GATES, params.hasBiasVectors)
    settings = _activations(["recurrent_activation", "activation"], params.activations)
    return _run(layer, "gru", tensors, ["initial_h"], output_sequence=params.sequenceOutput, **settings)


def _lstm(layer: Layer, holders: Sequence[Any], activations: Sequence[Any], **settings: Any) -> list[str]:
    options, size = layer.params.params, layer.params.outputVectorSize
    if options.coupledInputAndForgetGate:
        raise Untranslatable
    if options.cellClipThreshold < NO_CELL_LIMIT:
        settings["clip"] = options.cellClipThreshold or _DEFAULT_CLIP
    tensors: dict[str, str] = {}
    for holder, suffix in zip(holders, ("", "_back")):
        own = _matrices(layer, holder, _LSTM_GATES, options.hasBiasVectors)
        if options.forgetBias:
            ones = layer.op("Expand", layer.number([[0], [1], [0], [0]]), layer.builder.ints([4, size]))
            own["bias"] = layer.op("Add", own.get("bias") or layer.number(0), layer.reshape(ones, [-1]))
        if options.hasPeepholeVectors:
            own["peephole"] = _stacked(layer, holder, _LSTM_GATES[:3], "PeepholeVector")
        tensors |= {key + suffix: name for key, name in own.items()}
    settings |= _activations(["recurrent_activation", "cell_activation", "activation"], activations)
    return _run(layer, "lstm", tensors, ["initial_h", "initial_c"], output_sequence=options.sequenceOutput, **settings)


def _bidirectional_lstm(layer: Layer) -> list[str]:
    params = layer.params
    if len(params.weightParams) != 2 or params.activationsForwardLSTM[:] != params.activationsBackwardLSTM[:]:
        raise Untranslatable
    return _lstm(layer, params.weightParams, params.activationsForwardLSTM, direction="bidirectional")


TRANSLATIONS: dict[str, LayerTranslation] = {
    "biDirectionalLSTM": _bidirectional_lstm,
    "gru": _gru,
    "simpleRecurrent": _simple,
    "uniDirectionalLSTM": lambda layer: _lstm(layer, [layer.params.weightParams], layer.params.activations),
}
