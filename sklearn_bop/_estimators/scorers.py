"""Score and audit an auditor, wherever it sits in a fitted model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_bop._arguments import check_count, check_number, check_option
from sklearn_bop._arrays import Floats
from sklearn_bop._audit import Audit
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import check_aligned, column_names
from sklearn_bop._data.decisions import DecisionRule, Threshold
from sklearn_bop._data.sampling import sampling_columns
from sklearn_bop._estimators.base import Evaluation, Request, TwinEstimator
from sklearn_bop._pickles import Stored
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.question import Question, check_alpha
from sklearn_bop._tally.inputs import read_outcome
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import is_search
from sklearn_bop._twins.probes import responds_to
from sklearn_bop._warnings import warn


def _unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers that come before the auditor, and the auditor."""
    if isinstance(estimator, TwinEstimator):
        return [], estimator
    if isinstance(estimator, FrozenEstimator):
        return _unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        *steps, last = (step for _, step in estimator.steps)
        inner, auditor = _unwrap(last)
        return [s for s in steps if hasattr(s, "transform")] + inner, auditor
    if hasattr(estimator, "best_estimator_"):
        return _unwrap(estimator.best_estimator_)
    remedy = "Wrap the model in a PersonalizationAuditor, which goes outermost."
    if is_search(estimator):
        remedy = "Fit the search first, with refit enabled."
    elif isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        remedy = "Give the threshold to the auditor, which applies it to both twins."
    raise TypeError(
        "The BoP needs a PersonalizationAuditor or a SelectivePersonalizer, a Pipeline "
        "that ends in one, or a fitted search around one, but got a "
        f"{type(estimator).__name__}. {remedy}"
    )


def _evaluate(estimator: Any, X: Any, y: Any, request: Request) -> Evaluation:
    steps, auditor = _unwrap(estimator)
    if steps:
        # A step may return an array, and lose the index that shows a mix-up.
        sampling = sampling_columns(request.sample_weight, request.clusters)
        check_aligned({"X": X, "y": y} | sampling)
    for step in steps:
        X = step.transform(X)
    evaluation: Evaluation = auditor._evaluate(X, y, request)
    return evaluation


def _leaks(estimator: Any, X: Any) -> list[Caveat]:
    """Return a blocker for each attribute that an earlier step lets the twin see."""
    steps, auditor = _unwrap(estimator)
    names = column_names(X) if steps else None
    if names is None:
        return []
    blind = auditor._fitted_auditor().blind_estimator_
    whole = Pipeline([(str(i), step) for i, step in enumerate([*steps, blind])])
    return [
        Caveat(
            "not_blind",
            "blocker",
            f"The blind model is not blind: a step before the auditor carries {name!r} "
            "into other columns.",
            "the blind model is not blind",
            "Move the preprocessing inside the auditor.",
        ).warn()
        for name in auditor._record.hidden.attributes
        if name in names and responds_to(whole, X, names.index(name))
    ]


def audit_estimator(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    epsilon: float = 0.0,
    alpha: float = 0.05,
    metric: str | Callable[[Any, Any], Any] | None = None,
    margin: float | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    sequential: bool = False,
    capacity: float | None = None,
    threshold: Threshold | None = None,
    cutoff: str | None = None,
    min_group_size: int | None = None,
) -> Audit:
    """Audit a fitted model that holds an auditor.

    Parameters
    ----------
    estimator : estimator
        A `PersonalizationAuditor` or a `SelectivePersonalizer`, a Pipeline that ends
        in one, or a fitted search around one. Groups that a selective model serves
        with the blind twin are listed as excluded.
    X, y : array-like
        Rows that played no part in training or model selection.
    epsilon : float, default=0.0
        The gain that every group must exceed.
    alpha : float, default=0.05
        The largest allowed chance of each wrong verdict.
    metric : str or callable, optional
        By default, the auditor's.
    margin, sample_weight, clusters, sequential : optional
        As in `audit_predictions`.
    capacity : float, optional
        Each model says yes only to this share of the rows, those of highest risk. All
        groups then compete for places, so none is excluded for the model it is served.
    threshold, cutoff, min_group_size : optional
        As in `PersonalizationAuditor.audit`.

    Returns
    -------
    Audit
        The verdict, and the gain of each group.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_bop import PersonalizationAuditor, audit_estimator
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> search = GridSearchCV(auditor, {"group_encoding": ["onehot"]}, cv=2)
    >>> search = search.fit(*make_personalization(random_state=0))
    >>> audit_estimator(search, *make_personalization(random_state=1)).verdict
    'refuted'
    """
    question = Question(
        epsilon=epsilon, alpha=alpha, margin=margin, sequential=sequential
    )
    request = Request(
        question,
        metric,
        sample_weight,
        clusters,
        placebos=True,
        capacity=capacity,
        threshold=threshold,
        cutoff=cutoff,
        min_group_size=min_group_size,
    )
    audit = _evaluate(estimator, X, y, request).audit()
    return audit._adding(*_leaks(estimator, X))


