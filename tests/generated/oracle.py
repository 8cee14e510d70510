"""What a pair really does, by running it on ONNX Runtime. Nothing here asks mdiff.

Rounding can grow without limit, as through a threshold, so no fixed tolerance tells it from a fault. The twin does:
it has B's rewrites but not its edit, and B differs where it is far further from A than the twin is.
"""

from enum import StrEnum
from functools import cache

import numpy as np
import onnx
import onnxruntime

VISIBLE = 1e-3  # an error, relative to its channel, that float32's rounding does not reach
MARGIN = {False: 10, True: 3}  # how many times the twin's error an edit must cause, by whether the twin is lossy
COARSE = 0.25  # the most that quantisation may cost a whole output on typical inputs, and still be called rounding
TYPICAL = 4  # the first samples: unit normal floats, and no empty mask


class Truth(StrEnum):
    DIFFERS = "differs"
    EXTREMES = "differs at extremes"
    ROUNDING = "equal up to rounding"
    EQUAL = "equal"
    UNCLEAR = "unclear"  # grown rounding, or an edit too faint to tell from it; no verdict is held against mdiff


def _sprinkled(rng, values, *special):
    return np.where(rng.random(values.shape) < 0.2, rng.choice(special, values.shape), values)


def _floats(rng, shape):
    def normal(size=1.0):
        return rng.standard_normal(shape) * size

    rows = rng.random((*shape[:-1], 1)) < 0.5
    ordinary = [normal(size) for size in (1, 1, 1, 1, 0.01, 0.1, 4, 4, 30, 30, 500)]
    ordinary += [rng.random(shape), rng.integers(0, 256, shape), -np.abs(normal(3)), normal() * rows, np.zeros(shape)]
    ordinary += [np.round(normal(4)) / 2, np.round(normal()), _sprinkled(rng, normal(), 0, -999, -9999, 100, 255)]
    ordinary += [np.abs(normal(100)) + 10]
    extreme = [_sprinkled(rng, normal(), *special) for special in ([np.nan], [np.inf], [-np.inf], [1e5, -1e5])]
    return ordinary, [*extreme, normal(1e30), normal(1e-12), normal(1e-30), normal(1e5)]


