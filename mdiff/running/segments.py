"""A large ONNX file on ONNX Runtime, in segments: the time to open a session grows with the square of its nodes."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mdiff.graph import Array, Inline, dtypes
from mdiff.graph.schemas import onnx_schema
from mdiff.ops.runtime import CannotRun, session
from mdiff.ops.sessions import run_session

NODES = 5000  # in a segment


class Segments:
    """The file's own nodes and initializers, cut in their order."""

    def __init__(self, source: str | bytes) -> None:
        data, self._folder = (
            (source, "") if isinstance(source, bytes) else (Path(source).read_bytes(), str(Path(source).parent))
        )
        self._model, self._whole = onnx_schema().ModelProto.FromString(data), cache(partial(session, source))
        graph = self._model.graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._nodes = [graph.node[start : start + NODES] for start in range(0, len(graph.node), NODES)]
        self._reads = [dict.fromkeys(_read_by(nodes)) for nodes in self._nodes]
        self._last_use = {name: at for at, names in enumerate(self._reads) for name in names}
        self._last_use |= {output.name: len(self._nodes) for output in graph.output}
        self._sessions: dict[int, Any] = {}

    def run(self, _: None, feeds: Mapping[str, Array]) -> list[Any]:
        """As a session's. The file is run whole if a cut meets a sequence, or a type that NumPy lacks."""
        try:
            known = dict(feeds)
            for at in range(len(self._nodes)):
                known |= self._results(at, known)
                known = {name: values for name, values in known.items() if self._last_use.get(name, -1) > at}
            return [known[output.name] for output in self._model.graph.output]
        except (CannotRun, KeyError):
            return run_session(self._whole(), feeds)

    def _results(self, at: int, known: Mapping[str, Array]) -> dict[str, Array]:
        """A file need not state the types of its tensors, so a segment is opened when its inputs are there."""
        feeds = {name: known[name] for name in self._reads[at] if name in known}
        made = [name for node in self._nodes[at] for name in node.output if self._last_use.get(name, -1) > at]
        if not all(isinstance(values, np.ndarray) for values in feeds.values()):
            raise CannotRun("a sequence crosses a cut")
        if made and at not in self._sessions:
            self._sessions[at] = session(self._segment(at, feeds, made), folder=self._folder)
        return dict(zip(made, run_session(self._sessions[at], feeds))) if made else {}

    def _segment(self, at: int, feeds: Mapping[str, Array], made: Iterable[str]) -> bytes:
        whole = self._model
        model = type(whole)(ir_version=whole.ir_version, opset_import=whole.opset_import, functions=whole.functions)
        model.graph.node.extend(self._nodes[at])
        stored = (name for name in self._reads[at] if name in self._constants and name not in feeds)
        model.graph.initializer.extend(self._constants[name] for name in stored)
        for name, values in feeds.items():
            model.graph.input.add(name=name).type.tensor_type.elem_type = dtypes.CODES[Inline(values).dtype]
        for name in made:
            model.graph.output.add(name=name)
        return bytes(model.SerializeToString())


def _read_by(nodes: Iterable[Any]) -> Iterator[str]:
    """With all that their bodies read."""
    for node in nodes:
        yield from filter(None, node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from (*_read_by(attribute.g.node), *(output.name for output in attribute.g.output))
