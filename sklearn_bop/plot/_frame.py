"""What the plots share: their axes, and the words around them."""

import textwrap
from typing import Any

from sklearn_bop._extras import require
from sklearn_bop._text import printable

_TEXT_WIDTH = 66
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


def wrap(texts: list[str]) -> str:
    """Start each text on a new line, and keep it to the width of a plot."""
    return "\n".join(textwrap.fill(printable(text), _TEXT_WIDTH) for text in texts)


def draw_heading(ax: Any, title: str, **legend: Any) -> None:
    """Put the title above the axes, and the legend between, where it covers nothing."""
    ax.set_title(title, loc="left", fontsize=10.5, pad=24, **LITERAL)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 10}
    style = {"frameon": False, "fontsize": 9, "columnspacing": 1, "borderaxespad": 0}
    ax.legend(**place, **style | legend)
