"""The detail pane. It reads the weights of the row that it shows in the background."""

from functools import partial

import numpy as np
from textual.message import Message

from mdiff.results.diff import Row, WeightPair
from mdiff.text import counted
from mdiff.tui import background
from mdiff.tui.draw import detail, layers, neighbours
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.rows import label
from mdiff.tui.draw.spans import Line, heading
from mdiff.tui.panes import Page
from mdiff.tui.state.layers import Layer
from mdiff.tui.state.view import View
from mdiff.tui.state.weights import Profile, profile
from mdiff.watch import Watch

_SETTLE = 0.06  # seconds on a row before its weights are read, so that a held key reads none


class Inspector(Page, can_focus=True):
    class Profiled(Message):
        pass

    def __init__(self, view: View) -> None:
        super().__init__(self._lay_out, "detail", title="")
        self.view = view
        self.with_neighbours = self.zoomed = False
        self.profiles: dict[WeightPair, Profile | str] = {}
        self._subject: Row | Layer | None = None

    def show(self, layer: Layer | None) -> None:
        """This layer, or else the line under the cursor."""
        subject = layer or self.view.row
        if subject is not self._subject:
            self._subject, self.top = subject, 0
            if isinstance(subject, Row) and any(pair not in self.profiles for pair in detail.weights_of(subject)):
                self.set_timer(_SETTLE, partial(self._read_weights, subject))
        self.reload()

    def _lay_out(self, width: int) -> list[Line]:
        view, subject, self.title = self.view, self._subject, ""
        if isinstance(subject, Layer):
            self.title = subject.path
            return layers.summary(view.target, np.array(subject.positions), width)
        if subject is None:
            return []
        if len(view.selected) > 1 and not view.grouped:
            self.title = "Folded rows · enter opens"
            return layers.summary(view.target, view.selected, width)
        nodes = subject.a or subject.b
        facts = [f"one of {counted(len(view.selected), 'repeat')}"] if len(view.selected) > 1 else []
        facts += [f"in {body}" for body in subject.within[-1:]]
        facts += [f"in {subject.part}"] if subject.part else []
        facts += [subject.status.value] if not view.target.alone else []
        facts += [f"matched by {subject.matched_by}"] if subject.matched_by else []
        name = label(subject, nodes) if nodes else subject.changes[0].field
        self.title = " · ".join([clip(name, max(width - len(" · ".join(facts)) - 6, 16)), *facts])
        lines = detail.draw(view.target, subject, self.profiles, width, roomy=self.zoomed)
        drawing = neighbours.draw(view.target, view.position, width) if self.with_neighbours else []
        return lines + ([[], heading("Neighbours"), *drawing] if drawing else [])

    def _read_weights(self, row: Row) -> None:
        def check() -> None:
            if self._subject is not row:
                raise background.Cancelled

        def read(pair: WeightPair) -> None:
            with Watch().unchanged():
                found = profile(pair, check)
            keep(pair, found)

        def keep(pair: WeightPair, outcome: Profile | Exception) -> None:
            self.profiles[pair] = outcome if isinstance(outcome, Profile) else f"cannot be read: {outcome}"
            self.post_message(self.Profiled())

        for pair in detail.weights_of(row):
            if self._subject is row and pair not in self.profiles:
                background.start(partial(read, pair), partial(keep, pair))

    def on_inspector_profiled(self) -> None:
        self.reload()
