"""The layout of the graph that an XNNPACK delegate holds, as of ExecuTorch 1.7."""

from mdiff.readers.kit.flatbuffer import Schema

# By code. A packed or dynamically quantised tensor counts as the real numbers that it holds.
DTYPES = {
    **{1: "float32", 2: "float16", 3: "int8", 4: "uint8", 5: "int32", 6: "int8", 7: "int32", 8: "uint4"},
    **{9: "float32", 10: "uint4", 11: "float32", 12: "int32", 13: "float32", 14: "bfloat16"},
}

_NODES = """
    Add:Binary FullyConnected Softmax:Unary Sigmoid:Unary StaticTranspose Clamp:Unary Conv2d:Convolution Div:Binary
    StaticResizeBilinear2D StaticConstantPad AvgPooling2d:Pooling Minimum:Binary DepthwiseConv2d:Convolution
    MaxPooling2d:Pooling Multiply:Binary Subtract:Binary Floor:Unary Convert:Unary GlobalAvgPooling2d:Unary
    StaticReshape ArgMaxPooling2d SquareRoot:Unary Ceiling:Unary Hardswish:Unary LeakyReLU Maximum:Binary Negate:Unary
    Square:Unary ELU Abs:Unary PReLU:Binary Concatenate2:Cat Concatenate3:Cat Concatenate4:Cat StaticSlice
    ScaledDotProductAttention BatchMatrixMultiply:Binary Concatenate5:Cat ConvTranspose2d:Convolution
    ReciprocalSquareRoot:Unary Log:Unary Gelu:Unary Tanh:Unary Exp:Unary Sin:Unary Copy:Unary Cos:Unary
    ApproxGelu:Unary DepthToSpace2d StaticMean
"""
_PADDING = "padding_top:I padding_right:I padding_bottom:I padding_left:I"
_WINDOW = f"{_PADDING} height:I width:I stride_height:I stride_width:I dilation_height:I dilation_width:I"
_UNARY = "in0:I out0:I flags:I"  # a node's fields for the ids of its values all have such names

GRAPH: Schema = {
    "Graph": """version:str nodes:[Node] values:[Value] externals:I input_ids:[I] output_ids:[I] buffers:[Buffer]
        buffer_sizes:[I] constants:[Constant]""",
    "Buffer": "data:bytes",
    "Constant": "offset:Q size:Q key:str",
    # Values
    "Value": "value:AnyValue",
    "AnyValue": ("Tensor", "Quantised"),
    "Tensor": "dtype:h rank:I dims:[I] constant:I external_id:I flags:I id:I",
    "Quantised": "tensor:Tensor scheme:AnyScheme",
    "AnyScheme": ("PerChannel", "PerTensor", "PerToken", "PerGroup"),
    "PerChannel": "scales:[f] axis:i constant:I count:I",
    "PerTensor": "scale:f zero_point:i",
    "PerToken": "axes:i",
    "PerGroup": "scales:[f] axis:i group_size:i narrow_scales:[H] constant:I count:I",
    # Nodes
    "Node": "op:AnyOp debug_handle:I limits:Limits",
    "AnyOp": tuple(_NODES.split()),
    "Limits": "min:f max:f",
    "Unary": _UNARY,
    "Binary": "in0:I in1:I out0:I flags:I",
    "ArgMaxPooling2d": f"{_PADDING} height:I width:I in0:I out0:I out1:I flags:I",
    "Cat": "axis:I in0:I in1:I in2:I in3:I out0:I flags:I in4:I",
    "Convolution": f"""{_WINDOW} group_inputs:I group_outputs:I groups:I adjustment_height:I adjustment_width:I
        in0:I in1:I in2:I out0:I flags:I""",
    "DepthToSpace2d": f"block_size:I {_UNARY}",
    "ELU": f"alpha:f {_UNARY}",
    "FullyConnected": "in0:I in1:I in2:I out0:I flags:I",
    "LeakyReLU": f"slope:f {_UNARY}",
    "Pooling": f"{_WINDOW} {_UNARY}",
    "ScaledDotProductAttention": "in0:I in1:I in2:I in3:I in4:I out0:I flags:I",
    "StaticConstantPad": f"before:[I] after:[I] value:f {_UNARY}",
    "StaticMean": f"axes:[I] {_UNARY}",
    "StaticReshape": f"rank:I shape:[I] {_UNARY}",
    "StaticResizeBilinear2D": f"height:I width:I {_UNARY}",
    "StaticSlice": f"rank:I offsets:[I] sizes:[I] {_UNARY}",
    "StaticTranspose": f"rank:I perm:[I] {_UNARY}",
}
