"""mdiff for Python programs: `mdiff.diff` and its result."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mdiff.errors import MdiffError
from mdiff.reports import plain, report, wording
from mdiff.reports.export import export
from mdiff.request import Request
from mdiff.results.diff import Change, Diff, Impact, Row
from mdiff.results.exit_status import Exit, Threshold, exit_status
from mdiff.results.run import Run
from mdiff.running.options import Arrays, RunOptions
from mdiff.watch import Watch

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Impact", "Result", "diff"]


class _ExportedProgram(Protocol):
    """`torch.export.ExportedProgram`, which cannot be named without importing torch."""

    @property
    def graph_signature(self) -> Any: ...


AnyPath = str | os.PathLike[str]
AnyModel: TypeAlias = "AnyPath | ModelProto | _ExportedProgram"
Values = AnyPath | Mapping[str, Any]  # a file or a folder, or arrays by name


class Result:
    """One comparison. As a string it is the report that `--print` gives."""

    def __init__(self, whole: Diff) -> None:
        self._diff = whole
        (self._comparison,) = whole.comparisons

    @property
    def impact(self) -> Impact:
        """The highest among the rows and the interface, accepted ones included."""
        return self._comparison.impact

    @property
    def rows(self) -> Sequence[Row]:
        """Every step of both models, producers first."""
        return self._comparison.rows

    @property
    def interface(self) -> Sequence[Change]:
        """Changes to inputs, outputs and metadata."""
        return self._comparison.interface

    @property
    def unchecked(self) -> Sequence[str]:
        """What could not be compared."""
        return self._comparison.unchecked

    @property
    def run(self) -> Run | None:
        """The figures, if the models were run."""
        return self._comparison.run

    def passes(self, fail_on: str = "none") -> bool:
        """Whether `--fail-on` would give status 0: nothing at that impact or above, and nothing left unchecked."""
        return exit_status(self._diff, Threshold.parse(fail_on)) == Exit.SAME

    def to_json(self) -> str:
        """The export, as `--json` writes it."""
        with Watch().unchanged():  # its digests read weights
            return export(self._diff).decode()

    def __str__(self) -> str:
        return plain.render(report.compose(self._diff))

    def __repr__(self) -> str:
        return f"<mdiff.Result: {wording.verdict(self._comparison)}>"


def diff(
    a: AnyModel,
    b: AnyModel | Sequence[AnyModel],
    *,
    weights: bool = True,
    lineage: AnyPath | None = None,
    accept: AnyPath | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    run: bool = False,
    inputs: Values | Sequence[Values] | None = None,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    expect: Values | Sequence[Values] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    dump: Values | None = None,
    blame: bool = False,
) -> Result:
    """Compare two models, each a path, an `onnx.ModelProto` or a `torch.export.ExportedProgram`.

    Raises `MdiffError` for an input that is at fault.
    A path may end in `::NAME`, and `b` may be a list of the consecutive parts of `a`.
    The options are those of the command. Each after `run` implies it; `inputs` and `expect` may be lists of samples.
    """
    lineage_path, accept_path = (None if path is None else Path(path) for path in (lineage, accept))
    options = RunOptions(
        _samples(inputs), shapes or {}, _samples(expect), atol, rtol, next(iter(_samples(dump)), None), blame
    )
    runs = run or blame or any(option is not None for option in (inputs, shapes, expect, atol, rtol, dump))
    if options.contradiction:
        raise MdiffError(options.contradiction.replace("--", ""))
    parts = b if isinstance(b, list | tuple) else None
    if parts is not None and not parts:
        raise MdiffError("the list of parts is empty")
    with ExitStack() as scratch:
        sources, labels = zip(*(_source(model, scratch) for model in (a, *(parts or [b]))))
        request = Request(sources, labels, weights=weights, lineage=lineage_path, accept=accept_path)
        result = Result(replace(request, run=options if runs else None, parts=bool(parts), mean=mean, std=std).result())
        weakref.finalize(result, scratch.pop_all().close)  # its rows still read weights
    return result


def _samples(given: Values | Sequence[Values] | None) -> list[Arrays]:
    listed = [] if given is None else [given] if isinstance(given, str | os.PathLike | Mapping) else given
    return [values if isinstance(values, Mapping) else Path(values) for values in listed]


def _source(model: Any, scratch: ExitStack) -> tuple[Path | bytes, str]:
    """What to read, and a label for it."""
    if isinstance(model, str | os.PathLike):
        return Path(model), ""
    if hasattr(model, "opset_import"):
        return model.SerializeToString(), ""
    if hasattr(model, "graph_signature"):  # whoever made it has loaded torch
        path = Path(scratch.enter_context(TemporaryDirectory(prefix="mdiff-")), "program.pt2")
        sys.modules["torch.export"].save(model, path)
        return path, "the exported program"
    raise TypeError(
        f"expected a path, an onnx.ModelProto or a torch.export.ExportedProgram, not {type(model).__name__}"
    )
