"""Turn an audit or a plan into the text of a report."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sklearn_bop import Audit
from sklearn_bop._arguments import as_flags
from sklearn_bop._cli.arguments import FLAGS
from sklearn_bop._text import printable

if TYPE_CHECKING:
    from sklearn_bop import SamplePlan

_MISSING = "(missing)"
_CONDITIONS = (
    "The verdict assumes independent, unweighted rows that were not used to train or "
    "select the models, and one look at a size fixed beforehand. It is about the "
    "average gain of each listed group."
)


def render_audit(audit: Audit, form: str) -> str:
    """Write an audit as text, Markdown, HTML, JSON or CSV."""
    if form == "json":  # Read by programs, so the same as the library's.
        return audit.to_json()
    writers: dict[str, Callable[[Audit], str]] = {
        "text": str,
        "markdown": Audit.to_markdown,
        "html": Audit.to_html,
        "csv": _audit_csv,
    }
    with as_flags(FLAGS):
        return writers[form](audit)


def _audit_csv(audit: Audit) -> str:
    columns = {name: list(values) for name, values in audit.by_group.items()}
    groups = columns.pop("group")
    # On every row, so that a filtered copy still says what its statuses mean.
    overall = {
        "verdict": audit.verdict,
        "approximate": audit.approximate,
        "metric": audit.metric,
        "epsilon": audit.epsilon,
        "alpha": audit.alpha,
    }
    columns |= {name: [value] * len(groups) for name, value in overall.items()}
    columns["notes"] = _once(" ".join([*audit.caveats, _CONDITIONS]), len(groups))
    return _csv(audit.attributes, groups, columns)


def render_plan(plan: "SamplePlan", form: str, audit: Audit | None) -> str:
    """Write a plan as text, JSON or CSV."""
    if form == "text":
        with as_flags(FLAGS):
            return str(plan)
    attributes = audit.attributes if audit is not None else ("group",)
    groups = [g if isinstance(g, tuple) else (g,) for g in plan.group]
    names = ("n", "disagreement", "n_required")
    columns = {name: getattr(plan, name).tolist() for name in names}
    settings = {n: getattr(plan, n) for n in ("gain", "epsilon", "alpha", "power")}
    if form == "csv":
        columns |= {name: [value] * len(groups) for name, value in settings.items()}
        columns["notes"] = _once(" ".join(plan.caveats), len(groups))
        return _csv(attributes, groups, columns)
    # Strict JSON has no infinity.
    keys = [[str(v) if v in (math.inf, -math.inf) else v for v in g] for g in groups]
    content = {**settings, "caveats": plan.caveats, "attributes": attributes}
    return json.dumps(content | {"group": keys} | columns, indent=2, allow_nan=False)


def _once(text: str, n_rows: int) -> list[str]:
    return [text] + [""] * (n_rows - 1)


def _csv(
    attributes: Sequence[str],
    groups: Iterable[Sequence[object]],
    columns: dict[str, list[Any]],
) -> str:
    header = [f"{name} (attribute)" if name in columns else name for name in attributes]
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
