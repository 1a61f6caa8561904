"""The result of a review: one recommendation, one page, and the model to ship."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from sklearn_bop._audit import storage
from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.curve import AuditCurve
from sklearn_bop._report.advice import Recommendation
from sklearn_bop._report.document import Document, Form, Screen
from sklearn_bop._report.formats import Reported
from sklearn_bop._report.review import (
    Choices,
    choices_made,
    document,
    recommend,
    screen,
)
from sklearn_bop._results.selection import passing_groups, recommended_rule
from sklearn_bop._text import printable


class Review(Reported):
    """Which model to ship, the evidence for that, and the model itself.

    Get one from `review`, and print it.

    Attributes
    ----------
    audit : Audit
        The audit of hiding all the attributes, on which the recommendation rests.
    attributes : AttributeAudits or None
        What each attribute adds alone, if there are several.
    curve : AuditCurve or None
        The audit at thresholds around the given one, or across its span.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import Review, review
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(4000, random_state=0)
    >>> result = review(LogisticRegression(), X, y, group_features="sex")
    >>> result.choices["metric"], result.choices["n_folds"]
    ('brier', 5)
    >>> Review.from_json(result.to_json()).audit == result.audit
    True
    """

    def __init__(
        self,
        audit: Audit,
        attributes: AttributeAudits | None,
        curve: AuditCurve | None,
        choices: Choices,
        model: Any = None,
    ) -> None:
        self.audit = audit
        self.attributes = attributes
        self.curve = curve
        self._choices = choices
        self._model = model

    @property
    def recommendation(self) -> Recommendation:
        """Which model to ship, why, and what to do next.

        It is the audit's, unless the curve across a span of thresholds shows a harm
        that the mean over the span hides.
        """
        if curve := _overriding(self.audit, self.curve):
            return curve.recommendation
        return recommend(self.audit._results, self._choices)

    @property
    def choices(self) -> dict[str, Any]:
        """What the review chose, which its page also says in words.

        `twins` is "retrained" or "averaged". `folds` is "stratified", "shuffled",
        "clusters" or "given", beside `n_folds`, `seed` and `metric`. `encoded` and
        `calibrated` say whether those steps were added. `model` is "personalized",
        "blind", "selective" or None, and `rule` is that of a selective model.
        """
        return asdict(self._choices)

    @property
    def model(self) -> Any:
        """The model to ship, which is fitted on all the rows and takes the same `X`.

        It is the personalized model, the blind one (also for "either"), or a
        `SelectivePersonalizer`. If the review does not settle on one, this raises
        `sklearn.exceptions.NotFittedError`, with the next step.
        """
        if self._model is not None:
            return self._model
        from sklearn.exceptions import NotFittedError

        if self._choices.model is not None:
            raise NotFittedError(
                "This review holds no model, since it was read from JSON or its advice "
                "has changed. Run it again, and pickle it or its model."
            )
        advice = self.recommendation
        raise NotFittedError(
            f"This review settles on no model to ship. {advice.reason} "
            f"{advice.next_step}"
        )

    def overrule(self, *codes: str) -> "Review":
        """Return this review without some blockers, as `Audit.overrule` does."""
        return self._changed(lambda audit: audit.overrule(*codes))

    def to_metrics(self) -> dict[str, float]:
        """Return the main results as plain numbers, as `Audit.to_metrics` does."""
        return self.audit.to_metrics()

    def with_names(
        self,
        outcome: str | None = None,
        decision: str | None = None,
        levels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> "Review":
        """Return this in your readers' words, as `Audit.with_names` does."""
        return self._changed(lambda audit: audit.with_names(outcome, decision, levels))

    def _changed(self, change: Callable[[Audit], Audit]) -> "Review":
        """Change every audit alike. If they call for another model, this one goes."""
        audit, choices, model = change(self.audit), self._choices, self._model
        attributes = self.attributes and self.attributes._changed(change)
        curve = self.curve and self.curve._changed(change)
        kind, rule = choose_model(audit, curve)
        if (kind, rule) != choose_model(self.audit, self.curve):
            choices, model = replace(choices, model=kind, rule=rule), None
        return Review(audit, attributes, curve, choices, model)

    def _screen(self) -> Screen:
        if curve := _overriding(self.audit, self.curve):
            return curve._screen()
        attributes = None if self.attributes is None else self.attributes._report
        return screen(self.audit._results, attributes, self._choices)

    def _document(self, form: Form) -> Document:
        attributes = None if self.attributes is None else self.attributes._report
        curve = None if self.curve is None else self.curve._results
        page = document(self.audit._results, attributes, curve, self._choices, form)
        if _overriding(self.audit, self.curve):
            return replace(page, tone="refuted", **vars(self._screen()))
        return page

    def to_json(self) -> str:
        """Return strict JSON that `from_json` reads in this and every later release.

        It holds the recommendation, the choices and each part's own JSON, but no model.
        """
        audit, attributes = _content(self.audit), _content(self.attributes)
        if self.attributes is not None:
            attributes["together_uncorrected"] = _content(self.attributes._together)
        content = {
            "format_version": audit["format_version"],
            "sklearn_bop_version": audit["sklearn_bop_version"],
            "recommendation": storage.write_recommendation(self.recommendation),
            "review": self.choices,
            "choices_made": choices_made(self._choices),
            "audit": audit,
            "attributes": attributes,
            "curve": _content(self.curve),
        }
        return json.dumps(content, indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Review":
        """Rebuild a review, without its model, from the stored sums.

        Parameters
        ----------
        text : str or bytes
            What `to_json` returned.

        Returns
        -------
        Review
            A review equal to the one that was stored.
        """
        content = storage.parse(text)
        if "review" not in content:
            raise ValueError(
                "This JSON is not a review. Open an audit with Audit.from_json, and a "
                "curve with AuditCurve.from_json."
            )
        try:
            choices = Choices(**content["review"])
            choices_made(choices)  # It has words for every valid choice.
            curve = content["curve"]
            return cls(
                _read_audit(content["audit"]),
                _read_attributes(content["attributes"]),
                curve and AuditCurve.from_json(json.dumps(curve)),
                choices,
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"This review's JSON is damaged ({error}). Restore the file, or run "
                "the review again."
            ) from error

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Review):
            return NotImplemented
        parts = "audit", "attributes", "curve", "choices"
        return all(getattr(self, name) == getattr(other, name) for name in parts)

    # Pickles hold the JSON, and so share its promise to open in later releases.
    def __getstate__(self) -> dict[str, Any]:
        return {"json": self.to_json(), "model": self._model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Review.from_json(state["json"])), _model=state["model"])

    def __repr__(self) -> str:
        return (
            f"<Review of {printable(self.audit.metric)} by "
            f"{list(self.audit.attributes)}: {self.recommendation.action}>"
        )


