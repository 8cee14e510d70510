"""A quantisation that is written out as arithmetic."""

from collections.abc import Iterator
from math import isclose

from mdiff.diffing.normalise.rules.curves import clip_limits
from mdiff.diffing.normalise.steps import Net, Step
from mdiff.graph import Encoding
from mdiff.ops.ranges import ANY, Range

_CODES = {2**bits - 1 - narrow: f"uint{bits}" for bits in (4, 8, 16) for narrow in (0, 1)}  # by the span of the codes


def fuse_quantisation(net: Net, rounding: Step) -> None:
    """(clip(round(x / s) + z) - z) * s, in any order that amounts to it  =>  a hop."""
    first = rounding
    while not first.factor:
        if not _continues(first.inputs[0].step, first):
            return
        first = first.inputs[0].step
    chain: list[Step] = []
    slope, offset, limits, scale = 1.0, 0.0, ANY, 0.0  # each step gives slope * x + offset, for x within the limits
    for step in _chain(first):
        chain.append(step)
        if step.kind == "Affine":
            factor = step.factor.value if step.factor else 1
            slope, offset = slope * factor, offset * factor + _shift(step)
        if not slope > 0 or (step.name == "Round" and (step is not rounding or offset % 1)):
            return
        if step is rounding:
            scale = 1 / slope
        elif ends := clip_limits(step):
            own = Range(*((ends.get(end, far) - offset) / slope for end, far in zip(("min", "max"), ANY)))
            limits = limits.clipped(own)
        elif scale and isclose(slope, 1, rel_tol=1e-5) and abs(offset) < 1e-3 * scale:
            if encoding := _encoding(limits, scale):
                _become_quantisation(net, chain, encoding)
            return


def _chain(step: Step) -> Iterator[Step]:
    yield step
    while step.users and _continues(step, user := next(iter(step.users))):
        yield (step := user)


def _continues(step: Step, user: Step) -> bool:
    return len(step.users) == 1 and _is_part(step) and _is_part(user) and user.inputs[0].direct


def _is_part(step: Step) -> bool:
    if step.kind == "Affine":
        return not step.operands[1] and ((term := step.constant(2)) is None or (term.size == 1 and not term.absent))
    return step.name == "Round" or bool(clip_limits(step))


def _shift(step: Step) -> float:
    return float(term.array().item()) if (term := step.constant(2)) else 0


def _encoding(limits: Range, scale: float) -> Encoding | None:
    if not limits.bounded or any(abs(end / scale - round(end / scale)) > 0.01 for end in limits):
        return None
    dtype = _CODES.get(round(limits.width / scale))
    return Encoding(dtype, scale, round(-limits.low / scale)) if dtype else None


def _become_quantisation(net: Net, chain: list[Step], encoding: Encoding) -> None:
    *parts, last = chain
    result, source = last.results[0], parts[0].inputs[0]
    last.connect([source])
    last.swallow(*reversed(parts))
    last.become_hop()
    result.previous, result.recipe = source, None
    result.hop, result.encoding, result.node = "Quantize", encoding, last.nodes[-1]
    net.retypes = True
    net.hops.setdefault(last.nodes[-1], []).append(result)
