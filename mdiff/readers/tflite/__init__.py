"""TFLite flatbuffers."""

import mmap
from functools import cache
from operator import is_
from pathlib import Path

from mdiff.errors import MdiffError
from mdiff.graph import Model
from mdiff.readers.kit.call import MALFORMED
from mdiff.readers.kit.files import mapped
from mdiff.readers.tflite.accessors import litert, tables, text
from mdiff.readers.tflite.buffers import Buffers
from mdiff.readers.tflite.graphs import GraphMaker
from mdiff.readers.tflite.metadata import add_metadata
from mdiff.readers.tflite.options import UNREAD
from mdiff.readers.tflite.subgraphs import Signature, Subgraph, read_op_names, read_signatures, read_subgraph
from mdiff.readers.tflite.variables import with_state_ports


def read(path: Path) -> Model:
    try:
        return _read(path, mapped(path))
    except MALFORMED as error:  # the generated accessors check no offset
        raise MdiffError("this TFLite file is cut short or corrupt; copy or convert it again") from error


def _read(path: Path, data: mmap.mmap) -> Model:
    root = litert.Model.GetRootAs(data)
    buffers, op_names = Buffers(root, path, data), read_op_names(root)

    @cache
    def subgraph(index: int) -> Subgraph:
        if not 0 <= index < root.SubgraphsLength():
            raise MdiffError(f"it has no subgraph {index}")
        return read_subgraph(root.Subgraphs(index), op_names, buffers)

    signatures = sorted(read_signatures(root), key=lambda signature: signature.subgraph)
    if not signatures or signatures[0].subgraph:
        signatures.insert(0, Signature("main", 0))
    entries, unread = [subgraph(signature.subgraph) for signature in signatures], []
    if (threaded := with_state_ports(entries, subgraph)) is None:
        unread.append("the order in which variables are read and written, since loops or branches use them")
    graphs = {
        signature.key: GraphMaker(subgraph, unread).make(signature, entry)
        for signature, entry in zip(signatures, threaded or entries)
    }
    model = Model(str(path), "tflite", "TFLite", graphs, size=len(data) + buffers.bytes_beside)
    if threaded is None or all(map(is_, threaded, entries)):  # LiteRT has no ports for variables
        model.runnable = str(path)
    if description := text(root.Description()):
        model.provenance["description"] = description
    newer = {node.op for graph in graphs.values() for node in graph.walk() if UNREAD in node.attributes}
    unread += [f"the options of {op} hold more than the installed LiteRT schema tells" for op in sorted(newer)]
    model.unread = list(dict.fromkeys(unread))
    named = tables(root.Metadata, root.MetadataLength())
    add_metadata(model, {text(entry.Name()): buffers.read(buffers.numbered(entry.Buffer())) for entry in named})
    return model
