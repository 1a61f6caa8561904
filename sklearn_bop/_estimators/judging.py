"""Read the rows of an audit, ask the models about them, and tally the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.classes import (
    check_binary,
    check_pos_label,
    missing_values,
    refuse_classes,
)
from sklearn_bop._data.codes import Codes, compress, factorize, to_numbers
from sklearn_bop._data.columns import Column, check_aligned
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.numbers import check_finite
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.sampling import read_sampling, sampling_columns
from sklearn_bop._data.values import Value, canonical, value_order
from sklearn_bop._tally.curves import tally_curve
from sklearn_bop._tally.memory import tally_rows
from sklearn_bop._tally.metrics import Metric, get_metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.parts import Placebos
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote
from sklearn_bop._twins.blend import mix
from sklearn_bop._twins.responses import probabilities, respond, response_method
from sklearn_bop._warnings import warn

_PLAIN = Outcome()


class Sample(NamedTuple):
    """All that is known of the audited rows, but for the models' answers."""

    truth: Column
    groups: Groups
    weights: NDArray[np.float64] | None = None
    clusters: Codes | None = None
    caveats: tuple[Caveat, ...] = ()

    @classmethod
    def read(
        cls, X: Any, y: Column, groups: Groups, sample_weight: Any, clusters: Any
    ) -> "Sample":
        """Check the weights and clusters of the rows of `X`."""
        if sample_weight is None and clusters is None:
            return cls(y, groups)
        for name, value in ("sample_weight", sample_weight), ("clusters", clusters):
            if isinstance(value, str):
                raise TypeError(
                    f"{name} is the text {value!r}, but an estimator needs a value for "
                    f"each row. Pass the column itself, as in data[{value!r}]."
                )
        check_aligned({"X": X, "y": y} | sampling_columns(sample_weight, clusters))
        return cls(y, groups, *read_sampling(sample_weight, clusters, len(y)))

    def take(self, rows: Positions) -> "Sample":
        """Return the part of the sample at these row numbers."""
        codes, kept = compress(self.groups.codes[rows], len(self.groups.keys))
        keys = [self.groups.keys[i] for i in kept]
        return Sample(
            self.truth[rows],
            replace(self.groups, codes=codes, keys=keys),
            None if self.weights is None else self.weights[rows],
            None if self.clusters is None else self.clusters[rows],
            self.caveats,
        )


@dataclass(frozen=True)
class Decider:
    """Makes a model predict by a decision rule. `classes` is None in regression."""

    classes: Any
    pos_label: Any
    rule: DecisionRule
    outcome: Outcome = _PLAIN

    @property
    def decides_by(self) -> str:
        """Name, as `Judge.reads` does, the output from which any rule can decide."""
        return "prediction" if self.classes is None else "risk"

    def read_target(self, X: Any, y: Any) -> Column:
        """Check the target of the rows of `X`."""
        target = self.outcome.read_target(y)
        check_pair(X, y, len(target))
        return target

    def check(self, *models: Any) -> None:
        """Refuse a threshold or a capacity that cannot apply to these models."""
        if self.classes is None and self.outcome.classes is not None:
            return  # The outcome makes the decisions, and a threshold only their costs.
        if not self.rule.reads_probabilities:
            return
        if self.classes is None:
            raise ValueError(
                f"{self.rule.argument} turns probabilities into decisions, so it "
                "does not apply to a regressor. Leave it out, or make decisions by "
                f"a {argument('cutoff')} in the audit."
            )
        self.positive()
        if not all(hasattr(model, "predict_proba") for model in models):
            raise ValueError(
                f"{self.rule.argument} needs predict_proba, which the estimator "
                "lacks. Wrap it in CalibratedClassifierCV."
            )

    def positive(self) -> int:
        """Return the position of the class whose probability meets the threshold."""
        known, name = list(map(canonical, self.classes)), self.rule.argument
        if self.pos_label is not None:
            return known.index(check_pos_label(self.pos_label, known))
        if set(known) in ({0, 1}, {-1, 1}, {1}):
            return known.index(1)
        only = "Only binary classification is supported. " if len(known) > 2 else ""
        raise ValueError(
            f"{only}{name} needs to know which class of {quote(known)} is the positive "
            f"one. Pass it as {argument('pos_label')}."
        )

    def probabilities(self, model: Any, X: Any) -> NDArray[Any]:
        """Return a model's probability of each class."""
        self.check(model)
        return probabilities(model, X, self.classes)

    def predict(self, model: Any, X: Any) -> Any:
        """Predict; below a threshold, the likeliest of the other classes."""
        if not self.rule.reads_probabilities:
            return model.predict(X)
        chances, at = self.probabilities(model, X), self.positive()
        positive = self.rule.says_yes(chances[:, at])
        others = np.where(np.arange(len(self.classes)) == at, -1, chances)
        return self.classes[np.where(positive, at, others.argmax(axis=1))]


