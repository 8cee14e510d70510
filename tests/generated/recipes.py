"""From a seed to a pair: a chain of blocks, some of them rewritten, and at most one edit."""

import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx

from tests.generated.blocks import BLOCKS
from tests.generated.graphs import DAMAGE, FLOAT, INT64, Graph


@dataclass(frozen=True)
class Step:
    block: str
    seed: int
    form: str
    settings: dict = field(default_factory=dict)  # those that are edited
    damage: tuple | None = None  # a weight and what happens to it
    skip: int = 0  # add the input of this block (1), or of the one before (2), to the result

    @property
    def is_lossy(self):
        return self.form in BLOCKS[self.block].lossy

    def __str__(self):
        edits = [f"{name}={getattr(value, '__name__', value)}" for name, value in self.settings.items()]
        notes = [self.form, *edits, *[": ".join(self.damage or ())] * bool(self.damage)]
        return f"{self.block}({', '.join(notes)})" + f" + skip {self.skip}" * bool(self.skip)


class Built(NamedTuple):
    model: onnx.ModelProto
    domains: dict  # what each input may hold
    joints: list  # each block's result
    weights: list  # each block's weights, by name


class Recipe(NamedTuple):
    a: list
    twin: list  # A, rewritten
    b: list  # the twin, edited
    edit: str  # its kind, or ""
    tap: int | None  # a block whose result is a second output
    named: bool  # whether B's tensors are named after their blocks, as A's are

    @property
    def lossy(self):
        return any(a.form != b.form and (a.is_lossy or b.is_lossy) for a, b in zip(self.a, self.twin))

    def build(self):
        """A, its twin and B."""
        a, twin = build(self.a, self.tap), build(self.twin, self.tap, self.named)
        return a, twin, build(self.b, self.tap, self.named) if self.edit else twin

    def exact(self):
        """A in single precision throughout."""
        steps = [replace(step, form=BLOCKS[step.block].forms[0]) if step.is_lossy else step for step in self.a]
        return build(steps, self.tap)

    def __str__(self):
        lines = [f"{side}: {' → '.join(map(str, steps))}" for side, steps in (("A", self.a), ("B", self.b))]
        return "\n".join([*lines, f"edit: {self.edit or 'none'}"])


def build(steps, tap=None, named=True):
    g, joints, weights = Graph(), [], []
    start = BLOCKS[steps[0].block].takes
    x = start and g.input("x", FLOAT if start == "float" else INT64, start)
    before = []
    for step in steps:
        block = BLOCKS[step.block]
        before.append(x)
        g.begin(f"{step.block}.{step.seed % 1000}" if named else "", step.seed, step.damage)
        right = {name: values[0] for name, values in block.settings.items()}
        x = block.write(g, x, step.form, **right | step.settings)
        x = g.Add(x, before[-step.skip]) if step.skip else x
        joints.append(x)
        weights.append(g.weights)
    outputs = {"y": x} if tap is None else {"y": x, "tap": joints[tap]}
    return Built(g.model(outputs), g.domains, joints, weights)


def recipe(seed):
    rng = random.Random(seed)
    a = _chain(rng)
    share = rng.choice([0.0, 0.4, 0.4, 1.0])
    twin = [_rewritten(step, rng) if rng.random() < share else step for step in a]
    edit, b = "", twin
    if rng.random() < 0.65 or twin == a:
        edit, b = _edited(twin, rng)
    if not edit and twin == a:
        b = twin = [_rewritten(step, rng) for step in a]
    tap = rng.randrange(len(a) - 1) if len(a) == len(b) > 1 and rng.random() < 0.15 else None
    return Recipe(a, twin, b, edit, tap, named=rng.random() < 0.5)


def _chain(rng):
    steps, kind = [], rng.choice(["float"] * 7 + ["int"] * 2 + [None])
    for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 6])):
        name = rng.choice([name for name, block in BLOCKS.items() if block.takes == kind])
        block = BLOCKS[name]
        form = rng.choice(block.forms + block.lossy) if rng.random() < 0.3 else block.forms[0]
        steps.append(Step(name, rng.getrandbits(30), form, skip=int(_keeps_floats(name) and rng.random() < 0.2)))
        if not (kind := block.gives):
            break
    return steps


def _keeps_floats(name):
    return BLOCKS[name].takes == BLOCKS[name].gives == "float"


def _rewritten(step, rng):
    block = BLOCKS[step.block]
    return replace(
        step, form=rng.choice([form for form in block.forms + block.lossy if form != step.form] or [step.form])
    )


def _edited(steps, rng):
    """The kind of an edit that suits the chain, and the chain after it."""
    for _ in range(10):
        edit, at = rng.choices(list(EDITS), EDITS.values())[0], rng.randrange(len(steps))
        if edited := edit(steps, at, rng):
            return edit.__name__, [*steps[:at], *edited]
    return "", steps


# Each edit gives the chain from `at` on, or None where it does not apply.


def setting(steps, at, rng):
    name, values = rng.choice(list(BLOCKS[steps[at].block].settings.items()))
    return [replace(steps[at], settings={name: rng.choice(values[1:])}), *steps[at + 1 :]]


def weight(steps, at, rng):
    if names := build([replace(steps[at], skip=0)]).weights[0]:
        return [replace(steps[at], damage=(rng.choice(names), rng.choice(list(DAMAGE)))), *steps[at + 1 :]]
    return None


def dropped(steps, at, rng):
    if len(steps) > 1 and steps[at].block in _LIGHT:
        return steps[at + 1 :] if at < len(steps) - 1 else None
    return None


def doubled(steps, at, rng):
    return [steps[at], *steps[at:]] if steps[at].block in _LIGHT else None


def swapped(steps, at, rng):
    if at < len(steps) - 1 and _keeps_floats(steps[at].block) and _keeps_floats(steps[at + 1].block):
        return [steps[at + 1], steps[at], *steps[at + 2 :]]
    return None


def rewired(steps, at, rng):
    if not steps[at].skip:
        return None
    further = at > 0 and _keeps_floats(steps[at - 1].block)
    return [replace(steps[at], skip=rng.choice([0, 2]) if further else 0), *steps[at + 1 :]]


EDITS = {setting: 12, weight: 5, dropped: 2, doubled: 1, swapped: 2, rewired: 4}  # with how often each is tried

# Blocks that can come and go without changing the model's inputs or the type of what follows.
_LIGHT = {
    name
    for name, block in BLOCKS.items()
    if block.takes == block.gives and list(build([Step(name, 0, block.forms[0])]).domains) == ["x"]
}