def _bound(groups: GroupResults, lower: bool) -> float:
    """Bound the smallest gain of the groups that have rows, so that models differ.

    An audit gives a group that it cannot judge the metric's whole range. As a score,
    that would be the same for every model.
    """
    measured = groups.included & ~np.isnan(groups.gain)
    # Twins that agree on every row of a group gain exactly nothing there.
    agreeing = (groups.method.obstacles == "variance") & (groups.gain == 0)
    bounds = np.where(agreeing, 0.0, groups.low if lower else groups.high)
    unjudged = measured & ~groups.judged & ~agreeing
    if unjudged.any() and (lower or unjudged[measured].all()):
        if not (groups.metric.bounded_loss and groups.tally.plain):
            obstacle = groups.method.obstacles[unjudged][0]
            raise ValueError(
                f"The gain of {groups.name_groups(unjudged)} has no bound, as a group "
                f"with {groups.method.reasons[obstacle]} cannot be judged. Every model "
                "would get the same score. Raise the scorer's min_group_size to leave "
                "such groups out, or use statistic='estimate'."
            )
        # These bounds are wider, but need no least number of rows.
        wider = groups.asking(sequential=True)
        bounds = np.where(unjudged, wider.low if lower else wider.high, bounds)
    return float(bounds[measured].min()) if measured.any() else np.nan


@dataclass(frozen=True)
class BopScorer(Stored):
    """Score a fitted auditor by its benefit of personalization; higher is better.

    Call it as ``scorer(estimator, X, y)``, or pass it as ``scoring=``. `bop_scorer`
    has the defaults of `make_bop_scorer`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_bop import PersonalizationAuditor, bop_scorer
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> X, y = make_personalization(random_state=0)
    >>> cross_val_score(auditor, X, y, scoring=bop_scorer, cv=2) < 0
    array([ True,  True])
    """

    statistic: str = "estimate"
    metric: Any = None
    min_group_size: int | None = None
    alpha: float = 0.05
    threshold: Threshold | None = None
    cutoff: str | None = None
    _requests: tuple[tuple[str, Any], ...] = field(
        default=(), compare=False, repr=False
    )

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        clusters: Any = None,
    ) -> float:
        """Return the statistic on these rows."""
        question, size = Question(alpha=self.alpha), self.min_group_size
        request = Request(
            question,
            self.metric,
            sample_weight,
            clusters,
            size,
            threshold=self.threshold,
            cutoff=self.cutoff,
        )
        evaluation = _evaluate(estimator, X, y, request)
        if evaluation.provenance.fallback.issuperset(evaluation.tally.groups):
            return 0.0  # a selective model that personalizes nobody is the blind one
        results = evaluation.results()
        if self.statistic == "estimate":
            return results.groups.bop
        return _bound(results.groups, lower=self.statistic == "low")

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Give `sample_weight` or `clusters` an alias in routing, or decline it.

        As in scikit-learn, this changes the scorer itself, so call it on one of your
        own from `make_bop_scorer`.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs metadata routing. Enable it with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        for name in requests:
            check_option(name, "A scorer's request", ("sample_weight", "clusters"))
        merged = tuple((dict(self._requests) | requests).items())
        replace(self, _requests=merged).get_metadata_routing()  # checks the aliases
        vars(self)["_requests"] = merged
        return self

    def get_metadata_routing(self) -> Any:
        """Ask for the weights and clusters that would change the score."""
        # Clusters widen the interval, and leave the estimate as it is.
        defaults = {"sample_weight": True, "clusters": self.statistic != "estimate"}
        routing = MetadataRequest(owner=type(self).__name__)
        for name, alias in (defaults | dict(self._requests)).items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        # Without metadata routing a search asks this, and on False it warns that its
        # weights train the models but do not weight this score.
        return False

    @property
    def _score_func(self) -> NoReturn:
        # A threshold search reads this first. Other callers probe it with hasattr.
        raise AttributeError(
            "The BoP cannot score a search such as TunedThresholdClassifierCV, which "
            "shows its scorer one model's decisions and no groups. Search the "
            "auditor's own threshold, as in GridSearchCV(auditor, {'threshold': "
            "[0.2, 0.3]}, scoring=bop_scorer)."
        )


