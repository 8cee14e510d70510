"""ML Programs as models, from a package's protobuf or from compiled text."""

from collections.abc import Callable, Iterable, Mapping

import orjson

from mdiff import textfile
from mdiff.errors import MdiffError
from mdiff.graph import Graph, Model, Node, Op, dtypes
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.readers.coreml import interface
from mdiff.readers.coreml.interface import Feature
from mdiff.readers.coreml.mil.blobs import Blobs, Folder
from mdiff.readers.coreml.mil.program import Program
from mdiff.readers.coreml.mil.translate import translate
from mdiff.readers.kit.call import MALFORMED

_CONVERTED = {"float16", "float32", "float64", "int8", "int32"}  # the types of an MLMultiArray


def fill_from_text(model: Model, source: str, blobs: Blobs, folder: Folder) -> None:
    from mdiff.readers.coreml.mil import text

    program = text.parse(source, blobs)
    default, declared = _read_metadata(model, folder / "metadata.json")

    def features(name: str) -> Iterable[Feature]:
        try:
            flexible = {feature.name: feature for feature in interface.from_mil(program.functions[name].attributes)}
        except MALFORMED:
            raise MdiffError(f"the flexible shapes of {name!r} are malformed") from None
        listed = {feature.name: feature for feature in declared.get(name, declared.get("", []))}
        for feature in flexible.values():
            feature.color_space = listed.get(feature.name, feature).color_space
        return (listed | flexible).values()

    fill(model, program, default, features)


def fill(model: Model, program: Program, default: str, features: Callable[[str], Iterable[Feature]]) -> None:
    if not program.functions:
        raise MdiffError("the program has no function")
    model.description, model.default_function = "ML Program", default
    for name in sorted(program.functions, key=lambda name: name != (default or "main")):
        graph = model.graphs[name] = translate(name, program.functions[name])
        declared = list(features(name))
        interface.describe_ports(graph, declared)
        _convert_ports(graph, {feature.name: feature.value.dtype for feature in declared if not feature.color_space})
        model.provenance.setdefault("opset", f"ios{program.functions[name].opset}")
    if any(not port.value.dtype for graph in model.graphs.values() for port in graph.inputs):
        model.unread.append("The program has lost its types, so shapes and dtypes are not known.")
    if isinstance(build := program.attributes.get("buildInfo"), dict):
        model.provenance |= {key: str(value) for key, value in build.items()}


def _convert_ports(graph: Graph, declared: Mapping[str, str]) -> None:
    """Where the description has another type than the function, the caller sees that one and Core ML converts."""
    for is_input, ports in ((True, graph.inputs), (False, graph.outputs)):
        for port in ports:
            own, seen = port.value.dtype, declared.get(port.name, "")
            if own == seen or not {own, seen} <= _CONVERTED:
                continue
            inner, port.tensor = port.tensor, f"{port.name} ({'given' if is_input else 'returned'})"
            graph.values[port.tensor] = port.value = port.value._replace(dtype=seen)
            source, result, dtype = (port.tensor, inner, own) if is_input else (inner, port.tensor, seen)
            cast = Op("Cast", [source], [result], DEFAULTS["Cast"] | {"to": dtypes.CODES[dtype]})
            node = Node(port.tensor, "cast", [source], [result], {"dtype": dtype}, [cast])
            graph.nodes.insert(0 if is_input else len(graph.nodes), node)


def _read_metadata(model: Model, path: Folder) -> tuple[str, dict[str, list[Feature]]]:
    """Describes the model. Returns the default function's name, and the ports of each function or, under "", of all."""
    if not path.is_file():
        return "", {}
    model.companions.append(str(path))
    try:
        (described,) = orjson.loads(textfile.decode_text(path.read_bytes()))
        interface.describe_from_json(model, described)
        sections = {"": described} | {function["name"]: function for function in described.get("functions", ())}
        return described.get("defaultFunctionName", ""), {
            name: [*map(interface.from_json, section.get("inputSchema", []) + section.get("outputSchema", []))]
            for name, section in sections.items()
        }
    except MALFORMED:
        model.unread.append("metadata.json is not the compiler's, or is corrupt, so the model's metadata was not read.")
        return "", {}
