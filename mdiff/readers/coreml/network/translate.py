"""A neural network becomes a graph."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Node, Port, Untranslatable, Value, dtypes
from mdiff.readers.coreml import interface, parameters
from mdiff.readers.coreml.interface import Feature
from mdiff.readers.coreml.network import arithmetic, dense, movement, recurrent, spatial, weights
from mdiff.readers.coreml.network.layer import Layer, LayerTranslation
from mdiff.readers.coreml.network.ports import Conversion, conversion
from mdiff.readers.kit import files, naming
from mdiff.readers.kit.call import MALFORMED, as_list
from mdiff.readers.kit.inference import InferringBuilder

TRANSLATIONS: dict[str, LayerTranslation] = {
    kind: translation
    for module in (arithmetic, dense, movement, recurrent, spatial)
    for kind, translation in module.TRANSLATIONS.items()
}
_BODIES = {"branch": ("ifBranch", "elseBranch"), "loop": ("bodyNetwork",)}
_COLOR_BIASES = {"RGB": ("red", "green", "blue"), "BGR": ("blue", "green", "red")}


def translate(network: Any, description: Any, file: Path | None, outer: Builder | None = None) -> Graph:
    inputs, outputs = ([*map(interface.from_protobuf, side)] for side in (description.input, description.output))
    scope = _Scope("main", _Shared(file), outer)
    for feature in inputs:
        given = scope.shared.conversions[scope.define(feature.name)] = conversion(feature, network)
        scope.graph.inputs.append(Port(feature.name, feature.name, given.value))
        scope.graph.values[feature.name] = given.value
    for preprocessing in network.preprocessing:
        scope.preprocess(preprocessing, inputs)
    scope.run(network, {feature.name: conversion(feature, network) for feature in outputs if feature.value.dtype})
    if hasattr(network, "labelProbabilityLayerName"):
        scope.classify(network, description)
    for feature in outputs:
        tensor = scope.resolve(feature.name, "an output")
        value = scope.shared.conversions.get(tensor, Conversion(feature.value)).value
        scope.graph.outputs.append(Port(feature.name, tensor, value))
    scope.graph.ordered = False
    return scope.graph


@dataclass(slots=True)
class _Shared:
    """What all scopes of a network have in common."""

    file: Path | None
    conversions: dict[str, Conversion] = field(
        default_factory=dict
    )  # of the tensors that are kept as the caller sees them
    writes: Counter[str] = field(default_factory=Counter)


class _Scope:
    """A network or a nested one. A blob may be written again, and each further version is a tensor "name@2"."""

    def __init__(
        self, name: str, shared: _Shared, outer: Builder | None, blobs: ChainMap[str, str] | None = None
    ) -> None:
        self.graph = Graph(name)
        self.shared = shared
        self._builder = InferringBuilder(self.graph, outer)
        self._blobs: ChainMap[str, str] = ChainMap() if blobs is None else blobs.new_child()

    def define(self, blob: str) -> str:
        self.shared.writes[blob] += 1
        self._blobs[blob] = blob if self.shared.writes[blob] == 1 else f"{blob}@{self.shared.writes[blob]}"
        return self._blobs[blob]

    def resolve(self, blob: str, reader: str) -> str:
        return naming.resolve(self._blobs, blob, reader)

    def run(self, network: Any, returned: dict[str, Conversion]) -> None:
        for layer in network.layers:
            kind = layer.WhichOneof("layer")
            if kind is None:
                raise MdiffError(f"the layer {layer.name!r} is of no known kind; the file is corrupt or too new")
            params = getattr(layer, kind)
            if kind in ("loadConstant", "loadConstantND") and (len(layer.input), len(layer.output)) == (0, 1):
                shape = (1, 1, *params.shape) if kind == "loadConstant" else tuple(params.shape)
                tensor = weights.tensor(params.data, self.shared.file, shape)
                self.graph.constants[self.define(layer.output[0])] = tensor
            elif kind in ("branch", "loop"):
                self._add_control_flow(layer, kind, params)
            else:
                self._add(layer.name, kind, params, layer.input, layer.output, TRANSLATIONS.get(kind), returned)

    def preprocess(self, message: Any, inputs: list[Feature]) -> None:
        kind = message.WhichOneof("preprocessor")
        images = [feature for feature in inputs if feature.color_space and message.featureName in ("", feature.name)]
        if not kind or not images:
            return

        def scale(layer: Layer) -> str:
            colors = _COLOR_BIASES.get(images[0].color_space, ("gray",))
            biases = [getattr(layer.params, f"{color}Bias") for color in colors]
            scaled = layer.mil("linear_activation", alpha=layer.params.channelScale or 1, beta=0)
            return layer.op("Add", scaled, layer.number([[[bias]] for bias in biases])) if any(biases) else str(scaled)

        def subtract_mean(layer: Layer) -> str:
            mean = layer.reshape(layer.number(layer.params.meanImage[:]), [layer.size(axis) for axis in (-3, -2, -1)])
            return layer.op("Sub", layer["x"], mean)

        blob, translation = images[0].name, scale if kind == "scaler" else subtract_mean
        self._add(f"{blob}.{kind}", kind, getattr(message, kind), [blob], [blob], translation, {})

    def classify(self, network: Any, description: Any) -> None:
        last_blob = next((blob for layer in network.layers[-1:] for blob in layer.output), "")
        labels = getattr(network, network.WhichOneof("ClassLabels") or "stringClassLabels")
        outputs = [name for name in (description.predictedFeatureName, description.predictedProbabilitiesName) if name]
        scores = network.labelProbabilityLayerName or last_blob
        self._add("classify", "classify", labels, [scores], outputs, arithmetic.classify, {})

    def _add(
        self,
        name: str,
        kind: str,
        params: Any,
        reads: Sequence[str],
        writes: Sequence[str],
        translation: LayerTranslation | None,
        returned: dict[str, Conversion],
    ) -> None:
        inputs = [self.resolve(blob, f"the layer {name!r}") for blob in reads]
        outputs = [self.define(blob) for blob in writes]
        described = dict(parameters.columns([params]))
        node = Node(name, kind, inputs, outputs, _settings(described))

        def meaning() -> list[str]:
            if translation is None:
                raise Untranslatable
            try:
                layer = Layer(self._builder, params, [*map(self._blob, inputs)], len(outputs), self.shared.file)
                results = [
                    returned[blob].from_blob(self._builder, result) if blob in returned else result
                    for blob, result in zip(writes, as_list(translation(layer)), strict=True)
                ]
            except MALFORMED:
                raise Untranslatable from None
            except MdiffError as error:
                raise MdiffError(f"in the layer {name!r}, {error}") from None
            node.inputs = inputs + layer.weights
            self.shared.conversions |= {
                tensor: returned[blob] for blob, tensor in zip(writes, outputs) if blob in returned
            }
            return results

        self._builder.add(node, meaning, lambda: parameters.literal(self._builder, node, self._with_weights(described)))

    def _blob(self, tensor: str) -> str:
        """A tensor as the layers see it."""
        if tensor in self.shared.conversions:
            return self.shared.conversions[tensor].to_blob(self._builder, tensor)
        constant = self._builder.tensor(tensor)
        return Conversion(Value(constant.dtype)).to_blob(self._builder, tensor) if constant else tensor

    def _with_weights(self, described: dict[str, Any]) -> dict[str, Any]:
        """Weights as they are stored, with whatever says how they are quantised."""
        found: dict[str, Any] = {}
        for key, value in described.items():
            if _is_message(value):
                found[key] = weights.tensor(value, self.shared.file)
                found.update(parameters.columns([value.quantization], f"{key}.quantization."))
            else:
                found[key] = value
        return found

    def _add_control_flow(self, layer: Any, kind: str, params: Any) -> None:
        """Whatever the nested networks write is the node's outputs."""
        if len(self._blobs.maps) > files.MAX_NESTING:
            raise MdiffError(f"networks nest more than {files.MAX_NESTING} levels deep")
        if layer.output:
            raise MdiffError(f"the {kind} {layer.name!r} has outputs of its own")
        inputs = [self.resolve(blob, f"the layer {layer.name!r}") for blob in layer.input]
        attributes = _settings(dict(parameters.columns([params])))
        bodies = {key: _Scope(key, self.shared, self._builder, self._blobs) for key in _BODIES[kind]}
        if kind == "loop":  # its body sees what its condition wrote, so the two are one graph
            bodies["bodyNetwork"].run(params.conditionNetwork, {})
            attributes["conditionLayers"] = len(params.conditionNetwork.layers)
        for key, body in bodies.items():
            body.run(getattr(params, key), {})
        written = sorted({blob for body in bodies.values() for blob in body._blobs.maps[0]})
        if kind == "branch":
            written = [blob for blob in written if all(blob in body._blobs for body in bodies.values())]
        for body in bodies.values():
            body.graph.outputs = [Port(blob, body._blobs[blob], Value()) for blob in written if blob in body._blobs]
        graphs = [body.graph for body in bodies.values()]
        node = Node(layer.name, kind, inputs, [self.define(blob) for blob in written], attributes)

        def meaning() -> list[str]:
            if kind == "loop" or len(inputs) != 1:
                raise Untranslatable
            condition = self._builder.op("Cast", inputs[0], to=dtypes.CODES["bool"])
            return self._builder.ops("If", len(written), condition, then_branch=graphs[0], else_branch=graphs[1])

        described = attributes | dict(zip(bodies, graphs))
        self._builder.add(node, meaning, lambda: parameters.literal(self._builder, node, described))


def _settings(described: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in described.items() if not _is_message(value)}


def _is_message(value: Any) -> bool:
    return hasattr(value, "DESCRIPTOR")
