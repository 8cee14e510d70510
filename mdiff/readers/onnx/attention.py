"""ONNX Runtime's attention ops, as projections and masks around the standard `Attention`."""

from collections.abc import Sequence
from math import isinf
from typing import Any

from mdiff.graph import Untranslatable
from mdiff.graph.dtypes import FLOATS
from mdiff.readers.onnx.call import Call, Translation
from mdiff.readers.onnx.quantised import dequantized


def _heads(call: Call, x: str, count: int) -> str:
    """[batch, length, hidden] as [batch, heads, length, head size]."""
    return call.transpose(call.reshape(x, [0, 0, count, -1]), 0, 2, 1, 3)


def _merged(call: Call, x: str) -> str:
    return call.reshape(call.transpose(x, 0, 2, 1, 3), [0, 0, -1])


def _int64(call: Call, x: str, *shape: int) -> str:
    return call.reshape(call.cast(x, "int64"), shape)


def _attend(call: Call, qkv: Sequence[str], bias: str, past: Sequence[str], **attrs: Any) -> list[str]:
    """The merged result, and with a past or a wish for one, the present keys and values."""
    if scale := call.take("scale", None):  # zero stands for the usual one
        attrs["scale"] = scale
    if bias:  # the standard op does not stretch a mask over the queries
        lengths = call.op("Concat", call.op("Shape", qkv[0], start=2, end=3), call.ints([1]), axis=0)
        bias = call.op("Expand", bias, lengths)
    if not any(past):
        return [_merged(call, call.op("Attention", *qkv, *filter(None, [bias]), **attrs)), *qkv[1:]]
    y, *present = call.ops("Attention", 3, *qkv, bias, *past, **attrs)
    return [_merged(call, y), *present]


def _padding_bias(call: Call, mask: str, bias: str, keys: str, past_keys: str) -> str:
    """What is added to the scores. A mask is a length per batch entry, or ones and zeros per key."""
    filtered, like = call.take("mask_filter_value", -10000.0), call.node.inputs[2] or call.node.inputs[0]
    if not mask:
        return bias
    if (rank := call.rank(mask)) == 1:
        counts = [(call.value(name).shape or (None,))[0] for name in (mask, call.node.inputs[0])]
        if all(isinstance(count, int) for count in counts) and counts[0] != counts[1]:
            raise Untranslatable  # it holds starts as well as ends
        total = call.add(call.length(keys, 2), past_keys and call.length(past_keys, 2))
        kept = call.op("Less", call.count_to(total), _int64(call, mask, -1, 1, 1, 1))
    else:
        kept = call.cast(call.unsqueeze(mask, *{2: [1, 2], 3: [1]}[rank]), "bool")
    if isinf(filtered) or not call.value(like).dtype:
        return call.add(call.op("Where", kept, call.like(0, like), call.like(filtered, like)), bias)
    filtered = max(filtered, -FLOATS.get(call.value(like).dtype, FLOATS["float32"])[2])  # or it would overflow
    # (1 - mask) * filtered, as exporters spell it
    dropped = call.op("Sub", call.like(1, like), call.cast(kept, call.value(like).dtype))
    return call.add(call.scaled(dropped, filtered, like), bias)


def _self_attention(call: Call, x: str, weights: str, bias: str, mask: str, past: str, scores: str) -> Sequence[str]:
    call.expect(do_rotary=0, past_present_share_buffer=0)
    call.ignore("rotary_embedding_dim")
    count, sizes = call.take("num_heads"), call.take("qkv_hidden_sizes", None)
    projected = call.add(call.op("MatMul", x, weights), bias)
    qkv = [_heads(call, part, count) for part in _thirds(call, projected, sizes)]
    earlier = [past and call.op("Gather", past, call.ints(half)) for half in (0, 1)]
    scores = _padding_bias(call, mask, scores, qkv[1], earlier[0])
    y, *present = _attend(call, qkv, scores, earlier, is_causal=call.take("unidirectional", 0))
    if not call.wants(1):
        return [y]
    return [y, call.stack(present, 0)]


def _thirds(call: Call, x: str, sizes: Sequence[int] | None, axis: int = -1) -> list[str]:
    if sizes:
        return call.ops("Split", 3, x, call.ints(sizes), axis=axis)
    return call.ops("Split", 3, x, axis=axis, num_outputs=3)


def _q_attention(call: Call) -> Sequence[str]:
    x, weights, bias, x_scale, weight_scale, mask, x_zero, weight_zero, past = call.inputs(9)
    x, weights = dequantized(call, x, x_scale, x_zero), dequantized(call, weights, weight_scale, weight_zero)
    return _self_attention(call, x, weights, bias, mask, past, "")


def _multi_head_attention(call: Call) -> Sequence[str]:
    *given, bias, mask, scores, past_keys, past_values = call.inputs(8)
    count = call.take("num_heads")
    if not all(given):
        raise Untranslatable  # packed into one tensor
    qkv: list[str] = []
    for x, part in zip(given, _thirds(call, bias, None) if bias else [""] * 3):
        in_heads = qkv and call.rank(x) == 4  # keys and values that were projected in an earlier run
        if in_heads and part:
            raise Untranslatable
        qkv.append(x if in_heads else _heads(call, call.add(x, part), count))
    scores = _padding_bias(call, mask, scores, qkv[1], past_keys)
    queries, keys = ((call.value(x).shape or (None, None))[-2] for x in given[:2])
    if (is_causal := call.take("unidirectional", 0)) and queries != keys and None not in (queries, keys):
        is_causal, scores = 0, call.add(_causal_but_for_the_last(call, qkv[0], qkv[1], past_keys), scores)
    return _attend(call, qkv, scores, [past_keys, past_values], is_causal=is_causal)


