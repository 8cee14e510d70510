"""The values that each tensor of a net can take."""

from collections.abc import Callable, Iterator, Mapping

from mdiff.diffing.normalise.steps import Edge, Net, Operand, Step
from mdiff.graph import UNKNOWN_SHAPE, Encoding, Tensor, Unknown
from mdiff.graph.dtypes import FLOATS, INTEGERS, NOT_REAL
from mdiff.numerics.error_model import is_mask
from mdiff.ops import kinds
from mdiff.ops.ranges import ANY, NOT_NEGATIVE, UNIT, Range
from mdiff.ops.table import info, is_opaque

LARGEST_READ = 1 << 20  # values; a larger constant is taken as unbounded
DEEPEST = 64  # edges to look back over
FARTHEST_USE = 64  # steps to look ahead over

_RANKING = ("ArgMax", "Attention", "LogSoftmax", "MaxPool", "ReduceLogSumExp", "ReduceMax", "Softmax", "TopK")


class Ranges:
    """Worked out on demand, from the ops as the file gave them."""

    def __init__(self, inputs: Mapping[Step, Range] | None = None) -> None:
        self._inputs = inputs or {}
        self._known: dict[Operand, Range] = {}

    def __call__(self, operand: Operand, depth: int = 0) -> Range:
        if operand not in self._known:
            found, limits = self.unwrapped(operand, depth), Range.of_dtype(operand.dtype)
            is_codes = isinstance(operand, Edge) and not operand.previous and decoding(operand.step)
            self._known[operand] = found if found.within(limits) or is_codes else limits
        return self._known[operand]

    def unwrapped(self, operand: Operand, depth: int = 0) -> Range:
        """As if its type could hold any number."""
        if isinstance(operand, Tensor):
            readable = operand.size <= LARGEST_READ and operand.dtype not in NOT_REAL
            return Range.of_values(operand.values()) if readable else ANY
        if depth > DEEPEST:
            return ANY
        if operand.recipe:
            call, port = operand.recipe
            op = info(call.kind)
            rule = op.index_range if port else op.range
            try:
                return rule(call, lambda position: self(call[position], depth + 1), op.kernel) if rule else ANY
            except Unknown:
                return ANY
        if operand.previous:
            return self(operand.previous, depth + 1).clipped(limits_of(operand))
        encoding = decoding(operand.step)
        return Range.of_encoding(encoding) if encoding else self._inputs.get(operand.step, _of_source(operand.step))


def never_negative(edge: Edge) -> bool:
    """By the arithmetic behind it. A quantisation on the edge itself does not count, since the other model lacks it."""
    return Ranges()(edge.step.results[edge.port]).low >= 0


def limits_of(hop: Edge) -> Range:
    """What a quantisation cuts its values off at."""
    return Range.of_encoding(hop.encoding) if hop.encoding and hop.encoding.scale else ANY


def decoding(step: Step) -> Encoding | None:
    """How an input of codes is dequantised. Such an input stands for its real values."""
    if step.kind != "Input" or step.dtype in FLOATS:
        return None
    decoded = (edge for edge in step.edges if edge.hop == "Dequantize")
    return next((edge.encoding for edge in decoded if all(hop.hop != "Quantize" for hop in edge.hops())), None)


def input_ranges(net: Net) -> dict[Step, Range]:
    """What their use says of inputs of whole numbers: an index lies within its table, and a mask is 0 or 1."""
    found = {}
    for step, port in zip(net.inputs, net.graph.inputs):
        if step.dtype not in INTEGERS or decoding(step):
            continue
        if rows := table_length(step):
            found[step] = Range(0, rows - 1).clipped(Range.of_dtype(step.dtype))
        elif Range.of_dtype(step.dtype) == ANY and ("mask" in port.name.lower() or _is_mask(step)):
            found[step] = UNIT
    return found


def table_length(source: Step) -> int:
    """The length of the shortest axis in which a step's values are looked up; 0 if there is none."""
    lengths = (_looked_up_in(user, step) for step, user in _uses(source, _keeps_values))
    return min(filter(None, lengths), default=0)


