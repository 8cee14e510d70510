"""The one language that every format is translated into: ONNX's op set 23, with defaults filled in.

An op without a translation has the kind "<domain or format>.<its own name>" and is compared literally.
Attributes are ints, floats, strings, tuples of those, tensors or graphs. A float that the file stores in half
precision stays a `numpy.float16`, so that its rounding can be told from a change.

Four additions to ONNX:
- `Sqrt`, `Log` and `Reciprocal` may carry `guard`, a small number that the format itself adds to the input.
- `LSTM` may carry `cell_clip`, a limit on the cell state itself, where `clip` limits the gates' inputs.
- `Elementwise` is an elementwise op of which the file gives only a code that we cannot name.
- Any attribute may be `UNSTATED`, where a dump leaves it out. That is never a difference.
"""

from typing import Any

OPSET = 23

UNSTATED = "(not stated)"

_NAMES = """
    Abs Acos Acosh Add AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization
    Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil Celu
    CenterCropPad Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Conv ConvInteger
    ConvTranspose Cos Cosh CumSum DFT DeformConv DepthToSpace DequantizeLinear Det Div Dropout DynamicQuantizeLinear
    Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gelu Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization HammingWindow
    HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder InstanceNormalization IsInf IsNaN LRN LSTM
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul MatMulInteger
    Max MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul Multinomial Neg
    NegativeLogLikelihoodLoss NonMaxSuppression NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or
    PRelu Pad Pow QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike
    RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RegexFullMatch Relu Reshape Resize ReverseSequence
    RoiAlign RotaryEmbedding Round STFT Scan ScatterElements ScatterND Selu SequenceAt SequenceConstruct
    SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign Sin Sinh Size
    Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split SplitToSequence Sqrt Squeeze
    StringConcat StringNormalizer StringSplit Sub Sum Tan Tanh TfIdfVectorizer ThresholdedRelu Tile TopK Transpose
    Trilu Unique Unsqueeze Where Xor
"""
STANDARD = frozenset(_NAMES.split())

