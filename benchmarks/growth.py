"""What ten times the input costs."""

from collections.abc import Callable
from pathlib import Path

from commands import called, exported, made, mdiff, printed
from table import MISSED, MOST_GROWTH, Table
from timing import Command, race


def table(folder: Path) -> Table:
    """In processor time, which other work on the machine disturbs least."""
    deep, short = ("deep10k", "deep100k"), ("deep1k", "deep10k")
    experts, ensemble = ("experts4k", "experts40k"), ("ensemble4k", "ensemble40k")
    matrix = ("matrix100mb", "matrix1gb")
    paths: list[tuple[str, tuple[str, str], list[str], Callable[..., Command]]] = [
        ("`--json`", deep, ["edited"], exported),
        ("`--summary`", deep, ["edited"], lambda *files: mdiff(*files, "--summary")),
        ("`mdiff.diff` in Python", deep, ["edited"], called),
        ("three targets", short, ["edited", "int8", "weightless"], printed),
        ("`--run`", deep, ["edited"], lambda *files: printed(*files, "--run")),
        *((style, deep, [style], printed) for style in ("int8", "weightless", "retrained")),
        *((style, wide, [style], printed) for wide in (experts, ensemble) for style in ("edited", "weightless")),
        *((style, matrix, [style], printed) for style in ("edited", "fp16", "int8")),
        ("fp16, `--json`", matrix, ["fp16"], exported),
        ("MIL text", ("mil3k", "mil30k"), ["edited"], printed),
        ("DLC dump", ("dlc3k", "dlc30k"), ["edited"], printed),
        ("lineage report", ("lineage1k", "lineage10k"), ["edited"], printed),
    ]
    yield ["Input", "Path", "Smaller", "Ten times that", "Time", "Memory"]
    for path, sizes, styles, command in paths:
        small, large = race(folder, *(command(*made(folder, name, *styles)) for name in sizes))
        ratios = (large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes)
        costs = (f"{each.cpu_seconds:.1f} s, {each.megabytes:,.0f} MB" for each in (small, large))
        yield [", ".join(sizes), path, *costs, *(f"{x:.1f}x" + f" {MISSED}" * (x > MOST_GROWTH) for x in ratios)]
