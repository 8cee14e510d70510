"""What each model is fed: a sample's values, seeded ones for the rest, and for B the same in its own form."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdiff.graph import UNKNOWN_SHAPE, Array, Port, Shape, Value, dtypes
from mdiff.graph.images import channel_count
from mdiff.graph.model import Scaling
from mdiff.numerics.program import Program
from mdiff.numerics.quantised import code_range
from mdiff.ops import kinds
from mdiff.ops.runtime import CannotRun
from mdiff.results.diff import Correspondence, Link
from mdiff.running import images
from mdiff.running.samples import Sample
from mdiff.running.seeding import Seeded, Seeds

Feeds = dict[str, Array]  # by input tensor


class Fed(NamedTuple):
    """What an input got."""

    name: str
    shape: Shape
    given: bool  # by the user
    what: str


class Feeder:
    def __init__(
        self,
        programs: Sequence[Program],
        links: Correspondence | None,
        values: Sequence[Callable[[str], Value]],
        declared: Scaling | None,
    ) -> None:
        """`values` tell the shapes of each program's tensors, and `declared` is the user's word on images."""
        self._programs, self._declared = programs, declared
        self._shapes: Sequence[Mapping[str, Shape]] = links.shapes if links else [{}]
        self._links = links.inputs if links and len(programs) > 1 else []
        self._assumed = links.assumed if links else [{}]
        self._seeds = [Seeds(p.graph, shapes, value) for p, shapes, value in zip(programs, self._shapes, values)]
        self.fed: dict[str, Fed] = {}

    def base(self, sample: Sample) -> Feeds:
        """Raises `CannotRun`."""
        ports = self._programs[0].graph.inputs
        given, feeds = sample.arrays(ports), {}
        shown = sample.image and images.port_for(sample.image, ports)
        for port in ports:
            if port.name in given:
                values, what = _as_held(given[port.name], port), ""
            elif sample.image and port is shown:
                shape = self._shapes[0].get(port.tensor) or port.default_shape or port.value.shape or ()
                values, what = self._picture(images.load(sample.image, port, shape), port, shape)
            else:
                values, what = self._as_assumed(0, port) or self._seeded(port)
            feeds[port.tensor] = values
            self.fed[port.name] = Fed(port.name, values.shape, port.name in given or port is shown, what)
        return feeds

    def target(self, base: Feeds) -> Feeds:
        """Raises `CannotRun`."""
        feeds = {link.b: link.to_b(base[link.a]) for link in self._links}
        for port in self._programs[1].graph.inputs:
            shape = self._shapes[1][port.tensor]
            if port.tensor not in feeds:
                feeds[port.tensor], what = self._as_assumed(1, port) or self._seeds[1].values(
                    port, _limits(self._programs[1], port)
                )
                self.fed[port.name] = Fed(port.name, shape, False, f"{what}, only in B")
            elif feeds[port.tensor].dtype == object and port.value.dtype != "string":
                raise CannotRun(f"its input {port.name} takes {port.value.dtype}, not text")
            elif shape is not UNKNOWN_SHAPE and feeds[port.tensor].shape != shape:
                raise CannotRun(f"its input {port.name} takes {list(shape)}, not {list(feeds[port.tensor].shape)}")
        return feeds

    def _as_assumed(self, side: int, port: Port) -> Seeded | None:
        tensor = self._assumed[side].get(port.tensor)
        return (np.array(tensor.array(), order="C"), "the values that the comparison assumed") if tensor else None

    def _seeded(self, port: Port) -> Seeded:
        seeds = self._seeds[0]
        if self._scaling(port):
            shape = seeds.shape(port)
            planes = [size or 0 for size in images.planes(port, shape) if not isinstance(size, str)]
            values, what = self._picture(seeds.random(port).integers(0, 256, [*shape[:-3], *planes]), port, shape)
            return values, f"random {what}"
        return seeds.values(port, self._shared_limits(port))

    def _picture(self, pixels: Array, port: Port, shape: Sequence[int | str | None]) -> Seeded:
        scaling = self._scaling(port) or (images.AS_THEY_ARE if port.value.dtype == "uint8" else images.TO_ONE)
        values, ends = images.as_input(pixels, scaling, port, shape), scaling.apply(np.array([[[0, 255]]]))
        hint = " (--mean and --std can change that)" if scaling is images.TO_ONE else ""
        real = scaling is not images.AS_THEY_ARE
        return _as_codes(values, port) if real else values, f"pixels as {ends.min():.3g}..{ends.max():.3g}{hint}"

    def _scaling(self, port: Port) -> Scaling | None:
        """What the model, the user or else the other model says that pixels become at this input."""
        if not channel_count(port):
            return None
        twins = (twin for link, twin in self._twins(port) if not twin.channels)
        return images.scaling_of(port) or self._declared or next(map(images.scaling_of, twins), None)

    def _shared_limits(self, port: Port) -> tuple[float, float] | None:
        """The values that neither model cuts off when it quantises this input."""
        found = [_limits(self._programs[0], port)]
        for link, twin in self._twins(port):
            if limits := _limits(self._programs[1], twin):
                low, high = sorted(float(link.to_a(np.full((), end, np.float32)).mean()) for end in limits)
                found.append((low, high))
        lows, highs = zip(*filter(None, found)) if any(found) else ((0,), (0,))
        return (max(lows), min(highs)) if max(lows) < min(highs) else found[0]

    def _twins(self, port: Port) -> list[tuple[Link, Port]]:
        links = (link for link in self._links if link.a == port.tensor)
        return [(link, twin) for link in links for twin in self._programs[1].graph.inputs if twin.tensor == link.b]


def _as_held(values: Array, port: Port) -> Array:
    return port.scaling.apply(values).astype(np.float32) if port.scaling else values


def _as_codes(values: Array, port: Port) -> Array:
    encoding = port.value.encoding
    return values / encoding.scale + encoding.zero_point if encoding and port.value.dtype in dtypes.INTEGERS else values


def _limits(program: Program, port: Port) -> tuple[float, float] | None:
    """The ends of an input's quantised range, as the input holds them: as codes, or as real numbers."""
    if port.value.dtype not in dtypes.FLOATS:
        return code_range(port.value.dtype) if port.value.encoding and port.value.dtype in dtypes.INTEGERS else None
    names = [port.tensor]
    for name in names:
        for step in program.readers.get(name, ()):
            if step.op.kind == "QuantizeLinear" and (encoding := program.encoding(step.op.outputs[0])):
                low, high = ((code - encoding.zero_point) * encoding.scale for code in code_range(encoding.dtype))
                return low, high
            if step.op.kind == "Transpose" or step.op.kind in kinds.RESHAPES:
                names += step.op.outputs
    return None
