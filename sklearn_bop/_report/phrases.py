"""The phrases that several reports share."""

from typing import Any, SupportsIndex

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.decisions import AXES, Span
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, chance, confidence, percent
from sklearn_bop._text import count, first_few
from sklearn_bop._version import __version__

SOURCES = {
    "held_out": "given as held out from training",
    "predictions": "with supplied predictions",
    "out_of_fold": "predicted out of fold",
    "training_rows": "some or all used in training",
}
MOST_LISTED = 10
_MOST_WORDS = 6
_ROOM_FOR_NAMES = 110


def source(results: Results) -> str:
    """Say how the audited rows relate to the models."""
    origin = results.provenance.source
    if results.provenance.averaged and origin in ("predictions", "out_of_fold"):
        return "which the trained model is taken not to have seen"
    return SOURCES[origin]


def listed(names: list[str], limit: int = MOST_LISTED) -> str:
    """Write "a, b and c", or the first few of many."""
    *most, last = first_few(names, limit)
    return f"{', '.join(most)} and {last.removeprefix('and ')}" if most else last


def level(results: Results, alpha: float) -> str:
    """Write a confidence level, such as "approximate 95%"."""
    text = confidence(alpha)
    return f"approximate {text}" if results.groups.approximate else text


def row_noun(results: Results) -> str:
    """Name the rows that the metric counts, such as "weighted positive row"."""
    rows = results.metric.rows
    row = "row" if rows == "all" else f"{rows} row"
    return f"weighted {row}" if results.tally.design.weighted else row


def bounds(results: Results, i: int) -> list[str]:
    """Write a group's lower and upper bound."""
    groups = results.groups
    if not groups.judged[i]:
        return [UNKNOWN, UNKNOWN]
    return [
        groups.units.low(groups.low[i]),
        groups.units.high(groups.high[i]),
    ]


def as_percent(value: float) -> str:
    """Write a threshold or a capacity, such as "7.5%"."""
    return f"{100 * value:.7g}%"


def span_of(span: Span) -> str:
    """Write "thresholds from 5% to 30%"."""
    return f"{AXES[span.axis]} from {as_percent(span.low)} to {as_percent(span.high)}"


def be(number: SupportsIndex) -> str:
    """Write "is" or "are"."""
    return "is" if number == 1 else "are"


def sentence(text: str) -> str:
    """Give some of our own words a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def continued(text: str) -> str:
    """Drop the capital of one of our own sentences, so that it can follow a clause."""
    return text[:1].lower() + text[1:]


def attributes_read(results: Results) -> str:
    """Name the attributes that only the personalized model reads."""
    return listed(list(spell_apart(results.groups.hidden).values()))


def attributes_in_brief(results: Results) -> str:
    """Name those attributes if that takes a few words, and else count them."""
    hidden, names = results.groups.hidden, attributes_read(results)
    if len(names.split()) <= _MOST_WORDS:
        return names
    return "the attribute" if len(hidden) == 1 else f"the {len(hidden):,} attributes"


def supplied(results: Results) -> bool:
    """Tell whether we saw only predictions, and so know nothing of the models."""
    origin = results.provenance
    return (
        origin.source == "predictions"
        and not origin.averaged
        and not (results.choice.shuffles or results.placebos)
    )


def people(results: Results) -> str:
    """Name what a row stands for. With clusters, one person may have several."""
    design = results.tally.design
    if not design.clustered:
        return "people"
    return "weighted rows" if design.weighted else "rows"


def share_of(results: Results, flags: Flags) -> str:
    """Write "12% of people", or of the rows that the metric counts."""
    share = 1.0 if flags.all() else results.groups.share[flags].sum()
    rows = results.metric.rows
    whole = people(results) if rows == "all" else f"the {rows} rows"
    return f"{percent(share)} of {whole}"


def extent(results: Results, flags: Flags) -> str:
    """Write "3 groups (12% of people)"."""
    return f"{count(flags.sum(), 'group')} ({share_of(results, flags)})"


def largest_names(results: Results, flags: Flags, limit: int) -> str:
    """Name up to `limit` of the largest flagged groups, or fewer if names are long."""
    groups = results.groups
    for number in range(limit, 0, -1):
        names = groups.labels.few(groups.largest(flags), number)
        if len(names) <= _ROOM_FOR_NAMES:
            break
    return names


def warnings_of(results: Results) -> list[Caveat]:
    """List the caveats that stand at the top of a report: blockers, then warnings."""
    return [caveat for caveat in results.caveats if caveat.severity != "note"]


def notes_of(results: Results) -> list[Caveat]:
    """List the caveats that stand at the end of a report."""
    return [caveat for caveat in results.caveats if caveat.severity == "note"]


def about_the_models(results: Results) -> list[str]:
    """List in brief the notes without which a reader would mistake the two models."""
    codes = "averaged_twin", "blended", "capacity", "pooled_classes"
    return [c.brief for c in notes_of(results) if c.code in codes and c.brief]


def qualifier(results: Results, caveats: list[Caveat]) -> str:
    """Write what must follow any result: " (void)", " (approximate)" or nothing."""
    if any(caveat.severity == "blocker" for caveat in caveats):
        return " (void, no guarantee)"
    return " (approximate)" if results.groups.approximate else ""


def stamp(results: Results, caveats: list[Caveat]) -> str:
    """Write the verdict as a label, such as "CERTIFIED (approximate)"."""
    return results.groups.verdict.upper() + qualifier(results, caveats)


def tone(results: Results, *, warned: bool) -> str:
    """Pick a verdict's colour. None reassures beside a warning, or an allowed loss."""
    muted = results.groups.verdict == "certified" and (warned or results.epsilon < 0)
    return "inconclusive" if muted else results.groups.verdict


def guarantee(results: Results) -> str:
    """State the chance of a wrong verdict, and when it holds."""
    risk = chance(results.alpha)
    if results.groups.approximate:
        claim = f"A wrong verdict can be likelier than the nominal {risk}, even if"
    else:
        claim = (
            'The chance of a wrong "certified", of a wrong "refuted", and that any one '
            f"bound fails, is at most {risk} if"
        )
    return (
        f"{claim} {results.groups.method.conditions}. The verdict is about each "
        "included group's average, not subgroups, individuals or absent groups."
    )


def settings(results: Results, without: str = "") -> str:
    """Write the arguments that set the question, in Python or as flags."""
    tally, question = results.tally, results.question
    given: dict[str, Any] = {
        "metric": tally.metric.name,
        "epsilon": question.epsilon,
        "alpha": question.alpha,
        "min_group_size": question.min_group_size,
        "margin": question.margin,
        "sequential": question.sequential or None,
        **tally.rule.settings(),
        **tally.outcome.settings(),
        "pos_label": tally.pos_label if tally.outcome.plain else None,
    }
    if (event := given.pop("event", 1)) != 1:
        given["pos_label"] = event
    given.pop(without, None)
    pairs = [(name, value) for name, value in given.items() if value is not None]
    bins = {name: list(edges) for name, edges in tally.bins.items()}
    python = [*pairs, ("group_bins", bins)] if bins else pairs
    # The command takes one flag for each binned attribute.
    cuts = (f"{name}={','.join(map(str, edges))}" for name, edges in bins.items())
    command = [*pairs, *(("group_bins", cut) for cut in cuts)]
    return advice(
        python=", ".join(argument(*setting) for setting in python),
        command=" ".join(argument(*setting) for setting in command),
    )


def version(results: Results) -> str:
    """Name this release, and the one that read the rows if that was another."""
    reader = results.provenance.version
    if reader == __version__:
        return reader
    return f"{__version__}, from rows read by {reader}"
