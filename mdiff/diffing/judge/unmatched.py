"""Steps that only one model has."""

from collections.abc import Collection

import numpy as np

from mdiff.diffing.judge.scalars import one_sided, show
from mdiff.diffing.normalise.steps import Step, producers
from mdiff.diffing.sides import WHERE
from mdiff.graph import Tensor
from mdiff.ops import kinds
from mdiff.ops.table import is_opaque
from mdiff.results.diff import Change, Impact


def only_on_one_side(step: Step, side: int, impact: Impact, why: str = "", witness: str = "") -> Change:
    name = step.name or step.kind
    if step.kind in ("Affine", "Dense", "Norm", "Embedding", "Curve") and step.nodes and name == step.kind:
        name = "+".join(dict.fromkeys(node.op for node in step.nodes)) if len(step.nodes) < 4 else name
    change = one_sided("step", name, side, impact, f"{name} is only {WHERE[side]}{why or _effect(step)}")
    return change._replace(witness=witness)


def may_be_idle(step: Step) -> bool:
    """It may do nothing at all, for what can be told of it."""
    absent = step.kind == "Affine" and any(isinstance(t, Tensor) and t.absent for t in step.operands)
    moves = step.literal and (step.kind in kinds.RESHAPES | kinds.COPIES or step.kind in ("Transpose", "Shape"))
    untyped = step.kind == "Cast" and not all(edge.dtype for edge in step.inputs)
    return absent or moves or untyped or is_opaque(step.kind) or step.kind in ("Elementwise", *kinds.CONTROL)


def may_be_done_outside(steps: Collection[Step], partner: Collection[Step]) -> bool:
    """Light steps at a port that the other model lacks. The caller may do the same outside."""
    near = (each for step in steps for each in (step, *step.users, *producers(step)))
    light = not any(isinstance(t, Tensor) and t.size > 1 for step in steps for t in step.operands)
    return light and any(step.kind in ("Input", "Output") and step not in partner for step in near)


def _effect(step: Step) -> str:
    """What a small scale and shift do. At an input they are usually an image's preprocessing."""
    weight, bias = step.constant(1), step.constant(2)
    if step.kind != "Affine" or any(t and (t.absent or t.size > 8) for t in (weight, bias)):
        return ""
    if step.inputs[0].is_quantised_at_run_time:
        return ": it reads the codes of a dynamic quantisation without that one's own scale and zero point"
    factor = step.factor.value if step.factor else 1
    scale = (weight.array().ravel() * factor).tolist() if weight else factor
    effects = [f"multiplies by {show(scale, 4)}"] if scale != 1 else []
    effects += [f"adds {show(np.squeeze(bias.array()).tolist(), 4)}"] if bias else []
    where = "at the input, " if step.inputs[0].step.kind == "Input" else ""
    return f": {where}it {' and '.join(effects)}" if effects else ""
