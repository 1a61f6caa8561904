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
    signed: bool = False,
) -> Any:
    """Draw `values` on a scale up to `top`, first row lowest; return the image.

    The scale starts at 0, or at ``-top`` if they are `signed`. NaN is left blank.
    """
    scale = {"cmap": "RdBu", "vmin": -top} if signed else {"cmap": "cividis", "vmin": 0}
    image = ax.imshow(values, vmax=top, origin="lower", aspect="auto", **scale)
    colorbar = ax.figure.colorbar(image, ax=ax, label=label)
    colorbar.locator.set_params(integer=top > 1)
    for axis, names in ((ax.xaxis, columns), (ax.yaxis, rows)):
        step = -(-len(names) // _MOST_LABELS)
        axis.set_ticks(range(0, len(names), step), names[::step], parse_math=False)
    if len(columns) * max(map(len, columns)) > 40:
        ax.tick_params(axis="x", labelrotation=45)
    if len(rows) <= 2 * _MOST_LABELS and len(columns) <= _MOST_LABELS:
        for (row, column), value in np.ndenumerate(values):
            if signed and np.isnan(value):
                continue
            dark = abs(value) > 0.6 * top if signed else value < top / 2
            ax.text(
                column,
                row,
                write(float(value)),
                ha="center",
                va="center",
                fontsize="small",
                color="white" if dark else "black",
            )
    return image
