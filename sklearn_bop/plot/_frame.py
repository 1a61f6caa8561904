"""What the plots share: their axes, and the words around them."""

import textwrap
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from sklearn_bop._caveats import Caveat
from sklearn_bop._extras import require
from sklearn_bop._text import printable

_TEXT_WIDTH = 66
# Two of Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED = "#0072B2", "#D55E00"
# A name is text, even with a dollar sign in it.
LITERAL = {"parse_math": False, "usetex": False}


def pyplot() -> Any:
    """Import pyplot, or say how to install it."""
    return require("matplotlib.pyplot", extra="plot", purpose="Plotting")


def axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    """Return `ax`, or else the axes of a new figure."""
    if ax is None:
        _, ax = pyplot().subplots(figsize=size, layout="constrained")
    return ax


def wrap(texts: list[str], width: int = _TEXT_WIDTH) -> str:
    """Start each text on a new line, and keep it to the width of a plot."""
    return "\n".join(textwrap.fill(printable(text), width) for text in texts)


def check_max_groups(max_groups: Any, least: int = 1) -> None:
    """Refuse a limit that is neither None nor a count."""
    whole = isinstance(max_groups, Integral) and not isinstance(max_groups, bool)
    if max_groups is not None and not (whole and max_groups >= least):
        raise ValueError(
            f"max_groups must be a whole number of at least {least}, or None for all "
            f"groups, but got {max_groups!r}."
        )


def titled(
    texts: list[str], caveats: Iterable[Caveat], width: int = _TEXT_WIDTH
) -> str:
    """Write a title that ends with the warnings. `texts` must name any blockers."""
    briefs = (one.brief for one in caveats if one.severity == "warning")
    return wrap(texts + [f"WARNING: {brief.rstrip('.')}." for brief in briefs], width)


def wrap_name(name: str, rank: int, width: int = 56) -> str:
    """Fit a group's name into three lines."""
    lines = textwrap.wrap(name, width, break_on_hyphens=False)
    if len(lines) > 3:
        # The rank tells apart names that differ only in the part that is cut.
        lines = [*lines[:2], f"... (group {rank:,})"]
    return "\n".join(lines)


def row_inches(names: list[str]) -> float:
    """Return the height of a row that any of these wrapped names fits into."""
    return 0.11 + 0.15 * max((name.count("\n") + 1 for name in names), default=1)


def finish(ax: Any, *, void: bool, grid: str = "x") -> None:
    """Add a light grid, and the stamp of an audit that is void."""
    ax.grid(axis=grid, color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    if void:
        stamp_void(ax)


def stamp_void(ax: Any) -> None:
    """Write across the axes, so that they say so even if the title is replaced."""
    place = {"transform": ax.transAxes, "ha": "center", "va": "center", "zorder": 5}
    ax.text(0.5, 0.5, "VOID", size=32, weight="bold", color=RED, alpha=0.4, **place)


def draw_heading(ax: Any, title: str, **legend: Any) -> None:
    """Put the title above the axes, and the legend between, where it covers nothing."""
    ax.set_title(title, loc="left", fontsize=10.5, pad=24, **LITERAL)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 10}
    style = {"frameon": False, "fontsize": 9, "columnspacing": 1, "borderaxespad": 0}
    ax.legend(**place, **style | legend)
