"""The two panes that the user moves in: the rows and the tree of layers."""

from collections.abc import Callable

from textual.content import Content
from textual.strip import Strip

from mdiff.text import visible
from mdiff.tui.draw import layers, rows
from mdiff.tui.draw.names import clip
from mdiff.tui.draw.spans import Line
from mdiff.tui.panes import Menu
from mdiff.tui.state.cost import MEASURES
from mdiff.tui.state.layers import Layer
from mdiff.tui.state.view import View

_CACHED_LINES = 2000


class RowList(Menu):
    def __init__(self, view: View, changed: Callable[[], object], chosen: Callable[[], object]) -> None:
        super().__init__(self._moved, chosen, id="rows", classes="framed")
        self.view, self.changed = view, changed
        self._lines: dict[tuple[int, int], Line] = {}
        self._map: list[Line] = []
        self._drawn: tuple[object, ...] = (None,)

    @property
    def count(self) -> int:
        return len(self.view.listing)

    def draw(self, index: int, width: int) -> Line:
        if (index, width) not in self._lines:
            self._lines[index, width] = rows.draw(self.view, index, width)
        return self._lines[index, width]

    def render_line(self, y: int) -> Strip:
        width = self.size.width - rows.STRIP
        if not self.count:
            return self.strip([("  No row matches.", "muted")] if y == 0 else [], self.size.width)
        if len(self._map) != self.size.height:
            self._map = rows.strip(self.view, self.top, self.size.height)
        return Strip.join([self.paint(self.top + y, width), self.strip(self._map[y], rows.STRIP)])

    def sync(self) -> None:
        view = self.view
        drawn = (view.listing, len(view.listing), view.marks_version)
        rearranged = view.listing is not self._drawn[0]
        if drawn != self._drawn or len(self._lines) > _CACHED_LINES:
            self._drawn, self._lines = drawn, {}
        self.cursor = view.line
        self.follow(always=rearranged)

    def slide(self, lines: int) -> None:
        super().slide(lines)
        self._map = []
        self.label(self._title(), self._subtitle())

    def click_at(self, x: int, y: int, clicks: int) -> None:
        order, height = self.view.listing.order, self.size.height
        if x < self.size.width - rows.STRIP:
            super().click_at(x, y, clicks)
            return
        first = y * len(order) // height
        self.view.go_to_worst(order[first : max((y + 1) * len(order) // height, first + 1)].tolist())
        self.changed()

    def _moved(self) -> None:
        self.view.go_to_line(self.cursor)
        self.changed()

    def _title(self) -> str:
        """Each model's name above its column."""
        room = rows.side_width(self.view, self.size.width - rows.STRIP)
        a, b = (clip(visible(name), room - 2) for name in self.view.target.names)
        return f"{a} {'─' * (room + 3 - Content(a).cell_length)} {b}" if b else a

    def _subtitle(self) -> str:
        view = self.view
        shown = len(view.listing.order)
        parts = [f"in {view.scopes[-1].title}"] if view.scopes else []
        parts += ["repeats grouped"] if view.grouped else [f"by {view.order}"] * (view.order != "graph")
        place = f"{view.listing.starts[view.line] + 1:,} of {shown:,}" if shown else "0"
        return " · ".join([*parts, place + " matching" * bool(view.query)])


class LayerTree(Menu):
    """Opens along the path to the current row, and wherever the user has opened it."""

    def __init__(self, view: View, changed: Callable[[], object], chosen: Callable[[], object]) -> None:
        super().__init__(self._moved, chosen, id="layers", classes="framed")
        self.view, self.changed = view, changed
        self.layers_shown: list[Layer] = []
        self._opened: set[str] = set()  # by path, which holds across targets
        self._expanded: set[str] = set()
        self._lines: dict[tuple[Layer, int], Line] = {}
        self._drawn: object = None
        self.border_title = "Layers"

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
        if view.row and not (self.screen.focused is self and wanted):
            wanted = view.target.layer_of(view.position)
            self._expanded = self._opened | {layer.path for layer in wanted.lineage[:-1]}
        drawn = (view.target, view.order, view.marks_version, frozenset(self._expanded))
        if drawn != self._drawn:
            self._drawn, self._lines = drawn, {}
            by_expense = (lambda layer: -view.expense_of(layer)) if view.order in MEASURES else None
            self.layers_shown = view.target.tree.visible(self._expanded, by_expense)
            self._paths = [layer.path for layer in self.layers_shown]
        if wanted and wanted.path in self._paths:
            self.cursor = self._paths.index(wanted.path)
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
