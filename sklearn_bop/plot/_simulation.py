"""Plots of a simulation."""

from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from sklearn_bop import Audit, SimulationResult, simulate
from sklearn_bop._arguments import check_option, check_type
from sklearn_bop.plot._frame import axes
from sklearn_bop.plot._heatmap import draw_heatmap

Kind = Literal["error_rate", "heatmap", "mse"]

# Okabe and Ito's colours. Markers and dashes repeat what they say.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv"
_BOUNDS = (
    ("mse_upper", "Upper bound", "--"),
    ("mse_upper_paper", "Paper's upper bound", "-."),
    ("mse_lower", "Lower bound (worst case)", ":"),
)
_ERROR_RATE = "Error rate of the threshold rule"


class SimulationDisplay:
    """Draw how the errors of the estimated BoP fall as groups grow.

    Create it from the result of :func:`~sklearn_bop.simulate`, or with
    :meth:`from_audit`. It needs matplotlib.

    Parameters
    ----------
    result : SimulationResult
        The simulation to draw.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the last plot.
    figure_ : matplotlib Figure
        The figure that holds them.
    lines_ : list of matplotlib Line2D
        A curve per threshold, or the MSE and then its bounds. Empty for a heat map.
    im_ : matplotlib AxesImage or None
        The heat map.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions, simulate
    >>> from sklearn_bop.plot import SimulationDisplay
    >>> audit = audit_predictions(
    ...     [1, 1, 1, 1], [0, 1, 0, 0], [1, 1, 1, 0], group_features=list("aabb")
    ... )
    >>> result = simulate(audit, [10, 30, 100], epsilon=0.4, random_state=0)
    >>> display = SimulationDisplay(result).plot(kind="mse")
    >>> display.ax_.get_xlabel()
    'Rows per group'
    """

    def __init__(self, result: SimulationResult) -> None:
        self.result = result

    @classmethod
    def from_audit(
        cls,
        audit: Audit,
        samples_per_group: ArrayLike,
        *,
        kind: Kind = "error_rate",
        ax: Any = None,
        **simulate_params: Any,
    ) -> Self:
        """Simulate from an audit, and draw the result.

        Parameters
        ----------
        audit : Audit
            The audit to resample.
        samples_per_group : int or array-like of int
            The sizes to try.
        kind : {"error_rate", "heatmap", "mse"}, default="error_rate"
            What to draw, as in :meth:`plot`.
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure.
        **simulate_params : dict
            Passed to :func:`~sklearn_bop.simulate`.

        Returns
        -------
        display : SimulationDisplay
            The display, which keeps the simulation as `result`.
        """
        check_option(kind, "kind", get_args(Kind))
        result = simulate(audit, samples_per_group, **simulate_params)
        return cls(result).plot(ax, kind=kind)

    def plot(self, ax: Any = None, *, kind: Kind = "error_rate") -> Self:
        """Draw the simulation. Bars are 95% Monte Carlo intervals.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure.
        kind : {"error_rate", "heatmap", "mse"}, default="error_rate"
            `"error_rate"` draws the error rate of the threshold rule against the rows
            per group, one curve for each threshold. `"heatmap"` draws the same as a
            grid. `"mse"` draws the mean squared error with its minimax bounds.

        Returns
        -------
        display : SimulationDisplay
            This display.
        """
        check_option(kind, "kind", get_args(Kind))
        remedy = "To start from an audit, use SimulationDisplay.from_audit."
        check_type(self.result, "result", SimulationResult, remedy)
        ax = axes(ax)
        self.ax_, self.figure_ = ax, ax.figure
        self.lines_: list[Any] = []
        self.im_ = None
        order = np.argsort(self.result.samples_per_group)
        if kind == "heatmap":
            self._heatmap(order)
            return self
        if kind == "mse":
            self._mse(order)
        else:
            self._error_rate(order)
        ax.set(xlabel="Rows per group", xscale="log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.grid(alpha=0.3)
        ax.legend(fontsize="small")
        return self

    def _curve(self, order: Any, y: Any, interval: Any, style: int, label: str) -> None:
        x, colour = self.result.samples_per_group[order], _COLOURS[style % 7]
        marker = _MARKERS[style % 5]
        self.lines_ += self.ax_.plot(
            x, y[order], color=colour, marker=marker, markersize=4, label=label
        )
        if self.result.method != "exact":
            self.ax_.vlines(x, *interval[order].T, color=colour, linewidth=1)

    def _error_rate(self, order: Any) -> None:
        result = self.result
        for i, epsilon in enumerate(result.epsilon):
            rate, interval = result.error_rate[:, i], result.error_rate_interval[:, i]
            self._curve(order, rate, interval, i, f"epsilon = {epsilon:g}")
        self.ax_.set(ylabel=_ERROR_RATE, ylim=(-0.03, 1.03))

    def _mse(self, order: Any) -> None:
        result = self.result
        self._curve(order, result.mse, result.mse_interval, 0, "Estimated BoP")
        for name, label, dashes in _BOUNDS:
            bound = np.array([getattr(result.bounds[i], name) for i in order])
            # The lower bound is undefined for fewer than four groups, and 0 for four.
            if (bound > 0).any():
                self.lines_ += self.ax_.plot(
                    result.samples_per_group[order],
                    bound,
                    color="0.25",
                    linestyle=dashes,
                    marker="_" if len(order) == 1 else None,
                    label=label,
                )
        self.ax_.set(ylabel="Mean squared error")
        # A log scale would hide an error of exactly zero.
        if (result.mse > 0).all():
            self.ax_.set(yscale="log")
            # Headroom keeps the legend off the curves.
            self.ax_.set_ylim(top=5 * self.ax_.get_ylim()[1])

    def _heatmap(self, order: Any) -> None:
        result = self.result
        across = np.argsort(result.epsilon)
        self.im_ = draw_heatmap(
            self.ax_,
            result.error_rate[np.ix_(order, across)],
            rows=[f"{m:,}" for m in result.samples_per_group[order]],
            columns=[f"{epsilon:g}" for epsilon in result.epsilon[across]],
            label=_ERROR_RATE,
            top=1,
            write="{:.2f}".format,
        )
        self.ax_.set(
            xlabel=f"Threshold epsilon (the BoP is {result.bop:.3g})",
            ylabel="Rows per group",
        )
