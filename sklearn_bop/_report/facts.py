"""The main figures, the conditions of the guarantee, and the method."""

from dataclasses import dataclass

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._report.summary import Summary
from sklearn_bop._report.units import UNKNOWN, chance
from sklearn_bop._text import count

TITLE = "Personalization audit"
CAVEATS = "Caveats and conditions"
METHOD = "How this was computed"
SIGNATURE = "Made with sklearn-bop"
SOURCES = {
    "held_out": "given as held out from training",
    "predictions": "with supplied predictions",
    "out_of_fold": "predicted out of fold",
    "training_rows": "some or all used in training",
}


@dataclass(frozen=True)
class Fact:
    """A statement under a short name, which may end in a line of code."""

    name: str
    text: str
    code: str = ""


def definition(summary: Summary) -> str:
    """Say what is compared, for a reader who knows nothing of the method."""
    direction = "higher" if summary.higher_is_better else "lower"
    unit = ", in percentage points," if summary.right_or_wrong else ""
    return (
        "The personalized model reads group attributes; the blind model does not. A "
        f"group's gain is how much {direction}{unit} its {summary.metric} is with the "
        "personalized model. The smallest gain is the benefit of personalization (BoP)."
    )


def _bop(summary: Summary) -> str:
    if np.isnan(summary.bop):
        return "unknown: no included group can be measured"
    units, (low, high) = summary.units, summary.bop_interval
    worst = np.flatnonzero(summary.included & ~np.isnan(summary.gain))[0]
    interval = f"{summary.level(2 * summary.alpha)} interval"
    if not summary.judged[summary.included].any():
        interval = "no interval"
    elif low == -np.inf:
        interval += f" up to {units.high(high)}, with no lower end"
    else:
        interval += f" {units.low(low)} to {units.high(high)}"
    estimate = units.named(units.gain(summary.bop))
    if not summary.included.all():
        estimate += " among included groups"
    return f"{estimate}, on {count(summary.n[worst], 'row')} (BoP; {interval})"


def figures(summary: Summary) -> list[Fact]:
    """Return the BoP, both models' performance, and what was audited."""
    blind, personalized = map(summary.units.score, summary.overall)
    overall = f"{summary.metric} {blind} blind, {personalized} personalized"
    if blind == UNKNOWN:
        overall = f"{summary.metric} cannot be measured"
    row = "row" if summary.counted_rows == "all" else f"{summary.counted_rows} row"
    attributes = ", ".join(summary.labels.attributes)
    groups = f"{len(summary.groups):,}, by {attributes}"
    return [
        Fact("Smallest gain", _bop(summary)),
        Fact("Overall", overall),
        Fact("Data", f"{count(summary.n.sum(), row)}, {SOURCES[summary.source]}"),
        Fact("Groups", groups),
    ]


def conditions(summary: Summary) -> str:
    """State the guarantee, and when it holds."""
    risk = chance(summary.alpha)
    if summary.approximate:
        opening = f"A wrong verdict can be likelier than the nominal {risk}, even if"
    else:
        opening = (
            f'The chance of a wrong "certified", and of a wrong "refuted", is at most '
            f"{risk} if"
        )
    return (
        f"{opening} {summary.conditions}. The verdict is about each included group's "
        "average, not subgroups, individuals or absent groups."
    )


def method(summary: Summary) -> list[Fact]:
    """Return what a reviewer needs to repeat the audit."""
    settings = ", ".join(argument(*setting) for setting in summary.settings.items())
    return [
        Fact(
            "Method",
            f"Each group is tested by {summary.method}. Certifying needs every "
            "included group to pass; refuting is corrected for their number "
            "(Bonferroni). A group's status is certified by Hochberg's procedure and "
            "refuted by Holm's. The estimated BoP tends to be too low, most of all "
            "with small groups.",
        ),
        Fact("Settings", "", settings),
    ]


def signature(summary: Summary) -> str:
    """Return the last line of a report."""
    return f"{SIGNATURE} {summary.version}."
