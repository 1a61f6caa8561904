"""Make the blind twin of one trained model, by averaging it over the attributes.

For a row with the other columns x, the twin answers the sum over the attributes' values
g of P(g | x) f(x, g), where f is the trained model. Only P(g | x) is learnt.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sklearn_bop import _limits
from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import Codes, factorize, to_numbers
from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import Groups, attribute_name
from sklearn_bop._data.values import key_order
from sklearn_bop._pickles import Stored
from sklearn_bop._text import quote
from sklearn_bop._twins.diagnostics import columns_read
from sklearn_bop._twins.group_model import GroupModel, straight_columns
from sklearn_bop._twins.parameters import Params, only_weights, take_row_params
from sklearn_bop._twins.probes import ask_changed, columns_used
from sklearn_bop._twins.responses import probabilities
from sklearn_bop._twins.tables import (
    Layout,
    as_table,
    native_column,
    pack_cell,
    read_column,
    spread_rows,
    take_columns,
    take_rows,
    unpack_cell,
)
from sklearn_bop._twins.trainer import Twins
from sklearn_bop._twins.views import HoldConstant, twin

# Each band is cut into as many parts as keep the values under the number beside it.
_PARTS = (8, 100), (4, 100), (2, _limits.AVERAGED_VALUES), (1, _limits.AVERAGED_VALUES)
# The model is asked about so many cells at once, within these numbers of rows.
_BATCH_CELLS, _BATCH_ROWS = 2**21, (2**11, 2**16)
_NO_WEIGHT = 1e-9
# An AUC on fewer rows of a level than this is mostly noise.
_ROWS_FOR_AUC = 10
# A gain over the twin grows in step with the squared error of its chances. A user's
# group_estimator may have so many times the default's, overall and for any one value.
_TOLERATED, _TOLERATED_FOR_ONE = 1.02, 1.25
# The chances are unsettled if a quarter of the rows may leave so many times their
# error, unless that error is clearly under this share of a constant's.
_STILL_LEARNING, _NEGLIGIBLE = 1.5, 0.1

_UNSETTLED = Caveat(
    "weak_average",
    "blocker",
    "fit had too few rows to learn how the attributes follow from the other columns. "
    "The averaged blind model is weaker than it need be, which inflates the gains.",
    "the blind model was learnt from too few rows",
    "Give fit more rows, or pass it all of them and set cv.",
)
_REPLACED = Caveat(
    "group_estimator_replaced",
    "note",
    "On rows that were set aside, group_estimator was not shown to predict the "
    "attributes as well as the default does. Poor chances flatter the attributes, so "
    "the blind model was averaged with the default's.",
)


class AveragedModel(Stored, BaseEstimator):
    """A trained model, averaged over the values of some of its columns.

    Parameters
    ----------
    model : estimator
        The trained model. It takes all of `X`.
    hidden : Layout
        The attributes to average over.
    reads : list of int
        The columns from which the chance of each value is learnt.
    group_estimator : classifier
        Learns those chances.
    unused : list of int
        Those of `reads` that must teach nothing. They are held constant, since a user's
        `group_estimator` may expect them to be there.
    """

    hold_: HoldConstant | None = None

    def __init__(
        self,
        model: Any,
        hidden: Layout,
        reads: Sequence[int],
        group_estimator: Any,
        unused: Sequence[int] = (),
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.reads = reads
        self.group_estimator = group_estimator
        self.unused = unused

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Find the attributes' values, and learn their chances. It never reads `y`."""
        groups = self.hidden.groups(X)
        codes = _value_codes(X, self.hidden, groups)
        first = np.unique(codes, return_index=True)[1]
        self.groups_ = [groups.keys[i] for i in groups.codes[first]]
        # Cells of the columns themselves, so that types and categories carry over.
        self.cells_ = {}
        for name, i in zip(self.hidden.attributes, self.hidden.positions, strict=True):
            rows = first
            if name in self.hidden.bins:
                rows = _typical_rows(to_numbers(read_column(X, i), name), codes)
            self.cells_[i] = take_rows(native_column(X, i), rows)

        learner = clone(self.group_estimator)
        if not self.reads or len(first) == 1:
            learner = DummyClassifier()
            params = only_weights(self.group_estimator, params)
        self.hold_ = HoldConstant(self.unused).fit(X) if self.unused else None
        table = self._others(X)
        try:
            self.group_estimator_ = learner.fit(table, codes, **params)
        except Exception as error:
            error.add_note(
                f"This happened in group_estimator, as it learnt the {len(first)} "
                f"values of {quote(self.hidden.attributes)} from the other columns. "
                "Leave it out for the default, which takes text and gaps as they are."
            )
            raise
        if is_classifier(self):
            self.classes_ = np.asarray(self.model.classes_)
            self.predicts_likeliest_ = predicts_likeliest(self.model, X)
        return self

    def _others(self, X: Any) -> Any:
        if self.hold_ is not None:
            X = self.hold_.transform(X)
        return take_columns(X, self.reads) if self.reads else np.zeros((X.shape[0], 1))

    def chances(self, X: Any) -> Floats:
        """Return each row's chance of each value, from its other columns."""
        values = np.arange(len(self.groups_))
        return probabilities(self.group_estimator_, self._others(X), values)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Average the model's probabilities."""
        return self._average("predict_proba", X).clip(0, 1)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class on average, or a regressor's mean prediction."""
        if not is_classifier(self):
            return self._average("predict", X)
        if not self.predicts_likeliest_:
            raise ValueError(
                "The frozen estimator does not always predict its likeliest class, so "
                "its averaged twin cannot tell how it would decide. Give the auditor "
                f"the model's own {argument('threshold')}, or judge its probabilities "
                f"with {argument('metric', 'brier')}."
            )
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def _average(self, method: str, X: Any) -> NDArray[Any]:
        X = as_table(X)
        batch = np.clip(_BATCH_CELLS // X.shape[1], *_BATCH_ROWS)
        step, n = int(batch) // len(self.groups_), X.shape[0]
        blocks = (
            take_rows(X, np.arange(i, min(i + step, n))) for i in range(0, n, step)
        )
        return np.concatenate([self._average_block(method, one) for one in blocks])

    def _average_block(self, method: str, X: Any) -> NDArray[Any]:
        chances = self.chances(X)
        rows, values = np.nonzero(chances > _NO_WEIGHT)
        columns = {i: take_rows(cells, values) for i, cells in self.cells_.items()}
        answers = ask_changed(
            self.model, lambda m, table: getattr(m, method)(table), X, rows, columns
        )
        starts = np.searchsorted(rows, np.arange(len(chances)))
        # Measured from each row's first answer, so that a model that ignores the
        # attributes has a twin that equals it to the last digit.
        first = answers[starts]
        changes = (answers - first[rows]).T * chances[rows, values]
        mean = first + np.add.reduceat(changes, starts, axis=-1).T
        # A threshold is compared in the model's own precision.
        return mean.astype(answers.dtype) if answers.dtype.kind == "f" else mean  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "cells_" in state:
            state["cells_"] = {i: pack_cell(cells) for i, cells in self.cells_.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "cells_" in state:
            self.cells_ = {i: unpack_cell(cells) for i, cells in self.cells_.items()}


def _value_codes(X: Any, hidden: Layout, groups: Groups) -> Codes:
    """Give each row the code of its group and of its part of any band, together."""
    order = sorted(range(len(groups.keys)), key=lambda i: key_order(groups.keys[i]))
    in_order = np.argsort(order)[groups.codes]
    if len(order) > _limits.AVERAGED_VALUES:
        raise ValueError(
            f"The attributes {quote(hidden.attributes)} take {len(order):,} different "
            "values together, and blinding='marginalize' averages over at most "
            f"{_limits.AVERAGED_VALUES}, since it predicts every row once for each. "
            f"Cut numbers into bands with {argument('group_bins')}, or hide fewer "
            f"attributes with {argument('blind_to')}."
        )
    binned = [
        (to_numbers(column, name), _levels(groups, name)[groups.codes])
        for name, column in hidden.columns(X).items()
        if name in hidden.bins
    ]
    for n_parts, most in _PARTS:
        codes = in_order
        for numbers, bands in binned:
            joint = codes * n_parts + _part_of_band(numbers, bands, n_parts)
            codes = np.unique(joint, return_inverse=True)[1]
        if codes.max() < most:
            break
    return codes


def _levels(groups: Groups, name: str) -> Codes:
    """Give each group the code of its value of one attribute."""
    at = groups.attributes.index(name)
    return factorize(np.array([key[at] for key in groups.keys], dtype=object), name)[0]


def _part_of_band(numbers: Floats, bands: Codes, n_parts: int) -> Codes:
    """Cut each band into parts of about equal size. A few values get one each."""
    parts = np.zeros(len(numbers), dtype=np.intp)
    for band in np.unique(bands):
        rows = np.flatnonzero(bands == band)
        _, at, counts = np.unique(
            numbers[rows], return_inverse=True, return_counts=True
        )
        middles = (np.cumsum(counts) - counts / 2) / len(rows)
        parts[rows] = at if len(counts) <= n_parts else (middles * n_parts)[at]
    return parts


def _typical_rows(numbers: Floats, codes: Codes) -> Positions:
    """Find, for each code, the row whose number is nearest to the mean of them all."""
    with np.errstate(invalid="ignore"):
        means = np.bincount(codes, numbers) / np.bincount(codes)
        order = np.lexsort((np.abs(numbers - means[codes]), codes))
    return order[np.searchsorted(codes[order], np.arange(len(means)))]


def predicts_likeliest(model: Any, X: Any) -> bool:
    """Tell whether a classifier's decisions follow from its probabilities alone."""
    rows = take_rows(X, spread_rows(X.shape[0], 4096))
    chances, decisions = model.predict_proba(rows), np.ravel(model.predict(rows))
    chosen = (chances * (decisions[:, None] == np.asarray(model.classes_))).sum(axis=1)
    return bool((chosen >= chances.max(axis=1) - 1e-6).all())


class _Trial(NamedTuple):
    """What rows set aside show of the chances.

    Attributes
    ----------
    keeps_own : bool
        Whether the user's learner is as good as the default.
    settled : bool
        Whether there were rows enough, so that more would change little.
    scores : dict
        The AUC with which each attribute is predicted.
    """

    keeps_own: bool
    settled: bool
    scores: dict[str, float]


@dataclass(frozen=True)
class Averager:
    """Makes the blind twins of a trained model. It stands in for a `Trainer`.

    Attributes
    ----------
    personalized : Pipeline
        The trained model, as a twin that takes `X`.
    group_estimator : classifier or None
        The user's. The default takes its place if that gives better chances.
    params : dict
        For the `fit` of `group_estimator`.
    clusters : ndarray or None
        The person or unit of each row.
    """

    X: Any
    y: NDArray[Any]
    personalized: Any
    group_estimator: Any
    params: Params
    clusters: Codes | None
    validation: tuple[tuple[Any, Any], ...] = ()
    _trials: dict[tuple[str, ...], _Trial] = field(default_factory=dict)

    @cached_property
    def _offered(self) -> list[int]:
        return columns_read(self.personalized, self.X, Layout((), (), {}))

    @cached_property
    def _used(self) -> list[int]:
        # Any other column, such as the outcome, would give the twin an edge.
        return columns_used(self.personalized, self.X, self._offered)

    @cached_property
    def _straight(self) -> frozenset[int]:
        return frozenset(straight_columns(self.personalized, self.X, self._used))

    def train(self, hidden: Layout, rows: Positions | None = None) -> Any:
        """Return a twin that cannot see `hidden`, taught by `rows` or else by all."""
        own = self.group_estimator is not None and self._trial(hidden).keeps_own
        X = self.X if rows is None else take_rows(self.X, rows)
        return twin(HoldConstant(hidden.positions).fit(X), self._fit(hidden, rows, own))

    def _fit(self, hidden: Layout, rows: Positions | None, own: bool) -> AveragedModel:
        """Learn the chances with the user's `own` learner, or else with the default."""
        X, params = self.X, self.params
        if rows is not None:
            X, params = take_rows(X, rows), take_row_params(params, len(self.y), rows)
        columns = self._offered if own else self._used
        reads = [i for i in columns if i not in hidden.positions]
        if own:
            learner = self.group_estimator
        else:
            straight = [j for j, i in enumerate(reads) if i in self._straight]
            learner = GroupModel(straight)
            params = only_weights(self.group_estimator, params)
        unused = sorted(set(reads).difference(self._used))
        model = AveragedModel(self.personalized, hidden, reads, learner, unused)
        return model.fit(X, **params)

    def train_twins(
        self, hidden: Layout, rows: Positions | None = None, n_jobs: int | None = 1
    ) -> Twins:
        """Make the blind twin, and pair it with the trained model."""
        blind = self.train(hidden, rows)
        if rows is None:
            return self.pair(hidden, blind, self.personalized)
        return Twins(blind, self.personalized, hidden, "passthrough", "marginalize")

    def pair(self, hidden: Layout, blind: Any, personalized: Any) -> Twins:
        """Join the twins, and say what is being compared."""
        keeps_own, settled, scores = self._trial(hidden)
        caveats = [_describe(hidden, scores), *_unread_columns(blind[-1], self.X)]
        if not settled:
            caveats.append(_UNSETTLED.warn())
        if self.group_estimator is not None and not keeps_own:
            caveats.append(_REPLACED)
        settings = "passthrough", "marginalize"
        return Twins(blind, personalized, hidden, *settings, tuple(caveats), scores)

    def _trial(self, hidden: Layout) -> _Trial:
        """Try the learners on rows set aside, once for all the folds."""
        if hidden.attributes not in self._trials:
            self._trials[hidden.attributes] = self._run_trial(hidden)
        return self._trials[hidden.attributes]

    def _run_trial(self, hidden: Layout) -> _Trial:
        units = np.arange(len(self.y)) if self.clusters is None else self.clusters
        aside = (np.random.default_rng(0).random(units.max() + 1) < 0.3)[units]
        train, test = np.flatnonzero(~aside), np.flatnonzero(aside)
        if min(len(train), len(test)) < 2 * _ROWS_FOR_AUC:
            return _Trial(keeps_own=False, settled=False, scores={})
        test = test[spread_rows(len(test), 5000)]
        X = take_rows(self.X, test)
        given = only_weights(self.group_estimator, self.params)
        weights = np.asarray(given.get("sample_weight", np.ones(len(self.y))))[test]

        best = self._fit(hidden, train, own=False)
        errors, keeps_own = _errors(best, X, weights), False
        quarter = train[spread_rows(len(train), len(train) // 4)]
        earlier = _errors(self._fit(hidden, quarter, own=False), X, weights)
        saved = earlier.sum(axis=1) - _STILL_LEARNING * errors.sum(axis=1)
        learning = _mean_bound(saved, 2) > 0
        if self.group_estimator is not None:
            own = self._fit(hidden, train, own=True)
            own_errors = _errors(own, X, weights)
            if _is_as_good(own_errors, errors):
                best, errors, keeps_own = own, own_errors, True

        shares = np.bincount(hidden.groups(X).codes, weights) / weights.sum()
        of_constant = weights.mean() * (1 - shares @ shares)
        matters = _mean_bound(errors.sum(axis=1), 2) > _NEGLIGIBLE * of_constant > 0
        return _Trial(keeps_own, not (learning and matters), _predictability(best, X))


def _errors(model: AveragedModel, X: Any, weights: Floats) -> Floats:
    """Return the weighted squared error of each row's chance of each group."""
    groups = model.hidden.groups(X)
    keys = list(dict.fromkeys([*groups.keys, *model.groups_]))
    of_values = np.array([[own == key for key in keys] for own in model.groups_])
    misses = model.chances(X) @ of_values
    misses[np.arange(len(misses)), groups.codes] -= 1
    return np.asarray(misses**2 * weights[:, None])


def _mean_bound(values: Floats, z: float) -> Any:
    """Return the mean over the rows, plus `z` standard errors."""
    return values.mean(axis=0) + z * values.std(axis=0) / np.sqrt(len(values))


def _is_as_good(errors: Floats, default: Floats) -> bool:
    """Tell whether chances match the default's, and fail no group however small."""
    clearly_worse = _mean_bound(errors - _TOLERATED_FOR_ONE * default, -2) > 0
    return bool(errors.sum() <= _TOLERATED * default.sum() and not clearly_worse.any())


def _predictability(model: AveragedModel, X: Any) -> dict[str, float]:
    """Return the AUC with which the model's chances predict each attribute in `X`."""
    chances, groups, scores = model.chances(X), model.hidden.groups(X), {}
    for at, name in enumerate(model.hidden.attributes):
        aucs, sizes = [], []
        for level in dict.fromkeys(key[at] for key in groups.keys):
            has = np.array([key[at] == level for key in groups.keys])[groups.codes]
            if min(has.sum(), (~has).sum()) >= _ROWS_FOR_AUC:
                chance = chances @ [key[at] == level for key in model.groups_]
                aucs.append(roc_auc_score(has, chance.round(12)))
                sizes.append(has.sum())
        if aucs:
            scores[name] = round(max(0.5, float(np.average(aucs, weights=sizes))), 3)
    return scores


def _describe(hidden: Layout, scores: Mapping[str, float]) -> Caveat:
    listed = ", ".join(f"{auc:.2f} for {name!r}" for name, auc in scores.items())
    skill = f"Those columns predict with an AUC of {listed}, where 0.5 is chance."
    if not scores:
        skill = "There were too few rows to tell how well those columns predict."
    return Caveat(
        "averaged_twin",
        "note",
        "The blind model was averaged, not trained: it is the personalized model's "
        f"mean answer over the values of {quote(hidden.attributes)}, each weighted by "
        f"its chance given the other columns. {skill} Whatever the chances miss "
        "weakens the blind model, and so flatters the attributes. A model that is "
        "trained without them may do better or worse. Nothing here can check that the "
        "personalized model was trained on none of the audited rows.",
        "the blind model is the same model averaged over the attributes, not one that "
        "was trained without them",
    )


def _unread_columns(model: AveragedModel, X: Any) -> list[Caveat]:
    """Void the audit if the default learner could not read a column of the model."""
    names = column_names(X)
    unread = [model.reads[i] for i in getattr(model.group_estimator_, "unread_", ())]
    if not unread:
        return []
    columns = quote([attribute_name(names and names[i], i) for i in unread])
    return [
        Caveat(
            "unread_columns",
            "blocker",
            f"The model reads {columns}, but the default group_estimator cannot, since "
            "the cells are neither numbers nor text. If they reveal the attributes, "
            "the gains are overstated.",
            "the blind model cannot read all that the personalized one does",
            "Give each number a column of its own, or pass a group_estimator that "
            "reads such cells.",
        ).warn()
    ]
