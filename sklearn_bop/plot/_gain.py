"""The plot of each group's gain."""

from typing import Any, Self

import sklearn_bop
from sklearn_bop import Audit, audit_predictions
from sklearn_bop._arguments import check_type
from sklearn_bop._report.chart import Chart
from sklearn_bop.plot._frame import axes, check_max_groups, pyplot
from sklearn_bop.plot._gain_drawing import draw_chart, figure_size


class GainDisplay:
    """Draw each group's gain and its bounds against the threshold.

    The verdict is certified when every included group's bar lies right of the
    threshold, and refuted when one lies left of it. Harmed groups come first, then the
    largest. Create the display with :meth:`from_audit`, :meth:`from_estimator` or
    :meth:`from_predictions`. It needs matplotlib.

    Parameters
    ----------
    audit : Audit
        The audit to draw.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the last plot.
    figure_ : matplotlib Figure
        The figure that holds them.
    points_ : dict of matplotlib Line2D
        The estimated gains, by status.
    bars_ : dict of matplotlib LineCollection
        The bounds, by status.
    threshold_line_ : matplotlib Line2D
        The line at `epsilon`.

    Examples
    --------
    >>> from sklearn_bop.plot import GainDisplay
    >>> display = GainDisplay.from_predictions(
    ...     [1] * 40,
    ...     [0] * 20 + [1] * 20,
    ...     [1] * 30 + [0] * 10,
    ...     group_features={"sex": ["female"] * 20 + ["male"] * 20},
    ... )
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['male (n=20, 50%)', 'female (n=20, 50%)']
    """

    def __init__(self, audit: Audit) -> None:
        self.audit = audit

    @classmethod
    def from_audit(
        cls, audit: Audit, *, max_groups: int | None = 20, ax: Any = None
    ) -> Self:
        """Draw an audit.

        Parameters
        ----------
        audit : Audit
            The audit to draw.
        max_groups, ax : optional
            As in :meth:`plot`.

        Returns
        -------
        display : GainDisplay
            The display.
        """
        return cls(audit).plot(ax, max_groups=max_groups)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        max_groups: int | None = 20,
        ax: Any = None,
        **audit_params: Any,
    ) -> Self:
        """Audit a fitted estimator, and draw the result.

        Parameters
        ----------
        estimator, X, y, epsilon, alpha : object
            As in :func:`~sklearn_bop.audit_estimator`.
        max_groups, ax : optional
            As in :meth:`plot`.
        **audit_params : dict
            Passed to :func:`~sklearn_bop.audit_estimator`, such as `metric`.

        Returns
        -------
        display : GainDisplay
            The display, which keeps the result as `audit`.
        """
        _prepare(max_groups)
        # Looked up here, so that drawing an audit does not load the estimators.
        audit = sklearn_bop.audit_estimator(
            estimator, X, y, epsilon=epsilon, alpha=alpha, **audit_params
        )
        return cls.from_audit(audit, max_groups=max_groups, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_blind: Any,
        y_personalized: Any,
        *,
        group_features: Any,
        max_groups: int | None = 20,
        ax: Any = None,
        **audit_params: Any,
    ) -> Self:
        """Audit two models' predictions, and draw the result.

        Parameters
        ----------
        y_true, y_blind, y_personalized, group_features : array-like or str
            As in :func:`~sklearn_bop.audit_predictions`.
        max_groups, ax : optional
            As in :meth:`plot`.
        **audit_params : dict
            Passed to :func:`~sklearn_bop.audit_predictions`.

        Returns
        -------
        display : GainDisplay
            The display, which keeps the result as `audit`.
        """
        _prepare(max_groups)
        audit = audit_predictions(
            y_true,
            y_blind,
            y_personalized,
            group_features=group_features,
            **audit_params,
        )
        return cls.from_audit(audit, max_groups=max_groups, ax=ax)

    def plot(self, ax: Any = None, *, max_groups: int | None = 20) -> Self:
        """Draw the gains. An arrow marks a bar that goes on past the axes.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure, sized to fit.
        max_groups : int or None, default=20
            The most groups to draw one by one, or None for all. If that leaves any
            out, a profile shows all groups by their share of the rows. Past 60, groups
            are placed by that share, and get no names.

        Returns
        -------
        display : GainDisplay
            This display.
        """
        _prepare(max_groups)
        remedy = "For a fitted auditor, use GainDisplay.from_estimator(auditor, X, y)."
        check_type(self.audit, "audit", Audit, remedy)
        results = self.audit._results
        chart = Chart(results, max_groups or len(results.groups.n))
        ax = axes(ax, figure_size(chart))
        self.ax_, self.figure_ = ax, ax.figure
        self.points_, self.bars_, self.threshold_line_ = draw_chart(ax, chart)
        return self


def _prepare(max_groups: Any) -> None:
    """Fail before any rows are read."""
    check_max_groups(max_groups)
    pyplot()
