"""What a model does to the pixels of an image before its network sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdiff.diffing.packaging.pair import Pair
from mdiff.diffing.packaging.scaling import UNSCALED, Stage, bypassed, leading_stages, together
from mdiff.diffing.sides import NAME, WHERE, on_side
from mdiff.errors import MdiffError
from mdiff.graph import Array, Graph, Port
from mdiff.graph.images import channel_count, channels_last
from mdiff.graph.model import Scaling
from mdiff.results.diff import Impact
from mdiff.results.hazards import Hazard, Risk

# In steps of a pixel's value. Half precision moves one by up to a fifth; 256 for 255 moves it by a whole step.
_SINGLE_ROUNDING, _HALF_ROUNDING = 1e-3, 0.3
_SCALES_PIXELS = 0.1  # a network that begins by shrinking its input this much was made for pixels
_ENDS = np.array([0.0, 255.0]).reshape(2, 1, 1, 1)


class Normalisation(NamedTuple):
    """A network's input is (pixels / 255 - mean) / std, in RGB."""

    mean: Sequence[float]
    std: Sequence[float]

    @classmethod
    def of(cls, mean: float | Sequence[float] | None, std: float | Sequence[float] | None) -> "Normalisation | None":
        """From the user's options. Either may be left out, to leave the pixels as they are in that respect."""
        if mean is None and std is None:
            return None
        means, stds = np.ravel(0.0 if mean is None else mean), np.ravel(1.0 if std is None else std)
        for option, values in (("--mean", means), ("--std", stds)):
            if values.size not in (1, 3) or not np.isfinite(values).all():
                raise MdiffError(f"{option} takes one finite number, or three for red, green and blue")
        if stds.min() <= 0:
            raise MdiffError("--std must be above zero")
        return cls(means.tolist(), stds.tolist())

    def scaling(self) -> Scaling:
        mean, std = (np.reshape(values, (-1, 1, 1)) for values in self)
        return Scaling(1 / 255 / std, -mean / std)


def unwrap(pair: Pair, declared: Normalisation | None) -> None:
    judged = False
    for ports in _images(*pair.graphs):
        if not (declared or ports[0].channels or ports[1].channels):
            continue
        stages = [leading_stages(graph, port) for graph, port in zip(pair.graphs, ports)]
        if ports[0].channels and ports[1].channels:
            _describe_both(pair, ports, stages)
            continue
        # Only Core ML marks an image. Elsewhere it takes the user's word, and a B that does more than A.
        raw = [*map(_is_raw, pair.graphs, ports)]
        does_more = len(_signs(stages[1])) > len(_signs(stages[0])) or (raw[1] and not raw[0])
        if ports[0].channels or ports[1].channels or does_more or ports[1].normalisation:
            _unwrap_one(pair, 0 if ports[0].channels else 1, ports, stages, declared)
            judged = True
    if declared and not judged:
        pair.found.notes.append(
            "--mean and --std were not checked: neither model prepares an image for the other's input"
        )


def _images(a: Graph, b: Graph) -> Iterator[tuple[Port, Port]]:
    """The inputs that could be the same image: by name, and the rest in order."""
    ours, theirs = ([port for port in graph.inputs if _could_be_image(port)] for graph in (a, b))
    named = {port.name: port for port in theirs}
    yield from ((port, named[port.name]) for port in ours if port.name in named)
    taken = {port.name for port in ours}
    yield from zip((port for port in ours if port.name not in named), (p for p in theirs if p.name not in taken))


def _could_be_image(port: Port) -> bool:
    return bool(port.channels or channel_count(port)) or port.value.shape is None


def _is_raw(graph: Graph, port: Port) -> bool:
    """Whether it takes bytes as the numbers that they are, and not as quantised codes."""
    return (
        port.value.dtype == "uint8"
        and not port.value.encoding
        and all(op.kind != "DequantizeLinear" for op in graph.ops())
    )


def _describe_both(pair: Pair, ports: Sequence[Port], stages: Sequence[list[Stage]]) -> None:
    """Both are fed the same pixels, so their scalings stay in the graphs and are judged there."""
    spans = [_span(together(own)) for own in stages]
    if spans[0] != spans[1]:
        text = f"the pixels of {ports[0].name} become {spans[0]} in A and {spans[1]} in B"
        pair.say(f"input.{ports[0].name}.pixels", spans, Impact.NONE, text)


