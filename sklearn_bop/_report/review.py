"""The one page of a review, and the choices that it reports."""

from dataclasses import dataclass, replace

from sklearn_bop._arguments import argument
from sklearn_bop._report import advice as advice_report
from sklearn_bop._report import audit as audit_report
from sklearn_bop._report import curve as curve_report
from sklearn_bop._report.advice import Recommendation, Step
from sklearn_bop._report.attributes import AttributeReport
from sklearn_bop._report.document import Document, Fact, Form, Screen
from sklearn_bop._report.first_screen import first_screen
from sklearn_bop._report.level_table import level_tables
from sklearn_bop._report.phrases import attributes_in_brief, listed
from sklearn_bop._results.curve import CurveResults
from sklearn_bop._results.results import Results
from sklearn_bop._text import count

TITLE = "Personalization review"
_LEVELS = 60
_WORTH = "What each attribute is worth"
_CURVE = "At other thresholds"
_GROUPS = "Each group"


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a review chose on the user's behalf. Its JSON stores these fields.

    Attributes
    ----------
    twins : {"retrained", "averaged"}
        How the blind model was made.
    folds : {"stratified", "shuffled", "clusters", "given"}
        How the rows were dealt into `n_folds` folds.
    encoded : bool
        Whether steps for text, gaps and dates were put before the user's estimator.
    calibrated : bool
        Whether the risks were far off, and so were corrected.
    model : {"personalized", "blind", "selective"} or None
        The model to ship, and if it is selective, its `rule`.
    """

    twins: str
    metric: str
    folds: str
    n_folds: int
    seed: int
    encoded: bool
    calibrated: bool
    model: str | None
    rule: str | None


_TWINS = {
    "retrained": "The model was trained with the attributes, and again without them.",
    "averaged": "The model is frozen, so its blind twin is its mean answer over the "
    "attributes' values. The rows must be ones that it was not trained on.",
}
_FOLDS = {
    "stratified": "shuffled, each with its share of every class",
    "shuffled": "shuffled",
    "clusters": "shuffled, with every cluster kept whole",
    "given": "as given",
}
_METRICS = {
    "brier": "The model gives risks, and no {threshold} or {capacity} says how they "
    "are used, so they are judged by the Brier score.",
    "net_benefit": "Decisions at the {threshold} are judged by their net benefit.",
    "false_negative_rate": "Under the {capacity}, the models are judged by the cases "
    "that they miss.",
    "squared_error": "The model gives numbers, so it is judged by squared error.",
    "accuracy": "Only decisions are judged, by their accuracy.",
}
_ENCODED = (
    "The estimator cannot read this table as it is. So text was one-hot encoded, with "
    "rare values pooled, gaps were filled, and numbers and dates were standardized."
)
_CALIBRATED = (
    "The model's risks were far off overall, as class weights make them. So both "
    "twins were calibrated inside the folds, and so is the model to ship, which then "
    "predicts the likeliest class. To act from a lower risk, give {threshold}."
)


def choices_made(choices: Choices) -> list[str]:
    """Say what was chosen, in a sentence or two for each choice."""
    folds = (
        f"The rows were audited out of fold, in {count(choices.n_folds, 'fold')}, "
        f"{_FOLDS[choices.folds]}. The seed was {choices.seed}."
    )
    sentences = [_TWINS[choices.twins], folds, _METRICS[choices.metric]]
    sentences += [_ENCODED] if choices.encoded else []
    sentences += [_CALIBRATED] if choices.calibrated else []
    names = {name: argument(name) for name in ("threshold", "capacity")}
    return [sentence.format(**names) for sentence in sentences]


def next_step(results: Results, choices: Choices) -> Step:
    """Give the next step. If the model is fitted, that is to ship it."""
    choice = results.choice
    if choices.model == "selective":
        whom = "seem" if choices.rule == "estimated" else "are shown"
        return Step(
            f"Ship the selective model, which reads {attributes_in_brief(results)} "
            f"only for groups that {whom} to gain."
        )
    if choices.model == "blind" and choice.action == "selective":
        blind = advice_report.model_name(results, "blind")
        return Step(f"Ship {blind} until more rows show which groups gain.")
    step = advice_report.next_step(results)
    if choice.ground == "void":
        return step
    # The audit's other means are arguments that a review does not have.
    unsettled = choice.ground == "unsettled"
    return Step(step.what, advice_report.settling_margin(results) if unsettled else "")


def recommend(results: Results, choices: Choices) -> Recommendation:
    """Give the audit's advice, with the review's own next step."""
    step = " ".join(filter(None, next_step(results, choices)))
    return replace(advice_report.recommend(results), next_step=step)


def _spare(results: Results, attributes: AttributeReport | None) -> list[Fact]:
    """Name the attributes that the advised model reads, but could do without."""
    if attributes is None or results.choice.action not in ("personalized", "selective"):
        return []
    names = [row.name for row in attributes.dispensable]
    if not names or len(names) == len(attributes.singles):
        return []
    which = "" if attributes.all_can_go else "any one of "
    text = f"The model could do without {which}{listed(names, 3)}."
    return [Fact("To spare", text, optional=True)]


def _additions(
    results: Results, attributes: AttributeReport | None, choices: Choices
) -> list[Fact]:
    """List what a review adds to the first screen of its audit."""
    facts = _spare(results, attributes)
    if choices.calibrated:
        text = (
            "The given model's risks are far off. This advice is for a corrected copy."
        )
        facts.append(Fact("Calibrated", text))
    return facts


def screen(
    results: Results, attributes: AttributeReport | None, choices: Choices
) -> Screen:
    """Give the audit's first screen, with what the review adds to it."""
    return first_screen(
        results, next_step(results, choices), _additions(results, attributes, choices)
    )


def document(
    results: Results,
    attributes: AttributeReport | None,
    curve: CurveResults | None,
    choices: Choices,
    form: Form,
) -> Document:
    """Add each attribute's worth, the curve and the choices to the audit's report."""
    step = next_step(results, choices)
    more = _additions(results, attributes, choices)
    page = audit_report.document(results, form, step, more)
    overview, caveats = level_tables(results, _LEVELS), list(page.caveats)
    if attributes is not None:
        worth = attributes.actions()
        notes = [attributes.headline(), *worth.notes]
        overview.append(replace(worth, title=_WORTH, notes=notes))
        caveats += (text for text in attributes.warnings() if text not in caveats)
    chart = None
    if curve is not None:
        own = curve_report.document(curve, form)
        chart = own.curve
        if chart is None:
            overview.append(replace(own.tables[0], title=_CURVE))
    return replace(
        page,
        title=TITLE,
        overview=overview,
        curve=chart,
        tables=[replace(page.tables[0], title=_GROUPS), *page.tables[1:]],
        details=[Fact("Chosen", "", choices_made(choices)), *page.details],
        caveats=caveats,
    )
