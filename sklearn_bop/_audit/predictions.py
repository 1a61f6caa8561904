"""Audit the predictions of two models from any framework."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn_bop._arguments import argument
from sklearn_bop._audit.audit import Audit, announce
from sklearn_bop._data.decisions import DecisionRule, Threshold
from sklearn_bop._data.selection import Inputs
from sklearn_bop._results.combining import fingerprint
from sklearn_bop._results.names import Names
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.inputs import (
    read_outcome,
    read_scoring,
    tally_predictions,
    with_durations,
)
from sklearn_bop._tally.tally import Tally
from sklearn_bop._warnings import warn


def judge_tally(tally: Tally, question: Question, provenance: Provenance) -> Results:
    """Answer the question for a tally of fresh rows, and warn if none of them count."""
    provenance = provenance.adding(*tally.caveats)
    results = Results.of(tally, question, provenance)
    if results.groups.worst is None:
        warn(
            f"No group has the rows that its {tally.metric.title} needs, so the BoP is "
            "NaN. Check that the labels hold both classes, and check "
            f"{argument('pos_label')}."
        )
    if not question.sequential:
        return results
    batches = fingerprint(results.tally)
    return results.with_provenance(replace(provenance, batches=batches))


def audit_predictions(
    y_true: Any,
    y_blind: Any,
    y_personalized: Any,
    *,
    group_features: Any,
    data: Any = None,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    metric: str | Callable[[Any, Any], Any] | None = None,
    labels: Any = None,
    pos_label: Any = None,
    min_group_size: int = 0,
    epsilon: float = 0.0,
    alpha: float = 0.05,
    threshold: Threshold | None = None,
    margin: float | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    sequential: bool = False,
    capacity: float | None = None,
    cutoff: str | None = None,
    duration: Any = None,
    horizon: float | None = None,
    censoring: str = "risk",
) -> Audit:
    """Tell whether every group gains from a personalized model, given predictions.

    The rows must be unused in training or choosing either model, and independent
    unless you pass `clusters`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or str
        The true labels or values.
    y_blind, y_personalized : array-like, str or list of str
        What the model without the attributes, and the one with them, predict. For
        "log_loss", "brier" and "roc_auc": the positive class's probability (for AUC,
        any score), or a column per class. Columns that are named after the classes
        are matched by name, and others are taken in the order of `labels`.
    group_features : array-like, Series, data frame, dict of columns, or list of str
        The group attributes. Each combination of their values is a group, and a
        missing value is a value of its own.
    data : data frame, optional
        If given, the four arguments above, `sample_weight`, `clusters` and `duration`
        name its columns. A Polars LazyFrame, a DuckDB relation and a Dask or Spark
        DataFrame are aggregated by their engine.
    group_bins : dict, optional
        Edges for numeric attributes: ``{"age": [30, 50]}`` gives the groups ``< 30``,
        ``[30, 50)`` and ``>= 50``.
    metric : str or callable, optional
        "accuracy", "balanced_accuracy", "net_benefit", "false_positive_rate" and
        "false_negative_rate" judge decisions, and hold at any number of rows.
        "log_loss", "brier", "roc_auc", "squared_error", "absolute_error" and a
        function ``(y_true, y_pred)`` that returns each row's loss are approximate.
        By default it is "accuracy", or "net_benefit" if there is a `threshold` other
        than one half.
    labels : list, optional
        Every class. By default, the sorted values of `y_true`; a prediction outside
        them is an error.
    pos_label : label, optional
        The positive class, for the two rates, for `threshold` and `capacity`, and for
        one column of probabilities or scores. By default 1, if the labels are 0/1, -1/1
        or boolean.
    min_group_size : int, default=0
        Leave groups with fewer rows out of the claim. They stay in the table.
    epsilon : float, default=0.0
        The gain that every group must exceed. -0.02 asks whether nobody loses two
        points.
    alpha : float, default=0.05
        The largest allowed chance of each wrong verdict.
    threshold : float or (float, float), optional
        Call a row positive if the probability of `pos_label` is at least this. Columns
        of floats are then probabilities, and others are decisions. "net_benefit" needs
        it in either case. With ``(low, high)``, the metric is averaged over all the
        thresholds in that span, which needs probabilities and is approximate.
    margin : float, optional
        The largest change in the metric that does not matter to you. By default it is
        a tenth of what the better model gains over the best constant prediction, and at
        most a twentieth of the blind model's mean loss.
    sample_weight : array-like of shape (n_samples,) or str, optional
        Sampling weights. Their scale is irrelevant, and the verdict is approximate.
    clusters : array-like, data frame, str or list of str, optional
        The person, site or sampling unit of each row; rows of one may be dependent.
        The verdict is approximate. Several columns may be nested or crossed, or with
        weights be a survey's strata and numbered units. A note says how they were read.
    sequential : bool, default=False
        Make the results hold at every look, so that you may add batches with ``+`` and
        stop at will. For the metrics of decisions, and "brier".
    capacity : float, optional
        Let each model say yes to at most this share of all rows, by weight: those of
        highest probability. With `threshold`, a row must meet that too. The cut-offs
        come from these rows, so the verdict is approximate, and the audit cannot be
        sequential, be added to another, or read a lazy frame.
    cutoff : str, optional
        For a regression, such as ``"<60"``; the other signs are ``<=``, ``>`` and
        ``>=``. A row whose true value meets it is a case, and a prediction that meets
        it is a yes. Any metric of decisions then applies, and `threshold` only sets
        what a false positive costs.
    duration : array-like of shape (n_samples,) or str, optional
        For censored times, each row's time to its event or to its last contact.
        `y_true` is then 0 for a censored row, `pos_label` (by default 1) for the event,
        and any other whole number for a competing event. `y_true` may instead hold both
        columns, in the form of scikit-survival or of hazardous.
    horizon : float, optional
        The time by which both models predict the risk of the event. The default metric
        is then "brier", unless there is a `threshold` or a `capacity`. The verdict is
        approximate. AUC, ``+``, `sequential` and lazy frames do not apply.
    censoring : {"risk", "group"}, default="risk"
        Rows with a known outcome stand in for the censored ones that have the same
        group and a similar risk, or only the same group. Neither can allow for
        censoring that follows something else which bears on the outcome.

    Returns
    -------
    Audit
        The verdict, and the gain of each group.

    See Also
    --------
    PersonalizationAuditor : Train both models and audit them.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions
    >>> audit = audit_predictions(
    ...     y_true=["ill", "well"] * 20,
    ...     y_blind=["well", "well"] * 20,
    ...     y_personalized=["ill", "well"] * 20,
    ...     group_features={"sex": ["F"] * 20 + ["M"] * 20},
    ... )
    >>> audit.verdict, audit.bop
    ('certified', 0.5)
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
    rule = DecisionRule.of(threshold, capacity)
    outcome = read_outcome(cutoff, horizon, censoring, pos_label)
    inputs = with_durations(inputs, duration, outcome)
    scoring = read_scoring(metric, labels, pos_label, rule, outcome)
    question.check_outcome(outcome)
    question.check_applies(scoring.metric, inputs.sampled)
    question.check_rule(rule)
    tally = tally_predictions(inputs, data, group_bins, scoring)
    origin = Provenance(names=Names.of_target(y_true))
    return announce(judge_tally(tally, question, origin))


