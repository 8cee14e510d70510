"""A run's figures in words, for the reports and the browser."""

import json
from collections.abc import Hashable, Iterator, Sequence
from math import inf

from mdiff.graph import Model
from mdiff.reports.items import ACCEPTED, HAZARD, REMARK, SIGNS, Item, as_layer, place_of, remarks
from mdiff.reports.wording import ops_of
from mdiff.results.diff import Comparison, Distance, Impact, Row
from mdiff.results.grouping import layer_pattern
from mdiff.results.run import Advice, Blame, OutputRun, RowRun, Run
from mdiff.text import counted, some_of

_MOST_ROUNDINGS = 3
_MOST_BLAMED = 8
_LEAST_SHARE = 0.01
NOTABLE = 1e-5  # a smaller relative error is that of single precision
_SIDES = {"a": "in A", "b": "in B"}
# By the target's format, how its quantiser is told to leave a list of names alone.
_EXCLUSIONS = {
    "onnx": "nodes_to_exclude={}",
    "coreml": "op_name_configs=dict.fromkeys({})",
    "tflite": "no_quantize, or denylisted_nodes, for the ops that write {}",
    "openvino": "ignored_scope=nncf.IgnoredScope(names={})",
    **dict.fromkeys(("pt2", "executorch"), "set_module_name(name, None) for each of {}"),
}


def on_run(comparison: Comparison, most: int | None) -> list[Item]:
    """With no limit, every measured row is listed."""
    if (run := comparison.run) is None or not (run.rows or run.outputs):
        return []
    notable = [(row, figures) for row, figures in comparison.measured if figures.diverges or figures.events]
    repeats = _repeats(notable) if most else [[each] for each in notable]
    items = [_with_repeats(_on_row(*like[0], like[0][0] is run.first_divergence), like) for like in repeats[:most]]
    if rest := len(repeats) - len(items):
        items.append(Item(REMARK, "", f"and {rest:,} more, which --filter and --json show"))
    judged = [figures for _, figures in comparison.measured if figures.added is not None]
    if judged and not any(figures.diverges for figures in judged):
        items.append(Item(SIGNS[Impact.NONE], "", f"no divergence in {counted(len(judged), 'measured row')}"))
    items += _on_outputs(run.outputs) if most else map(_on_output, run.outputs)
    quiet = [(row, figures) for row, figures in comparison.measured if not (figures.diverges or figures.events)]
    if not most:
        items += (_on_row(row, figures, False) for row, figures in quiet)
    elif not run.blame:
        items += _roundings(quiet)
    return [*items, *_on_inputs(run.inputs), *remarks(run.notes)]


def on_blame(comparison: Comparison, in_full: bool) -> list[Item]:
    if not (comparison.run and comparison.b):
        return []
    listed = set(comparison.rows)
    entries = [entry for entry in comparison.run.blame if entry.row in listed]
    shown = entries if in_full else [entry for entry in entries[:_MOST_BLAMED] if entry.share >= _LEAST_SHARE]
    items = [Item(SIGNS[Impact.PRECISION], place_of(e.row), f"{ops_of(e.row)}: {on_cost(e)}") for e in shown]
    if shown and (rest := entries[len(shown) :]):
        items.append(Item(REMARK, "", f"and {len(rest):,} more, with up to {rest[0].share:.1%} each"))
    advice = comparison.run.advice
    return items + [
        Item(REMARK, "", on_advice(each, comparison.run), [exclusion(each, comparison.b)]) for each in advice
    ]


def on_cost(entry: Blame) -> str:
    return f"{entry.share:.0%} of the error, from {entry.culprit}"


def on_advice(advice: Advice, run: Run) -> str:
    which = f"{len(advice.rows):,} of {counted(run.lossy, 'layer')}"
    size, unit = abs(advice.extra_bytes), "more" if advice.extra_bytes >= 0 else "less"
    weight = f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"
    return f"keep {which} as in A: error {advice.before:.2g} → {advice.after:.2g}, {weight} {unit}"


def exclusion(advice: Advice, target: Model) -> str:
    return _EXCLUSIONS.get(target.format, "{}").format(json.dumps(advice.names, ensure_ascii=False))


def on_output(output: OutputRun) -> str:
    verdict = "close" if output.close else "not close"
    if output.against == "expected":
        verdict += f" to the expected values {_SIDES[output.of]}"
    elif output.of == "device":
        verdict += " on the device"
    limits = f"atol {output.atol:g}" + (f", rtol {output.rtol:g}" if output.rtol else "")
    return f"{verdict}: {on_distance(output.error)} ({limits})"


