"""The NCHWc ops of ONNX Runtime's level "all", which keep channels in blocks as wide as the CPU's vectors.

Each is translated as the plain op that it stands for. `unblocking` then puts the filters in order.
"""

from mdiff.graph import Untranslatable
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.fusions import fused_conv

DOMAIN = "com.microsoft.nchwc"


def _conv(call: Call) -> str:
    _, weight, bias, _ = call.inputs(4)
    filters, shifts = call.builder.tensor(weight), call.builder.tensor(bias)
    if filters is None or len(filters.shape) != 4 or not filters.size:
        raise Untranslatable
    if bias and (shifts is None or shifts.shape != filters.shape[:1]):
        raise Untranslatable
    return fused_conv(call)


def _reorder_input(call: Call) -> str:
    (x,) = call.inputs(1)
    return call.channels_first(x, 4) if call.take("channels_last", 0) else x


def _reorder_output(call: Call) -> str:
    (x,) = call.inputs(1)
    call.ignore("channels")  # `unblocking` cuts the filters before it to this many
    return call.channels_last(x, 4) if call.take("channels_last", 0) else x


def _upsample(call: Call) -> str:
    (x,), mode = call.inputs(1), call.take("mode", "nearest")
    settings = {"coordinate_transformation_mode": call.take("coordinate_transformation_mode", "asymmetric")}
    settings |= {"nearest_mode": "floor"} if mode == "nearest" else {}
    return call.op("Resize", x, "", call.builder.constant(call.take("scales"), "float32"), mode=mode, **settings)


def _as_standard(call: Call) -> list[str]:
    return call.forward(call.node.op, *call.inputs(1))


BLOCKED: dict[str, Translation] = {
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"), _as_standard),
    "Conv": _conv,
    "ReorderInput": _reorder_input,
    "ReorderOutput": _reorder_output,
    "Upsample": _upsample,
}
