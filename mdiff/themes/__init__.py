"""Colours: our themes, the roles that they colour, and the user's remembered choice."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from platformdirs import user_config_path
from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

from mdiff.textfile import decode_text

STYLESHEET = Path(__file__).with_name("browser.tcss")
DEFAULT = "dark"
WITHOUT_COLOR = "terminal"

# A theme colours a role with the variable `diff-<role>`. Textual's own themes have none, and use the one named here.
ROLES = {
    "behavior": "text-error",
    "unknown": "text-accent",
    "hazard": "text-warning",
    "precision": "text-primary",
    "layout": "text-secondary",
    "accepted": "text-success",
    "added": "text-success",
    "removed": "text-error",
    "accent": "text-primary",
    "op": "text-secondary",
}


def _theme(name: str, *, dark: bool, background: str, panel: str, foreground: str, **roles: str) -> Theme:
    return Theme(
        name,
        primary=roles["accent"],
        accent=roles["accent"],
        error=roles["behavior"],
        warning=roles["hazard"],
        success=roles["added"],
        foreground=foreground,
        background=background,
        surface=background,
        panel=panel,
        dark=dark,
        variables={f"diff-{role}": color for role, color in (roles | {"accepted": roles["added"]}).items()},
    )


_ANSI = BUILTIN_THEMES["ansi-dark"]

THEMES = [
    _theme(
        "dark", dark=True, background="#14171f", panel="#1f2430", foreground="#d8dce6",
        behavior="#ff6b7a", unknown="#d9a0ff", hazard="#ffc55c", precision="#6cb6ff", layout="#56cfc0",
        added="#7fd88f", removed="#ff8f8f", accent="#8fa8ff", op="#93c7dc",
    ),
    _theme(
        "light", dark=False, background="#fcfcfa", panel="#eceef2", foreground="#22262e",
        behavior="#c8102e", unknown="#8431c4", hazard="#9a5b00", precision="#0b62c4", layout="#0a7a70",
        added="#1a7f37", removed="#c23b3b", accent="#3b54c9", op="#1f6683",
    ),
    # Orange against blue, and never red against green.
    _theme(
        "colorblind", dark=True, background="#14171f", panel="#1f2430", foreground="#d8dce6",
        behavior="#ff8c1a", unknown="#e6a3cd", hazard="#f5ec62", precision="#56b4e9", layout="#b4bccb",
        added="#56b4e9", removed="#ff8c1a", accent="#8fa8ff", op="#a9c9e0",
    ),
    replace(
        _ANSI, name="terminal",
        variables=_ANSI.variables | {"diff-unknown": "ansi_magenta"},
    ),
]  # fmt: skip


class Palette(dict[str, Style]):
    """The style for each list of roles, such as "behavior bold", under one theme."""

    def __init__(self, theme: Theme, variables: Mapping[str, str]) -> None:
        colors = {role: Color.parse(variables.get(f"diff-{role}") or variables[other]) for role, other in ROLES.items()}
        background, foreground = Color.parse(variables["background"]), Color.parse(variables["foreground"])
        self._base = Style(color=foreground.rich_color, bgcolor=background.rich_color)
        self._roles = {role: Style(color=color.rich_color) for role, color in colors.items()}
        if theme.ansi:  # the terminal's background is unknown, so nothing can be blended with it
            muted = frame = Style(dim=True)
            cursor, resting = Style(color="default", reverse=True, dim=False), Style(underline=True)
        else:
            muted, frame = (Style(color=background.blend(foreground, share, 1).rich_color) for share in (0.64, 0.25))
            cursor = Style(bgcolor=background.blend(colors["accent"], 0.24).rich_color)
            resting = Style(bgcolor=background.blend(foreground, 0.1, 1).rich_color)
        self._roles.update(muted=muted, same=muted, none=muted, frame=frame, cursor=cursor, resting=resting)

    def __missing__(self, roles: str) -> Style:
        self[roles] = sum((self._roles.get(role) or Style.parse(role) for role in roles.split()), self._base)
        return self[roles]


def names() -> list[str]:
    return [*(theme.name for theme in THEMES), *BUILTIN_THEMES]


def remembered() -> str:
    with suppress(OSError):
        if (name := decode_text(_memory().read_bytes()).strip()) in names():
            return name
    return DEFAULT


def remember(name: str) -> None:
    _memory().parent.mkdir(parents=True, exist_ok=True)
    _memory().write_text(f"{name}\n", "utf-8")


def _memory() -> Path:
    return user_config_path("mdiff") / "theme"