def _integers(rng, shape):
    size = np.prod(shape)
    ordinary = [rng.integers(-top, top, shape) for top in (3, 20, 100, 300, 3000, 10_000, 10**5, 10**6, 2**25)]
    ordinary += [rng.integers(0, top, shape) for top in (1, 2, 10, 64, 256, 1000, 50_000)]
    ordinary += [(np.arange(size) - size // 2 + middle).reshape(shape) for middle in (0, 5000, 30_000, -2000)]
    return ordinary, [rng.integers(-(2**bits), 2**bits, shape) for bits in (31, 32, 33, 36, 40, 48, 56, 62)]


def _masks(rng, shape):
    masks = [rng.random(shape) < share for share in [0.7] * TYPICAL + [0.1, 0.5, 0.9, 1.0] * 6]
    for mask in masks[:ORDINARY]:  # a row that is fully masked is an extreme
        mask[..., 0] = True
    for mask in masks[:TYPICAL]:
        mask[..., 1] = False
    return masks[:ORDINARY], masks[ORDINARY:]


def _indices(rng, shape, rows):
    """Every row of the table, as far as twenty samples hold them."""
    samples = list(rng.permutation(np.resize(rng.permutation(rows), 20 * np.prod(shape))).reshape(20, *shape))
    return samples, samples[:8]


ORDINARY, EXTREME = 20, 8  # how many samples each domain gives


@cache
def samples(domain, dtype, shape):
    """The ordinary values of an input, and then the extreme. A domain is a word, or the number of rows of a table."""
    rng, draw = np.random.default_rng(0), {"float": _floats, "int": _integers, "mask": _masks}.get(domain)
    ordinary, extreme = draw(rng, shape) if draw else _indices(rng, shape, domain)
    return [values.astype(onnx.helper.tensor_dtype_to_np_dtype(dtype)) for values in ordinary + extreme]


def feeds(built):
    columns = {}
    for value in built.model.graph.input:
        declared = value.type.tensor_type
        shape = tuple(dim.dim_value for dim in declared.shape.dim)
        columns[value.name] = samples(built.domains[value.name], declared.elem_type, shape)
    return [dict(zip(columns, row)) for row in zip(*columns.values(), strict=True)]


class Run:
    """A model's outputs, stacked by sample, and for each sample whether every block's result was finite."""

    def __init__(self, built, feeds):
        model, count = onnx.ModelProto(), len(built.model.graph.output)
        model.CopyFrom(built.model)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(set(built.joints) - {"x"}))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        results = [np.stack(column) for column in zip(*(session.run(None, feed) for feed in feeds))]
        self.outputs = results[:count]
        self.finite = np.all([np.isfinite(result).reshape(len(feeds), -1).all(1) for result in results], axis=0)


def runs_like(a, b):
    """Whether B is valid, and gives outputs of A's types and shapes."""
    try:
        onnx.checker.check_model(b.model, full_check=True)
        outputs = [Run(each, feeds(a)).outputs for each in (a, b)]
    except Exception:  # ONNX Runtime's errors have no common base
        return False
    return all((x.dtype, x.shape) == (y.dtype, y.shape) for x, y in zip(*outputs))


def errors(one, other):
    """For each sample, the worst error of any channel against that channel's size. Unequal integers give infinity."""
    return np.max([_errors(a, b) for a, b in zip(one.outputs, other.outputs, strict=True)], axis=0)


def _errors(a, b):
    same = (a == b) | ((a != a) & (b != b))
    if a.dtype.kind != "f":
        return np.where(same.reshape(len(a), -1).all(1), 0.0, np.inf)
    a, b = a.astype(np.float64), b.astype(np.float64)
    gap, size = np.where(same, 0, np.abs(a - b)), np.where(np.isfinite(a), np.abs(a), 0)
    gap[gap != gap] = np.inf
    worst = []
    for channels in {min(2, a.ndim - 1), a.ndim - 1}:  # the first axis counts samples
        others = tuple(axis for axis in range(1, a.ndim) if axis != channels)
        worst.append((gap.max(others) / (size.max(others) + 1e-3)).max(1))
    return np.max(worst, axis=0)


def _cost(one, other):
    """The worst relative error of a whole output, on typical inputs."""
    pairs = [(a[:TYPICAL].astype(float), b[:TYPICAL].astype(float)) for a, b in zip(one.outputs, other.outputs)]
    return np.max([np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-9) if a.size else 0 for a, b in pairs])


@np.errstate(all="ignore")
def sort(a, twin, b, lossy, exact=None):
    """The truth about A against B, and the sample of `feeds` that shows a difference, if there is one.

    `exact` is A without its roundings. If it is given, B must also be far further from that than A is.
    """
    fed, edited = feeds(a), b.model != twin.model
    ran_a, ran_twin = Run(a, fed), Run(twin, fed)
    ran_b = Run(b, fed) if edited else ran_twin
    noise = errors(ran_a, ran_twin)
    error, effect = (errors(ran_a, ran_b), errors(ran_twin, ran_b)) if edited else (noise, np.zeros_like(noise))
    index = np.arange(len(fed))
    finite = ran_a.finite & ran_twin.finite & ran_b.finite
    ordinary = (index < ORDINARY) & finite
    shown = (error > VISIBLE) & (error > MARGIN[lossy] * noise)
    if exact and exact.model != a.model:
        shown &= errors(Run(exact, fed), ran_b) > MARGIN[True] * errors(Run(exact, fed), ran_a)

    # NaN on typical inputs is no extreme.
    if (witnesses := shown & (ordinary | ((index < TYPICAL) & ran_a.finite))).any():
        return Truth.DIFFERS, int(witnesses.argmax())
    too_noisy = not _cost(ran_a, ran_twin) < COARSE if lossy else (noise[ordinary] > VISIBLE).any()
    if too_noisy or not ordinary[:TYPICAL].all() or (effect[ordinary] > VISIBLE / 100).any():
        return Truth.UNCLEAR, None
    if (witnesses := ~ordinary & (shown | ((ran_a.finite != ran_b.finite) & (error > VISIBLE)))).any():
        return Truth.EXTREMES, int(witnesses.argmax())
    return Truth.ROUNDING if error.any() else Truth.EQUAL, None
