"""A row's alarms in the words of its files. The judge compares translations, which the user has never seen."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat

from mdiff.diffing.explain.flagged import Sides
from mdiff.diffing.judge.scalars import differing, show
from mdiff.diffing.sides import WHERE
from mdiff.graph import Node, Tensor
from mdiff.results.diff import Change, Row, Symptom

_MOST_OPS = 4  # that a sentence spells out
_FROM_ATTRIBUTES = ("function", "scale", "weight.scale")  # besides the settings of a step

_Values = tuple[object, object]


def in_files_words(row: Row, steps: Sides) -> Sequence[Change]:
    settings = {"axes", *(key for side in steps for step in side for key in step.attrs)}
    alarms = [change for change in row.alarms if not _is_idle_pad(change, row, steps)]
    if any(change.field in settings for change in alarms):
        alarms = [change for change in alarms if not _is_translated_shape(change, row)]
    attributes = dict(_differing_attributes(row))
    unsaid = "; ".join(differing(key, *values).text for key, values in attributes.items())
    unsaid *= all(change.field not in attributes for change in alarms)
    reworded = []
    for change in alarms:
        text = _with_own_ops(change, row)
        if unsaid and (change.field == "step" or _is_renamed(change, attributes)):
            text = unsaid
        elif unsaid and (change.symptom is Symptom.TRANSPOSED or change.field in (*settings, *_FROM_ATTRIBUTES)):
            text = f"{text}; {unsaid}"
        reworded.append(change._replace(text=text))
    return [*reworded, *row.changes[len(row.alarms) :]]


def formula(rows: Sequence[Row]) -> str:
    """A few nodes of one side as nested calls, with a letter for each tensor: "Where(Equal(x, -1), 0, x)"."""
    nodes = [node for row in rows for node in (*row.a, *row.b)]
    if len(nodes) > _MOST_OPS or any(len(node.outputs) != 1 for node in nodes):
        return ""
    frame, letters = rows[0].frames[not rows[0].a], chain("xyzuvw", repeat("…"))
    spelled = {"": "-"}
    for node in nodes:
        for name in (name for name in node.inputs if name not in spelled):
            spelled[name] = _constant(frame.constants[name]) if name in frame.constants else next(letters)
        operands = [spelled[name] for name in node.inputs]
        operands += [frame.value(node.outputs[0]).dtype] if [op.kind for op in node.meaning] == ["Cast"] else []
        spelled[node.outputs[0]] = f"{node.op}({', '.join(operands)})"
    read = {name for node in nodes for name in node.inputs}
    return " and ".join(spelled[node.outputs[0]] for node in nodes if node.outputs[0] not in read)


def _constant(tensor: Tensor) -> str:
    return show(tensor.array().squeeze().tolist(), 4) if tensor.size <= 4 and not tensor.absent else repr(tensor)


def _is_idle_pad(change: Change, row: Row, steps: Sides) -> bool:
    """Padding is compared as far as the kernel reaches into it, and another stride or kernel reaches elsewhere."""
    ours, theirs = ([(w.before, w.after) for step in side for w in step.attrs.get("windows", ())] for side in steps)
    moved = any(other.field in ("strides", "kernel_shape", "dilations") for other in row.alarms)
    return change.field == "pads" and moved and bool(ours) and ours == theirs


def _is_translated_shape(change: Change, row: Row) -> bool:
    """Another setting may give an operand another form, though both files store it alike."""
    ours, theirs = (
        [frame.constants[name].shape for node in nodes for name in node.inputs if name in frame.constants]
        for nodes, frame in zip((row.a, row.b), row.frames)
    )
    return change.field.endswith(".shape") and bool(ours) and ours == theirs


def _differing_attributes(row: Row) -> Iterator[tuple[str, _Values]]:
    """Only where both sides have the same ops. Otherwise a further node may make up for an attribute."""
    if [node.op for node in row.a] == [node.op for node in row.b]:
        for a, b in zip(map(_attributes, row.a), map(_attributes, row.b)):
            yield from ((key, (a[key], b[key])) for key in a if key in b and show(a[key]) != show(b[key]))


def _is_renamed(change: Change, attributes: Mapping[str, _Values]) -> bool:
    """Whether the one attribute that differs says the same under the file's name for it."""
    if len(attributes) != 1 or change.a == change.b:
        return False
    [(key, values)] = attributes.items()
    return show(values) == show((change.a, change.b)) or (change.field == "axes" and key.startswith(("ax", "dim")))


def _attributes(node: Node) -> dict[str, object]:
    stated = {**(node.defaults or {}), **node.attributes}
    return {key: value for key, value in stated.items() if isinstance(value, int | float | str | tuple | list)}


def _with_own_ops(change: Change, row: Row) -> str:
    """Its sentence, with the file's nodes in place of the steps that they were translated into."""
    ours, theirs = ("+".join(node.op for node in nodes) if len(nodes) <= _MOST_OPS else "" for nodes in (row.a, row.b))
    match change.field.split():
        case ["op"] if ours and theirs and ours != theirs:
            return f"the op is {ours} in A and {theirs} in B"
        case ["operand", position] if position.isdigit():
            return change.text.replace(change.field, f"its constant input {position}", 1)
        case ["scale"] if not (row.a and row.b) and (ours or theirs):
            return f"{ours or theirs} is only {WHERE[not ours]}, so the {change.text}"
        case ["scale"] if isinstance(change.a, float) and change.b == -change.a and row.weights:
            return f"{change.text}: the product with the weight has the opposite sign"
        case ["step"] if own := theirs if change.a is None else ours:
            return _on_lone_step(change, row, own)
    return change.text


def _on_lone_step(change: Change, row: Row, ops: str) -> str:
    name, where = str(change.a or change.b), WHERE[change.a is None]
    before, found, effect = change.text.partition(f"{name} is only {where}")
    if before or not found:
        return change.text
    if row.a and row.b:
        is_a_node = name in ops.split("+") and name != ops
        return change.text if is_a_node else f"{ops} takes an extra step {where}{effect}"
    nodes, constants = row.a or row.b, row.frames[not row.a].constants
    has_settings = name == "Cast" or any(operand in constants for node in nodes for operand in node.inputs)
    call = formula([row]) if has_settings and not effect else ""
    return f"{ops} is only {where}{effect}" + (f": {call}" if call else "")
