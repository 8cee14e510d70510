"""The table of rewrite rules, and its driver.

A rule looks back from one step. It either rewrites the net and returns True, or leaves it alone: any doubt means no,
since an eager rule would hide a real difference.
"""

from collections.abc import Callable

from mdiff.diffing.normalise.rules.curves import (
    chain_curves,
    drop_idle_relu,
    drop_index_wrap,
    finish_curve,
    fuse_curve,
    fuse_limit,
    join_clips,
)
from mdiff.diffing.normalise.rules.masks import fuse_row_guard
from mdiff.diffing.normalise.rules.norms import centre_norm, factor_norm, fuse_norm, unshare_norm
from mdiff.diffing.normalise.rules.padding import absorb_crop, absorb_padding
from mdiff.diffing.normalise.rules.round_trips import fuse_round_trip
from mdiff.diffing.normalise.rules.rounding import fuse_quantisation
from mdiff.diffing.normalise.rules.scales import (
    drop_idle,
    fuse_mean,
    fuse_subtraction,
    join_producer,
    take_operand_scale,
)
from mdiff.diffing.normalise.rules.slices import chain_slices, join_partial_products, join_slices
from mdiff.diffing.normalise.steps import Net, Step
from mdiff.graph import Unknown

RULES: dict[str, tuple[Callable[[Step], bool], ...]] = {
    "Add": (join_partial_products, factor_norm, fuse_subtraction, fuse_curve),
    "Affine": (join_producer, fuse_mean, drop_idle, finish_curve, unshare_norm),
    "Curve": (chain_curves, join_clips, drop_idle_relu),
    "DequantizeLinear": (fuse_round_trip,),
    "Div": (fuse_norm, fuse_curve),
    "Mul": (fuse_norm, fuse_curve),
    "MatMul": (take_operand_scale,),
    "Slice": (chain_slices, absorb_crop),
    "Concat": (join_slices,),
    "Where": (fuse_row_guard, fuse_limit, fuse_curve),
    "Norm": (centre_norm,),
    **dict.fromkeys(("Sub", "Max", "Min"), (fuse_curve,)),
    **dict.fromkeys(("Conv", "AveragePool", "MaxPool"), (absorb_padding,)),
    **dict.fromkeys(("Embedding", "Gather"), (drop_index_wrap,)),
}


def simplify(net: Net) -> None:
    for step in net.steps:  # first, or its scales would join the layers next to it
        if step.alive and step.kind == "Curve" and step.attrs["curve"].kind == "Round" and step.nodes:
            fuse_quantisation(net, step)
    for step in net.steps:
        while step.alive and step.inputs and _rewrite(step):
            pass


def _rewrite(step: Step) -> bool:
    try:
        return any(rule(step) for rule in RULES.get(step.kind, ()))
    except Unknown:  # a constant that cannot be computed; rules look before they change anything
        return False
