"""The result of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn_bop._audit import storage
from sklearn_bop._audit.limits import MinimaxBounds, minimax_bounds
from sklearn_bop._audit.subsets import tabulate_subsets
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.decisions import Threshold
from sklearn_bop._data.values import Key
from sklearn_bop._extras import require
from sklearn_bop._report.advice import Recommendation, recommend
from sklearn_bop._report.audit import document
from sklearn_bop._report.document import Document, Form, Screen
from sklearn_bop._report.first_screen import first_screen
from sklearn_bop._report.formats import Reported
from sklearn_bop._report.metrics import flat_metrics
from sklearn_bop._results import combining
from sklearn_bop._results.caveats import hidden_harm
from sklearn_bop._results.groups import Verdict
from sklearn_bop._results.impact import Impact
from sklearn_bop._results.names import Names
from sklearn_bop._results.placebo import PlaceboResult
from sklearn_bop._results.provenance import Source
from sklearn_bop._results.results import Results, ThresholdTestResult
from sklearn_bop._tally.parts import ByClass
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.storage import write_tally
from sklearn_bop._tally.tails import Tails
from sklearn_bop._text import printable
from sklearn_bop._warnings import warn


class Audit(Reported):
    """Whether every group gains from a personalized model.

    An audit is immutable, and holds a few sums per group, never rows. Get one from
    `PersonalizationAuditor.audit`, `audit_predictions` or `from_json`, and print it.
    ``a + b`` is the audit of two disjoint batches of rows.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions
    >>> audit = audit_predictions(
    ...     y_true=[1] * 40,
    ...     y_blind=[0] * 20 + [1] * 20,
    ...     y_personalized=[1] * 30 + [0] * 10,
    ...     group_features={"sex": ["F"] * 20 + ["M"] * 20},
    ... )
    >>> audit.verdict, audit.worst_group, audit.bop
    ('refuted', ('M',), -0.5)
    """

    __slots__ = ("_results",)
    _results: Results

    def __init__(self, results: Results) -> None:
        object.__setattr__(self, "_results", results)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"An Audit is immutable, so {name} cannot be set. To ask another question "
            "of the same rows, use threshold_test(epsilon=..., alpha=...)."
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"An Audit is immutable, so {name} cannot be deleted.")

    @property
    def recommendation(self) -> Recommendation:
        """Which model to ship, why, and what to do next."""
        return recommend(self._results)

    @property
    def verdict(self) -> Verdict:
        """The answer: "certified", "refuted" or "inconclusive"."""
        return self._results.groups.verdict

    @property
    def approximate(self) -> bool:
        """Whether the chance of a wrong verdict can exceed `alpha`; see `caveats`."""
        return self._results.groups.approximate

    @property
    def bop(self) -> float:
        """The smallest observed gain. It is biased downward, and can be a fluke."""
        return self._results.groups.bop

    @property
    def worst_group(self) -> Key | None:
        """The group whose gain is `bop`, in the order of `attributes`."""
        worst = self._results.groups.worst
        return None if worst is None else self._results.tally.groups[worst]

    @property
    def bop_interval(self) -> tuple[float, float]:
        """Bounds on the true BoP; each holds with probability ``1 - alpha``."""
        return self._results.groups.bop_interval

    @property
    def impact(self) -> Impact | None:
        """The bounds on average harm and benefit, and the finding that they give.

        None for AUC and balanced accuracy, which are not means over rows.
        """
        return self._results.impact

    @property
    def placebo(self) -> PlaceboResult | None:
        """The check against shuffled attributes; None unless the auditor ran it."""
        return self._results.placebo

    @property
    def sequential(self) -> bool:
        """Whether the results hold at every look, so that batches may be added."""
        return self._results.question.sequential

    @property
    def threshold(self) -> Threshold | None:
        """The probability from which a row is called positive, or a span of them."""
        given: Threshold | None = self._results.tally.rule.settings()["threshold"]
        return given

    @property
    def cutoff(self) -> str | None:
        """The cut-off that turned numbers into decisions, if one was given."""
        return self._results.tally.outcome.settings().get("cutoff")

    @property
    def horizon(self) -> float | None:
        """For censored times, the time by which the risks apply."""
        return self._results.tally.outcome.settings().get("horizon")

    @property
    def capacity(self) -> float | None:
        """The share of the rows that each model may say yes to, if one was given."""
        return self._results.tally.rule.capacity

    @property
    def epsilon(self) -> float:
        """The gain that every group must exceed."""
        return self._results.question.epsilon

    @property
    def alpha(self) -> float:
        """The largest allowed chance of each wrong verdict."""
        return self._results.question.alpha

    @property
    def min_group_size(self) -> int:
        """The number of rows under which a group is excluded."""
        return self._results.question.min_group_size

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._results.tally.metric.name

    @property
    def metric_title(self) -> str:
        """What the reports call the metric, such as "Brier score"."""
        return printable(self._results.tally.metric.title)

    @property
    def source(self) -> Source:
        """The rows: "held_out", "out_of_fold", "training_rows" or "predictions".

        The last means that the predictions were supplied, so their origin is unknown.
        """
        return self._results.provenance.source

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of the group attributes."""
        return self._results.tally.attributes

    @property
    def caveats(self) -> tuple[str, ...]:
        """Sentences on what limits or voids this audit, the gravest first."""
        return tuple(dict.fromkeys(c.text for c in self._results.caveats))

    @property
    def harmed_excluded_groups(self) -> tuple[Key, ...]:
        """The groups that would be refuted, were it not for `min_group_size`."""
        return self._results.groups.keys(self._results.groups.harmed_excluded)

    @property
    def by_group(self) -> dict[str, Any]:
        """A dict of equal-length columns with an entry per group, worst gain first.

        The columns are `group`, `n`, `blind`, `personalized`, `wins` and `losses`
        (for right-or-wrong metrics only), `gain`, `gain_low`, `gain_high` and
        `status`. `gain_low` is at level `alpha`, and `gain_high` at `alpha` over the
        number of groups. Where they apply, `n_clusters`, `n_effective` and
        `beyond_placebo` follow.

        The last four describe all of a group's rows, and are NaN where they have no
        meaning. `observed` is the mean outcome, or the share of positives.
        `blind_mean` and `personalized_mean` are each model's mean prediction, or the
        share that it says yes to. `changed` is the share whose decision differs.
        """
        return self._results.columns()

    @property
    def by_level(self) -> dict[str, Any]:
        """A table like `by_group`, with an entry for each value of each attribute.

        It starts with the columns `attribute` and `value`, and `group` holds the two as
        a pair. Bounds and statuses are at `alpha` over the number of attributes. The
        AUC of a level is the mean of those of its groups, weighted by their rows.
        """
        return self._results.levels.columns()

    @property
    def group_labels(self) -> tuple[str, ...]:
        """What the reports call each group, in the order of `by_group`.

        The names are distinct and printable. They are for display, and their wording
        may change between releases; ``by_group["group"]`` holds the values.
        """
        return tuple(
            self._results.groups.labels[i] for i in range(len(self._results.groups.n))
        )

    def to_frame(self) -> Any:
        """Return `by_group` as a pandas DataFrame."""
        pandas = require("pandas", extra="pandas", purpose="Audit.to_frame")
        return pandas.DataFrame(self.by_group)

    def threshold_test(
        self, *, epsilon: float | None = None, alpha: float | None = None
    ) -> ThresholdTestResult:
        """Test whether every group gains more than `epsilon`.

        Parameters
        ----------
        epsilon, alpha : float, optional
            The threshold and the level; by default, the audit's own.

        Returns
        -------
        ThresholdTestResult
            The verdict and its p-values.
        """
        found = self._results.asking(
            epsilon=self.epsilon if epsilon is None else epsilon,
            alpha=self.alpha if alpha is None else alpha,
        )
        question = found.question
        if question == self._results.question:
            found = self._results
        else:
            question.check_range(found.tally.max_gain)
            announce(found)
        return ThresholdTestResult(
            statistic=self.bop,
            exceeds_threshold=self.bop >= question.epsilon,
            verdict=found.groups.verdict,
            pvalue=found.groups.pvalue,
            refutation_pvalue=found.groups.refutation_pvalue,
            epsilon=question.epsilon,
            alpha=question.alpha,
            approximate=self.approximate,
        )

    def minimax_bounds(self, *, separation: float = 0.01) -> MinimaxBounds:
        """Bound what any method can learn from groups of these sizes.

        Parameters
        ----------
        separation : float, default=0.01
            The distance between the two hypotheses.

        Returns
        -------
        MinimaxBounds
            The bounds for the groups that are not excluded.
        """
        found = self._results
        if not found.tally.metric.right_or_wrong:
            raise ValueError(
                "The minimax bounds hold for right-or-wrong metrics, not for "
                f"metric={self.metric!r}. Read bop_interval, or audit by accuracy."
            )
        sizes = found.tally.sums.n[found.groups.included]
        return minimax_bounds(group_sizes=sizes, separation=separation)

    def by(self, *attributes: str | Sequence[str]) -> "Audit":
        """Audit the coarser groups of some of the attributes.

        Nothing is refitted: the personalized model still reads every attribute. To
        learn what one attribute adds, use `audit_attributes`.

        Parameters
        ----------
        *attributes : str or list of str
            The attributes to keep.

        Returns
        -------
        Audit
            The same rows and models, with `min_group_size` applied afresh.
        """
        positions = combining.find_attributes(self.attributes, attributes)
        return announce(combining.coarsen(self._results, positions))

    def attribute_subsets(self, *, max_size: int | None = None) -> dict[str, Any]:
        """Audit the same two models in the coarser groups of each subset of attributes.

        Nothing is refitted, so the table cannot say which attributes a model needs;
        `audit_attributes` does. Choosing a grouping after seeing it spends `alpha`.

        Parameters
        ----------
        max_size : int, optional
            The most attributes in a subset; the full set is always listed. By
            default, as many as keep the table to about 255 rows.

        Returns
        -------
        dict
            The columns `attributes`, `n_groups`, `smallest_group`, `bop`, `bop_low`,
            `bop_high` and `verdict`. It prints as a table.
        """
        return tabulate_subsets(self._results, max_size)

    def with_caveats(self, *sentences: str) -> "Audit":
        """Return this audit with caveats of your own, for every report and the JSON.

        Parameters
        ----------
        *sentences : str
            What a reader should know, such as how the rows were sampled.

        Returns
        -------
        Audit
            A copy with the same verdict.
        """
        if not all(isinstance(sentence, str) for sentence in sentences):
            raise TypeError(f"Pass each caveat as one string, not {sentences!r}.")
        return self._adding(*(Caveat("remark", "note", text) for text in sentences))

    def with_names(
        self,
        outcome: str | None = None,
        decision: str | None = None,
        levels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> "Audit":
        """Return this audit in your readers' words, for every report and the JSON.

        Parameters
        ----------
        outcome : str, optional
            What is predicted, such as "diabetes". By default it is the target's name.
        decision : str, optional
            What a positive prediction leads to, as a noun: "screening", or "refusal".
        levels : dict, optional
            Names for the codes of attributes: ``{"sex": {1: "men", 2: "women"}}``.

        Returns
        -------
        Audit
            A copy with the same results. Its tables of data keep the codes.

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> y, sex = [0, 1] * 40, {"sex": [1] * 40 + [2] * 40}
        >>> audit = audit_predictions(y, [0] * 80, y, group_features=sex)
        >>> named = audit.with_names("diabetes", levels={"sex": {1: "men", 2: "women"}})
        >>> named.group_labels, "predicts diabetes better" in named.summary()
        (('men', 'women'), True)
        """
        tally = self._results.tally
        names = Names.read(tally.attributes, tally.groups, outcome, decision, levels)
        provenance = self._results.provenance.naming(names)
        return Audit(self._results.with_provenance(provenance))

    def to_metrics(self) -> dict[str, float]:
        """Return the main results as a flat dict of numbers, for MLflow and its like.

        The keys are those of a model card's results, such as `bop`, `bop_gain` and
        `bop_max_harm`. Each action and each verdict has one that is 1 or 0, such as
        `bop_action_blind` and `bop_verdict_refuted`. A number that is not finite is
        left out.

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> y = [0, 1] * 20
        >>> audit = audit_predictions(y, [0] * 40, y, group_features=["a"] * 40)
        >>> metrics = audit.to_metrics()
        >>> metrics["bop"], metrics["bop_action_personalized"]
        (0.5, 1.0)
        """
        return flat_metrics(self._results)

    def _adding(self, *caveats: Caveat) -> "Audit":
        provenance = self._results.provenance.adding(*caveats)
        return Audit(self._results.with_provenance(provenance))

    def overrule(self, *codes: str) -> "Audit":
        """Return this audit without blockers that you know to be false alarms.

        Every report of it says that you overruled them.

        Parameters
        ----------
        *codes : {"repeated_ids", "clusters_left_out", "clusters_seen", \
"repeated_batch"}
            The blockers to set aside, as `Recommendation.blockers` lists them. Only
            these are suspicions; any other blocker is a known fault.

        Returns
        -------
        Audit
            A copy with the same verdict.
        """
        provenance = self._results.provenance.overruling(*codes)
        return Audit(self._results.with_provenance(provenance))

    def __add__(self, other: "Audit") -> "Audit":
        if not isinstance(other, Audit):
            return NotImplemented
        return announce(combining.merge(self._results, other._results))

    def __radd__(self, other: int) -> "Audit":
        # sum() starts from 0.
        return self if type(other) is int and other == 0 else NotImplemented

    def _screen(self) -> Screen:
        return first_screen(self._results)

    def _document(self, form: Form) -> Document:
        return document(self._results, form)

    def to_json(self) -> str:
        """Return strict JSON that `from_json` reads in this and every later release."""
        return storage.write_document(self._results)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Audit":
        """Rebuild an audit, computing its results afresh from the stored sums.

        Parameters
        ----------
        text : str or bytes
            What `to_json` returned.

        Returns
        -------
        Audit
            An audit equal to the one that was stored.
        """
        results, verdict = storage.read_document(text)
        if verdict != results.groups.verdict:
            warn(
                f"The JSON records the verdict {verdict!r}, but its sums and settings "
                f"give {results.groups.verdict!r}, which stands. Was it edited, or "
                "stored by a release whose bounds have since been corrected?"
            )
        return cls(results)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Audit):
            return NotImplemented
        return self._identity() == other._identity()

    def _identity(self) -> dict[str, Any]:
        """Return the question and the sums that answer it, however they were made."""
        tally, origin = self._results.tally.undescribed(), self._results.provenance
        # Older audits hold only an estimate of these sums.
        tally = tally.without(Tails)
        # Shuffles depend on the order of the rows, and change no gain and no verdict.
        tally = tally.without(Shuffles)
        if tally.metric.right_or_wrong and tally.sampling is None:
            # An audit of counts, or one stored in format 1, has none by class.
            tally = replace(tally.without(ByClass), multiclass=False)
        # Only a user's own remark is known by its words.
        caveats = [c.text if c.code == "remark" else c.code for c in origin.caveats]
        # The same clusters may have come in one column or in several.
        caveats = [
            c for c in caveats if c not in ("combined_clusters", "crossed_clusters")
        ]
        made: dict[str, Any] = {"source": origin.source, "fallback": origin.fallback}
        made |= {"caveats": caveats, "widening": origin.widening}
        return vars(self._results.question) | write_tally(tally.sorted()) | made

    def __hash__(self) -> int:
        return hash((self.metric, self.epsilon, frozenset(self._results.tally.groups)))

    # Pickles hold the JSON, and so share its promise to open in later releases.
    def __getstate__(self) -> dict[str, str]:
        return {"json": self.to_json()}

    def __setstate__(self, state: dict[str, str]) -> None:
        Audit.__init__(self, storage.read_document(state["json"])[0])

    def __repr__(self) -> str:
        verdict = f"{self.verdict} (approximate)" if self.approximate else self.verdict
        return (
            f"<Audit of {printable(self.metric)} by {list(self.attributes)}: "
            f"{verdict}, bop={self.bop:.4g}>"
        )


def announce(results: Results) -> Audit:
    """Make an audit for a user, and warn of a refutation that an exclusion hides."""
    for caveat in hidden_harm(results.groups):
        caveat.warn()
    return Audit(results)