@dataclass(frozen=True)
class Judge:
    """A metric, and the rule by which the models under it decide.

    With a `share` under 1, it judges a blend in place of the personalized model. With
    `rules`, it asks the models for risks, and makes a tally by each rule. A curve has
    several, and a capacity needs one, since it cannot decide on one row at a time.
    """

    metric: Metric
    decider: Decider
    share: float = 1.0
    rules: Sequence[DecisionRule] = ()

    @classmethod
    def of(
        cls, metric: Any, decider: Decider, rules: Sequence[DecisionRule] = ()
    ) -> "Judge":
        """Resolve the value of `metric=`, and check that it suits the classes."""
        if rules:
            decider = replace(decider, rule=rules[0])
            decider.check()
        regressor = decider.classes is None and decider.outcome.classes is None
        default = decider.outcome.default_metric(decider.rule)
        if regressor:
            default = "squared_error"
        chosen = get_metric(default if metric is None else metric)
        if not decider.outcome.plain:
            judge = cls(chosen, decider, rules=rules)
            judge.scoring(None)  # refuses what does not suit the outcome
            return judge
        if not chosen.custom and chosen.of_numbers != regressor:
            kind = "regressor" if regressor else "classifier"
            raise ValueError(
                f"{argument('metric', chosen.name)} does not apply to a {kind}. Use "
                f"{default!r}, or another metric for a {kind}."
            )
        decider.check()
        judge = cls(chosen, decider, rules=rules)
        if regressor:
            refuse_classes(chosen.name, None, decider.pos_label)
            return judge
        known = list(map(canonical, decider.classes))
        if decider.pos_label is not None:
            check_pos_label(decider.pos_label, known)
        if chosen.of_decisions or rules:
            judge.scoring(known).class_pair(known)
        elif chosen.of_ranks:
            check_binary(known, chosen.name)
        return judge

    @property
    def reads(self) -> str:
        """Name the output that it asks for. Judges that agree can share answers."""
        decider = self.decider
        if decider.classes is None:
            return "prediction"
        needs_risks = decider.outcome.needs_risks or decider.rule.span is not None
        if self.rules or (self._decides and needs_risks):
            return "risk"
        if self.metric.of_probabilities:
            return "probability"
        return "score" if self.metric.of_ranks else "prediction"

    @property
    def _decides(self) -> bool:
        """Whether the decisions that it judges are made by the rule."""
        by_rule = self.decider.rule.reads_probabilities
        return self.metric.of_decisions and by_rule and self.decider.classes is not None

    def check_models(self, *models: Any) -> None:
        """Refuse models that lack the method that is needed."""
        self.decider.check(*models)
        for model in models:
            response_method(model, self.metric)

    def ask(self, model: Any, X: Any) -> NDArray[Any]:
        """Return the model's answer for each row."""
        decider = self.decider
        if self.reads == "risk":
            return decider.probabilities(model, X)[:, decider.positive()].copy()
        by_rule = decider.rule.reads_probabilities and decider.classes is not None
        if by_rule and self.reads == "prediction":
            return np.asarray(decider.predict(model, X))
        return respond(model, X, self.metric, decider.classes)

    def scoring(self, labels: Any) -> Scoring:
        """Tell the tally how to read the answers."""
        metric, decider = self.metric, self.decider
        rule = decider.rule if metric.of_decisions or self.rules else DecisionRule()
        pos_label = decider.pos_label
        if self.reads == "score":
            # The answers score the last class, and AUC is the same for either one.
            pos_label = decider.classes[-1]
        elif metric.custom:
            pos_label = None
        return Scoring(metric, labels, pos_label, rule, decider.outcome)

    def rows(
        self, sample: Sample, blind: Any, personalized: Any, *, quiet: bool = False
    ) -> tuple[Rows, Scoring]:
        """Put two models' answers beside the sample, and say how to read them."""
        labels: Any = self.decider.outcome.classes
        if labels is None:
            classes = self.decider.classes
            labels = audit_labels(sample.truth, classes, self.metric, quiet=quiet)
        scoring = self.scoring(labels)
        decided = self._decides and self.reads != "risk"
        if decided and blind.dtype.kind == "f":
            # These are classes, but beside a threshold floats pass for probabilities.
            blind, personalized = blind.astype(int), personalized.astype(int)
        if self.share != 1:
            personalized = mix(blind, personalized, self.share)
        rows = Rows(
            sample.truth,
            Prediction.read(blind, "The blind model's output"),
            Prediction.read(personalized, "The personalized model's output"),
            sample.groups,
            sample.weights,
            sample.clusters,
            caveats=sample.caveats,
        )
        return rows, scoring

    def tallies(
        self, sample: Sample, blind: Any, personalized: Any, *, quiet: bool = False
    ) -> list[Tally]:
        """Sum two models' answers per group: once, or once for each of `rules`."""
        rows, scoring = self.rows(sample, blind, personalized, quiet=quiet)
        if len(self.rules) < 2:
            return [tally_rows(rows, scoring)]
        return tally_curve(rows, [replace(scoring, rule=rule) for rule in self.rules])

    def all_gains(self, sample: Sample, blind: Any, other: Any) -> NDArray[np.float64]:
        """Return only the groups' gains, in a row for each tally."""
        # Clusters change no estimate.
        tallies = self.tallies(sample._replace(clusters=None), blind, other, quiet=True)
        return np.array([tally.scores[2] for tally in tallies])

    def tally(self, sample: Sample, blind: Any, personalized: Any) -> Tally:
        """Return the only tally of a judge that has at most one rule."""
        (tally,) = self.tallies(sample, blind, personalized)
        return tally