DEFAULTS: dict[str, dict[str, Any]] = {
    "AffineGrid": {"align_corners": 0},
    "ArgMax": {"axis": 0, "keepdims": 1, "select_last_index": 0},
    "ArgMin": {"axis": 0, "keepdims": 1, "select_last_index": 0},
    "Attention": {"is_causal": 0, "qk_matmul_output_mode": 0, "softcap": 0.0},
    "AveragePool": {"auto_pad": "NOTSET", "ceil_mode": 0, "count_include_pad": 0},
    "BatchNormalization": {"epsilon": 1e-05, "momentum": 0.9, "training_mode": 0},
    "BlackmanWindow": {"output_datatype": 1, "periodic": 1},
    "Cast": {"saturate": 1},
    "CastLike": {"saturate": 1},
    "Celu": {"alpha": 1.0},
    "ConcatFromSequence": {"new_axis": 0},
    "Conv": {"auto_pad": "NOTSET", "group": 1},
    "ConvInteger": {"auto_pad": "NOTSET", "group": 1},
    "ConvTranspose": {"auto_pad": "NOTSET", "group": 1},
    "CumSum": {"exclusive": 0, "reverse": 0},
    "DFT": {"inverse": 0, "onesided": 0},
    "DeformConv": {"group": 1, "offset_group": 1},
    "DepthToSpace": {"mode": "DCR"},
    "DequantizeLinear": {"axis": 1, "block_size": 0, "output_dtype": 0},
    "Elu": {"alpha": 1.0},
    "EyeLike": {"k": 0},
    "Flatten": {"axis": 1},
    "GRU": {"direction": "forward", "layout": 0, "linear_before_reset": 0},
    "Gather": {"axis": 0},
    "GatherElements": {"axis": 0},
    "GatherND": {"batch_dims": 0},
    "Gelu": {"approximate": "none"},
    "Gemm": {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0},
    "GlobalLpPool": {"p": 2},
    "GridSample": {"align_corners": 0, "mode": "linear", "padding_mode": "zeros"},
    "GroupNormalization": {"epsilon": 1e-05, "stash_type": 1},
    "HammingWindow": {"output_datatype": 1, "periodic": 1},
    "HannWindow": {"output_datatype": 1, "periodic": 1},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Hardmax": {"axis": -1},
    "ImageDecoder": {"pixel_format": "RGB"},
    "InstanceNormalization": {"epsilon": 1e-05},
    "IsInf": {"detect_negative": 1, "detect_positive": 1},
    "LRN": {"alpha": 0.0001, "beta": 0.75, "bias": 1.0},
    "LSTM": {"direction": "forward", "input_forget": 0, "layout": 0},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-05, "stash_type": 1},
    "LeakyRelu": {"alpha": 0.01},
    "LogSoftmax": {"axis": -1},
    "LpNormalization": {"axis": -1, "p": 2},
    "LpPool": {"auto_pad": "NOTSET", "ceil_mode": 0, "p": 2},
    "MaxPool": {"auto_pad": "NOTSET", "ceil_mode": 0, "storage_order": 0},
    "MaxRoiPool": {"spatial_scale": 1.0},
    "MeanVarianceNormalization": {"axes": (0, 2, 3)},
    "MelWeightMatrix": {"output_datatype": 1},
    "Mod": {"fmod": 0},
    "Multinomial": {"dtype": 6, "sample_size": 1},
    "NegativeLogLikelihoodLoss": {"reduction": "mean"},
    "NonMaxSuppression": {"center_point_box": 0},
    "OneHot": {"axis": -1},
    "Pad": {"mode": "constant"},
    "QLinearConv": {"auto_pad": "NOTSET", "group": 1},
    "QuantizeLinear": {"axis": 1, "block_size": 0, "output_dtype": 0, "precision": 0, "saturate": 1},
    "RMSNormalization": {"axis": -1, "epsilon": 1e-05, "stash_type": 1},
    "RNN": {"activations": ("Tanh", "Tanh"), "direction": "forward", "layout": 0},
    "RandomNormal": {"dtype": 1, "mean": 0.0, "scale": 1.0},
    "RandomNormalLike": {"mean": 0.0, "scale": 1.0},
    "RandomUniform": {"dtype": 1, "high": 1.0, "low": 0.0},
    "RandomUniformLike": {"high": 1.0, "low": 0.0},
    "ReduceL1": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceL2": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceLogSum": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceLogSumExp": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceMax": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceMean": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceMin": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceProd": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceSum": {"keepdims": 1, "noop_with_empty_axes": 0},
    "ReduceSumSquare": {"keepdims": 1, "noop_with_empty_axes": 0},
    "Reshape": {"allowzero": 0},
    "Resize": {
        "antialias": 0,
        "coordinate_transformation_mode": "half_pixel",
        "cubic_coeff_a": -0.75,
        "exclude_outside": 0,
        "extrapolation_value": 0.0,
        "keep_aspect_ratio_policy": "stretch",
        "mode": "nearest",
        "nearest_mode": "round_prefer_floor",
    },
    "ReverseSequence": {"batch_axis": 1, "time_axis": 0},
    "RoiAlign": {
        "coordinate_transformation_mode": "half_pixel",
        "mode": "avg",
        "output_height": 1,
        "output_width": 1,
        "sampling_ratio": 0,
        "spatial_scale": 1.0,
    },
    "RotaryEmbedding": {"interleaved": 0, "rotary_embedding_dim": 0},
    "STFT": {"onesided": 1},
    "ScatterElements": {"axis": 0, "reduction": "none"},
    "ScatterND": {"reduction": "none"},
    "Selu": {"alpha": 1.6732632, "gamma": 1.050701},
    "Shape": {"start": 0},
    "Shrink": {"bias": 0.0, "lambd": 0.5},
    "Softmax": {"axis": -1},
    "SoftmaxCrossEntropyLoss": {"reduction": "mean"},
    "Split": {"axis": 0},
    "SplitToSequence": {"axis": 0, "keepdims": 1},
    "StringNormalizer": {"case_change_action": "NONE", "is_case_sensitive": 0},
    "ThresholdedRelu": {"alpha": 1.0},
    "TopK": {"axis": -1, "largest": 1, "sorted": 1},
    "Trilu": {"upper": 1},
    "Unique": {"sorted": 1},
}
