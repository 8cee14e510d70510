"""The terminal browser: `state` is where the user is, `draw` turns that into lines, and the rest is Textual."""

from __future__ import annotations

import os
import sys
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from mdiff.errors import MdiffError

if TYPE_CHECKING:
    from mdiff.request import Request


def run(request: Request, *, query: str = "", theme: str | None = None) -> int:
    """Browse until the user quits. Any failure is raised here, once the terminal has been restored."""
    from mdiff import themes
    from mdiff.tui.app import MdiffApp

    if theme and theme not in themes.names():
        raise MdiffError(f"--theme: '{theme}' is not one of {', '.join(themes.names())}")
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # empty means unset, but not to Textual
    names = [
        label or ("model" if isinstance(source, bytes) else Path(source).name)
        for source, label in zip_longest(request.sources, request.labels)
    ]
    sys.setswitchinterval(0.0005)  # the UI thread gives up the GIL many times per key, and must win it back each time
    app = MdiffApp(request.stages, [*names, *request.ort], query, theme or "", request.unchanged)
    app.run()
    if app.failure:
        raise app.failure
    return 2 if app.return_code else 0