def _unwrap_one(
    pair: Pair, side: int, ports: Sequence[Port], stages: Sequence[list[Stage]], declared: Normalisation | None
) -> None:
    image, plain = ports[side], ports[1 - side]
    own = together(stages[1 - side])
    takes_pixels = _is_raw(pair.graphs[1 - side], plain) or np.abs(own.scale).max() < _SCALES_PIXELS
    wrapping, inside = _split(stages[side], stages[1 - side])
    scaling = (image.normalisation or UNSCALED).then(together(wrapping)).then(together(inside).inverse())
    pair.graphs[side] = _without(pair.graphs[side], image, wrapping, together(wrapping))
    if inside:
        pair.graphs[1 - side] = _without(pair.graphs[1 - side], plain, inside, own)

    span, order = _span(scaling), " in BGR order" if image.channels == "BGR" else ""
    does = f"the pixels of {image.name} reach the network as {span}{order} {WHERE[side]}"
    does += f" ({_formula(scaling)})" if span != _span(UNSCALED) else ", unscaled"
    field = f"input.{ports[0].name}.pixels"
    if declared:
        if max(map(len, declared)) > max(channel_count(image), 1):
            raise MdiffError(f"--mean and --std give three channels, but the image {image.name} has one")
        wanted = declared.scaling()
        claim = f"--mean and --std declare {_span(wanted)}" + (" in RGB order" if order else "")
    elif takes_pixels and not order:
        wanted, claim = UNSCALED, f"{NAME[1 - side]} takes {_span(UNSCALED)}"
    else:
        hazard = f"the network may expect other values than {span}{order}; give --mean and --std to check them"
        pair.say(field, on_side(side, span + order), Impact.NONE, does, Hazard(hazard, Risk.PIXEL_RANGE))
        return
    values, apart = on_side(side, span + order, _span(wanted)), _apart(scaling, wanted)
    if not apart <= _HALF_ROUNDING:
        text = f"{does}, but {claim} ({_formula(wanted)}): as if pixels were off by up to {apart:.3g} of 255"
        pair.say(field, values, Impact.BEHAVIOR, text)
    elif order:
        pair.say(field, values, Impact.BEHAVIOR, f"{does}, but {claim}")
    else:
        pair.say(field, values, Impact.PRECISION if apart > _SINGLE_ROUNDING else Impact.NONE, f"{does}, and {claim}")


def _split(image: list[Stage], plain: list[Stage]) -> tuple[list[Stage], list[Stage]]:
    """The stages to take off each. A network's own normalisation stays where both models spell it alike."""
    for count in range(len(image) + 1):
        if _signs(image[count:]) == _signs(plain):
            return image[:count], []
    return (image, plain) if image else ([], [])


def _signs(stages: Sequence[Stage]) -> str:
    return "".join(stage.signs for stage in stages)


def _without(graph: Graph, port: Port, stages: Sequence[Stage], scaling: Scaling) -> Graph:
    """The graph whose input holds what those stages gave."""
    value = port.value._replace(dtype="float32") if _is_raw(graph, port) else port.value
    laid_out = Scaling(*(np.moveaxis(part, 0, -1) for part in scaling)) if channels_last(port) else scaling
    inner = replace(port, value=value, channels="", scaling=laid_out if stages else None)
    inputs = [inner if other is port else other for other in graph.inputs]
    return replace(graph, nodes=bypassed(graph, stages), inputs=inputs, values=graph.values | {port.tensor: value})


def _apart(scaling: Scaling, wanted: Scaling) -> float:
    """The largest change of a pixel's value that has the same effect as the one scaling has in the other's place."""
    return float(np.abs(scaling.then(wanted.inverse()).apply(_ENDS) - _ENDS).max())


def _span(scaling: Scaling) -> str:
    ends = np.round(scaling.apply(_ENDS), 2) + 0.0  # without a negative zero
    return f"{ends.min():.4g}..{ends.max():.4g}"


def _formula(scaling: Scaling) -> str:
    return f"scale {_numbers(scaling.scale)}, bias {_numbers(scaling.bias)}"


def _numbers(values: Array) -> str:
    if values.size > 3:
        return "from a mean image"
    texts = [f"{value + 0.0:.4g}" for value in values.ravel()]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
