"""Branches and loops. Their operands and results pass through as they are, quantised or not."""

from collections.abc import Sequence

from mdiff.graph import Builder, Graph, Node, Port, Untranslatable, Value
from mdiff.readers.kit.call import Results, untranslatable
from mdiff.readers.kit.files import MAX_NESTING
from mdiff.readers.tflite.call import Call, Translation


def _if(c: Call) -> Results:
    branches = {
        f"{branch}_branch": c.callees.body(c.option(f"{branch}_subgraph_index"), c.builder, c.names[1:])
        for branch in ("then", "else")
    }
    return c.ops("If", len(c.results), c.names[0], **branches)


def _case(c: Call) -> Results:
    """A chain of `If`, which ends in the last branch: that also takes every index that is out of range."""
    branches = c.listed("branch_subgraph_indices")
    if not 0 < len(branches) <= MAX_NESTING:
        raise Untranslatable

    def choose(builder: Builder, position: int) -> Sequence[str]:
        then = c.callees.body(branches[position], builder, c.names[1:])
        if len(branches) > position + 2:
            inner = Builder(rest := Graph("other cases"), builder)
            node = Node(rest.name, c.operator.op, c.names, [inner.fresh() for _ in c.results], {})
            inner.add(node, lambda: choose(inner, position + 1), untranslatable)
            rest.outputs = [Port(slot.name, name, slot.value) for slot, name in zip(c.results, node.outputs)]
            rest.values = {port.tensor: port.value for port in rest.outputs}
        else:
            rest = c.callees.body(branches[-1], builder, c.names[1:])
        is_chosen = builder.op("Equal", c.names[0], builder.constant(position, "int32"))
        return builder.ops("If", len(c.results), is_chosen, then_branch=then, else_branch=rest)

    return choose(c.builder, 0)


def _while(c: Call) -> Results:
    """`Loop` takes its first condition as an input, and each later one from the end of its body."""
    test = c.option("cond_subgraph_index")
    body = c.callees.body(c.option("body_subgraph_index"), c.builder)
    inner = Builder(body, c.builder)
    (again,) = c.callees.append(test, inner, [port.tensor for port in body.outputs])
    truth = Value("bool", body.values.get(again, Value()).shape)
    body.inputs[:0] = Port("iteration", inner.fresh(), Value("int64", ())), Port("condition", inner.fresh(), truth)
    body.outputs.insert(0, Port("condition", again, truth))
    (first,) = c.callees.inline(test, c)
    return c.ops("Loop", len(c.results), "", first, *c.names, body=body)


TRANSLATIONS: dict[str, Translation] = {"IF": _if, "STABLEHLO_CASE": _case, "WHILE": _while}
