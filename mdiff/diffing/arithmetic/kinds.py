"""Groups of ops that behave alike."""


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


UNARY = _set(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu "
    "Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh "
    "ThresholdedRelu"
)
TESTS = _set("And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor")
COMMUTATIVE = _set("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor")
ELEMENTWISE = (
    UNARY | TESTS | COMMUTATIVE | _set("BitShift BitwiseNot Cast Clip Div Elementwise Mod PRelu Pow Sub Where")
)
REDUCTIONS = _set(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)
POOLS = _set("AveragePool LpPool MaxPool")
ALONG_AXIS = _set("Hardmax LogSoftmax LpNormalization Softmax")
RESHAPES = _set("Flatten Identity Reshape Squeeze Unsqueeze")
COPIES = _set("Concat Expand Gather GatherElements GatherND Pad Slice Tile")  # each output value is an input value
RANDOM = _set("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
CONTROL = _set("If Loop Scan SequenceMap")
