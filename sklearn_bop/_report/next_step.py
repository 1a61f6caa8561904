"""What to do next, given the verdict, the finding and the alerts."""

import math

from sklearn_bop._arguments import advice, argument
from sklearn_bop._report.document import Fact
from sklearn_bop._report.phrases import share_of, warnings_of
from sklearn_bop._results.results import Results
from sklearn_bop._text import count

# Where the data suggest no gain, a plan is for this many points at most.
_PLANNED_GAIN = 0.05


def _selectively(whom: str) -> str:
    tool = advice(
        python="SelectivePersonalizer", command="the library's SelectivePersonalizer"
    )
    return f"{tool} serves it only to groups {whom}"


def _plausible_gain(results: Results) -> float | None:
    """Pick a gain above the threshold that every group may yet have."""
    if results.impact is None or not results.judged[results.included].any():
        return None
    ceiling = min(results.bop_interval[1], results.impact.gain_interval[1])
    room, step = ceiling - results.epsilon, results.impact.gain - results.epsilon
    if not 0 < room < math.inf:
        return None
    if not 0 < step < room:
        step = min(room / 2, _PLANNED_GAIN) if results.metric.in_points else room / 2
    digit = 10.0 ** math.floor(math.log10(step))
    return float(f"{results.epsilon + max(step // digit, 1) * digit:.12g}")


def _more_rows(results: Results, opening: str) -> Fact:
    if results.question.sequential:
        how = advice(python="with +", command=f"with {argument('previous')}")
        return Fact(
            "Next", f"{opening} To learn more, audit another batch and add it {how}."
        )
    text = f"{opening} To learn more, audit a larger sample of fresh rows."
    gain = _plausible_gain(results)
    if gain is None or results.verdict != "inconclusive":
        return Fact("Next", text)
    size = results.units.named(results.units.exact(gain))
    code = advice(
        python=f"plan_sample_size(audit, gain={gain:.12g})",
        command=f"sklearn-bop plan audit.json --gain={gain:.12g}",
    )
    save = advice(python="", command=", save with --output audit.json and run")
    text += f" For the number needed if every group truly gains {size}{save}:"
    return Fact("Next", text, code=code)


def _advise(results: Results) -> str | None:
    """Say which model the data support, if they support either."""
    impact, gaining = results.impact, results.gaining
    finding = impact.finding if impact else None
    worse = impact is not None and impact.gain_interval[1] < 0
    if impact and finding == "negligible":
        text = "Use the blind model: the attributes add too little to matter here"
        if worse or results.harmed.any():
            text += f", and do harm {'overall' if worse else 'to some groups'}"
        text += "."
        if len(
            winners := results.largest(results.passing & (results.low > impact.margin))
        ):
            text += (
                f" But first weigh the {count(len(winners), 'small group')} shown to "
                f"gain more than the margin: {results.labels.few(winners)}."
            )
        return text
    if worse:
        return "Use the blind model, or mend the personalized one: it is worse overall."
    if results.harmed.any() or (results.epsilon <= 0 and results.failing.any()):
        return (
            "Do not serve this personalized model to the harmed groups. Mend it, or "
            f"personalize selectively: {_selectively('shown to gain')}."
        )
    if results.verdict == "refuted":
        return (
            "The gain that you require is out of this model's reach for some groups. "
            f"Mend it, or personalize selectively: {_selectively('that pass')}."
        )
    if gaining.all():
        return "The data support the personalized model for every group."
    if results.fallback.any() and (gaining | results.fallback).all():
        return "The data support personalizing for each group that this model does."
    if finding == "helps_on_average":
        text = "The data support the personalized model on average"
        if results.passing.all():
            return f"{text}. A group may still lose, up to the limit that you set."
        unproven = ~(results.passing | results.fallback)
        return (
            f"{text}, but do not vouch for {share_of(results, unproven)}, and "
            "an average can hide a small group's loss. If that matters, "
            f"{_selectively('that pass')}."
        )
    if results.verdict == "certified" and results.epsilon >= 0:
        return (
            "The data support the personalized model for the included groups only, "
            f"which hold {share_of(results, gaining)}."
        )
    return None


def _if_tolerated(results: Results) -> str:
    """Say which wider margin would settle the finding, since the bounds hold at any."""
    if (impact := results.impact) is None:
        return ""
    _, harm, benefit = results.units.amounts(
        impact.margin, impact.max_harm, impact.max_benefit
    )
    if impact.gain_interval[0] > 0 and harm:
        return (
            f" Use the personalized one if you accept an average harm of up to {harm}."
        )
    if benefit:
        return f" Use the blind one if you can forgo a benefit of up to {benefit}."
    return ""


def _usual_step(results: Results) -> Fact:
    if text := _advise(results):
        return Fact("Next", text)
    if results.verdict == "certified":
        return _more_rows(
            results, "A limit on harm is no reason to use the attributes."
        )
    return _more_rows(
        results, f"The data do not settle which model to use.{_if_tolerated(results)}"
    )


def next_step(results: Results) -> Fact:
    """Return the advice that fits the case."""
    remedies = [alert for alert in warnings_of(results) if alert.remedy]
    if voiding := [
        alert
        for alert in remedies
        if alert.severity == "blocker" or alert.code in ("placebo_gain", "regrouped")
    ]:
        return Fact("Next", voiding[0].remedy)
    step = _usual_step(results)
    if not remedies:
        return step
    usual = step.text[0].lower() + step.text[1:]
    return step._replace(
        text=f"{remedies[0].remedy} By {results.metric.title} alone, {usual}"
    )
