"""One section of a dump into a graph."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from mdiff.errors import MdiffError
from mdiff.graph import UNKNOWN_SHAPE, Absent, Builder, Encoding, Graph, Node, Port, Value, dtypes
from mdiff.graph.order import runnable_order
from mdiff.readers.dlc import elementwise, fields, spatial, tensor_ops
from mdiff.readers.dlc.call import BOOKKEEPING, NOT_IN_DUMP, Call
from mdiff.readers.dlc.dump import Layer, Section
from mdiff.readers.dlc.fields import Cell

TRANSLATIONS = elementwise.TRANSLATIONS | spatial.TRANSLATIONS | tensor_ops.TRANSLATIONS
REPORTED = {"param count": "parameters", "MACs per inference": "MACs"}
STANDARD_PACKAGE = "qti.aisw"  # an op from another package is its author's own, whatever it is called
INPUT_LAYER = "data"  # SNPE 1 lists each input as an op


class GraphMaker:
    def __init__(self, section: Section, requested_outputs: Collection[str]) -> None:
        self._section, self._requested = section, requested_outputs
        self._cells: dict[str, Cell] = {}
        self._encodings: dict[str, dict[int | None, Encoding]] = defaultdict(dict)
        self._graph = Graph(section.name or "main", ordered=False)
        self.uninterpreted: set[tuple[str, str]] = set()  # op and parameter

    def make(self) -> Graph:
        for listed in (listed for table in self._section.ports.values() for listed in table):
            if encoding := fields.encoding(listed.encoding):
                self._encodings[listed.name][None] = encoding
        nodes = [node for layer in self._section.layers if (node := self._node(layer))]
        for role, table in self._section.ports.items():
            for name, dims, kind, _ in table:
                self._learn(Cell(name, kind, fields.dims(dims), {"inputs": "APP_WRITE"}.get(role, "")))
        quantized = self._declare()
        self._connect(nodes)
        builder = Builder(self._graph)
        for node in _in_order(nodes):
            call = Call(builder, node, quantized)
            call.add_node(node, TRANSLATIONS.get(node.op), call.literal)
            if node.attributes.get("packageName") == STANDARD_PACKAGE:
                call.ignore("packageName")
            # A switch that is off changes nothing, but a code of zero is a choice like any other.
            left = call.unread - BOOKKEEPING
            self.uninterpreted.update((node.op, key) for key in left if node.attributes[key] is not False)
        return self._graph

    @property
    def unknown_types(self) -> set[str]:
        return {cell.type for cell in self._cells.values() if cell.type and not cell.dtype}

    def _learn(self, cell: Cell) -> str:
        """Each mention of a tensor may state more. The first to state something is believed."""
        known = self._cells.setdefault(cell.name, cell)
        if known != cell:
            shape = cell.shape if known.shape is None else known.shape
            self._cells[cell.name] = Cell(cell.name, known.type or cell.type, shape, known.role or cell.role)
        return cell.name

    def _node(self, layer: Layer) -> Node | None:
        inputs = [self._learn(fields.tensor(text)) for text in layer.inputs]
        outputs = [self._learn(fields.tensor(text)) for text in layer.outputs]
        for name, dims in zip(outputs, layer.dims):
            self._learn(Cell(name, "", fields.dims(dims), "APP_WRITE" if layer.type == INPUT_LAYER else ""))
        if not layer.type or not outputs:
            raise MdiffError(f"op {layer.number} of this DLC dump has no {'outputs' if layer.type else 'type'}")
        attributes, reported = {}, {"runtimes": layer.runtimes} if layer.runtimes else {}
        for text in layer.parameters:
            key, value = fields.parameter(text)
            if key in REPORTED:
                reported[REPORTED[key]] = str(value)
            elif (line := fields.encoding_line(text)) and (line[0] in (*inputs, *outputs, "output")):
                name, channel, encoding = line
                self._encodings[name if name in inputs or name in outputs else outputs[0]][channel] = encoding
            else:
                attributes[key] = value
        if layer.type == INPUT_LAYER:
            return None
        scope = layer.name.rpartition("/")[0].strip("/")
        return Node(layer.name, layer.type, inputs, outputs, attributes, scope=scope, reported=reported)

    def _declare(self) -> dict[str, list[Encoding]]:
        """State every tensor's type. Returns the encodings of those that hold codes."""
        quantized = {}
        for name, cell in self._cells.items():
            stated = self._encodings.get(name, {})
            whole = stated.get(None)
            if cell.is_quantized and cell.dtype:
                whole = whole and _fitted(whole, cell.dtype)
                channels = [_fitted(stated[at], cell.dtype) for at in range(len(stated)) if at in stated]
                quantized[name] = [whole] if whole else channels if len(channels) > 1 else []
            self._graph.values[name] = Value(cell.dtype, cell.shape, whole)
        return quantized

    def _connect(self, nodes: list[Node]) -> None:
        """Tell inputs, constants and outputs apart."""
        graph, ports = self._graph, self._section.ports
        written = dict.fromkeys(name for node in nodes for name in node.outputs)
        read = dict.fromkeys(name for node in nodes for name in node.inputs)
        for name, cell in self._cells.items():
            if name in written:
                continue
            if cell.role == "APP_WRITE":
                graph.inputs.append(self._port(name))
            elif name in read:
                if cell.role in ("NATIVE", "APP_READ"):
                    raise MdiffError(f"no op of this DLC dump writes {name!r}; rows may have been lost")
                shape = UNKNOWN_SHAPE if cell.shape is None else cell.shape
                graph.constants[name] = Absent(cell.dtype or "float32", shape, NOT_IN_DUMP)
        marked = [name for name in written if self._cells[name].role == "APP_READ"]
        declared = [name for name in (*(listed.name for listed in ports["outputs"]), *marked) if name in written]
        implied = [name for name in written if name not in read or name in self._requested]
        graph.outputs = [self._port(name) for name in dict.fromkeys(declared or implied)]

    def _port(self, name: str) -> Port:
        return Port(name, name, self._graph.values[name])


def _fitted(encoding: Encoding, dtype: str) -> Encoding:
    """An offset may be given for unsigned codes though the tensor is signed."""
    low, high = dtypes.integer_range(dtype)
    return Encoding(dtype, encoding.scale, encoding.zero_point + (low if encoding.zero_point > high else 0))


def _in_order(nodes: list[Node]) -> Iterable[Node]:
    written = {name for node in nodes for name in node.outputs}
    if len(written) < sum(len(node.outputs) for node in nodes):
        raise MdiffError("two ops of this DLC dump write the same tensor; rows may have been repeated")
    needs = [[name for name in node.inputs if name in written] for node in nodes]
    return [nodes[at] for at in runnable_order(nodes, needs, set())]
