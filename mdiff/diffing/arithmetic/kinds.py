"""Groups of ops that behave alike."""


def named(names: str) -> frozenset[str]:
    return frozenset(names.split())


UNARY = named(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu "
    "Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh "
    "ThresholdedRelu"
)
TESTS = named("And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor")
COMMUTATIVE = named("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor")
ELEMENTWISE = (
    UNARY | TESTS | COMMUTATIVE | named("BitShift BitwiseNot Cast Clip Div Elementwise Mod PRelu Pow Sub Where")
)
REDUCTIONS = named(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)
POOLS = named("AveragePool LpPool MaxPool")
ALONG_AXIS = named("Hardmax LogSoftmax LpNormalization Softmax")
RESHAPES = named("Flatten Identity Reshape Squeeze Unsqueeze")
COPIES = named("Concat Expand Gather GatherElements GatherND Pad Slice Tile")  # each output value is an input value
RANDOM = named("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
CONTROL = named("If Loop Scan SequenceMap")
