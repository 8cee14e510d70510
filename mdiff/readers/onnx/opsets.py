"""What ONNX's own ops meant before opset 23, said in opset 23."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdiff.graph import Inline, Untranslatable
from mdiff.graph.schemas import onnx_schema
from mdiff.graph.vocabulary import STANDARD
from mdiff.readers.kit.call import untranslatable
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.newer import NEWER


def _moved_to_inputs(*names: str) -> Translation:
    """For lists of integers that once were attributes, and now follow the first input in this order."""

    def translate(call: Call) -> Sequence[str]:
        moved = [call.take(name, None) for name in names]
        return call.forward(call.kind, *call.inputs(1), *("" if item is None else call.ints(item) for item in moved))

    return translate


def _reduction(call: Call) -> Sequence[str]:
    """In a body, whose sizes may not be known, "all axes" is spelled out as other formats have it."""
    (x, axes), listed = call.inputs(2), call.take("axes", None) if "axes" in call.attributes else None
    if call.builder.is_body and not (axes or listed or call.attributes.get("noop_with_empty_axes")):
        listed = range(len(call.value(x).shape or ())) or None
    return call.forward(call.kind, x, axes if listed is None else call.ints(listed))


def _without(*names: str) -> Translation:
    def translate(call: Call) -> Sequence[str]:
        call.ignore(*names)
        return call.forward(call.kind, *call.node.inputs)

    return translate


def _with_defaults(**defaults: Any) -> Translation:
    return lambda call: call.forward(call.kind, *call.node.inputs, **{k: call.take(k, v) for k, v in defaults.items()})


def flattening(call: Call, kind: str, x: str, axis: int) -> str:
    """Softmax and its kin worked on all axes from `axis` on, taken as one."""
    shape = call.builder.stated(x).shape
    if axis == -1 or (shape is not None and axis == len(shape) - 1):
        return call.op(kind, x, axis=axis)
    # Keeping the leading axes apart leaves both reshapes with nothing to do when `axis` is the last.
    if 0 <= axis < 32:
        merged = call.ints([0] * axis + [-1])
    else:
        merged = call.op("Concat", call.op("Shape", x, end=axis), call.ints([-1]), axis=0)
    return call.op("Reshape", call.op(kind, call.op("Reshape", x, merged)), call.op("Shape", x))


def _old_softmax(call: Call) -> str:
    (x,) = call.inputs(1)
    return flattening(call, call.kind, x, call.take("axis", 1))


def _aligned_at(call: Call, axis: int, a: str, b: str) -> str:
    """`b` with so many trailing axes of one that its first axis meets `axis` of `a`."""
    covered = call.op("Shape", call.op("Shape", b))
    trailing = call.op("Sub", call.op("Shape", call.op("Shape", a, start=axis)), covered)
    ones = call.op("Expand", call.ints([1]), trailing)
    return call.op("Reshape", b, call.op("Concat", call.op("Shape", b), ones, axis=0))


def _explicit_broadcast(call: Call) -> str:
    (a, b), broadcast, axis = call.inputs(2), call.take("broadcast", 0), call.take("axis", None)
    return call.op(call.kind, a, _aligned_at(call, axis, a, b) if broadcast and axis is not None else b)


def _prelu_per_channel(call: Call) -> str:
    x, slope = call.inputs(2)
    shape = call.value(slope).shape
    per_channel = shape is not None and len(shape) == 1 and shape != (1,)
    return call.op("PRelu", x, _aligned_at(call, 1, x, slope) if per_channel else slope)


def _batch_normalization(call: Call) -> str:
    """More outputs than one meant training, and leave the node untranslated."""
    inputs = call.inputs(5)
    call.ignore("is_test")
    if not call.take("spatial", 1) and call.rank(inputs[1]) != 1:
        raise Untranslatable
    return call.forward(call.kind, *inputs)[0]


def _group_normalization(call: Call) -> Sequence[str]:
    """Scale and bias were per group."""
    (x, *per_group), groups = call.inputs(3), call.take("num_groups")
    repeats = call.op("Div", call.op("Shape", x, start=1, end=2), call.ints([groups]))
    columns = [call.op("Expand", call.unsqueeze(values, 1), repeats) for values in per_group]
    return call.forward(call.kind, x, *(call.reshape(c, [-1]) for c in columns), num_groups=groups)


def _cast_by_name(call: Call) -> Sequence[str]:
    to = call.take("to")
    code = onnx_schema().TensorProto.DataType.Value(to) if isinstance(to, str) else to
    return call.forward("Cast", *call.inputs(1), to=code)


def _clip(call: Call) -> Sequence[str]:
    (x,), bounds = call.inputs(1), [call.take("min", None), call.take("max", None)]
    return call.forward("Clip", x, *("" if bound is None else call.like(bound, x) for bound in bounds))


def _dft(call: Call) -> Sequence[str]:
    return call.forward("DFT", *call.inputs(2), call.ints(call.take("axis", 1)))


def _dropout(call: Call) -> Sequence[str]:
    x, _, training = call.inputs(3)
    if training and ((mode := call.builder.tensor(training)) is None or mode.absent or mode.array().any()):
        return call.forward("Dropout", *call.node.inputs)
    call.ignore("ratio", "seed", "is_test")
    if not call.wants(1):
        return [x]
    mask = call.op("ConstantOfShape", call.op("Shape", x), value=Inline(np.array([True])))
    return [x, mask if call.opset >= 10 else call.op("CastLike", mask, x)]


def old_grid_sample(call: Call) -> Sequence[str]:
    return call.forward("GridSample", *call.inputs(2), mode=str(call.take("mode", "bilinear")).removeprefix("bi"))


def _pad(call: Call) -> Sequence[str]:
    (x,), pads, value = call.inputs(1), call.take("pads" if call.opset > 1 else "paddings"), call.take("value", 0.0)
    return call.forward("Pad", x, call.ints(pads), call.like(value, x) if value else "")


def _split(call: Call) -> Sequence[str]:
    (x, sizes), listed = call.inputs(2), call.take("split", None)
    if sizes or listed:
        return call.forward("Split", x, sizes or call.ints(listed))
    return call.forward("Split", x, num_outputs=len(call.node.outputs))


def _top_k(call: Call) -> Sequence[str]:
    return call.forward("TopK", *call.inputs(1), call.ints([call.take("k")]))


def _resize_by(call: Call, x: str, scales: str, mode: str, rounding: str = "floor") -> str:
    rounds = {"nearest_mode": rounding} if mode == "nearest" else {}
    return call.op("Resize", x, "", scales, mode=mode, coordinate_transformation_mode="asymmetric", **rounds)


def _upsample(call: Call) -> str:
    x, scales = call.inputs(2)
    if not scales:
        listed = call.take("scales") if call.opset >= 7 else (1, 1, call.take("height_scale"), call.take("width_scale"))
        scales = call.builder.constant(listed, "float32")
    return _resize_by(call, x, scales, str(call.take("mode", "nearest")).removeprefix("bi"))


def _resize_10(call: Call) -> str:
    """Its nearest neighbour is the one below on axes that grow, and the one above on axes that shrink."""
    (x, scales), mode = call.inputs(2), call.take("mode", "nearest")
    known = call.builder.array(scales) if call.builder.tensor(scales) else None
    if mode != "nearest" or (known is not None and (known >= 1).all()):
        return _resize_by(call, x, scales, mode)
    if known is not None and (known <= 1).all():
        return _resize_by(call, x, scales, mode, "ceil")
    one = call.builder.constant(1, "float32")
    shrunk = _resize_by(call, x, call.op("Min", scales, one), mode, "ceil")
    return _resize_by(call, shrunk, call.op("Max", scales, one), mode)


def _resize(call: Call) -> Sequence[str]:
    """An empty tensor stood for an omitted input, and exporters still write it."""
    x, *optional = call.inputs(4)
    return call.forward("Resize", x, *("" if call.builder.stated(name).shape == (0,) else name for name in optional))


def _image_scaler(call: Call) -> str:
    (x,) = call.inputs(1)
    scaled, bias = call.scaled(x, call.take("scale", 1.0)), call.take("bias", None)
    return call.add(scaled, call.like(np.reshape(bias, (-1, 1, 1)), x) if bias else "")


def _affine(call: Call) -> str:
    (x,) = call.inputs(1)
    return call.op("Add", call.scaled(x, call.take("alpha", 1.0)), call.like(call.take("beta", 0.0), x))


def _before(opset: int) -> range:
    return range(opset)


_ALWAYS = range(2**63)
_REDUCTIONS = " ".join(name for name in STANDARD if name.startswith("Reduce"))

# Ops, the opsets in which they differ from the vocabulary, and their translation there. The first match counts.
_CHANGES: list[tuple[str, range, Translation]] = [
    ("Add And Div Equal Greater Less Mul Or Pow Sub Xor", _before(7), _explicit_broadcast),
    (_REDUCTIONS, _ALWAYS, _reduction),
    ("Squeeze Unsqueeze", _before(13), _moved_to_inputs("axes")),
    ("Reshape", _before(5), _moved_to_inputs("shape")),
    ("Slice", _before(10), _moved_to_inputs("starts", "ends", "axes")),
    ("Softmax LogSoftmax Hardmax", _before(13), _old_softmax),
    ("BatchNormalization", _before(14), _batch_normalization),
    ("Cast", _before(6), _cast_by_name),
    ("Clip", _before(11), _clip),
    ("Concat", _before(4), _with_defaults(axis=1)),
    ("DFT", _before(20), _dft),
    ("Dropout", _ALWAYS, _dropout),
    ("Gemm", _before(7), _without("broadcast")),
    ("GridSample", _before(20), old_grid_sample),
    ("GroupNormalization", _before(21), _group_normalization),
    ("GRU LSTM RNN", _before(7), _without("output_sequence")),
    ("LpPool GlobalLpPool", _before(2), untranslatable),
    ("Pad", _before(11), _pad),
    ("PRelu", _before(7), _prelu_per_channel),
    ("Resize", _before(11), _resize_10),
    ("Resize", _ALWAYS, _resize),
    ("RoiAlign", _before(16), _with_defaults(coordinate_transformation_mode="output_half_pixel")),
    ("Scan", _before(9), untranslatable),
    ("Scatter", _ALWAYS, lambda call: call.forward("ScatterElements", *call.inputs(3))),
    ("Selu", _before(6), _with_defaults(alpha=1.6732, gamma=1.0507)),
    ("Split", _before(18), _split),
    ("Tile", _before(6), untranslatable),
    ("TopK", _before(10), _top_k),
    ("Upsample", _ALWAYS, _upsample),
    (" ".join(STANDARD), _before(6), _without("consumed_inputs")),
    # Experimental ops that were withdrawn.
    ("Affine", _ALWAYS, _affine),
    ("ImageScaler", _ALWAYS, _image_scaler),
    # ONNX Runtime's, though it keeps them in ONNX's domain.
    ("MemcpyFromHost MemcpyToHost", _ALWAYS, lambda call: call.inputs(1)),
    ("SimplifiedLayerNormalization", _ALWAYS, lambda call: call.forward("RMSNormalization", *call.inputs(2))[0]),
]


def upgrade_for(op: str, opset: int) -> Translation | None:
    if op in NEWER and opset >= NEWER[op][0]:
        return NEWER[op][1]
    return next((translate for ops, opsets, translate in _CHANGES if opset in opsets and op in ops.split()), None)
