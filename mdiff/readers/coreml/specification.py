"""The protobuf that every uncompiled Core ML model is."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mdiff.errors import MdiffError
from mdiff.graph import Builder, Graph, Model
from mdiff.graph.schemas import schema
from mdiff.readers.coreml import interface, pipelines, programs
from mdiff.readers.coreml.interface import Feature
from mdiff.readers.coreml.mil import protobuf as mil
from mdiff.readers.coreml.mil.blobs import Blobs, Folder
from mdiff.readers.coreml.mil.translate import translate as translate_function
from mdiff.readers.coreml.network import weights
from mdiff.readers.kit import files, protobuf


def fill(model: Model, file: Folder, blobs: Blobs) -> None:
    spec = _parse(file)
    about = spec.description.metadata
    author_fields = about.shortDescription, about.versionString, about.author, about.license
    interface.describe_model(model, author_fields, about.userDefined)
    model.optional_inputs = dict(_optional_inputs(spec.description))
    kind = _kind(spec)
    if kind == "mlProgram":
        declared = {function.name: function for function in spec.description.functions}
        program, default = mil.parse(spec.mlProgram, blobs), spec.description.defaultFunctionName
        programs.fill(model, program, default, lambda name: _features(declared.get(name, spec.description)))
        return
    family = "neural network" if kind.startswith("neural") else "pipeline" if kind.startswith("pipeline") else kind
    model.description = f"Core ML {family}"
    model.provenance["specification"] = str(spec.specificationVersion)
    graph = model.graphs["main"] = _graph(spec, file if isinstance(file, Path) else None, blobs, Builder(Graph("")))
    interface.describe_ports(graph, _features(spec.description))


def _parse(file: Folder) -> Any:
    message_type = schema("coremltools.proto", "Model_pb2").Model
    if not isinstance(file, Path):
        return protobuf.parse(message_type, file.read_bytes())
    with files.mapped(file) as data:
        return protobuf.parse(message_type, data, weights.BULK)


def _kind(spec: Any) -> str:
    kind: str | None = spec.WhichOneof("Type")
    if kind is None:
        raise MdiffError("a Core ML file with no model in it; it was cut short or is too new")
    return kind


def _features(description: Any) -> Iterable[Feature]:
    return map(interface.from_protobuf, [*description.input, *description.output])


def _optional_inputs(description: Any) -> Iterator[tuple[str, float]]:
    for prefix, function in [("", description), *((f"{each.name}.", each) for each in description.functions)]:
        for feature in function.input:
            if feature.type.isOptional:
                array = feature.type.multiArrayType
                field = array.WhichOneof("defaultOptionalValue") or "intDefaultValue"
                yield prefix + feature.name, getattr(array, field)


def _graph(spec: Any, file: Path | None, blobs: Blobs, root: Builder) -> Graph:
    """`root` keeps the made-up names of all stages apart."""
    kind = _kind(spec)
    body = getattr(spec, kind)
    if kind.startswith("neuralNetwork"):
        from mdiff.readers.coreml.network.translate import translate

        return translate(body, spec.description, file, root)
    if kind.startswith("pipeline"):
        pipeline = body if kind == "pipeline" else body.pipeline
        names = [*pipeline.names, *(f"model{index}" for index in range(len(pipeline.names), len(pipeline.models)))]
        stages = zip(names, (_graph(stage, file, blobs, root) for stage in pipeline.models))
        return pipelines.join(spec.description, stages)
    if kind == "mlProgram":
        if "main" not in body.functions:
            raise MdiffError("a program in the pipeline has no main function")
        return translate_function("main", mil.parse(body, blobs).functions["main"], root)
    return pipelines.single_node(kind, spec, root)
