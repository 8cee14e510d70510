"""One node as its translation sees it. Whatever the translation does not use makes the node untranslatable."""

from collections.abc import Callable, Mapping
from typing import Any

from mdiff.graph import Node, Op, Untranslatable
from mdiff.graph.vocabulary import DEFAULTS
from mdiff.readers.kit import call
from mdiff.readers.kit.call import REQUIRED, Results
from mdiff.readers.kit.inference import InferringBuilder
from mdiff.readers.onnx.defaults import defaults_of, is_custom
from mdiff.readers.onnx.protos import Opsets, domain_of

Translation = Callable[["Call"], Results]


class Call(call.Call):
    builder: InferringBuilder

    def __init__(self, builder: InferringBuilder, node: Node, kind: str, opsets: Opsets) -> None:
        super().__init__(builder, node.attributes)
        self.node, self.kind, self.opsets, self.opset = node, kind, opsets, opsets.get("", 1)
        self.value, self.ints = builder.value, builder.ints
        self.ignore("consumed_inputs")  # a hint for memory reuse in opset 1
        self._defaults: dict[str, Any] = {}

    def literal(self) -> Op:
        """The node as it stands, with all that it leaves to its schema and its domain spelled out."""
        domain, version = self._domain()
        self.node.defaults = {k: v for k, v in self._schema_defaults().items() if k not in self.attributes}
        attrs = {**self.node.defaults, **self.attributes} | ({"domain version": version} if is_custom(domain) else {})
        return Op(f"{domain}.{self.node.op}", self.node.inputs, self.node.outputs, attrs)

    def matters(self, name: str) -> bool:
        """A translation that does not know an attribute is still right for its default."""
        return bool(self.attributes[name] != self._schema_defaults().get(name))

    def _domain(self) -> tuple[str, int]:
        domain = self.kind.removesuffix(self.node.op).removesuffix(".") or "ai.onnx"
        return domain, self.opsets.get(domain_of(domain), 1)

    def _schema_defaults(self) -> Mapping[str, Any]:
        domain, version = self._domain()
        return defaults_of(domain, self.node.op, version)

    def finish(self, results: list[str]) -> list[str]:
        """A translation need not give the outputs that the node omits."""
        results = [*results, *[""] * len(self.node.outputs)][: len(self.node.outputs)]
        if any(name and not result for name, result in zip(self.node.outputs, results)):
            raise Untranslatable
        self.node.defaults = {name: value for name, value in self._defaults.items() if name not in self.attributes}
        return results

    def inputs(self, count: int) -> list[str]:
        """Exactly so many inputs, omitted ones as the empty name."""
        given = self.node.inputs
        if any(given[count:]) or not any(given):
            raise Untranslatable
        return [*given[:count], *[""] * (count - len(given))]

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output : output + 1])

    def take(self, name: str, default: Any = REQUIRED) -> Any:
        if default is not None and default is not REQUIRED:
            self._defaults[name] = default
        return super().take(name, default)

    def forward(self, kind: str, *inputs: str, **attrs: Any) -> list[str]:
        """Emit the op that stands for the whole node: it gets the remaining attributes and has as many outputs."""
        while inputs and not inputs[-1]:
            inputs = inputs[:-1]
        self._defaults |= {name: value for name, value in DEFAULTS.get(kind, {}).items() if name not in attrs}
        return self.ops(kind, len(self.node.outputs), *inputs, **self.rest() | attrs)

    def rank(self, name: str) -> int:
        if (shape := self.value(name).shape) is None:
            raise Untranslatable
        return len(shape)

    def like(self, number: Any, name: str) -> str:
        """A constant with the element type of another tensor."""
        dtype = self.builder.stated(name).dtype or self.value(name).dtype
        if dtype in ("float16", "float32", "float64", "int8", "uint8"):
            return self.builder.constant(number, dtype)
        return self.op("CastLike", self.builder.constant(number, "float32"), name)

    def scaled(self, x: str, factor: float, like: str = "") -> str:
        return x if factor == 1 else self.op("Mul", x, self.like(factor, like or x))