def bop_score(
    y_true: Any,
    y_blind: Any,
    y_personalized: Any,
    *,
    group_features: Any,
    data: Any = None,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    metric: str | Callable[[Any, Any], Any] | None = None,
    labels: Any = None,
    pos_label: Any = None,
    min_group_size: int = 0,
    threshold: Threshold | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    capacity: float | None = None,
    cutoff: str | None = None,
    duration: Any = None,
    horizon: float | None = None,
    censoring: str = "risk",
) -> float:
    """Compute the benefit of personalization: the smallest gain of any group.

    The estimate is biased downward and says nothing of its own noise. For a verdict,
    use `audit_predictions`.

    Parameters
    ----------
    y_true, y_blind, y_personalized, group_features : array-like or str
        As in `audit_predictions`.
    data, group_bins, metric, labels, pos_label, min_group_size : optional
        As in `audit_predictions`.
    threshold, sample_weight, clusters, capacity, cutoff : optional
        As in `audit_predictions`. Clusters change no estimate.
    duration, horizon, censoring : optional
        As in `audit_predictions`.

    Returns
    -------
    float
        The smallest gain; higher is better for every metric.

    Examples
    --------
    >>> from sklearn_bop import bop_score
    >>> bop_score([1, 0, 1, 0], [0, 0, 1, 0], [1, 0, 1, 1], group_features=list("aabb"))
    -0.5
    """
    question = Question(min_group_size=min_group_size)
    inputs = Inputs(
        y_true, y_blind, y_personalized, group_features, sample_weight, clusters
    )
    rule = DecisionRule.of(threshold, capacity)
    outcome = read_outcome(cutoff, horizon, censoring, pos_label)
    inputs = with_durations(inputs, duration, outcome)
    scoring = read_scoring(metric, labels, pos_label, rule, outcome)
    tally = tally_predictions(inputs, data, group_bins, scoring)
    return judge_tally(tally, question, Provenance()).groups.bop
