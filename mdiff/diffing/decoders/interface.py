"""What a caller must know when one decoder takes what the other works out, and what a run feeds them."""

from collections.abc import Callable, Iterator

from mdiff.diffing.decoders.decoder import is_whole
from mdiff.diffing.decoders.pair import DecoderPair
from mdiff.diffing.sides import WHERE, on_side
from mdiff.diffing.sizes.dims import Sizes
from mdiff.graph import Port, Tensor
from mdiff.results.diff import Change, Correspondence, Impact
from mdiff.results.hazards import Hazard, Risk
from mdiff.text import counted


def assumptions(pair: DecoderPair) -> Iterator[Change]:
    for side, ports in enumerate(pair.alone):
        for port in ports:
            text = f"input {port.name} is only {WHERE[side]}, and is taken to be {_meaning(pair, side, port)}"
            a, b = on_side(side, port.value.dtype)
            yield Change(f"input.{port.name}", a, b, Impact.NONE, text)
    if any(pair.buffers):
        a, b = (_cache(pair, side) for side in (0, 1))
        yield Change(
            "cache", a, b, Impact.NONE, f"the cache is {a} in A and {b} in B; what is attended to was compared"
        )


def with_cache_order(change: Change, pair: DecoderPair) -> Change:
    """Exporters list the tensors of a cache as they please, and runtimes find them by name."""
    if change.field not in ("input order", "output order"):
        return change
    cached = {port.name for decoder in pair.decoders for ports in decoder.growing for port in ports}
    if [name for name in change.a if name not in cached] != [name for name in change.b if name not in cached]:
        return change
    text = f"the cache's {change.field.split()[0]}s are listed in another order in B"
    hazard = Hazard(f"{text}, so they must be addressed by name", Risk.CACHE_ORDER)
    return change._replace(impact=Impact.NONE, text=text, hazard=hazard)


def with_assumed_inputs(links: Callable[[], Correspondence], pair: DecoderPair) -> Correspondence:
    """So that a run makes the same call of both models."""
    if not any(pair.alone) and not any(pair.buffers):
        return links()
    sizes = pair.plan.sizes
    shapes = pair.dims.bind(0, sizes), pair.dims.bind(1, sizes)
    return links()._replace(shapes=shapes, assumed=(_inputs(pair, 0, sizes), _inputs(pair, 1, sizes)))


def _inputs(pair: DecoderPair, side: int, sizes: Sizes) -> dict[str, Tensor]:
    tensors, decoder = pair.feeds(side, sizes) | pair.assumed(side, sizes), pair.decoders[side]
    for port in (port for port in pair.masks[side] if is_whole(port) and port in pair.alone[side]):
        site, shape = pair.decoders[1 - side].attentions[0], tensors[port.tensor].shape
        kept = pair.patterns[1 - side].whole(site, pair.sweeps(sizes)[1 - side])
        tensors[port.tensor] = decoder.mask(port, shape, kept[-shape[-2] :])
    return tensors


def _meaning(pair: DecoderPair, side: int, port: Port) -> str:
    if port in pair.decoders[side].positions:
        return "the positions that follow the past"
    if is_whole(port):
        return f"the mask that is computed {WHERE[1 - side]}"
    return f"the padding that is masked {WHERE[1 - side]}" if pair.masks[1 - side] else "all ones"


def _cache(pair: DecoderPair, side: int) -> str:
    count = len(pair.caches[side].inputs)
    if pair.buffers[side]:
        return f"{counted(count, 'buffer')} written at a position"
    return f"{counted(count, 'tensor')} that each call extends"