def make_bop_scorer(
    *,
    statistic: str = "estimate",
    metric: str | Callable[[Any, Any], Any] | None = None,
    min_group_size: int | None = None,
    alpha: float = 0.05,
    threshold: Threshold | None = None,
    cutoff: str | None = None,
) -> Callable[[Any, Any, Any], float]:
    """Make a scorer of the benefit of personalization, for `scoring=`.

    The BoP alone is a poor objective: a model that ignores the attributes scores 0,
    and a weak blind twin scores high. Score it beside accuracy, and choose with
    `best_without_harm`.

    Parameters
    ----------
    statistic : {"estimate", "low", "high"}, default="estimate"
        The smallest observed gain, or an end of its interval. Groups without rows are
        left out. One that is too small for the audit's own test gets a wider bound if
        the loss has a known range, as the Brier score does, and is otherwise refused.
    metric : str or callable, optional
        By default, the auditor's.
    min_group_size : int, optional
        By default, the auditor's.
    alpha : float, default=0.05
        The level of each end of the interval.
    threshold, cutoff : optional
        As in `PersonalizationAuditor.audit`.

    Returns
    -------
    callable
        A scorer ``(estimator, X, y)``, for any model that `audit_estimator` takes.
        Under metadata routing it takes `sample_weight`, and for an end of the interval
        `clusters` too. Its `set_score_request` declines them or gives them an alias.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, make_bop_scorer
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... ).fit(*make_personalization(random_state=0))
    >>> scorer = make_bop_scorer(statistic="high", min_group_size=50)
    >>> scorer(auditor, *make_personalization(random_state=1)) < 0
    True
    """
    check_option(statistic, "statistic", ("estimate", "low", "high"))
    if metric is not None:
        get_metric(metric)
    if min_group_size is not None:
        check_count(min_group_size, "min_group_size", 0)
    threshold = DecisionRule.of(threshold).settings()["threshold"]
    read_outcome(cutoff)
    alpha = check_alpha(alpha)
    return BopScorer(statistic, metric, min_group_size, alpha, threshold, cutoff)


bop_scorer = BopScorer()


@dataclass(frozen=True)
class BestWithoutHarm(Stored):
    """The `refit` that `best_without_harm` returns."""

    score: str
    bop: str
    epsilon: float

    def __call__(self, results: Mapping[str, Any]) -> int:
        """Return the position of the chosen candidate in a search's `cv_results_`."""
        scores, bops = (_mean_scores(results, n) for n in (self.score, self.bop))
        scored = np.flatnonzero(~np.isnan(scores) & ~np.isnan(bops))
        if not len(scored):
            raise ValueError(
                f"No candidate has both a {self.score!r} and a {self.bop!r}. To see "
                "why fitting or scoring failed, give the search error_score='raise'."
            )
        highest = bops[scored].max()
        if highest < self.epsilon:
            warn(
                f"No candidate's {self.bop!r} reaches {self.epsilon:g}, so the search "
                f"chose the least harmful one, with {highest:.3g}. Audit it on fresh "
                "rows before you ship it."
            )
        allowed = scored[bops[scored] >= min(self.epsilon, highest)]
        return int(allowed[scores[allowed].argmax()])


def _mean_scores(results: Mapping[str, Any], name: str) -> Floats:
    prefix = "mean_test_"
    if prefix + name not in results:
        known = [key.removeprefix(prefix) for key in results if key.startswith(prefix)]
        raise ValueError(
            f"The search has no scorer called {name!r}, only {quote(known)}. Give it "
            "both, as in scoring={'accuracy': 'accuracy', 'bop': bop_scorer}, and pass "
            "those keys to best_without_harm."
        )
    return np.asarray(results[prefix + name], dtype=np.float64)


def best_without_harm(
    score: str, bop: str = "bop", epsilon: float = 0.0
) -> Callable[[Mapping[str, Any]], int]:
    """Make a `refit` for a search, which picks the best candidate that harms no group.

    A candidate whose fit or score failed is never picked. If none is harmless, it picks
    the least harmful one and warns. The search has seen its rows, so audit the winner
    on others.

    Parameters
    ----------
    score : str
        The key, in the search's `scoring`, of the score to maximize.
    bop : str, default="bop"
        The key of `bop_scorer`, or of a scorer from `make_bop_scorer`.
    epsilon : float, default=0.0
        The least mean BoP that counts as harmless. Pass -0.01 to let the worst-off
        group lose a point.

    Returns
    -------
    callable
        A function from `cv_results_` to the position of a candidate. It can be pickled.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_bop import PersonalizationAuditor, best_without_harm, bop_scorer
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> search = GridSearchCV(
    ...     auditor,
    ...     {"group_encoding": ["onehot", "intersectional"]},
    ...     scoring={"log_loss": "neg_log_loss", "bop": bop_scorer},
    ...     refit=best_without_harm("log_loss", epsilon=-0.02),
    ...     cv=2,
    ... )
    >>> search.fit(*make_personalization(random_state=0)).best_params_
    {'group_encoding': 'intersectional'}
    """
    for name, key in ("score", score), ("bop", bop):
        if not isinstance(key, str):
            raise TypeError(
                f"{name} must be a key of the search's scoring, but got {key!r}."
            )
    return BestWithoutHarm(score, bop, check_number(epsilon, "epsilon"))