def ends_in_softmax(step: Step) -> bool:
    """Whether its values are only moved about and added to others, and then normalised, as a mask's are."""
    readers = [user for _, user in _uses(step, _keeps_masks) if not _keeps_masks(user, step)]
    return bool(readers) and all(user.kind in ("Softmax", "LogSoftmax") for user in readers)


def _of_source(step: Step) -> Range:
    is_counter = step.kind == "Carried" and not step.attrs["position"] and step.dtype == "int64" and step.shape == ()
    if is_counter and step.nodes[0].meaning[-1].kind == "Loop":
        trips = step.constant(0)
        return Range(0, max(int(trips.values().max(initial=0)) - 1, 0)) if trips and not trips.absent else NOT_NEGATIVE
    return Range.of_dtype(step.dtype)


def _uses(source: Step, passes: Callable[[Step, Step], bool]) -> Iterator[tuple[Step, Step]]:
    """Each step that holds the source's values, with each of its users."""
    queue, seen = [source], {source}
    for step in queue:
        for user in step.users:
            yield step, user
            if user not in seen and passes(user, step) and len(queue) < FARTHEST_USE:
                seen.add(user)
                queue.append(user)


def _reads(user: Step, position: int, step: Step) -> bool:
    return any(isinstance(operand, Edge) and operand.step is step for operand in user.operands[position : position + 1])


def _keeps_values(user: Step, step: Step) -> bool:
    copies = user.kind == "Concat" or (user.kind in kinds.COPIES and _reads(user, 0, step))
    return copies or (user.kind == "Cast" and user.dtype in INTEGERS)


def _keeps_masks(user: Step, _: Step) -> bool:
    return user.kind in kinds.COPIES or user.kind in ("Add", "Affine", "Where", "Min", "Max", "Trilu")


def _looked_up_in(user: Step, step: Step) -> int:
    indices, table = (0, 1) if user.kind == "Embedding" else (1, 0)
    if not (user.kind == "Embedding" or user.kind.startswith(("Gather", "Scatter"))) or not _reads(user, indices, step):
        return 0
    data, index = user.operands[table], user.operands[indices]
    if data is None or index is None or UNKNOWN_SHAPE in (data.shape, index.shape):
        return 0
    if user.kind.endswith("ND") and index.shape[-1:] != (1,):  # each coordinate has a range of its own
        return 0
    axis = user.axes[0] if user.axes else user.attrs.get("axis", user.attrs.get("batch_dims", 0))
    return dict(enumerate(data.shape)).get(axis + len(data.shape) * (axis < 0), 0)


def _is_mask(source: Step) -> bool:
    """Whether it switches a mask on and off, with no arithmetic on the way that would tell 1 from 2."""
    uses = _uses(source, _keeps_truth)
    switched = (user for step, user in uses if user.kind == "Affine" or (user.kind, step.dtype) == ("Where", "bool"))
    return any(user.dtype in FLOATS and _has_constant(_is_large, user) and _is_ranked(user) for user in switched)


def _is_ranked(step: Step) -> bool:
    """Whether it reaches an op that passes over very low values, or one that may."""
    return any(user.kind in _RANKING or is_opaque(user.kind) for _, user in _uses(step, _keeps_masks))


def _keeps_truth(user: Step, step: Step) -> bool:
    plain = user.kind in ("Affine", "And", "Cast", "Equal", "Greater", "Mul", "Not", "Or") or _keeps_values(user, step)
    return plain and not (user.kind in kinds.TESTS and _has_constant(lambda value: value not in (0, 1), user))


def _has_constant(test: Callable[[float], bool], step: Step) -> bool:
    constants = (t for t in step.operands if isinstance(t, Tensor) and t.dtype not in NOT_REAL and t.size == 1)
    numbers = [float(value) for tensor in constants for value in tensor.values().flat]
    return any(map(test, [*numbers, step.factor.value] if step.factor else numbers))


def _is_large(value: float) -> bool:
    return bool(is_mask(-abs(value)))