def with_placebos(tallies: Sequence[Tally], gains: Sequence[Any]) -> list[Tally]:
    """Add the placebos' gains. Each placebo has a row of them for each tally."""
    if not gains:
        return list(tallies)
    pairs = zip(tallies, np.stack(gains, axis=-1), strict=True)
    return [tally.having(Placebos(table)) for tally, table in pairs]


def check_pair(X: Any, y: Any, n_labels: int) -> None:
    """Check that `X` and `y` describe the same rows."""
    if X.shape[0] != n_labels:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]:,} and "
            f"{n_labels:,}. Pass one label per row."
        )
    check_aligned({"X": X, "y": y})


def training_target(
    X: Any, y: Any, classifier: bool, owner: str, outcome: Outcome = _PLAIN
) -> NDArray[Any]:
    """Return `y` with an entry for each row, and no missing value."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    column = outcome.read_target(y)
    check_pair(X, y, len(column))
    if not outcome.plain:
        return np.asarray(column)
    if not classifier:
        numbers = to_numbers(column, "y")
        check_finite(numbers.min(), numbers.max(), "y")
        target = np.asarray(column_or_1d(y, warn=True))
        return numbers if target.dtype.kind == "O" else target
    if None in factorize(column, "y")[1]:
        raise missing_values("y")
    target = np.asarray(column_or_1d(y, warn=True))
    check_classification_targets(target)
    return target


def audit_labels(
    y: Column, classes: Any, metric: Metric, *, quiet: bool = False
) -> list[Value] | None:
    """Return the classes for an audit of `y`: those of `fit`, and any rare ones."""
    if classes is None:
        return None
    known, found = list(map(canonical, classes)), factorize(y, "y")[1]
    if None in found:
        raise missing_values("y")
    unseen = sorted(set(found) - set(known), key=value_order)
    if not unseen:
        return known
    problem = f"y holds {quote(unseen)}, but the models' classes are {quote(known)}."
    # Beside every known class, a new one is a rare class and not another coding.
    if not metric.of_decisions or not set(known) <= set(found):
        raise ValueError(
            f"{problem} Spell the labels as in fit, and train on every class."
        )
    if not quiet:
        warn(f"{problem} Both models are wrong on those rows.")
    return known + unseen
