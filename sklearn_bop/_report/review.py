"""The one page of a review, and the choices that it reports."""

from dataclasses import dataclass, replace

from sklearn_bop._arguments import argument
from sklearn_bop._report import advice as advice_report
from sklearn_bop._report import audit as audit_report
from sklearn_bop._report import curve as curve_report
from sklearn_bop._report.advice import Recommendation
from sklearn_bop._report.attributes import AttributeReport
from sklearn_bop._report.document import Document, Fact, Form
from sklearn_bop._results.curve import CurveResults
from sklearn_bop._results.results import Results
from sklearn_bop._text import count

TITLE = "Personalization review"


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


_SHIP = {
    "personalized": "Ship the personalized model",
    "blind": "Ship the blind model",
    "selective": "Ship the selective model",
}


def recommend(results: Results, choices: Choices) -> Recommendation:
    """Give the audit's advice. If the model is fitted, the next step is to ship it."""
    found = advice_report.recommend(results)
    if choices.model is None:
        return found
    step = _SHIP[choices.model]
    if found.action == "either":
        step += " unless the attributes cost nothing to collect"
    elif found.action == "selective" and choices.model == "blind":
        step += " until more rows show which groups gain"
    return replace(found, next_step=f"{step}, and audit again as new outcomes come in.")


def document(
    results: Results,
    attributes: AttributeReport | None,
    curve: CurveResults | None,
    choices: Choices,
    form: Form,
) -> Document:
    """Add each attribute's worth, the curve and the choices to the audit's report."""
    page = audit_report.document(results, form)
    if choices.model is not None:
        step = Fact("Next", recommend(results, choices).next_step)
        page = replace(
            page,
            opening=[step if fact.name == "Next" else fact for fact in page.opening],
            details=[fact for fact in page.details if fact.name != "How"],
        )
    tables = list(page.tables)
    details = [Fact("Chosen", "", choices_made(choices)), *page.details]
    if attributes is not None:
        worth = attributes.document()
        tables.insert(0, worth.tables[0])
        details.insert(0, Fact("Each", worth.headline))
    chart = None if curve is None else curve_report.document(curve, form).curve
    return replace(page, title=TITLE, curve=chart, tables=tables, details=details)
