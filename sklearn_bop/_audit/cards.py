"""Add an audit to a model card of skops or of the Hugging Face Hub."""

import math
import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar, get_args

from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.envy import EnvyAudit
from sklearn_bop._audit.review import Review
from sklearn_bop._report.advice import EVERY_ACTION
from sklearn_bop._report.attributes import STAMP as BY_ATTRIBUTE
from sklearn_bop._report.audit import TITLE
from sklearn_bop._report.document import SIGNATURE
from sklearn_bop._report.formats import escape, render_body
from sklearn_bop._report.phrases import (
    about_the_models,
    level,
    source,
    stamp,
    warnings_of,
)
from sklearn_bop._results.groups import Verdict
from sklearn_bop._results.results import Results
from sklearn_bop._tally.records import finite
from sklearn_bop._text import printable

Card = TypeVar("Card")
Result = tuple[str, str, str | float]

# With the section's title, this tells our eval results from the author's.
_DATASET = "sklearn-bop-audit"
_SKOPS_PLACEHOLDER = "[More Information Needed]"
# A report opens with one of these. Earlier releases opened with the verdict.
_STAMPS = [*EVERY_ACTION, *map(str.upper, get_args(Verdict)), BY_ATTRIBUTE]
_STAMP = re.compile(rf"\*\*({'|'.join(_STAMPS)})\b")


def add_to_model_card(
    audit: Review | Audit | AttributeAudits | EnvyAudit,
    card: Card,
    *,
    section: str = "Personalization audit",
) -> Card:
    r"""Write an audit into a model card, in place of any earlier one.

    A Hugging Face card also gets eval results: the verdict, the BoP and its bounds,
    both models' overall performance, the impact and the recommended action. They need a
    model name, so a card that has none is named "model". Nothing is saved or uploaded.

    Parameters
    ----------
    audit : Review, Audit, AttributeAudits or EnvyAudit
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
    if not isinstance(audit, Review | Audit | AttributeAudits | EnvyAudit):
        raise TypeError(
            f"audit must be an Audit, but got a {type(audit).__name__}. Call "
            "add_to_model_card(auditor.audit(X, y), card)."
        )
    if not (isinstance(section, str) and section.strip() and section.isprintable()):
        raise ValueError(f"section must be a title on one line, but got {section!r}.")
    if isinstance(audit, Review | Audit):
        results = (audit.audit if isinstance(audit, Review) else audit)._results
        document, entries = audit._document("markdown"), _results(results)
    else:
        report = audit._report
        results, document, entries = (
            report.results,
            report.document(),
            report.card_results(),
        )
    section = document.title if section.strip() == TITLE else section.strip()
    body = render_body(document)
    if _is_instance(card, "skops.card", "Card"):
        _add_to_skops_card(body, card, section)
    elif _is_instance(card, "huggingface_hub", "ModelCard"):
        _add_to_hub_card(results, body, entries, card, section)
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


def _check_shown(card: Any, parent: str) -> None:
    """Refuse a parent under which skops would render no subsection."""
    while parent:
        found = _find_section(card, parent)
        if found and (found.folded or not found.visible):
            raise ValueError(
                f"The section {parent!r} is folded or hidden, so skops would leave the "
                "audit out of the card. Unfold and show it, or pass another section."
            )
        parent = parent.rpartition("/")[0]


def _add_to_skops_card(body: str, card: Any, section: str) -> None:
    # To skops a slash means a subsection. It stays text unless there is such a parent.
    parent, _, title = section.rpartition("/")
    key = section
    if not (title and _find_section(card, parent)):
        # skops drops even an escaped slash from the ends of a key.
        title = section.replace("\\/", "/")
        key = re.sub("^/|/$", "\N{DIVISION SLASH}", title).replace("/", "\\/")
    else:
        _check_shown(card, parent)
    if (target := _find_section(card, key)) is None:
        # skops strips the space, which keeps the key apart from add's own arguments.
        target = card.add(**{f"{key} ": ""}).select(key)
    elif hasattr(target, "path") or hasattr(target, "table"):
        raise ValueError(
            f"The section {section!r} is a plot or a table. Pass another section."
        )
    written = "" if target.content == _SKOPS_PLACEHOLDER else target.content
    target.content = _place_in_section(written, section, body)
    target.title, target.visible = escape(title.strip()), True


def _add_to_hub_card(
    results: Results, body: str, entries: Sequence[Result], card: Any, section: str
) -> None:
    from huggingface_hub import EvalResult

    # First, as it can refuse: the text and the metadata change together or not at all.
    card.text = _place_in_card(card.text, section, body)
    kept = [
        result
        for result in card.data.eval_results or []
        if (result.dataset_type, result.dataset_config) != (_DATASET, section)
    ]
    task = card.data.pipeline_tag or (kept[0].task_type if kept else _task(results))
    rule = finite(results.tally.rule.settings()) | results.tally.outcome.settings()
    card.data.model_name = card.data.model_name or "model"
    card.data.eval_results = kept + [
        EvalResult(
            task_type=task,
            dataset_type=_DATASET,
            dataset_name=f"Audited rows, {source(results)}",
            dataset_config=section,
            metric_type=kind,
            metric_name=printable(name),
            metric_value=value,
            metric_config=results.metric.name,
            metric_args={
                "epsilon": results.epsilon,
                "alpha": results.alpha,
                "approximate": results.groups.approximate,
            }
            | {name: value for name, value in rule.items() if value is not None},
        )
        for kind, name, value in entries
        if isinstance(value, str) or math.isfinite(value)
    ]


def _task(results: Results) -> str:
    if results.metric.custom:
        return "other"
    regression = (
        results.metric.of_numbers or "cutoff" in results.tally.outcome.settings()
    )
    return "tabular-regression" if regression else "tabular-classification"


def _results(results: Results) -> list[Result]:
    """List each result's type, name and value. The Hub's YAML takes no NumPy floats."""
    groups = results.groups
    caveats = warnings_of(results)
    value, scope = stamp(results, caveats).lower(), ""
    if not groups.included.all():
        scope = " among included groups"
        value += f"; covers {groups.included.sum():,} of {len(groups.n):,} groups"
    warnings = "".join(f"; {caveat.brief}" for caveat in caveats)
    question = (
        f"Every group's gain in {results.metric.title} exceeds {results.epsilon:.15g}?"
    )
    bop = f"Smallest gain in {results.metric.title} (BoP){scope}"
    sure = level(results, results.alpha)
    blind, personalized = results.tally.overall()
    smallest, (low, high) = groups.bop, groups.bop_interval
    if groups.bop_is_private:
        smallest = low = high = math.nan
    entries: list[Result] = [
        ("bop_verdict", question, value + warnings),
        ("bop", bop, float(smallest)),
        ("bop_low", f"{bop}, {sure} lower bound", float(low)),
        ("bop_high", f"{bop}, {sure} upper bound", float(high)),
        ("bop_blind", f"Blind {results.metric.title}", float(blind)),
        (
            "bop_personalized",
            f"Personalized {results.metric.title}",
            float(personalized),
        ),
    ]
    if impact := results.impact:
        gain, (low, high) = (
            f"Overall gain in {results.metric.title}",
            impact.gain_interval,
        )
        entries += [
            ("bop_finding", "Finding on the average", impact.finding + warnings),
            ("bop_gain", gain, float(impact.gain)),
            ("bop_gain_low", f"{gain}, {sure} lower bound", float(low)),
            ("bop_gain_high", f"{gain}, {sure} upper bound", float(high)),
            (
                "bop_max_harm",
                f"Average harm, {sure} upper bound",
                float(impact.max_harm),
            ),
            (
                "bop_max_benefit",
                f"Average benefit, {sure} upper bound",
                float(impact.max_benefit),
            ),
            ("bop_margin", "Largest change taken not to matter", float(impact.margin)),
        ]
    notes = "".join(f"; {brief.rstrip('.')}" for brief in about_the_models(results))
    action = results.choice.action + notes + warnings
    return [*entries, ("bop_recommendation", "Model to ship", action)]


def _blocks(lines: Sequence[str], kind: str) -> dict[range, str]:
    """Map the lines of each "heading" or "paragraph" to its source.

    Those within code, comments, lists and quotations are left out.
    """
    from markdown_it import MarkdownIt

    # To the parser a stray carriage return is a new line, which would shift its map.
    tokens = MarkdownIt("commonmark").parse("\n".join(lines).replace("\r", " "))
    return {
        range(*opening.map): content.content
        for opening, content in pairwise(tokens)
        if opening.type == f"{kind}_open" and opening.level == 0 and opening.map
    }


def _earlier_report(lines: Sequence[str], within: range, title: str) -> range | None:
    """Find the lines from a report's verdict to its signature."""
    paragraphs = _blocks(lines, "paragraph")
    shown = [i for block in paragraphs for i in block if i in within]
    starts = [i for i in shown if _STAMP.match(lines[i])]
    ends = [i for i in shown if lines[i].startswith(SIGNATURE)]
    if not starts and not ends:
        return None
    if len(starts) != 1 or len(ends) != 1 or ends < starts:
        raise ValueError(
            f"The card's section {title!r} holds an earlier audit that was edited, so "
            "it is unclear which lines to replace. Delete that audit from the card, "
            "or pass another section."
        )
    return range(starts[0], ends[0] + 1)


