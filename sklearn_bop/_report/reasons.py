"""Why an audit is inconclusive, what it does show, and what to do next."""

import numpy as np

from sklearn_bop._arguments import advice
from sklearn_bop._report.facts import Fact
from sklearn_bop._report.summary import Summary
from sklearn_bop._report.units import at_least, confidence
from sklearn_bop._text import count

HEADING = "Why the data cannot tell"
# This only sorts undecided groups for the reader; no test depends on it.
_SMALL = 100


def _causes(summary: Summary) -> list[Fact]:
    """Give each group that stands in the way of a certificate its first cause."""
    obstacle, tied = summary.obstacles, np.zeros(len(summary.groups), dtype=bool)
    if summary.wins is not None and summary.losses is not None:
        tied = summary.wins + summary.losses == 0
    threshold = summary.units.named(summary.units.exact(summary.epsilon))
    causes = [
        ("No data", "that cannot be measured", summary.having("no data")),
        ("Too small", "with too few rows for the method", obstacle == "rows"),
        ("Too small", "with too few rows of the rarest class", obstacle == "class"),
        ("No variation", "whose gain does not vary by row", obstacle == "variance"),
        ("Too small to call", f"with fewer than {_SMALL} rows", summary.n < _SMALL),
        ("No difference", "where both models are right on the same rows", tied),
        ("Too close to call", f"whose gain may be above or below {threshold}", ~tied),
    ]
    facts, left = [], summary.included & ~summary.passes
    for name, phrase, applies in causes:
        if (flags := left & applies).any():
            groups = count(flags.sum(), "group")
            names = summary.labels.few(np.flatnonzero(flags))
            facts.append(Fact(name, f"{groups} {phrase} ({names})."))
        left &= ~applies
    return facts


def _support(summary: Summary) -> Fact:
    name = "What the data support"
    bounded = summary.included & summary.judged & (summary.low > -summary.max_gain)
    unbounded = int((summary.included & ~bounded).sum())
    if not bounded.any():
        return Fact(name, "They set no limit on what a group may lose.")
    low = float(summary.low[bounded].min())
    group = "group" if summary.included.all() else "included group"
    text = ""
    if unbounded:
        text = f"They set no limit on what {count(unbounded, group)} may lose. "
        group = f"other {group}"
    if summary.source == "training_rows":
        text += "On training rows, and so with no guarantee, "
    else:
        about = "approximately " if summary.approximate else ""
        text += f"With {about}{confidence(summary.alpha)} confidence, "
    text += f"{_at_worst(summary, low, group)}."
    # A tiny group makes that bound useless. Picking the rest by size costs no alpha.
    large = bounded & (summary.n >= _SMALL)
    if large.any() and (better := float(summary.low[large].min())) > low:
        sizeable = f"{group} of {_SMALL} rows or more"
        text += f" At the same confidence, {_at_worst(summary, better, sizeable)}."
    return Fact(name, text)


def _at_worst(summary: Summary, low: float, group: str) -> str:
    size = summary.units.size(summary.units.low(low))
    if low > 0:
        return f"every {group} gains at least {size}"
    return f"no {group} loses more than {size}"


def _next_step(summary: Summary) -> Fact:
    text = "Audit more rows, all of them fresh"
    if len(summary.attributes) > 1:
        text += ", or the larger groups of fewer attributes"
    if not summary.right_or_wrong:
        return Fact("Next", f"{text}.")
    gain = min(round(max(summary.epsilon, 0) + 0.05, 2), 1)
    size = summary.units.size(summary.units.exact(gain))
    text += f". For the rows needed if each group truly gains {size}:"
    code = advice(
        python=f"plan_sample_size(audit, gain={gain:g})",
        command=f"sklearn-bop plan audit.json --gain {gain:g}",
    )
    return Fact("Next", text, code)


def reasons(summary: Summary) -> list[Fact]:
    """Explain an inconclusive verdict; the others need nothing."""
    if summary.verdict != "inconclusive":
        return []
    return [*_causes(summary), _support(summary), _next_step(summary)]


def limits(summary: Summary) -> list[Fact]:
    """Say what the minimax bound implies for groups of these sizes."""
    if summary.minimax is None:
        return []
    separation, error = summary.minimax
    size = summary.units.size(summary.units.exact(separation))
    task = f"telling a BoP of 0 or less from one of {size} or more"
    if error < 0.01:
        text = f"At these group sizes, the minimax bound does not rule out {task}."
    else:
        text = (
            f"At these group sizes, any test for {task} has, in the worst case, two "
            f"error rates that add up to at least {at_least(error)}, where 1 is "
            "guessing. This minimax bound is not the chance that a verdict is wrong."
        )
    return [Fact("Limit on any method", text)]
