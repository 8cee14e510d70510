"""The outputs of one sample: B's against A's, each against its own runtime's, and against the expected ones."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from mdiff.errors import MdiffError
from mdiff.graph import Array, Model
from mdiff.numerics.agreement import distance
from mdiff.numerics.evaluation import Blocked, Evaluation
from mdiff.numerics.program import SINGLE, Program
from mdiff.ops.runtime import CannotRun
from mdiff.ops.worker import Stopped
from mdiff.results.diff import Link
from mdiff.results.run import OutputRun, Run
from mdiff.running.arrays import Saved
from mdiff.running.options import Arrays, RunOptions
from mdiff.running.outputs import Output, Tolerance, decoded
from mdiff.running.runtimes import RUNTIMES

MOST_NAMED = 5  # things that could not be run or read, of each kind
LEAST_STRAY = 1e-3  # relative: less than this between two runtimes is the order of their sums
ROUNDING_ANEW = 1.5  # two runtimes round a model differently, so they are up to √2 times its error apart


class Ran(NamedTuple):
    """One model's outputs by tensor. Those that could not be computed are left out."""

    model: Model
    program: Program
    evaluated: dict[str, Array]  # by mdiff
    outputs: dict[str, Array]  # by the file's own runtime where there is one

    def real(self, tensor: str, values: Array) -> Array:
        return decoded(values, self.program.encoding(tensor))


def finish(
    model: Model,
    program: Program,
    free: Evaluation,
    blocks: Sequence[Blocked],
    pending: Future[dict[str, Array]] | None,
    result: Run,
) -> Ran:
    taken = {port.tensor: free.take(port.tensor) for port in program.graph.outputs}
    evaluated = {name: values for name, values in taken.items() if isinstance(values, np.ndarray)}
    result.unchecked += stops(model, [*free.blocks, *blocks])
    try:
        return Ran(model, program, evaluated, evaluated | (pending.result() if pending else {}))
    except CannotRun as error:
        runtime = RUNTIMES[model.format].title
        if isinstance(error, Stopped) and not free.blocks:  # or else the op at fault is named anyway
            result.unchecked.append(f"{model.name} could not be run on {runtime}: {error}")
        elif not free.blocks:
            result.notes.append(f"{model.name} was run op by op, as {runtime} refuses it: {error}")
        return Ran(model, program, evaluated, evaluated)


def stops(model: Model, blocks: Sequence[Blocked]) -> Iterator[str]:
    reasons = {block.node: block.reason for block in reversed(blocks)}
    nodes = list(dict.fromkeys(block.node for block in blocks))
    for node in nodes[:MOST_NAMED]:
        name = node.name or next(iter(node.outputs), "")
        yield f"{model.name} was run up to {node.op} {name}: {reasons[node]}"
    if len(nodes) > MOST_NAMED:
        yield f"{len(nodes) - MOST_NAMED:,} more nodes of {model.name} could not be run"


def compare_outputs(ran: Sequence[Ran], links: Sequence[Link], options: RunOptions, prefix: str, result: Run) -> None:
    a, b = ran
    tolerance = Tolerance(options, (a.program.precision, b.program.precision))
    pairs, left = _paired(a, a.outputs, b.outputs, links), []
    for port in a.program.graph.outputs:
        output = Output.of(a.program, port, prefix)
        if port.tensor not in pairs:
            left.append(output.name)
            continue
        ours, theirs = pairs[port.tensor]
        result.outputs.append(tolerance.judge(output, "b", "a", ours, theirs))
        if ours.dtype.kind == "f" and np.isnan(ours).any():
            result.unchecked.append(f"the output {output.name} holds NaN in A, which cannot be compared")
    if left:
        result.unchecked.append(f"the run did not compare the output{'s' * (len(left) > 1)} {', '.join(left)}")


def hold_to_runtimes(ran: Sequence[Ran], links: Sequence[Link], options: RunOptions, result: Run) -> bool:
    """Whether mdiff's evaluation agrees with the runtimes. If it does not, its figures for rows are withdrawn."""
    a, b = ran[0], ran[-1]
    both = (a.outputs, b.outputs), (a.evaluated, b.evaluated)
    apart = min(_largest_error(_paired(a, ours, theirs, links)) for ours, theirs in both)
    agreed = True
    for one in ran:
        pairs = {name: (one.real(name, one.outputs[name]), one.real(name, y)) for name, y in one.evaluated.items()}
        stray = _largest_error(pairs)
        if stray > max(LEAST_STRAY, Tolerance(options, (one.program.precision,)).share, ROUNDING_ANEW * apart):
            runtime = RUNTIMES[one.model.format].title
            text = f"mdiff's own evaluation of {one.model.name} disagrees with {runtime}, so only outputs are judged"
            harmless = all(output.close for output in result.outputs)
            (result.notes if harmless else result.unchecked).append(text)
            result.rows, agreed = {}, False
    return agreed


def against_expected(
    ran: Sequence[Ran], links: Sequence[Link], source: Arrays, options: RunOptions
) -> Iterator[OutputRun]:
    """An array may be saved under the name that either model gives the output, and in the layout of either."""
    saved, ports = Saved(source, "expect"), [one.program.graph.outputs for one in ran]
    for name, expected in saved.by_port("output", *ports).items():
        side, port = next((i, port) for i, own in enumerate(ports) for port in own if port.name == name)
        link = next((link for link in links if (link.a, link.b)[side] == port.tensor), None)
        tensors = dict(enumerate((link.a, link.b))) if link else {side: port.tensor}
        found = {i: ran[i].outputs[tensor] for i, tensor in tensors.items() if tensor in ran[i].outputs}
        fitting = [i for i, values in found.items() if _squeezed(values) == _squeezed(expected)]
        home = side if side in fitting or not fitting else fitting[0]
        precision = "float16" if expected.dtype == np.float16 else SINGLE
        reference = expected if expected.dtype.kind == "f" else ran[home].real(tensors[home], expected)
        output = Output.of(ran[side].program, port)
        for i, values in found.items():
            if link and i != home:
                values = link.to_b(values) if home else link.to_a(values)
            if _squeezed(values) != _squeezed(expected):
                shapes = f"{list(expected.shape)}, but the model gives {list(values.shape)}"
                raise MdiffError(f"{saved.origin}: {name} has the shape {shapes}")
            tolerance, real = (
                Tolerance(options, (ran[i].program.precision, precision)),
                ran[home].real(tensors[home], values),
            )
            yield tolerance.judge(output, "ab"[i], "expected", reference.reshape(real.shape), real)


def _paired(
    a: Ran, ours: Mapping[str, Array], theirs: Mapping[str, Array], links: Sequence[Link]
) -> dict[str, tuple[Array, Array]]:
    """By tensor of A, the outputs of both as real numbers in A's layout."""
    known = (link for link in links if link.a in ours and link.b in theirs)
    return {link.a: (a.real(link.a, ours[link.a]), a.real(link.a, link.to_a(theirs[link.b]))) for link in known}


def _largest_error(pairs: Mapping[str, tuple[Array, Array]]) -> float:
    """Among real numbers: a choice between two near ties may go either way."""
    return max((distance(x, y).relative for x, y in pairs.values() if x.dtype.kind == "f" and x is not y), default=0)


def _squeezed(values: Array) -> list[int]:
    return [size for size in values.shape if size != 1]