def _splice(lines: list[str], within: range, title: str, body: str) -> None:
    if old := _earlier_report(lines, within, title):
        lines[old.start : old.stop] = [body]
    else:
        lines[within.start : within.start] = ["", body, ""]


def _place_in_section(content: str, title: str, body: str) -> str:
    """Put `body` into the text of one section, and keep all that the author wrote."""
    lines = content.splitlines()
    _splice(lines, range(len(lines)), title, body)
    return "\n".join(lines).strip("\n")


def _place_in_card(text: str, title: str, body: str) -> str:
    """Put `body` under the heading `title`, and keep all that the author wrote."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.replace("\r\n", "\n").split("\n")
    headings = _blocks(lines, "heading")
    found = [at for at, name in headings.items() if name in (title, escape(title))]
    if len(found) > 1:
        raise ValueError(
            f"The card has {len(found)} sections named {title!r}, so it is unclear "
            "which to replace. Keep one, or pass another section."
        )
    if not found:
        while lines and not lines[-1].strip():
            lines.pop()
        lines += ["", f"## {escape(title)}"]
        if len(_blocks(lines, "heading")) == len(headings):
            raise ValueError(
                "The card ends inside a comment or a block of code, which would hide "
                "the audit. Close it first."
            )
        lines += ["", body, ""]
    else:
        start = found[0].stop
        later = (at.start for at in headings if at.start >= start)
        stop = min(later, default=len(lines))
        _splice(lines, range(start, stop), title, body)
    return "\n".join(lines).replace("\n", newline)
