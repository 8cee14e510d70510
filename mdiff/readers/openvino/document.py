"""The XML as layers that know their sources."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from mdiff.errors import MdiffError
from mdiff.graph import Dim, Value
from mdiff.readers.kit.files import MAX_NESTING, MAX_RANK
from mdiff.textfile import read_text

# By the name that attributes use. Ports write "FP32" for "f32", and have two more spellings.
DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (1, 2, 3, 4, 6, 8, 16, 32, 64)},
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "f8e8m0": "float8_e8m0fnu"},
    **{"f4e2m1": "float4_e2m1fn", "boolean": "bool", "bool": "bool", "bin": "uint1", "string": "string"},
}
BODIES = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}

_NAMES = ("variable_id", "equation")  # attributes that are text, whatever they look like
_BOOKKEEPING = ("decompression", "fused_names")  # hints that no runtime acts on to change a result
_COMMA = re.compile(r"(?<!\\),")


class Output(NamedTuple):
    value: Value
    names: tuple[str, ...]  # of the tensor


class Source(NamedTuple):
    layer: Layer
    port: int  # a position among its outputs


class Link(NamedTuple):
    """Ties a body's Parameter or Result to a port of the layer that holds the body."""

    inner: Layer
    outer: int | None  # a position among the inputs or the outputs
    settings: dict[str, Any]  # how it is sliced, or its purpose


class Body(NamedTuple):
    net: Net
    inputs: list[Link]
    outputs: list[Link]
    back_edges: dict[Layer, Layer]  # by Parameter, the Result that gives its next value


@dataclass(slots=True, eq=False)
class Layer:
    name: str
    type: str
    opset: int  # 0 for an extension's op
    attributes: dict[str, Any]
    outputs: list[Output]
    names: tuple[str, ...]  # of a Result
    hints: dict[str, str]  # its runtime information
    bodies: dict[str, Body]
    inputs: list[Source] = field(default_factory=list)
    used: set[int] = field(default_factory=set)  # the outputs that something reads


class Net(NamedTuple):
    layers: dict[int, Layer]  # by id, in the file's order

    def of_type(self, *types: str) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.type in types]


def parse(path: Path) -> Element:
    text = read_text(path)
    if "<!DOCTYPE" in text:  # the only place for entities, which can expand without end or name other files
        raise MdiffError("the XML has a document type or entities, which no OpenVINO IR has")
    try:
        return fromstring(text.lstrip())
    except ParseError as error:
        raise MdiffError(f"the XML is cut short or corrupt ({error}); copy or convert it again") from None


def read_net(element: Element, depth: int = 0) -> Net:
    """Raises `KeyError` or `ValueError` for an id, port or number that is missing or wrong."""
    if depth > MAX_NESTING:
        raise MdiffError(f"its bodies nest more than {MAX_NESTING} levels deep")
    elements = {int(layer.attrib["id"]): layer for layer in element.iterfind("layers/layer")}
    if len(elements) != len(element.findall("layers/layer")):
        raise MdiffError("two layers have the same id")
    layers = {at: _layer(layer, depth) for at, layer in elements.items()}
    outputs = {at: _positions(layer, "output") for at, layer in elements.items()}
    sources = {}
    for edge in element.iterfind("edges/edge"):
        origin, port, *target = (int(edge.attrib[key]) for key in ("from-layer", "from-port", "to-layer", "to-port"))
        source = sources[tuple(target)] = Source(layers[origin], outputs[origin][port])
        source.layer.used.add(source.port)
    for at, layer in layers.items():
        for port in _positions(elements[at], "input"):
            if (at, port) not in sources:
                raise MdiffError(f"layer {layer.name!r} has an input that no edge leads to")
            layer.inputs.append(sources.pop((at, port)))
    if sources:
        raise MdiffError("an edge leads to a port that does not exist")
    return Net(layers)


