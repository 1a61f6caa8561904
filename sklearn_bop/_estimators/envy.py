"""Let every row report each other group's attributes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from sklearn_bop import _limits
from sklearn_bop._audit.envy import EnvyAudit
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, Value, key_order
from sklearn_bop._estimators.base import TwinEstimator
from sklearn_bop._estimators.judging import Judge, Sample
from sklearn_bop._estimators.selective import SelectivePersonalizer
from sklearn_bop._results.provenance import Provenance, Source
from sklearn_bop._results.question import Question
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.tables import (
    Layout,
    native_column,
    read_column,
    replace_columns,
    take_rows,
)

_UNTRIED = Caveat(
    "untried_groups",
    "note",
    "Some groups from fit have a value that no audited row has, so no row was made to "
    "report them.",
)


def audit_envy(
    auditor: Any,
    X: Any,
    y: Any,
    *,
    epsilon: float = 0.0,
    alpha: float = 0.05,
    sample_weight: Any = None,
    clusters: Any = None,
) -> EnvyAudit:
    """Tell whether any group would be served better by misreporting its attributes.

    For each ordered pair of groups, the gain is that of the first group's rows with
    their true attributes over the same rows with the second's. To report another band
    of a binned attribute, a row takes that band's median in `X`. The model predicts
    all of `X` once for each group, of which there may be 50.

    Parameters
    ----------
    auditor : PersonalizationAuditor or SelectivePersonalizer
        A fitted model. The auditor's `metric`, `threshold` and `min_group_size` apply.
    X, y : array-like
        Rows that played no part in training or model selection.
    epsilon : float, default=0.0
        The gain that every pair must exceed. A pair with identical predictions gains
        exactly 0, so pass -0.01 to ask that misreporting gain less than a point.
    alpha : float, default=0.05
        The largest allowed chance of each wrong verdict.
    sample_weight, clusters : array-like, optional
        As in `audit_predictions`.

    Returns
    -------
    EnvyAudit
        The verdict, and the gain of each pair.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_envy
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... ).fit(*make_personalization(random_state=0))
    >>> audit_envy(auditor, *make_personalization(random_state=1)).verdict
    'refuted'
    """
    question = Question(epsilon=epsilon, alpha=alpha)
    if not isinstance(auditor, TwinEstimator):
        # An earlier step could carry the true attributes past a misreport.
        raise TypeError(
            "auditor must be a PersonalizationAuditor or a SelectivePersonalizer, but "
            f"got a {type(auditor).__name__}. Put any preprocessing inside the "
            "auditor; of a search, pass best_estimator_."
        )
    X, record = auditor._check(X), auditor._record
    truth = auditor._decider().read_target(X, y)
    twins, groups = auditor._fitted_auditor(), record.layout.groups(X)
    keys = sorted({*groups.keys, *record.groups}, key=key_order)
    _check_number(len(keys))
    judge = Judge.of(twins.metric, auditor._decider())
    sample = Sample.read(X, truth, groups, sample_weight, clusters)
    notes = list(record.new_groups(groups))
    source: Source = "predictions"
    # The rows of fit teach a frozen model's twin, which only a selective model serves.
    if auditor is not twins or not record.frozen:
        source = record.source(X, truth)
        notes += record.known_clusters(clusters, sample_weight)
    auditor._warn_if_attributes_are_ignored()

    if isinstance(auditor, SelectivePersonalizer):
        honest = auditor._serve(X, judge.ask)
    else:
        honest = judge.ask(twins.personalized_estimator_, X)
    form = _Form(X, record.layout, groups)
    keys.sort(key=form.order)
    tallies = {
        key: judge.tally(sample, judge.ask(auditor._model_for(key), rows), honest)
        for key, rows in form.misreports(keys)
    }
    if len(tallies) < len(keys):
        notes.append(_UNTRIED)
    tally = _by_pair(tallies, keys)
    # The other caveats from fit are about the blind twin, which plays no part here.
    from_fit = record.provenance(Provenance(), tally.design).caveats
    blockers = [caveat for caveat in from_fit if caveat.severity == "blocker"]
    return EnvyAudit(
        tally,
        Provenance(source).adding(*blockers, *notes),
        replace(question, min_group_size=twins.min_group_size),
        attributes=groups.attributes,
        groups=keys,
        stand_ins=form.stand_ins,
    )


def _check_number(n_groups: int) -> None:
    if n_groups > _limits.ENVY_GROUPS:
        raise ValueError(
            f"These {n_groups:,} groups make {n_groups * (n_groups - 1):,} pairs, and "
            f"an audit of envy takes at most {_limits.ENVY_GROUPS} groups. Fit an "
            "auditor with fewer group_features, wider group_bins, or rare values "
            "merged."
        )
    if n_groups < 2:
        raise ValueError(
            "There is only one group, so it has no other to report. Check "
            "group_features and group_bins."
        )


class _Form:
    """Fills in other attributes. Each value is copied from a row, to keep its type."""

    def __init__(self, X: Any, layout: Layout, groups: Groups) -> None:
        self.X, self.positions, self.groups = X, layout.positions, groups
        self.donors: list[dict[Value, int]] = []
        self.stand_ins: dict[str, dict[Value, float]] = {}
        for i, name in enumerate(layout.attributes):
            values = dict.fromkeys(key[i] for key in groups.keys)
            if name not in layout.bins:
                self.donors.append({v: self._holding(i, v).argmax() for v in values})
                continue
            numbers, donors = to_numbers(read_column(X, self.positions[i]), name), {}
            for band in values:
                rows = np.flatnonzero(self._holding(i, band))
                donors[band] = rows[np.argsort(numbers[rows])[(len(rows) - 1) // 2]]
            self.donors.append(donors)
            self.stand_ins[name] = {b: float(numbers[r]) for b, r in donors.items()}

    def _holding(self, i: int, value: Value) -> Any:
        """Flag the rows whose attribute `i` is `value`, or is in that band."""
        return np.array([key[i] == value for key in self.groups.keys])[
            self.groups.codes
        ]

    def order(self, key: Key) -> Any:
        """Sort bands by their values, not by their names."""
        pairs = zip(self.groups.attributes, key, strict=True)
        return key_order(
            tuple(v and self.stand_ins.get(a, {}).get(v, v) for a, v in pairs)
        )

    def misreports(self, keys: Sequence[Key]) -> Iterator[tuple[Key, Any]]:
        """Yield each group that can be reported, and `X` with all its rows in it."""
        own = np.arange(self.X.shape[0])
        for key in keys:
            if all(v in donors for v, donors in zip(key, self.donors, strict=True)):
                columns = {
                    position: take_rows(
                        native_column(self.X, position),
                        np.where(self._holding(i, key[i]), own, self.donors[i][key[i]]),
                    )
                    for i, position in enumerate(self.positions)
                }
                yield key, replace_columns(self.X, columns)


def _by_pair(tallies: dict[Key, Tally], keys: Sequence[Key]) -> Tally:
    """Join the tally of each reported group into one whose groups are pairs."""
    first, at = next(iter(tallies.values())), {key: i for i, key in enumerate(keys)}
    pairs = [(at[true], at[reported]) for reported in tallies for true in first.groups]
    kept = np.array([true != reported for true, reported in pairs])
    joined = reduce(Tally.followed_by, tallies.values())
    joined = replace(joined, attributes=("group", "reported"), bins={}, groups=pairs)
    joined = joined.taking(kept)
    return joined.including((i, j) for i in at.values() for j in at.values() if i != j)
