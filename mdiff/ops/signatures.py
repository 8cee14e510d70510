"""What each op of the vocabulary takes and gives. A file may say anything, and the diff relies on these."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mdiff.graph.dtypes import BY_CODE
from mdiff.graph.model import Graph, Op
from mdiff.graph.shapes import UNKNOWN_SHAPE
from mdiff.graph.tensor import Tensor
from mdiff.graph.vocabulary import UNSTATED
from mdiff.ops.call import Typed
from mdiff.ops.table import is_opaque

MANY = 2**31 - 1

_T = TypeVar("_T")


def _by_name(*groups: tuple[_T, str]) -> dict[str, _T]:
    return {name: value for value, names in groups for name in names.split()}


# The fewest and the most inputs; any other op has one.
INPUTS = _by_name(
    ((0, 0), "Constant RandomNormal RandomUniform SequenceEmpty"),
    ((0, 1), "Optional OptionalHasElement"),
    ((0, MANY), "Elementwise Loop"),
    ((1, 2), "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"),
    ((1, 2), "ReduceSumSquare SequenceErase Split SplitToSequence Squeeze Trilu"),
    ((1, 3), "Clip DFT Dropout"),
    ((1, 4), "Resize"),
    ((1, MANY), "Concat Einsum Max Mean Min Scan SequenceConstruct SequenceMap Sum"),
    ((2, 2), "Add AffineGrid And BitShift BitwiseAnd BitwiseOr BitwiseXor CastLike CenterCropPad Compress CumSum Div"),
    ((2, 2), "Equal Expand Gather GatherElements GatherND Greater GreaterOrEqual GridSample Less LessOrEqual MatMul"),
    ((2, 2), "MaxRoiPool Mod Mul Or PRelu Pow RMSNormalization Reshape ReverseSequence SequenceAt StringConcat Sub"),
    ((2, 2), "Tile TopK Unsqueeze Xor"),
    ((2, 3), "Conv ConvTranspose DequantizeLinear Gemm LayerNormalization MaxUnpool NegativeLogLikelihoodLoss"),
    ((2, 3), "QuantizeLinear SequenceInsert SoftmaxCrossEntropyLoss"),
    ((2, 4), "ConvInteger MatMulInteger Pad STFT"),
    ((2, 5), "NonMaxSuppression"),
    ((3, 3), "Col2Im GroupNormalization InstanceNormalization OneHot Range RoiAlign ScatterElements ScatterND Where"),
    ((3, 4), "RotaryEmbedding"),
    ((3, 5), "DeformConv Slice"),
    ((3, 6), "Attention GRU RNN"),
    ((3, 8), "LSTM"),
    ((5, 5), "BatchNormalization MelWeightMatrix"),
    ((8, 8), "QLinearMatMul"),
    ((8, 9), "QLinearConv"),
)
# The most outputs; any other op has one.
OUTPUTS = _by_name(
    (2, "Dropout GRU MaxPool RNN SoftmaxCrossEntropyLoss StringSplit TopK"),
    (3, "BatchNormalization DynamicQuantizeLinear LSTM LayerNormalization"),
    (4, "Attention Unique"),
    (MANY, "Elementwise If Loop Scan SequenceMap Split"),
)
# The only rank of an input, by its position. At another, ONNX Runtime may end the process.
RANKS: dict[str, dict[int, int]] = _by_name(
    (dict(enumerate((3, 3, 3, 2, 1, 3, 3, 2))), "GRU LSTM RNN"),
    ({4: 4, 5: 4}, "Attention"),
    ({2: 1, 3: 1}, "Resize"),
)
REQUIRED = _by_name(
    ({"axis"}, "Concat ConcatFromSequence"),
    ({"blocksize"}, "DepthToSpace SpaceToDepth"),
    ({"body"}, "Loop SequenceMap"),
    ({"body", "num_scan_inputs"}, "Scan"),
    ({"direction"}, "BitShift"),
    ({"else_branch", "then_branch"}, "If"),
    ({"equation"}, "Einsum"),
    ({"kernel_shape"}, "AveragePool LpPool MaxPool MaxUnpool"),
    ({"num_groups"}, "GroupNormalization"),
    ({"size"}, "LRN"),
    ({"to"}, "Cast"),
)


def _one(*types: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, types)


def _several(*types: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, tuple) and all(isinstance(item, types) for item in value)


_WHOLE = int, np.integer
_REAL = float, np.floating, *_WHOLE

# An attribute's name decides its type, whatever the op.
ATTRIBUTES = _by_name(
    (
        _one(*_WHOLE),
        """align_corners allowzero antialias axis batch_axis batch_dims block_size blocksize ceil_mode center_point_box
        count_include_pad detect_negative detect_positive dtype end exclude_outside exclusive fmod group hidden_size
        ignore_index input_forget interleaved inverse is_case_sensitive is_causal k keepdims kv_num_heads largest layout
        linear_before_reset max_gram_length max_skip_count maxsplit min_gram_length new_axis noop_with_empty_axes
        num_groups num_heads num_outputs num_scan_inputs offset_group onesided output_datatype
        output_height output_width p periodic precision q_num_heads qk_matmul_output_mode reverse rotary_embedding_dim
        sample_size sampling_ratio saturate select_last_index size softmax_precision sorted start stash_type
        storage_order time_axis training_mode transA transB upper""",
    ),
    (
        _one(*_REAL),
        """alpha beta bias cell_clip clip cubic_coeff_a epsilon extrapolation_value gamma guard high lambd low mean
        momentum scale seed softcap spatial_scale""",
    ),
    (
        _one(str),
        """approximate auto_pad case_change_action coordinate_transformation_mode delimiter direction equation
        keep_aspect_ratio_policy locale mode nearest_mode padding_mode pattern pixel_format reduction type""",
    ),
    (
        _several(*_WHOLE),
        """axes dilations kernel_shape ngram_counts ngram_indexes output_padding output_shape pads perm pool_int64s
        pooled_shape scan_input_axes scan_input_directions scan_output_axes scan_output_directions shape strides""",
    ),
    (_several(*_REAL), "activation_alpha activation_beta weights"),
    (_several(str), "activations pool_strings stopwords"),
    (lambda code: isinstance(code, _WHOLE) and 0 <= code < len(BY_CODE), "output_dtype to"),
    (_one(Graph), "body else_branch then_branch"),
    (_one(Tensor), "value"),
)


def is_well_formed(op: Op) -> bool:
    """Anything goes for an op outside the vocabulary."""
    kind, inputs = op.kind, op.inputs
    if is_opaque(kind):
        return True
    fewest, most = INPUTS.get(kind, (1, 1))
    if not (fewest <= len(inputs) <= most and 0 < len(op.outputs) <= OUTPUTS.get(kind, 1) and all(inputs[:fewest])):
        return False
    if most == MANY and kind != "Loop" and not all(inputs):
        return False
    for name, value in op.attrs.items():
        if not (name in ATTRIBUTES and ATTRIBUTES[name](value)) and value is not UNSTATED and kind != "Elementwise":
            return False
    if kind in REQUIRED and not op.attrs.keys() >= REQUIRED[kind]:
        return False
    if kind == "Split":
        return bool(op.attrs.get("num_outputs", len(op.outputs)) == len(op.outputs))
    return kind != "If" or all(len(op.attrs[branch].outputs) == len(op.outputs) for branch in REQUIRED[kind])


def screened(op: Op) -> Op:
    """One that is not well formed is taken out of the vocabulary, so that nothing tries to run it."""
    return op if is_well_formed(op) else Op(f"malformed.{op.kind}", op.inputs, op.outputs, op.attrs)


def has_ranks(kind: str, operands: Sequence[Typed | None]) -> bool:
    ranks = RANKS.get(kind)
    return not ranks or all(
        operand is None or operand.shape is UNKNOWN_SHAPE or len(operand.shape) == ranks.get(at, len(operand.shape))
        for at, operand in enumerate(operands)
    )
