"""The report's lines on what was delegated."""

from collections.abc import Iterator, Mapping

from mdiff.graph import Model
from mdiff.reports.items import REMARK, Item
from mdiff.results.backends import Share, shares_of
from mdiff.text import counted, some_of

_MOST_OPS = 8


def on_backends(models: Mapping[str, Model | None]) -> Iterator[Item]:
    """`models` are by role, such as "A"."""
    for role, model in models.items():
        if shares := shares_of(model) if model else []:
            total, delegated = (sum(it.ops.total() for it in shares if it.calls >= least) for least in (0, 1))
            yield Item(REMARK, role, f"{delegated:,} of {counted(total, 'node')} delegated", [*map(_line, shares)])


def _line(share: Share) -> str:
    ops = some_of((f"{count:,} {op}" for op, count in share.ops.most_common()), _MOST_OPS)
    return f"{share.backend}: {share.text}" + (f" ({ops})" if not share.calls else "")
