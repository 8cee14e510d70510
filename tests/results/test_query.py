import pytest

from mdiff.errors import MdiffError
from mdiff.results.query import select_each, spell
from tests.tui.samples import compared, node, row, transformer


def select(comparison, query):
    return select_each([comparison], query)[0]


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 120),
        ("op:layer_norm", 24),
        ("op:LayerNormalization", 24),
        ("op:LAYERNORM", 24),
        ("op:matmul", 24),
        ("op:linear,softmax", 48),
        ("op:soft", 24),
        ("-op:add", 72),
        ("layer:layers.2", 5),
        ("layer:layers.2/mlp", 3),
        ("!layer:mlp", 48),
        ("status:added", 24),
        ("impact:behavior", 1),
        ("impact:precision+", 26),
        ("impact:unknown", 0),
        ("dtype:fp16", 120),
        ("dtype:float32", 96),
        ("dtype:int8", 0),
        ("stamp:FuseLinear", 24),
        ("hazard", 1),
        ("-hazard op:softmax", 23),
        ("accepted", 0),
        ("EPSILON", 1),
        ('"0.01 in B"', 1),
        ("linear_23 op:add", 1),
    ],
)
def test_query_selects(query, count):
    assert len(select(transformer(24), query)) == count


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("op:sofmax", "try softmax"),
        ("-op:conv", "neither model has the op 'conv'"),
        ("layer:decoder", "neither model has the layer 'decoder'"),
        ("stamp:Other", "stamp 'Other'"),
        ("impact:big", "none, layout"),
        ("impact:+", "none, layout"),
        ("op:", "needs a value"),
        ("imapct:behavior", "no field 'imapct'"),
    ],
)
def test_a_slip_is_trouble_and_not_an_empty_answer(query, message):
    with pytest.raises(MdiffError, match=message):
        select(transformer(), query)


def test_a_whole_name_does_not_match_longer_ones():
    rows = [row([node("a", "Conv")]), row([node("b", "ConvTranspose")])]
    assert select(compared(rows), "op:conv") == rows[:1]


@pytest.mark.parametrize("name", ["onnx::MatMul_12", "call:0"])
def test_a_name_may_hold_colons(name):
    rows = [row([node(name, "Relu")]), row([node("other", "Relu")])]
    assert select(compared(rows), name) == rows[:1]


def test_a_spelled_term_finds_its_value():
    rows = [row([node("a", "Relu")], layer="my layer,1"), row([node("b", "Relu")], layer="my")]
    assert select(compared(rows), spell("layer", "my layer,1")) == rows[:1]


def test_an_op_of_one_target_is_known_to_all():
    fused = row([node("a", "Relu")], [node("b", "com.microsoft.FusedConv")])
    assert select_each([compared([row([node("a", "Relu")])]), compared([fused])], "op:FusedConv") == [[], [fused]]