def more_on_output(output: OutputRun) -> Iterator[str]:
    if output.ruin:
        yield f"hazard: {output.hazard}"
    if output.choices and output.error.largest:
        yield f"top-1 agreement {output.choices.top1:.1%}, KL divergence {output.choices.kl:.2g}"
    if worst := output.worst_sample:
        yield f"the worst sample is {worst.place}, with a relative error of {worst.relative:.2g}"


def on_distance(error: Distance) -> str:
    if error.largest == inf:
        return "another size, or infinity or NaN on one side only"
    if not error.largest:
        return "no error"
    figures = f"relative {error.relative:.2g}, largest error {error.largest:.2g}, cosine {error.cosine:.6f}"
    return f"SNR {error.snr:.1f} dB, {figures}"


def on_figures(figures: RowRun) -> Iterator[str]:
    beyond = ", which precision does not explain"
    if figures.own:
        yield f"its own error: {on_distance(figures.own)}" + beyond * figures.unexplained
    if device := figures.device:
        yield f"on the device: {on_distance(device.own)}" + beyond * device.diverges
        if device.diverges and device.nodes > 1:
            yield f"it arises in one of the {device.nodes:,} nodes since the dump's earlier tensors"
    if figures.total:
        yield f"with the error of its inputs: {on_distance(figures.total)}"


def _repeats(notable: list[tuple[Row, RowRun]]) -> list[list[tuple[Row, RowRun]]]:
    """Rows that diverge at one place of repeated blocks, and rows with one kind of hazard."""
    groups: dict[Hashable, list[tuple[Row, RowRun]]] = {}
    for row, figures in notable:
        place = (layer_pattern(row.layer) or row, ops_of(row)) if figures.diverges else None
        groups.setdefault((place, row.accepted, *(event.kind for event in figures.events)), []).append((row, figures))
    return list(groups.values())


def _with_repeats(item: Item, like: list[tuple[Row, RowRun]]) -> Item:
    others = [f"the same in {some_of(place_of(row) for row, _ in like[1:])}"] if like[1:] else []
    return item._replace(details=[*item.details, *others])


def _on_outputs(outputs: Sequence[OutputRun]) -> Iterator[Item]:
    """Of those that differ only in an index, such as a cache's, and fare alike, the worst."""
    groups: dict[Hashable, list[OutputRun]] = {}
    for each in outputs:
        key = layer_pattern(each.name), each.of, each.against, each.close, each.impact, bool(each.ruin)
        groups.setdefault(key, []).append(each)
    for group in groups.values():
        item = _on_output(max(group, key=lambda output: output.error.relative))
        worst = [f"the worst of {len(group):,} outputs named {layer_pattern(item.place)}"] if group[1:] else []
        yield item._replace(details=[*item.details, *worst])


def _on_inputs(inputs: Sequence[str]) -> list[Item]:
    groups: dict[str, list[str]] = {}
    for text in inputs:
        groups.setdefault(layer_pattern(text.partition(" ")[0]) + text.partition(" ")[2], []).append(text)
    return remarks(
        f"input {first}" + (f"; the same for {len(rest):,} more" if rest else "") for first, *rest in groups.values()
    )


def _on_output(output: OutputRun) -> Item:
    sign = HAZARD if output.ruin else SIGNS[output.impact]
    return Item(sign, output.name, on_output(output), list(more_on_output(output)))


def _on_row(row: Row, figures: RowRun, first: bool) -> Item:
    rounded = (figures.added or 0) >= NOTABLE
    impact = Impact.BEHAVIOR if figures.diverges else Impact.PRECISION if rounded else Impact.NONE
    sign = ACCEPTED if row.accepted else HAZARD if figures.events and not figures.diverges else SIGNS[impact]
    title = f"{_what(row)}: {'the first divergence' if first else 'diverges'}" if figures.diverges else _what(row)
    return Item(sign, place_of(row), title, [*(f"hazard: {text}" for text in figures.events), *on_figures(figures)])


def _what(row: Row) -> str:
    return ops_of(row) if row.b or row.status != "same" else row.a[-1].op


def _roundings(quiet: list[tuple[Row, RowRun]]) -> Iterator[Item]:
    errors = [(figures.added, row) for row, figures in quiet if figures.added and figures.added >= NOTABLE]
    worst = sorted(errors, key=lambda found: -found[0])[:_MOST_ROUNDINGS]
    if worst:
        details = [f"{error:.2g} at {as_layer(row.layer) or place_of(row)}, {_what(row)}" for error, row in worst]
        yield Item(
            SIGNS[Impact.PRECISION], "", "the steps that add the most rounding, with their relative errors", details
        )
