"""OpenVINO IR: an XML file of layers and edges, and a .bin file of weights with the same stem."""

from pathlib import Path
from xml.etree.ElementTree import Element

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers.openvino import document
from mdiff.readers.openvino.graphs import main_graph
from mdiff.readers.openvino.weights import WeightsFile

OLDEST_VERSION = 10
USUAL_NAME = "openvino_model.xml"  # in a folder that Optimum wrote

_SIZES = ("int32", "int64")

# The sections of `rt_info` in which tools record how they were run.
PROVENANCE = frozenset(
    ("OpenVINO Runtime", "Runtime_version", "MO_version", "legacy_frontend", "conversion_parameters", "nncf", "optimum")
)


def read(path: Path) -> Model:
    return _read(path, _weights_of(path))


def read_alike(a: Model, b: Model) -> None:
    """Where one lacks its .bin, read the other without too: it holds the axes and sizes that translations need."""
    for lacking, other in ((a, b), (b, a)):
        weights = _weights_of(Path(lacking.path))
        if not weights.size and any(it.absent for it in lacking.main.constants.values()):
            other.graphs = _read(Path(other.path), weights).graphs
            return


def _xml_of(path: Path) -> Path:
    return path / USUAL_NAME if path.is_dir() else path.with_suffix(".xml") if path.suffix == ".bin" else path


def _weights_of(path: Path) -> WeightsFile:
    return WeightsFile(_xml_of(path).with_suffix(".bin"))


def _read(path: Path, weights: WeightsFile) -> Model:
    root = document.parse(file := _xml_of(path))
    try:
        if (version := int(root.attrib["version"])) < OLDEST_VERSION:
            raise MdiffError(f"IR version {version}, which OpenVINO no longer loads; convert the model again")
        net = document.read_net(root)
    except (KeyError, ValueError) as error:
        raise MdiffError(f"this OpenVINO IR is corrupt ({error} is missing or wrong); convert it again") from None
    graph = main_graph(net, weights)
    model = Model(str(path), "openvino", f"OpenVINO IR {version}", {"main": graph})
    model.size, model.companions = file.stat().st_size + weights.size, [str(file), str(weights.path)]
    for port, layer in zip(graph.inputs, net.of_type("Parameter")):
        model.metadata |= {f"converter.{port.name}.{key}": value for key, value in layer.hints.items()}
    _describe(model, root)
    # The diff can do without these, by the shapes that the XML states. It must not then call them equal.
    settings = (tensor for body in graph.with_bodies() for tensor in body.constants.values() if tensor.dtype in _SIZES)
    model.unread += sorted({f"Sizes and axes were not read: {tensor.absent}." for tensor in settings if tensor.absent})
    return model


def _describe(model: Model, root: Element) -> None:
    for section in root.iterfind("rt_info/*"):
        is_provenance = section.get("name", section.tag) in PROVENANCE
        (model.provenance if is_provenance else model.metadata).update(document.entries(section))
    if root.find("pre-process") is not None:
        model.unread.append("The mean image or values in <pre-process> were not read.")
