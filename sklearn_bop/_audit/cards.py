"""Add an audit to a model card of skops or of the Hugging Face Hub."""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any, TypeVar

from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.envy import EnvyAudit
from sklearn_bop._report import facts, verdict
from sklearn_bop._report.card_text import place_in_card, place_in_section
from sklearn_bop._report.markdown import escape, render_body
from sklearn_bop._report.summary import Summary
from sklearn_bop._text import printable

Card = TypeVar("Card")
Result = tuple[str, str, str | float]

# With the section's title, this tells our eval results from the author's.
_DATASET = "sklearn-bop-audit"
_SKOPS_PLACEHOLDER = "[More Information Needed]"


def add_to_model_card(
    audit: Audit | AttributeAudits | EnvyAudit,
    card: Card,
    *,
    section: str = "Personalization audit",
) -> Card:
    r"""Write an audit into a model card, in place of any earlier one.

    A Hugging Face card also gets eval results: the verdict, the BoP and its bounds,
    both models' overall performance, and the impact. They need a model name, so a card
    that has none is named "model". Nothing is saved or uploaded.

    Parameters
    ----------
    audit : Audit, AttributeAudits or EnvyAudit
        The audit to report. For the last two, the default `section` stands for a title
        of their own, and the eval results are the findings or the verdict.
    card : skops.card.Card or huggingface_hub.ModelCard
        The card, which is changed in place.
    section : str, default="Personalization audit"
        The section's title. Give each audit its own to keep several in one card. In a
        skops card, "A/B" is a subsection of "A" if the card has that section.

    Returns
    -------
    skops.card.Card or huggingface_hub.ModelCard
        The same card.

    Examples
    --------
    >>> from huggingface_hub import ModelCard
    >>> from sklearn_bop import add_to_model_card, audit_predictions
    >>> audit = audit_predictions(
    ...     [1] * 20, [0] * 20, [1] * 20, group_features={"sex": ["F", "M"] * 10}
    ... )
    >>> card = add_to_model_card(audit, ModelCard("---\nlicense: mit\n---\n# Triage"))
    >>> card.data.eval_results[0].metric_value
    'certified'
    """
    if not isinstance(audit, Audit | AttributeAudits | EnvyAudit):
        raise TypeError(
            f"audit must be an Audit, but got a {type(audit).__name__}. Call "
            "add_to_model_card(auditor.audit(X, y), card)."
        )
    if not (isinstance(section, str) and section.strip() and section.isprintable()):
        raise ValueError(f"section must be a title on one line, but got {section!r}.")
    if isinstance(audit, Audit):
        summary = audit._summary
        document, results = facts.document(summary, "markdown"), _results(summary)
    else:
        report = audit._report
        summary, document, results = report.summary, report.document(), report.results()
    section = document.title if section.strip() == facts.TITLE else section.strip()
    body = render_body(document)
    if _is_instance(card, "skops.card", "Card"):
        _add_to_skops_card(body, card, section)
    elif _is_instance(card, "huggingface_hub", "ModelCard"):
        _add_to_hub_card(summary, body, results, card, section)
    else:
        raise TypeError(
            "card must be a skops.card.Card or a huggingface_hub.ModelCard, but got a "
            f"{type(card).__name__}. Load a file with ModelCard.load(path), or paste "
            "in audit.to_markdown()."
        )
    return card


def _is_instance(card: object, module: str, name: str) -> bool:
    # Whoever holds such a card has imported its library, so we never need to.
    return module in sys.modules and isinstance(
        card, getattr(sys.modules[module], name)
    )


def _find_section(card: Any, key: str) -> Any:
    try:
        return card.select(key)
    except KeyError:
        return None


