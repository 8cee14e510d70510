"""Types and shapes that a file leaves out. Nothing is inferred until a translation asks."""

from mdiff.graph import Builder, Graph, Op, Tensor, Value

MAX_SETTING = 64  # a constant of more values is a weight: it decides no shape, and is not read on opening


def is_setting(tensor: Tensor | None) -> bool:
    return tensor is not None and not tensor.absent and tensor.size <= MAX_SETTING


class InferringBuilder(Builder):
    """Its `value` works out what the file does not state from the ops so far, those of the current node included."""

    def __init__(self, graph: Graph, outer: Builder | None = None) -> None:
        super().__init__(graph, outer)
        self._inferred: dict[str, Value] = {}
        self._nodes_done = 0

    @property
    def is_body(self) -> bool:
        return self._outer is not None

    def value(self, name: str) -> Value:
        if self._known(name).shape is None and self.tensor(name) is None:
            pending, self._nodes_done = self.graph.nodes[self._nodes_done :], len(self.graph.nodes)
            for op in (*(op for node in pending for op in node.meaning), *self._ops):
                self._infer(op)
        return self._known(name)

    def _known(self, name: str) -> Value:
        stated = self.stated(name)
        if stated.shape is not None or not name:
            return stated
        if name in self._inferred:
            return self._inferred[name]
        return self._outer.value(name) if self._outer and name not in self.graph.values else stated

    def _infer(self, op: Op) -> None:
        from mdiff.ops.runtime import infer_op

        if all(name in self._inferred or self.stated(name).shape is not None for name in op.outputs):
            return
        constants = [it.array() if it and is_setting(it) else None for it in map(self.tensor, op.inputs)]
        for name, value in zip(op.outputs, infer_op(op, [self._known(name) for name in op.inputs], constants)):
            if value.shape is None and op.kind == "Transpose" and op.attrs.get("perm"):
                value = value._replace(shape=(None,) * len(op.attrs["perm"]))
            self._inferred[name] = value
