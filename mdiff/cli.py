"""The `mdiff` command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mdiff import process
from mdiff.arguments import Arguments, parse
from mdiff.errors import MdiffError
from mdiff.text import visible

if TYPE_CHECKING:
    from mdiff.request import Request
    from mdiff.results.diff import Diff

_TROUBLE = 2
_INTERRUPTED = 128 + signal.SIGINT


def main() -> NoReturn:
    process.prepare()
    for number in signal.Signals:  # a cancelled job and a closed terminal clean up as Ctrl-C does
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    process.leave(run(sys.argv[1:]))


def run(argv: Sequence[str]) -> int:
    """Do what the arguments ask, and return the exit status."""
    arguments = Arguments()
    try:
        arguments = parse(argv)
        if arguments.unmerged:
            _emit(f"Unmerged {visible(arguments.unmerged)}: resolve the conflict to compare it\n".encode())
            return 0
        request = arguments.request()
        if request.run:
            process.reuse_memory()
        if sys.stdout is None and (arguments.form or arguments.json in (None, "-")):
            raise MdiffError("cannot write to standard output: it is closed")
        with request.scratch:
            show = _textconv if arguments.form == "textconv" else _browse if _wants_browser(arguments) else _report
            status = show(arguments, request)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("MDIFF_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        _complain(f"{arguments.git_paths[1]}: {_explain(error)}" if arguments.git_paths else _explain(error))
        status = _TROUBLE
    return 0 if arguments.git_paths else status  # at any other status, git abandons the remaining files


def _wants_browser(arguments: Arguments) -> bool:
    for_a_program = arguments.form or arguments.json or arguments.fail_on is not None or arguments.git_paths
    return not for_a_program and sys.stdout.isatty() and bool(sys.stdin) and sys.stdin.isatty()


def _browse(arguments: Arguments, request: Request) -> int:
    from mdiff import tui

    return tui.run(request, query=arguments.filter, theme=arguments.theme)


def _report(arguments: Arguments, request: Request) -> int:
    with process.collector_paused(), request.unchanged():
        from mdiff.results.exit_status import Exit, Threshold, exit_status

        threshold = Threshold() if arguments.fail_on is None else Threshold.parse(arguments.fail_on)
        with _progress_line() as progress:
            diff = process.keep(request.result(progress))
        if arguments.filter:
            diff = _narrow(diff, arguments.filter)
        if arguments.json:
            _export(diff, arguments.json)
        if arguments.form or not arguments.json:
            _emit(_render(diff, arguments).encode())
        return Exit.DIFFERENT if arguments.lone else exit_status(diff, threshold)


def _textconv(arguments: Arguments, request: Request) -> int:
    """Git ends its whole log at a failure. So a file that cannot be read gives the cause, and a digest to differ by."""
    try:
        return _report(arguments, request)
    except MdiffError as error:
        from hashlib import file_digest

        if not (path := Path(arguments.models[0])).is_file():
            raise
        with path.open("rb") as file:
            digest = file_digest(file, "sha256").hexdigest()
        _emit(f"Not read: {visible(str(error).removeprefix(f'{path}: '))}\nsha256 {digest}\n".encode())
        return 0


@contextmanager
def _progress_line() -> Iterator[process.Progress]:
    """On a terminal, how far a run has come. The line is wiped afterwards."""
    shown, visible_to_user = "", bool(sys.stderr and sys.stderr.isatty())

    def show(stage: str, done: int, total: int) -> None:
        nonlocal shown
        if visible_to_user and stage in ("running", "blaming") and shown != (line := f"{stage} {done / total:.0%}"):
            print(f"\r{(shown := line):12}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{'':12}\r", end="", file=sys.stderr, flush=True)


def _narrow(diff: Diff, query: str) -> Diff:
    from mdiff.results.query import select_each

    comparisons = []
    for whole, rows in zip(diff.comparisons, select_each(diff.comparisons, query)):
        note = f"the filter '{query}' leaves {len(rows):,} of {len(whole.rows):,} rows"
        comparisons.append(replace(whole, rows=rows, notes=[*whole.notes, note], filtered=len(rows) < len(whole.rows)))
    return replace(diff, comparisons=comparisons)


def _export(diff: Diff, path: str) -> None:
    from mdiff.reports.export import export
    from mdiff.saving import write_atomically

    if path == "-":
        _emit(export(diff))
    else:
        write_atomically(path, export(diff), diff.models)


def _render(diff: Diff, arguments: Arguments) -> str:
    from mdiff.reports import markdown, plain, report, summary

    if arguments.form == "summary":
        return summary.summarise(diff, weights=arguments.weights)
    parts = report.compose(diff, weights=arguments.weights, in_full=bool(arguments.filter), lone=arguments.lone)
    if arguments.form == "markdown":
        return markdown.render(parts)
    automatic = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return plain.render(parts, color=arguments.color == "always" or (arguments.color == "auto" and automatic))


def _emit(data: bytes) -> None:
    """Bytes, so that neither the locale nor the platform's line ends change a report."""
    try:
        with suppress(BrokenPipeError):  # the reader has seen enough
            while data:  # under PYTHONUNBUFFERED a write may stop short, and only the next one says why
                data = data[sys.stdout.buffer.write(data) :]
            sys.stdout.buffer.flush()
    except OSError as error:
        raise MdiffError(f"cannot write to standard output: {error.strerror}") from error


def _explain(error: Exception) -> str:
    if isinstance(error, MdiffError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error: {error!r}; set MDIFF_TRACEBACK=1 to see where"


def _complain(message: str) -> None:
    with suppress(OSError):
        if sys.stderr:  # or else it would go to standard output
            print(f"mdiff: {visible(message)}", file=sys.stderr, flush=True)
