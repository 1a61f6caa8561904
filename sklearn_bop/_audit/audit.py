"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn_bop._audit import combining, storage
from sklearn_bop._audit.alerts import hidden_harm
from sklearn_bop._audit.caveats import list_caveats
from sklearn_bop._audit.findings import Findings, ThresholdTestResult, Verdict
from sklearn_bop._audit.impact import Impact
from sklearn_bop._audit.limits import MinimaxBounds, minimax_bounds
from sklearn_bop._audit.placebo import PlaceboResult
from sklearn_bop._audit.provenance import Provenance, Source
from sklearn_bop._audit.reported import Reported
from sklearn_bop._audit.subsets import tabulate_subsets
from sklearn_bop._audit.summarize import summarize
from sklearn_bop._data.values import Key
from sklearn_bop._extras import require
from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.facts import document
from sklearn_bop._report.summary import Summary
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

    __module__ = "sklearn_bop"
    __slots__ = ("_findings", "_provenance")
    _findings: Findings
    _provenance: Provenance

    def __init__(self, findings: Findings, provenance: Provenance) -> None:
        object.__setattr__(self, "_findings", findings)
        object.__setattr__(self, "_provenance", provenance)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"An Audit is immutable, so {name} cannot be set. To ask another question "
            "of the same rows, use threshold_test(epsilon=..., alpha=...)."
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"An Audit is immutable, so {name} cannot be deleted.")

    @property
    def verdict(self) -> Verdict:
        """The answer: "certified", "refuted" or "inconclusive"."""
        return self._findings.verdict

    @property
    def approximate(self) -> bool:
        """Whether the chance of a wrong verdict can exceed `alpha`; see `caveats`."""
        return self._provenance.approximate(self._findings.method)

    @property
    def bop(self) -> float:
        """The smallest observed gain. It is biased downward, and can be a fluke."""
        return self._findings.bop

    @property
    def worst_group(self) -> Key | None:
        """The group whose gain is `bop`, in the order of `attributes`."""
        worst = self._findings.worst
        return None if worst is None else self._findings.tally.groups[worst]

    @property
    def bop_interval(self) -> tuple[float, float]:
        """Bounds on the true BoP; each holds with probability ``1 - alpha``."""
        return self._findings.bop_interval

    @property
    def impact(self) -> Impact | None:
        """The bounds on average harm and benefit, and the finding that they give.

        None for AUC and balanced accuracy, which are not means over rows.
        """
        return self._findings.impact

    @property
    def placebo(self) -> PlaceboResult | None:
        """The check against shuffled attributes; None unless the auditor ran it."""
        return self._findings.placebo

    @property
    def sequential(self) -> bool:
        """Whether the results hold at every look, so that batches may be added."""
        return self._findings.question.sequential

    @property
    def threshold(self) -> float | None:
        """The probability from which a row is called positive, if one was given."""
        return self._findings.tally.threshold

    @property
    def epsilon(self) -> float:
        """The gain that every group must exceed."""
        return self._findings.question.epsilon

    @property
    def alpha(self) -> float:
        """The largest allowed chance of each wrong verdict."""
        return self._findings.question.alpha

    @property
    def min_group_size(self) -> int:
        """The number of rows under which a group is excluded."""
        return self._findings.question.min_group_size

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._findings.tally.metric.name

    @property
    def metric_title(self) -> str:
        """What the reports call the metric, such as "Brier score"."""
        return printable(self._findings.tally.metric.title)

    @property
    def source(self) -> Source:
        """The rows: "held_out", "out_of_fold", "training_rows" or "predictions".

        The last means that the predictions were supplied, so their origin is unknown.
        """
        return self._provenance.source

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of the group attributes."""
        return self._findings.tally.attributes

    @property
    def caveats(self) -> tuple[str, ...]:
        """Sentences on what is excluded or approximate in this audit."""
        return tuple(list_caveats(self._findings, self._provenance))

    @property
    def harmed_excluded_groups(self) -> tuple[Key, ...]:
        """The groups that would be refuted, were it not for `min_group_size`."""
        return self._findings.keys(self._findings.harmed_excluded)

    @property
    def by_group(self) -> dict[str, Any]:
        """A dict of equal-length columns with an entry per group, worst gain first.

        The columns are `group`, `n`, `blind`, `personalized`, `wins` and `losses`
        (for right-or-wrong metrics only), `gain`, `gain_low`, `gain_high` and
        `status`. `gain_low` is at level `alpha`, and `gain_high` at `alpha` over the
        number of groups. Where they apply, `n_clusters`, `n_effective` and
        `beyond_placebo` follow.
        """
        return self._findings.columns()

    @property
    def group_labels(self) -> tuple[str, ...]:
        """What the reports call each group, in the order of `by_group`.

        The names are distinct and printable. They are for display, and their wording
        may change between releases; ``by_group["group"]`` holds the values.
        """
        return tuple(self._findings.labels[i] for i in self._findings.order)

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
        found = self._findings
        question = replace(
            found.question,
            epsilon=self.epsilon if epsilon is None else epsilon,
            alpha=self.alpha if alpha is None else alpha,
        )
        if question != found.question:
            found = Findings.of(found.tally, question, found.fallback_groups)
            _warn_if_harm_is_hidden(found)
        return ThresholdTestResult(
            statistic=self.bop,
            exceeds_threshold=self.bop >= question.epsilon,
            verdict=found.verdict,
            pvalue=found.pvalue,
            refutation_pvalue=found.refutation_pvalue,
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
        found = self._findings
        if not found.tally.metric.right_or_wrong:
            raise ValueError(
                "The minimax bounds hold for right-or-wrong metrics, not for "
                f"metric={self.metric!r}. Read bop_interval, or audit by accuracy."
            )
        sizes = found.tally.sums.n[found.included]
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
        return warn_of_hidden_harm(
            Audit(*combining.coarsen(self._findings, self._provenance, positions))
        )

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
        return tabulate_subsets(self._findings, self._provenance, max_size)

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
        return Audit(self._findings, self._provenance.noting(*sentences))

    def __add__(self, other: "Audit") -> "Audit":
        if not isinstance(other, Audit):
            return NotImplemented
        if other is self:
            warn("An audit was added to itself, which counts each of its rows twice.")
        parts = (self._findings, self._provenance), (other._findings, other._provenance)
        return warn_of_hidden_harm(Audit(*combining.merge(*parts)))

    def __radd__(self, other: int) -> "Audit":
        # sum() starts from 0.
        return self if type(other) is int and other == 0 else NotImplemented

    @property
    def _summary(self) -> Summary:
        return summarize(self._findings, self._provenance)

    def _document(self, form: Form) -> Document:
        return document(self._summary, form)

    def to_json(self) -> str:
        """Return strict JSON that `from_json` reads in this and every later release."""
        return storage.write_document(self._findings, self._provenance, self.caveats)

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
        findings, provenance, verdict = storage.read_document(text)
        if verdict != findings.verdict:
            warn(
                f"The JSON records the verdict {verdict!r}, but its sums and settings "
                f"give {findings.verdict!r}, which stands. Was it edited?"
            )
        return cls(findings, provenance)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Audit):
            return NotImplemented
        return self._identity() == other._identity()

    def _identity(self) -> dict[str, Any]:
        """Return the question and the sums that answer it, however they were made."""
        tally, origin = self._findings.tally, self._provenance
        if tally.metric.right_or_wrong and tally.sampling is None:
            # An audit of counts, or one stored in format 1, has none by class.
            tally = replace(tally, class_pair=None, by_class=None, multiclass=False)
        origin = Provenance(origin.source, origin.notes, origin.fallback)
        return vars(self._findings.question) | storage.write_tally(tally, origin)

    def __hash__(self) -> int:
        return hash((self.metric, self.epsilon, *self._findings.tally.groups))

    # Pickles hold the JSON, and so share its promise to open in later releases.
    def __getstate__(self) -> dict[str, str]:
        return {"json": self.to_json()}

    def __setstate__(self, state: dict[str, str]) -> None:
        findings, provenance, _ = storage.read_document(state["json"])
        Audit.__init__(self, findings, provenance)

    def __repr__(self) -> str:
        verdict = f"{self.verdict} (approximate)" if self.approximate else self.verdict
        return (
            f"<Audit of {self.metric} by {list(self.attributes)}: {verdict}, "
            f"bop={self.bop:.4g}>"
        )


def _warn_if_harm_is_hidden(findings: Findings) -> None:
    if harm := hidden_harm(findings):
        warn(harm)


def warn_of_hidden_harm(audit: Audit) -> Audit:
    """Warn of a refutation that an exclusion hides, on the way to the user."""
    _warn_if_harm_is_hidden(audit._findings)
    return audit
