"""The panes that the user moves in: the summary, the rows and the tree of layers."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache

from textual import events

from mdiff.tui.draw import layers, rows, strip, summary
from mdiff.tui.draw.spans import Line, fit, width_of
from mdiff.tui.panes import Menu
from mdiff.tui.state.layers import Layer
from mdiff.tui.state.view import View

_CACHED_LINES = 2000
_STRIP_START = 2  # cells from the corner
_SHORTEST_SUBTITLE = 18  # cells kept for it, so that the strip stays put while the row number grows


class Summary(Menu):
    """The cursor moves from entry to entry, and an entry takes several lines."""

    PADDING = 1
    MARGIN = 4

    def __init__(self, view: View, changed: Callable[[], object], chosen: Callable[[], object]) -> None:
        super().__init__(self._clicked, chosen, "summary", framed=True)
        self.view, self.changed = view, changed
        self._lines: list[Line] = []
        self._starts: list[int] = []
        self._drawn: tuple[object, ...] = ()
        self.title = "Summary"

    @property
    def count(self) -> int:
        return len(self._lines)

    def draw(self, index: int, width: int) -> Line:
        return self._lines[index]

    def body(self, width: int, height: int) -> list[Line]:
        place = f"{self.view.entry_index + 1} of {len(self._starts)}"
        self.subtitle = ("↓ more · " if self.top + height < self.count else "") + f"enter shows the rows · {place}"
        return super().body(width, height)

    def sync(self) -> None:
        if not self.width:
            return
        if (drawn := (self.view.target, self.width)) != self._drawn:
            self._drawn, (self._lines, self._starts) = drawn, summary.draw(self.view.target, self.width)
        self.cursor = self._starts[self.view.entry_index]
        self.follow()

    def move(self, lines: int) -> None:
        """Past either end, it scrolls to what stands there."""
        wanted = self.view.entry_index + lines
        self.view.choose(wanted)
        self.changed()
        self.slide(wanted - self.view.entry_index)

    def on_resize(self) -> None:
        self.sync()

    def _clicked(self) -> None:
        self.view.choose(bisect_right(self._starts, self.cursor) - 1)
        self.changed()


class RowList(Menu):
    def __init__(self, view: View, changed: Callable[[], object], chosen: Callable[[], object]) -> None:
        super().__init__(self._moved, chosen, "rows", framed=True)
        self.view, self.changed = view, changed
        self._lines: dict[tuple[int, int], Line] = {}
        self._drawn: tuple[object, ...] = (None,)

    @property
    def count(self) -> int:
        return len(self.view.listing)

    def draw(self, index: int, width: int) -> Line:
        if (index, width) not in self._lines:
            self._lines[index, width] = fit(rows.draw(self.view, index, width - 1), width)
        return self._lines[index, width]

    def body(self, width: int, height: int) -> list[Line]:
        self.title, self.subtitle = rows.title(self.view, width - 1), rows.subtitle(self.view, width)
        if not self.count:
            return [[("  No row matches.", "muted")] if y == 0 else [] for y in range(height)]
        return super().body(width, height)

    @property
    def _strip_cells(self) -> int:
        """As with a scroll bar, there are none while all lines are on screen."""
        room = self.width - max(width_of([(self.subtitle, "")]), _SHORTEST_SUBTITLE) - 5
        return max(room, 0) if self.count > self.height else 0

    def bottom(self, width: int, role: str) -> Line:
        if not (cells := self._strip_cells):
            return super().bottom(width, role)
        (corner, _), *subtitle = super().bottom(width - cells, role)
        drawn = strip.draw(self.view, self.top, self.height, cells, role)
        return [(corner[:_STRIP_START], role), *drawn, (corner[_STRIP_START:], role), *subtitle]

    def sync(self) -> None:
        view = self.view
        drawn = (view.listing, len(view.listing), view.marks_version)
        rearranged = view.listing is not self._drawn[0]
        if drawn != self._drawn or len(self._lines) > _CACHED_LINES:
            self._drawn, self._lines = drawn, {}
        self.cursor = view.line
        self.follow(always=rearranged)

    def on_click(self, event: events.Click) -> None:
        cell, cells = event.x - _STRIP_START, self._strip_cells
        if event.y == self.size.height - 1 and 0 <= cell < cells:
            first, end = strip.stretches(self.view, cells)[cell : cell + 2]
            self.view.go_to_worst(self.view.listing.order[min(first, end - 1) : end].tolist())
            self.changed()

    def _moved(self) -> None:
        self.view.go_to_line(self.cursor)
        self.changed()


class LayerTree(Menu):
    """Opens along the path to the current row, and wherever the user has opened it."""

    def __init__(self, view: View, changed: Callable[[], object], chosen: Callable[[], object]) -> None:
        super().__init__(self._moved, chosen, "layers", framed=True)
        self.view, self.changed = view, changed
        self.layers_shown: list[Layer] = []
        self._opened = {layer.path for layer in view.target.tree.trunk}  # by path, which holds across targets
        self._expanded: set[str] = set()
        self._lines: dict[tuple[Layer, int], Line] = {}
        self._drawn: tuple[object, ...] = ()
        self.title = "Layers"

    @property
    def count(self) -> int:
        return len(self.layers_shown)

    @property
    def selected(self) -> Layer | None:
        return self.layers_shown[self.cursor] if self.layers_shown else None

    def draw(self, index: int, width: int) -> Line:
        layer = self.layers_shown[index]
        if (layer, width) not in self._lines:
            self._lines[layer, width] = layers.tree_line(self.view, layer, layer.path in self._expanded, width)
        return self._lines[layer, width]

    def sync(self) -> None:
        view, wanted = self.view, self.selected
        if view.row and not (self.active and wanted):
            wanted = view.target.layer_of(view.position)
            self._expanded = self._opened | {layer.path for layer in wanted.ancestry[:-1]}
        drawn = (view.target, view.order, view.marks_version, frozenset(self._expanded))
        if drawn != self._drawn:
            if drawn[:2] != self._drawn[:2]:
                self._children = cache(view.children_of)
            self._drawn, self._lines = drawn, {}
            self.layers_shown = view.target.tree.visible(self._expanded, self._children)
        if wanted and (layer := view.target.tree.by_path.get(wanted.path)) in self.layers_shown:
            self.cursor = self.layers_shown.index(layer)
        self.cursor = max(min(self.cursor, self.count - 1), 0)
        self.follow()

    def set_open(self, opened: bool) -> None:
        """Open or close the layer. Where there is nothing to do, go to its first child or to its parent."""
        if not (layer := self.selected):
            return
        if layer.children and opened != (layer.path in self._expanded):
            for paths in (self._opened, self._expanded):
                (paths.add if opened else paths.discard)(layer.path)
        elif opened and layer.children:
            self.move(1)
        elif not opened and layer.parent and layer.parent.parent:
            self.move(self.layers_shown.index(layer.parent) - self.cursor)

    def click_at(self, x: int, y: int, clicks: int) -> None:
        super().click_at(x, y, clicks)
        if clicks == 1 and (layer := self.selected) and layer.children and x <= len(layers.indent(layer)) + 2:
            self.set_open(layer.path not in self._expanded)
            self.changed()

    def _moved(self) -> None:
        if self.selected:
            self.view.go_to_worst(self.selected.positions)
            self.changed()
