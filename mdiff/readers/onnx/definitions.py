"""ONNX defines most of its new ops as functions of older ones. That serves where no translation is written."""

from collections.abc import Callable
from typing import Any

from mdiff.graph import Graph, Untranslatable
from mdiff.graph.schemas import onnx_core, onnx_schema
from mdiff.graph.vocabulary import OPSET
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.defaults import onnx_op_schema
from mdiff.readers.onnx.functions import instantiate
from mdiff.readers.onnx.protos import Opsets, opsets_of

ReadBody = Callable[[Any, Opsets], Graph]  # takes a GraphProto that may use the tensors around the node


def or_as_defined(translation: Translation | None, proto: Any, read_body: ReadBody) -> Translation:
    """`proto` is a NodeProto with the node's op and attributes."""

    def translate(call: Call) -> list[str]:
        try:
            return call.run(translation, len(call.node.outputs))
        except Untranslatable:
            call.builder.discard()
            return _as_defined(call, proto, read_body)

    return translate


def _as_defined(call: Call, proto: Any, read_body: ReadBody) -> list[str]:
    from mdiff.ops.table import is_opaque

    outputs = [name and call.builder.fresh() for name in call.node.outputs]
    node = type(proto)(op_type=proto.op_type, input=call.node.inputs, output=outputs, attribute=proto.attribute)
    function = _definition(call, node)
    body = read_body(onnx_schema().GraphProto(node=instantiate(function, node)), call.opsets | opsets_of(function))
    if any(is_opaque(op.kind) for inner in body.walk() for op in inner.meaning):
        raise Untranslatable
    call.builder.inline(body)
    call.ignore(*call.attributes)
    return outputs


def _definition(call: Call, node: Any) -> Any:
    """A FunctionProto, which may depend on the node's attributes and types."""
    from mdiff.ops.lowering import write_type

    schema = onnx_op_schema("ai.onnx", node.op_type, call.opset)
    if not schema or schema.since_version <= OPSET or not call.attributes.keys() <= schema.attributes.keys():
        raise Untranslatable
    if len(node.input) > schema.max_input or not all(call.value(name).dtype for name in node.input if name):
        raise Untranslatable
    if schema.has_context_dependent_function:
        types = [onnx_schema().TypeProto() for _ in node.input]
        for name, proto in zip(node.input, types):
            write_type(proto, call.value(name))
        serialised = [proto.SerializeToString() for proto in types]
        try:
            data = schema.get_context_dependent_function(node.SerializeToString(), serialised)
        except (RuntimeError, onnx_core().shape_inference.InferenceError) as error:
            raise Untranslatable from error
    else:
        data = schema._function_body
    function = onnx_schema().FunctionProto.FromString(data)
    if not function.node:
        raise Untranslatable
    defaults = (onnx_schema().AttributeProto.FromString(item._default_value) for item in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.type)
    return function
