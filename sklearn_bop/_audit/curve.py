"""Audit two models' risks over a range of thresholds or capacities."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from sklearn_bop._audit import storage
from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.predictions import judge_tally
from sklearn_bop._data.decisions import AXES, Axis
from sklearn_bop._data.selection import Inputs
from sklearn_bop._extras import require
from sklearn_bop._report.advice import Recommendation
from sklearn_bop._report.curve import caveats, document, first_screen, recommendation
from sklearn_bop._report.document import Document, Form, Screen
from sklearn_bop._report.formats import Reported
from sklearn_bop._results.caveats import hidden_harm
from sklearn_bop._results.curve import CurveResults
from sklearn_bop._results.names import Names
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.curves import Grid, tally_predicted_curve
from sklearn_bop._tally.inputs import read_outcome, with_durations
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.records import finite
from sklearn_bop._text import first_few, printable
from sklearn_bop._version import __version__

# A value is found even if arithmetic, or a float32, has rounded it.
_ROUNDING = 1e-7
_MOST_LISTED = 20


class AuditCurve(Reported, Mapping[float, Audit]):
    """A mapping from each threshold, or each capacity, to the `Audit` at that value.

    Get one from `audit_curve` or `PersonalizationAuditor.audit_curve`, and print it to
    see its one `recommendation`, and what each value shows. The values are in rising
    order, and ``curve[0.3]`` also finds one that was computed as ``0.1 + 0.2``.

    Each audit is at the `alpha` that you asked for. That suits a value chosen
    beforehand, and a claim that something holds at every value. To say that the
    personalized model fails somewhere, the report divides `alpha` by the number of
    values.

    Examples
    --------
    >>> from sklearn_bop import AuditCurve, audit_curve
    >>> curve = audit_curve(
    ...     y_true=[1, 0] * 120,
    ...     y_blind=[0.25, 0.25] * 120,
    ...     y_personalized=[0.45, 0.05] * 120,
    ...     group_features={"sex": ["F"] * 120 + ["M"] * 120},
    ...     thresholds=[0.1, 0.3, 0.5],
    ... )
    >>> {threshold: audit.verdict for threshold, audit in curve.items()}
    {0.1: 'certified', 0.3: 'certified', 0.5: 'inconclusive'}
    >>> curve.recommendation.action
    'personalized'
    >>> AuditCurve.from_json(curve.to_json()) == curve
    True
    """

    def __init__(self, results: CurveResults) -> None:
        self._results = results
        self._audits = dict(
            zip(results.values.tolist(), map(Audit, results.points), strict=True)
        )

    def __getitem__(self, value: float) -> Audit:
        if isinstance(value, Real):
            nearest = min(self._audits, key=lambda own: abs(own - value))
            if math.isclose(nearest, value, rel_tol=_ROUNDING):
                return self._audits[nearest]
        listed = ", ".join(first_few((f"{own:.7g}" for own in self), _MOST_LISTED))
        raise KeyError(
            f"This curve has no {self._results.axis} {value!r}, only {listed}. Audit "
            "again with that value."
        )

    def __iter__(self) -> Iterator[float]:
        return iter(self._audits)

    def __len__(self) -> int:
        return len(self._audits)

    @property
    def recommendation(self) -> Recommendation:
        """Which model to ship for the whole range, and why.

        It is the advice by the metric's mean over all thresholds from the lowest to the
        highest, or over the capacities. A harm that is shown at some value, allowing
        for their number, overrides advice to personalize for everyone.

        Balanced accuracy has no such mean, nor has a curve stored before version 0.3.
        Their advice is the one that all values share, or else "undecided".
        """
        return recommendation(self._results)

    @property
    def _span(self) -> Audit | None:
        span = self._results.span
        return None if span is None else Audit(span)

    def overrule(self, *codes: str) -> "AuditCurve":
        """Return this curve without some blockers, as `Audit.overrule` does."""
        return self._changed(lambda audit: audit.overrule(*codes))

    def with_names(
        self,
        outcome: str | None = None,
        decision: str | None = None,
        levels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> "AuditCurve":
        """Return this in your readers' words, as `Audit.with_names` does."""
        return self._changed(lambda audit: audit.with_names(outcome, decision, levels))

    def _changed(self, change: Callable[[Audit], Audit]) -> "AuditCurve":
        audits = list(map(change, self.values()))
        span = self._span and change(self._span)
        return AuditCurve(_results_of(self._results.axis, audits, span))

    def _screen(self) -> Screen:
        return first_screen(self._results)

    def _document(self, form: Form) -> Document:
        return document(self._results, form)

    def _columns(self) -> dict[str, Any]:
        return self._results.columns()

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each value.

        The first column is `threshold` or `capacity`. `action`, `verdict`, `bop`,
        `bop_low` and `bop_high` are those of the audit at that value. `blind`,
        `personalized`, `gain`, `gain_low`, `gain_high`, `observed`, `blind_mean`,
        `personalized_mean` and `changed` are as in `Audit.by_group`, for all rows
        together. `treat_all` and `treat_none` are the metric if everyone gets a yes, or
        nobody does. `refuted_corrected` says whether the verdict is still "refuted" at
        `alpha` over the number of values.
        """
        pandas = require("pandas", extra="pandas", purpose="AuditCurve.to_frame")
        return pandas.DataFrame(self._columns())

    def to_json(self) -> str:
        """Return strict JSON that `from_json` reads in this and every later release.

        It holds the recommendation, the table of `to_frame`, and the audits at each
        value and over their span, as `Audit.from_json` reads them.
        """
        columns = {name: column.tolist() for name, column in self._columns().items()}
        rows = zip(*columns.values(), strict=True)
        found, span = caveats(self._results), self._span
        content = {
            "format_version": storage.FORMAT_VERSION,
            "sklearn_bop_version": __version__,
            "curve": self._results.axis,
            "verdict": self._results.verdict,
            "recommendation": {
                name: getattr(self.recommendation, name)
                for name in ("action", "reason", "next_step")
            },
            "caveats": [caveat.text for caveat in found],
            "caveat_codes": [caveat.code for caveat in found],
            "by_value": finite([dict(zip(columns, row, strict=True)) for row in rows]),
            "audits": [json.loads(audit.to_json()) for audit in self.values()],
            "span": span and json.loads(span.to_json()),
        }
        return json.dumps(content, indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "AuditCurve":
        """Rebuild a curve, computing its results afresh from the stored sums.

        Parameters
        ----------
        text : str or bytes
            What `to_json` returned.

        Returns
        -------
        AuditCurve
            A curve equal to the one that was stored.
        """
        content = storage.parse(text)
        if "curve" not in content or "review" in content:
            raise ValueError(
                "This JSON is not a curve. Open a single audit with Audit.from_json, "
                "and a review with Review.from_json."
            )
        axis, stored = content["curve"], content.get("audits")
        if isinstance(axis, str) and axis in AXES and isinstance(stored, list):
            audits = [Audit.from_json(json.dumps(each)) for each in stored]
            span = content.get("span")
            results = _results_of(
                axis, audits, span and Audit.from_json(json.dumps(span))
            )
            if results.is_whole:
                return cls(results)
        raise ValueError(
            "This curve's JSON is damaged: it does not hold audits of the same rows at "
            "rising values. Restore the file, or run the audit again."
        )

    # The audits are pickled as their JSON, which opens in later releases.
    def __getstate__(self) -> dict[str, Any]:
        audits = list(self.values())
        return {"axis": self._results.axis, "audits": audits, "span": self._span}

    def __setstate__(self, state: dict[str, Any]) -> None:
        results = _results_of(state["axis"], state["audits"], state.get("span"))
        AuditCurve.__init__(self, results)

    def __repr__(self) -> str:
        first, values = self._results.first, self._results.values
        return (
            f"<AuditCurve of {printable(first.metric.name)} by "
            f"{list(first.tally.attributes)}: {self._results.axis} from {values[0]:g} "
            f"to {values[-1]:g}, n_values={len(self)}>"
        )


def _results_of(axis: Axis, audits: list[Audit], span: Audit | None) -> CurveResults:
    points = tuple(audit._results for audit in audits)
    return CurveResults(axis, points, span._results if span else None)


def announce_curve(grid: Grid, found: Iterable[Results]) -> AuditCurve:
    """Make a curve for a user, and warn once of a harm that an exclusion hides.

    `found` has the results by each of the grid's rules, and then any for their span.
    """
    every, size = tuple(found), len(grid.rules)
    results = CurveResults(grid.axis, every[:size], *every[size:])
    hidden = (
        caveat for point in results.points for caveat in hidden_harm(point.groups)
    )
    if caveat := next(hidden, None):
        caveat.warn()
    return AuditCurve(results)


def audit_curve(
    y_true: Any,
    y_blind: Any,
    y_personalized: Any,
    *,
    group_features: Any,
    thresholds: Iterable[float] | None = None,
    capacities: Iterable[float] | None = None,
    metric: str = "net_benefit",
    data: Any = None,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    labels: Any = None,
    pos_label: Any = None,
    min_group_size: int = 0,
    epsilon: float = 0.0,
    alpha: float = 0.05,
    threshold: float | None = None,
    capacity: float | None = None,
    margin: float | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    sequential: bool = False,
    duration: Any = None,
    horizon: float | None = None,
    censoring: str = "risk",
) -> AuditCurve:
    """Audit two models' risks at each of several thresholds, or capacities.

    Each audit equals, to rounding error, the one that `audit_predictions` makes at that
    value alone, but the rows are read only once. Choose the range beforehand, to span
    the values at which anyone would act.

    Parameters
    ----------
    y_true, group_features : array-like or str
        As in `audit_predictions`.
    y_blind, y_personalized : array-like, str or list of str
        Each model's probability of the positive class, or a column per class.
        Decisions are refused, since they are the same at every value.
    thresholds : array-like of float, optional
        The risks from which a model says yes, each between 0 and 1. Without these or
        `capacities`, they are 0.05, 0.1 and so on up to 0.95.
    capacities : array-like of float, optional
        In place of `thresholds`, the shares of the rows that a model may say yes to.
    metric : str, default="net_benefit"
        Or "accuracy", "balanced_accuracy", "false_positive_rate" or
        "false_negative_rate".
    data : data frame, optional
        As in `audit_predictions`. A lazy frame is aggregated by its engine, and takes
        no capacity. With weights, clusters or a column per class, the engine reads it
        again for each threshold.
    group_bins, labels, pos_label, min_group_size, epsilon, alpha : optional
        As in `audit_predictions`.
    threshold : float, optional
        One threshold, which applies at each of the `capacities`. "net_benefit" needs
        it there, since it sets the cost of a false positive.
    capacity : float, optional
        One capacity, which applies at each of the `thresholds`.
    margin, sample_weight, clusters, sequential, duration, horizon, censoring : optional
        As in `audit_predictions`.

    Returns
    -------
    AuditCurve
        A mapping from each value to its `Audit`.

    See Also
    --------
    PersonalizationAuditor.audit_curve : The same for two fitted models.
    sklearn_bop.plot.CurveDisplay : Draw the decision curve and each group's gain.

    Examples
    --------
    >>> from sklearn_bop import audit_curve
    >>> curve = audit_curve(
    ...     y_true=[1, 0] * 120,
    ...     y_blind=[0.25, 0.25] * 120,
    ...     y_personalized=[0.45, 0.05] * 120,
    ...     group_features={"sex": ["F"] * 120 + ["M"] * 120},
    ...     thresholds=[0.1, 0.2, 0.3],
    ... )
    >>> curve[0.2].recommendation.action, curve[0.2].bop
    ('personalized', 0.125)
    """
    question = Question(
        epsilon=epsilon,
        alpha=alpha,
        min_group_size=min_group_size,
        margin=margin,
        sequential=sequential,
    )
    inputs = Inputs(
        y_true, y_blind, y_personalized, group_features, sample_weight, clusters
    )
    grid = Grid.read(thresholds, capacities, threshold=threshold, capacity=capacity)
    outcome = read_outcome(None, horizon, censoring, pos_label)
    inputs = with_durations(inputs, duration, outcome)
    scorings = grid.scorings(get_metric(metric), labels, pos_label, outcome)
    question.check_outcome(outcome)
    question.check_applies(scorings[0].metric, inputs.sampled)
    question.check_rule(grid.rules[0])
    tallies = tally_predicted_curve(inputs, data, group_bins, scorings)
    origin = Provenance(names=Names.of_target(y_true))
    return announce_curve(grid, (judge_tally(t, question, origin) for t in tallies))