def _overriding(audit: Audit, curve: AuditCurve | None) -> AuditCurve | None:
    """Return a span's curve, if it shows a harm that the audit's advice allows."""
    results = audit._results
    if curve is None or results.tally.rule.span is None:
        return None
    found = curve._results
    if found.choice.ground != "harm":
        return None
    if found.choice.action != results.choice.action:
        return curve
    rule = recommended_rule(results)
    served = results.groups.keys(passing_groups(results, rule)) if rule else ()
    return None if set(served).isdisjoint(found.harmed) else curve


def choose_model(
    audit: Audit, curve: AuditCurve | None
) -> tuple[str | None, str | None]:
    """Name the model that the advice calls for, and its rule if it is selective."""
    if overriding := _overriding(audit, curve):
        # A selective rule goes by the mean over the span, which hides this harm.
        return "blind" if overriding._results.choice.action == "blind" else None, None
    results = audit._results
    action = results.choice.action
    if action == "undecided":
        return None, None
    if action != "selective":
        return "personalized" if action == "personalized" else "blind", None
    rule = recommended_rule(results)
    if rule is None:
        return "blind", None
    # Groups compete for places, so no rule can choose for one group at a time.
    competing = results.tally.rule.capacity is not None
    return (None, None) if competing else ("selective", rule)


def _content(part: Audit | AttributeAudits | AuditCurve | None) -> Any:
    return None if part is None else json.loads(part.to_json())


def _read_audit(content: Any) -> Audit:
    return Audit.from_json(json.dumps(content))


def _read_attributes(content: Any) -> AttributeAudits | None:
    if content is None:
        return None
    stored = content["audits"].items()
    attributes = AttributeAudits({name: _read_audit(one) for name, one in stored})
    if (together := content["together_uncorrected"]) is not None:
        attributes._together = _read_audit(together)
    return attributes