def _add_to_skops_card(body: str, card: Any, section: str) -> None:
    # To skops a slash means a subsection. It stays text unless there is such a parent.
    parent, _, title = section.rpartition("/")
    key = section
    if not (title and _find_section(card, parent)):
        # skops drops even an escaped slash from the ends of a key.
        title = section.replace("\\/", "/")
        key = re.sub("^/|/$", "\N{DIVISION SLASH}", title).replace("/", "\\/")
    if (target := _find_section(card, key)) is None:
        # skops strips the space, which keeps the key apart from add's own arguments.
        target = card.add(**{f"{key} ": ""}).select(key)
    elif hasattr(target, "path") or hasattr(target, "table"):
        raise ValueError(
            f"The section {section!r} is a plot or a table. Pass another section."
        )
    written = "" if target.content == _SKOPS_PLACEHOLDER else target.content
    target.content = place_in_section(written, section, body)
    target.title, target.visible = escape(title.strip()), True


def _add_to_hub_card(
    summary: Summary, body: str, results: Sequence[Result], card: Any, section: str
) -> None:
    from huggingface_hub import EvalResult

    # First, as it can refuse: the text and the metadata change together or not at all.
    card.text = place_in_card(card.text, section, body)
    kept = [
        result
        for result in card.data.eval_results or []
        if (result.dataset_type, result.dataset_config) != (_DATASET, section)
    ]
    task = card.data.pipeline_tag or (kept[0].task_type if kept else _task(summary))
    card.data.model_name = card.data.model_name or "model"
    card.data.eval_results = kept + [
        EvalResult(
            task_type=task,
            dataset_type=_DATASET,
            dataset_name=f"Audited rows, {facts.SOURCES[summary.source]}",
            dataset_config=section,
            metric_type=kind,
            metric_name=printable(name),
            metric_value=value,
            metric_config=summary.settings["metric"],
            metric_args={
                "epsilon": summary.epsilon,
                "alpha": summary.alpha,
                "approximate": summary.approximate,
            },
        )
        for kind, name, value in results
        if isinstance(value, str) or math.isfinite(value)
    ]


def _task(summary: Summary) -> str:
    tasks = {"number": "tabular-regression", "any": "other"}
    return tasks.get(summary.prediction, "tabular-classification")


def _results(summary: Summary) -> list[Result]:
    """List each result's type, name and value. The Hub's YAML takes no NumPy floats."""
    value, scope = verdict.stamp(summary).lower(), ""
    if not summary.included.all():
        scope = " among included groups"
        value += f"; covers {summary.included.sum():,} of {len(summary.n):,} groups"
    warnings = "".join(f"; {alert.brief}" for alert in summary.alerts)
    question = f"Every group's gain in {summary.metric} exceeds {summary.epsilon:.15g}?"
    bop = f"Smallest gain in {summary.metric} (BoP){scope}"
    level = summary.level(summary.alpha)
    (low, high), (blind, personalized) = summary.bop_interval, summary.overall
    results: list[Result] = [
        ("bop_verdict", question, value + warnings),
        ("bop", bop, float(summary.bop)),
        ("bop_low", f"{bop}, {level} lower bound", float(low)),
        ("bop_high", f"{bop}, {level} upper bound", float(high)),
        ("bop_blind", f"Blind {summary.metric}", float(blind)),
        ("bop_personalized", f"Personalized {summary.metric}", float(personalized)),
    ]
    if impact := summary.impact:
        gain, (low, high) = f"Overall gain in {summary.metric}", impact.gain_interval
        results += [
            ("bop_finding", "Finding on the average", impact.finding + warnings),
            ("bop_gain", gain, float(impact.gain)),
            ("bop_gain_low", f"{gain}, {level} lower bound", float(low)),
            ("bop_gain_high", f"{gain}, {level} upper bound", float(high)),
            (
                "bop_max_harm",
                f"Average harm, {level} upper bound",
                float(impact.max_harm),
            ),
            (
                "bop_max_benefit",
                f"Average benefit, {level} upper bound",
                float(impact.max_benefit),
            ),
            ("bop_margin", "Largest change taken not to matter", float(impact.margin)),
        ]
    return results