def entries(element: Element, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """A tree of runtime information as dotted keys."""
    if depth > MAX_NESTING:
        raise MdiffError(f"its rt_info nests more than {MAX_NESTING} levels deep")
    key = prefix + element.get("name", element.tag)
    if "value" in element.attrib:
        yield key, element.attrib["value"]
    for child in element:
        yield from entries(child, f"{key}.", depth + 1)


def listed(value: Any) -> tuple[Any, ...]:
    """An attribute that is a list, which the file cannot tell from a number when it has one item."""
    return value if isinstance(value, tuple) else (value,)


def _positions(layer: Element, role: str) -> dict[int, int]:
    return {int(port.attrib["id"]): at for at, port in enumerate(p for ports in layer.findall(role) for p in ports)}


def _layer(element: Element, depth: int) -> Layer:
    data, version = element.find("data"), element.get("version", "")
    opset = int(version[5:]) if re.fullmatch(r"opset\d+", version) else 0
    stated = {} if data is None else data.attrib
    hints = {
        hint.get("name", hint.tag): " ".join(text for key, text in hint.items() if key not in ("name", "version"))
        for section in (element, *(port for ports in element.findall("output") for port in ports))
        for hints in section.findall("rt_info")
        for hint in hints
    }
    return Layer(
        element.get("name", ""),
        element.attrib["type"],
        opset,
        {key: _attribute(key, text, opset) for key, text in stated.items()},
        [_output(port) for ports in element.findall("output") for port in ports],
        _names(element.get("output_names", "")),
        {key: text for key, text in hints.items() if key not in _BOOKKEEPING},
        {body.tag: _body(element, body, depth) for body in element if body.tag in BODIES},
    )


def _output(port: Element) -> Output:
    sizes = [int(dim.text or "") for dim in port.findall("dim")]
    if len(sizes) > MAX_RANK:
        raise MdiffError(f"a tensor has more than the limit of {MAX_RANK} dimensions")
    shape: tuple[Dim, ...] = tuple(None if size < 0 else size for size in sizes)
    return Output(Value(DTYPES.get(port.get("precision", "").lower(), ""), shape), _names(port.get("names", "")))


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.replace("\\,", ",") for name in _COMMA.split(text)) if text else ()


def _body(layer: Element, body: Element, depth: int) -> Body:
    net = read_net(body, depth + 1)

    def inner(element: Element, key: str, type: str) -> Layer:
        if (found := net.layers[int(element.attrib[key])]).type != type:
            raise MdiffError(f"a port of layer {layer.get('name')!r} is tied to something that is not a {type}")
        return found

    def links(role: str, type: str) -> Iterator[Link]:
        positions = _positions(layer, role)
        # Older files give an If's outputs by position.
        positions = dict(enumerate(positions.values())) | positions if body.tag != "body" else positions
        for link in layer.iterfind(f"{BODIES[body.tag]}/{role}"):
            port = int(link.attrib["external_port_id"])
            settings = {key: _typed(text) for key, text in link.items() if not key.endswith("_id")}
            yield Link(inner(link, "internal_layer_id", type), None if port == -1 else positions[port], settings)

    edges = layer.iterfind("back_edges/edge")
    back_edges = {inner(edge, "to-layer", "Parameter"): inner(edge, "from-layer", "Result") for edge in edges}
    return Body(net, list(links("input", "Parameter")), list(links("output", "Result")), back_edges)


def _attribute(key: str, text: str, opset: int) -> Any:
    """OpenVINO's own words may come in any case. Those of an extension, such as a tokenizer, count to the letter."""
    value = _typed(text)
    is_text = value == () or any(isinstance(item, str) for item in listed(value))
    return text if key in _NAMES or (is_text and not opset) else value


@lru_cache(maxsize=4096)
def _typed(text: str) -> Any:
    """A truth value, a number, a lower-case word, or a tuple of those."""
    if "," in text or not text.strip():
        return tuple(_typed(item) for item in text.split(",") if item.strip())
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    word = text.strip().lower()
    return {"true": True, "false": False}.get(word, word)
