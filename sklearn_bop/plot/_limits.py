"""Plots of what no method can tell."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_bop import MinimaxBounds, max_attributes, minimax_bounds
from sklearn_bop._arguments import check_option
from sklearn_bop._text import count
from sklearn_bop.plot._frame import axes
from sklearn_bop.plot._heatmap import draw_heatmap

_SEPARATIONS = (0.01, 0.02, 0.05, 0.1, 0.2)
_N_SAMPLES = tuple(10**power for power in range(3, 11))
_CURVES = (
    ("error_lower", "Paper's bound", "#0072B2", "-"),
    ("error_lower_sharp", "Sharp bound", "#D55E00", "--"),
)


class LimitsDisplay:
    """Draw the limits that hold for every method, for groups of equal size.

    Being within a limit does not promise that an audit will succeed;
    :func:`~sklearn_bop.plan_sample_size` answers that. It needs matplotlib.

    Parameters
    ----------
    n_samples : int or array-like of int, default=None
        The rows in all. A heat map takes several, by default 1e3 to 1e10.
    n_groups : int, default=None
        The number of groups. Given with `n_samples`, it marks your data on a curve.
    separation : float or array-like of float, default=None
        The difference in BoP that a test must resolve, by default 0.01. A heat map
        takes several, by default 0.01 to 0.2.
    mse : float or array-like of float, default=None
        For a heat map of the limit on estimating rather than testing: the mean squared
        errors to reach, in place of `separation`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the last plot.
    figure_ : matplotlib Figure
        The figure that holds them.
    lines_ : list of matplotlib Line2D
        The paper's bound and the sharp bound. Empty for a heat map.
    im_ : matplotlib AxesImage or None
        The heat map.

    Examples
    --------
    >>> from sklearn_bop.plot import LimitsDisplay
    >>> display = LimitsDisplay(n_samples=8e9, separation=0.01).plot()
    >>> display.lines_[0].get_ydata()[18:20].round(2)
    array([0.13, 0.97])
    """

    def __init__(
        self,
        *,
        n_samples: ArrayLike | None = None,
        n_groups: int | None = None,
        separation: ArrayLike | None = None,
        mse: ArrayLike | None = None,
    ) -> None:
        self.n_samples = n_samples
        self.n_groups = n_groups
        self.separation = separation
        self.mse = mse

    def plot(
        self,
        ax: Any = None,
        *,
        kind: Literal["attributes", "rows", "heatmap"] = "attributes",
        sharp: bool = False,
    ) -> Self:
        """Draw the limits.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure.
        kind : {"attributes", "rows", "heatmap"}, default="attributes"
            `"attributes"` draws the bounds on a test's error against the number of
            binary attributes, and needs `n_samples`. `"rows"` draws them against the
            rows per group, and needs `n_groups`. `"heatmap"` draws
            :func:`~sklearn_bop.max_attributes`; a dash means that even one group is
            too many.
        sharp : bool, default=False
            Whether a heat map uses the sharp bound. Curves always show both.

        Returns
        -------
        display : LimitsDisplay
            This display.
        """
        check_option(kind, "kind", ("attributes", "rows", "heatmap"))
        self.lines_: list[Any] = []
        self.im_ = None
        if kind == "heatmap":
            self._heatmap(ax, sharp)
        elif kind == "attributes":
            self._by_attributes(ax)
        else:
            self._by_rows(ax)
        return self

    def _open(self, ax: Any) -> None:
        self.ax_ = axes(ax)
        self.figure_ = self.ax_.figure

    def _given(self, kind: str, needed: str) -> MinimaxBounds:
        """Check the settings of a curve, by computing the bounds for them."""
        if getattr(self, needed) is None:
            raise ValueError(f"kind={kind!r} needs {needed}. Pass it to LimitsDisplay.")
        if self.mse is not None:
            raise ValueError(f"mse={self.mse!r} applies only to kind='heatmap'.")
        settings: dict[str, Any] = {"n_samples": 1, "n_groups": 1, "separation": 0.01}
        for name in settings:
            if (value := getattr(self, name)) is not None:
                settings[name] = value
        return minimax_bounds(**settings)

    def _by_attributes(self, ax: Any) -> None:
        given = self._given("attributes", "n_samples")
        n, separation = given.n_samples, given.separation
        k = np.arange(n.bit_length())
        bounds = [
            minimax_bounds(n_samples=n, n_groups=2 ** int(i), separation=separation)
            for i in k
        ]
        here = None if self.n_groups is None else math.log2(given.n_groups)
        self._curves(ax, k, bounds, here, f"{n:,} rows", marker=".")
        self.ax_.set(xlabel="Binary attributes")
        self.ax_.xaxis.get_major_locator().set_params(integer=True)

    def _by_rows(self, ax: Any) -> None:
        given = self._given("rows", "n_groups")
        d, separation = given.n_groups, given.separation
        here = None if self.n_samples is None else given.n_samples // d
        # The sharp bound reaches zero near ln(1 + 4d) / separation ** 2 rows.
        end = 1.1 * math.log(1 + 4 * d) / max(separation**2, 1e-12)
        m = np.unique(np.linspace(1, max(end, 1.1 * (here or 0)), 400).round())
        bounds = [
            minimax_bounds(n_samples=int(i) * d, n_groups=d, separation=separation)
            for i in m
        ]
        self._curves(ax, m, bounds, here, count(d, "group"), marker=None)
        self.ax_.set(xlabel="Rows per group")
        self.ax_.xaxis.set_major_formatter("{x:,.0f}")
        self.ax_.xaxis.get_major_locator().set_params(nbins=5, integer=True)

    def _curves(
        self,
        ax: Any,
        x: Any,
        bounds: list[MinimaxBounds],
        here: float | None,
        title: str,
        marker: str | None,
    ) -> None:
        self._open(ax)
        for name, label, colour, dashes in _CURVES:
            y = np.array([getattr(bound, name) for bound in bounds])
            self.lines_ += self.ax_.plot(
                x, y, color=colour, linestyle=dashes, marker=marker, label=label
            )
        self.ax_.axhline(0.5, color="0.4", linestyle=":", label="Error of 1/2")
        if here is not None:
            self.ax_.axvline(here, color="black", linewidth=1, label="These data")
        self.ax_.set(
            ylabel="Worst-case error of any test",
            ylim=(-0.03, 1.03),
            title=f"{title}, separation {bounds[0].separation:g}",
        )
        self.ax_.grid(alpha=0.3)
        self.ax_.legend(fontsize="small")

    def _heatmap(self, ax: Any, sharp: bool) -> None:
        if self.n_groups is not None:
            raise ValueError(
                f"n_groups={self.n_groups!r} does not apply to kind='heatmap', which "
                "finds the limit on groups. Leave it out."
            )
        if self.mse is not None and self.separation is not None:
            raise ValueError("Pass either separation or mse, not both.")
        name = "separation" if self.mse is None else "mse"
        sizes = self._grid("n_samples", _N_SAMPLES)
        targets = self._grid(name, _SEPARATIONS)
        limits = np.array([[_limit(n, name, t, sharp) for t in targets] for n in sizes])
        self._open(ax)
        self.im_ = draw_heatmap(
            self.ax_,
            limits,
            rows=[f"{int(n):,}" for n in sizes],
            columns=[f"{target:g}" for target in targets],
            label="Most binary attributes not ruled out",
            top=float(np.nanmax(limits, initial=2)),
            write=lambda k: "-" if math.isnan(k) else f"{k:.0f}",
        )
        self.ax_.set(
            xlabel="Separation" if self.mse is None else "Mean squared error",
            ylabel="Rows in all",
        )

    def _grid(self, name: str, default: tuple[float, ...]) -> list[Any]:
        values = getattr(self, name)
        grid = list(
            np.asarray(default if values is None else values, dtype=object).flat
        )
        if not grid:
            raise ValueError(f"{name} must hold at least one value, got {values!r}.")
        return grid


def _limit(n: Any, name: str, target: Any, sharp: bool) -> float:
    if sharp and name == "separation":
        alone = minimax_bounds(n_samples=n, n_groups=1, separation=target)
        if alone.error_lower_sharp > 0.5:
            return math.nan
    return float(max_attributes(n, sharp=sharp, **{name: target}))
