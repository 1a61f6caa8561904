"""A grid of coloured cells, each with its value written in it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_LABELS = 12


def draw_heatmap(
    ax: Any,
    values: NDArray[np.float64],
    *,
    rows: Sequence[str],
    columns: Sequence[str],
    label: str,
    top: float,
    write: Callable[[float], str],
) -> Any:
    """Draw `values` on a scale from 0 to `top`, first row lowest; return the image."""
    image = ax.imshow(
        values, cmap="cividis", vmin=0, vmax=top, origin="lower", aspect="auto"
    )
    colorbar = ax.figure.colorbar(image, ax=ax, label=label)
    colorbar.locator.set_params(integer=top > 1)
    for axis, names in ((ax.xaxis, columns), (ax.yaxis, rows)):
        step = -(-len(names) // _MOST_LABELS)
        axis.set_ticks(range(0, len(names), step), names[::step])
    if len(columns) * max(map(len, columns)) > 40:
        ax.tick_params(axis="x", labelrotation=45)
    if len(rows) <= 2 * _MOST_LABELS and len(columns) <= _MOST_LABELS:
        for (row, column), value in np.ndenumerate(values):
            ax.text(
                column,
                row,
                write(float(value)),
                ha="center",
                va="center",
                fontsize="small",
                color="white" if value < top / 2 else "black",
            )
    return image