def _causal_but_for_the_last(call: Call, q: str, k: str, past_keys: str) -> str:
    """The CPU's kernel masks as `is_causal` does, except that the last query sees every key."""
    start, like = call.length(past_keys, 2) if past_keys else call.ints(0), call.node.inputs[0]
    total, last = call.op("Add", start, call.length(k, 2)), call.op("Sub", call.length(q, 2), call.ints(1))
    reach = call.op("Concat", call.count_to(call.op("Add", start, last), start), call.unsqueeze(total, 0), axis=0)
    kept = call.op("LessOrEqual", call.count_to(total), call.unsqueeze(reach, 1))
    return call.op("Where", kept, call.like(0, like), call.like(-float("inf"), like))


def _group_query_attention(call: Call) -> Sequence[str]:
    """For a cache that grows with each run. A buffer, or one that evicts, attends to the same keys in other places."""
    q, k, v, past_keys, past_values, last_key, total, cos, sin, positions, scores, *more = call.inputs(16)
    *unsupported, q_norm, k_norm = more  # sinks, and scales for a quantised cache
    call.expect(qk_output=0, k_quant_type="NONE", v_quant_type="NONE")
    if any(unsupported) or call.take("smooth_softmax", 0) > 0:
        raise Untranslatable
    if call.take("sliding_window_cache", 0):
        call.node.rounding = {"sliding_window_cache": 1}
    counts = [call.take("num_heads"), *[call.take("kv_num_heads")] * 2]
    if k:
        q, k, v = (_heads(call, x, count) for x, count in zip((q, k, v), counts))
    else:
        q, k, v = _thirds(call, _heads(call, q, sum(counts)), counts, axis=1)
    q, k = _normalised(call, q, q_norm, "q_norm_epsilon"), _normalised(call, k, k_norm, "k_norm_epsilon")
    interleaved = call.take("rotary_interleaved", 0)
    if call.take("do_rotary", 0):
        positions = positions or _last_positions(call, last_key, call.length(q, 2))
        q, k = (_rotated(call, x, cos, sin, positions, interleaved) for x in (q, k))

    keys = call.count_to(_int64(call, total))
    kept = call.op("LessOrEqual", keys, _int64(call, last_key, -1, 1, 1, 1))
    if (window := call.take("local_window_size", -1)) > 0:
        start = call.length(past_keys, 2) if past_keys else call.ints(0)
        distance = call.op("Sub", call.unsqueeze(call.count_to(call.add(start, call.length(q, 2)), start), 1), keys)
        kept = call.op("And", kept, call.op("Less", distance, call.ints(window)))
    mask = call.op("Where", kept, scores, call.like(-float("inf"), scores)) if scores else kept
    settings = {"is_causal": call.take("causal", 1), "softcap": call.take("softcap", 0.0)}
    return _attend(call, (q, k, v), mask, [past_keys, past_values], **settings)


def _normalised(call: Call, x: str, weight: str, own_epsilon: str) -> str:
    epsilon = call.take(own_epsilon, None) or call.take("qk_norm_epsilon", 1e-6)
    return call.op("RMSNormalization", x, weight, epsilon=epsilon) if weight else x


def _last_positions(call: Call, last_key: str, count: str) -> str:
    """Each sequence's new tokens end at its own last key, unless they are a first prompt that is padded."""
    first = call.op("Sub", call.add(_int64(call, last_key, -1, 1), call.ints(1)), count)
    return call.add(call.op("Max", first, call.ints(0)), call.count_to(count))


def _per_batch_entry(call: Call, positions: str, x: str) -> str:
    return call.op("Expand", positions, call.op("Concat", call.op("Shape", x, end=1), call.ints([1]), axis=0))


def _rotated(call: Call, x: str, cos: str, sin: str, positions: str, interleaved: int) -> str:
    """The tables say how much of each head turns."""
    turning = _turning_width(call, cos)
    return call.op("RotaryEmbedding", x, cos, sin, positions, interleaved=interleaved, rotary_embedding_dim=turning)


def _turning_width(call: Call, cos: str) -> int:
    return 2 * call.static((call.value(cos).shape or (None,))[-1])


def _rotary_embedding(call: Call) -> str:
    x, positions, cos, sin = call.inputs(4)
    call.expect(scale=1.0, is_packed_batching=0)
    count, turning, flat = call.take("num_heads", 0), call.take("rotary_embedding_dim", 0), call.rank(x) == 3
    if flat:
        shape = [0, 0, count, -1] if turning else [0, 0, -1, _turning_width(call, cos)]
        x = call.transpose(call.reshape(x, shape), 0, 2, 1, 3)
    if call.rank(positions) < 2:  # just the first position
        steps = call.count_to(call.length(x, 2))
        positions = _per_batch_entry(call, call.op("Add", steps, positions), x)
    settings = {"interleaved": call.take("interleaved", 0), "rotary_embedding_dim": turning}
    y = call.op("RotaryEmbedding", x, cos, sin, positions, **settings)
    return _merged(call, y) if flat else y


ATTENTION: dict[str, Translation] = {
    "Attention": lambda call: _self_attention(call, *call.inputs(6)),
    "GroupQueryAttention": _group_query_attention,
    "MultiHeadAttention": _multi_head_attention,
    "QAttention": _q_attention,
    "RotaryEmbedding": _rotary_embedding,
}
