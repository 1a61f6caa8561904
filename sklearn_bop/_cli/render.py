"""Turn an audit, a table of attributes or a plan into the text of a report."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sklearn_bop import Audit
from sklearn_bop._arguments import as_flags
from sklearn_bop._cli.arguments import FLAGS
from sklearn_bop._text import printable

if TYPE_CHECKING:
    from sklearn_bop import AttributeAudits, SamplePlan

_MISSING = "(missing)"
# Programs may find these by position, so any others come last, after the notes.
_GROUP_COLUMNS = (
    *("n", "blind", "personalized", "wins", "losses"),
    *("gain", "gain_low", "gain_high", "status"),
)


def render_audit(audit: "Audit | AttributeAudits", form: str, title: str | None) -> str:
    """Write an audit, or one of each attribute, in any of the formats."""
    if form == "json":  # Read by programs, so the same as the library's.
        return audit.to_json()
    with as_flags(FLAGS):
        if form == "markdown":
            return audit.to_markdown(title)
        if form == "html":
            return audit.to_html(title)
        if form == "text":
            return str(audit)
        return _audit_csv(audit) if isinstance(audit, Audit) else _attributes_csv(audit)


def _audit_csv(audit: Audit) -> str:
    table = {name: list(values) for name, values in audit.by_group.items()}
    groups = table.pop("group")
    columns = {name: table.pop(name) for name in _GROUP_COLUMNS if name in table}
    # On every row, so that a filtered copy still says what its statuses mean.
    names = "verdict", "approximate", "metric", "epsilon", "alpha"
    columns |= _repeated({name: getattr(audit, name) for name in names}, len(groups))
    conditions = (
        f"The verdict holds only if {audit._results.method.conditions}. It is about "
        "the average gain of each listed group."
    )
    columns["notes"] = _once(" ".join([*audit.caveats, conditions]), len(groups))
    further = table | _repeated(_overall(audit), len(groups))
    return _csv(audit.attributes, groups, columns, further)


def _overall(audit: Audit) -> dict[str, Any]:
    """List the impact, and whichever other results and settings the audit has."""
    found: dict[str, Any] = {}
    if impact := audit.impact:
        low, high = impact.gain_interval
        found |= {"finding": impact.finding, "overall_gain": impact.gain}
        found |= {"overall_gain_low": low, "overall_gain_high": high}
        names = "max_harm", "max_benefit", "certified_share", "refuted_share", "margin"
        found |= {name: getattr(impact, name) for name in names}
    if placebo := audit.placebo:
        found |= {"n_placebos": placebo.n_placebos, "placebo_pvalue": placebo.pvalue}
        found["placebo_refutation_pvalue"] = placebo.refutation_pvalue
    if audit.threshold is not None:
        found["threshold"] = audit.threshold
    if audit.sequential:
        found["sequential"] = True
    return found


def _attributes_csv(audits: "AttributeAudits") -> str:
    table = audits.by_attribute.items()
    columns = {name: ["" if v is None else v for v in values] for name, values in table}
    first, n_rows = next(iter(audits.values())), len(columns["attribute"])
    settings = {"metric": first.metric, "epsilon": first.epsilon}
    if first.threshold is not None:
        settings["threshold"] = first.threshold
    columns |= _repeated(settings, n_rows)
    columns["notes"] = _once(" ".join(audits._document("text").all_caveats), n_rows)
    return _csv((), [()] * n_rows, columns, {})


def render_plan(plan: "SamplePlan", form: str, audit: Audit | None) -> str:
    """Write a plan as text, JSON or CSV."""
    if form == "text":
        with as_flags(FLAGS):
            return str(plan)
    attributes = audit.attributes if audit is not None else ("group",)
    groups = [g if isinstance(g, tuple) else (g,) for g in plan.group]
    columns = _plan_columns(plan, "n", "disagreement", "n_required")
    further = _plan_columns(plan, "n_expected", "spread", "design_effect")
    sequential = {"sequential": plan.sequential}
    settings = {n: getattr(plan, n) for n in ("gain", "epsilon", "alpha", "power")}
    if form == "csv":
        columns |= _repeated(settings, len(groups))
        columns["notes"] = _once(" ".join(plan.caveats), len(groups))
        further |= _repeated(sequential, len(groups))
        return _csv(attributes, groups, columns, further)
    # Strict JSON has no infinity.
    keys = [[str(v) if v in (math.inf, -math.inf) else v for v in g] for g in groups]
    content = {**settings, "caveats": plan.caveats, "attributes": attributes}
    content |= {"group": keys} | columns | further | sequential
    return json.dumps(content, indent=2, allow_nan=False)


def _plan_columns(plan: "SamplePlan", *names: str) -> dict[str, list[Any]]:
    arrays = {name: getattr(plan, name) for name in names}
    return {name: each.tolist() for name, each in arrays.items() if each is not None}


def _repeated(values: dict[str, Any], n_rows: int) -> dict[str, list[Any]]:
    return {name: [value] * n_rows for name, value in values.items()}


def _once(text: str, n_rows: int) -> list[str]:
    return [text] + [""] * (n_rows - 1)


def _csv(
    attributes: Sequence[str],
    groups: Iterable[Sequence[object]],
    columns: dict[str, list[Any]],
    further: dict[str, list[Any]],
) -> str:
    """Write a table. In a clash of names, `columns` win, and then the attributes."""
    header = [f"{name} (attribute)" if name in columns else name for name in attributes]
    columns = columns | {
        f"{name} (audit)" if name in attributes else name: values
        for name, values in further.items()
    }
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, [*header, *columns]))
    for group, *row in zip(groups, *columns.values(), strict=True):
        writer.writerow(map(_cell, [*group, *row]))
    return text.getvalue()


def _cell(value: object) -> str:
    """Write a value so that a spreadsheet or a terminal takes text for text."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return _MISSING
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return "" if isinstance(value, float) and math.isnan(value) else str(value)
    text = printable(value, keep_invisible=True)
    # Guarding the guard keeps "=a" and "'=a" distinct.
    risky = text.lstrip().startswith(("=", "+", "-", "@", "'")) or text == _MISSING
    text = f"'{text}" if risky else text
    # Where Excel splits at semicolons, what follows one starts a cell.
    return re.sub(r";(?= *[=+\-@'\"])", ";'", text)
