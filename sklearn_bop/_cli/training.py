"""Train models on a file, with and without the attributes, and audit them.

The models are built and trained on a split of the rows, and a result that credits or
blames the attributes is checked against placebos.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    train_test_split,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import (
    AttributeAudits,
    Audit,
    AuditCurve,
    PersonalizationAuditor,
    audit_attributes,
)
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import console
from sklearn_bop._cli.arguments import is_curve
from sklearn_bop._cli.console import (
    library_errors,
    one_line,
)
from sklearn_bop._cli.reports import audits_in, with_caveats
from sklearn_bop._cli.splits import Dataset, Split, split_rows
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._text import count
from sklearn_bop.datasets import make_personalization

Audited = TypeVar("Audited", bound=Audit | AuditCurve)

MAX_CATEGORIES = 100
"""A feature's rarer categories are pooled beyond this. An attribute's never are."""


def train_and_audit(data: Dataset, args: Namespace) -> Audit | AuditCurve:
    """Fit a blind and a personalized model, and audit them."""
    split, auditor = _prepare(data, args, "two {} models")
    audit_rows: Callable[..., Audit | AuditCurve] = auditor.audit
    if is_curve(args):
        audit_rows = partial(
            auditor.audit_curve,
            thresholds=args.thresholds,
            capacities=args.capacities,
            metric=args.metric,
        )
    ask = partial(audit_rows, *split.test, **_question(split, args))
    with library_errors():
        audit = _fit_and_audit(
            auditor, split.train, split.fit_params, ask, args.placebos
        )
    return with_caveats(audit, [*data.caveats, *split.caveats])


def audit_each_attribute(data: Dataset, args: Namespace) -> AttributeAudits:
    """Fit the full model and one without each attribute, and audit each pair."""
    split, auditor = _prepare(data, args, "{} models with and without each attribute")
    auditor.set_params(n_placebos=args.placebos or 0)
    with console.progress("Training and auditing"), library_errors():
        audits = audit_attributes(
            auditor,
            *split.train,
            *split.test,
            fit_params=split.fit_params,
            **_question(split, args),
        )
    return with_caveats(audits, [*data.caveats, *split.caveats])


def audit_demo() -> Audit:
    """Train and audit two models on a small synthetic data set."""
    X, y = make_personalization(random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.5, random_state=0
    )
    console.note(
        f"Training two logistic models on {len(y_train):,} synthetic rows, with and "
        f"without sex and age_group, and auditing {len(y_test):,} others."
    )
    auditor = PersonalizationAuditor(
        LogisticRegression(), group_features=["sex", "age_group"], random_state=0
    )
    ask = partial(auditor.audit, X_test, y_test)
    return _fit_and_audit(auditor, (X_train, y_train), {}, ask, None)


def _prepare(
    data: Dataset, args: Namespace, models: str
) -> tuple[Split, PersonalizationAuditor]:
    """Split the rows, set up the auditor, and announce the `models`."""
    regression, seed = METRICS[args.metric].prediction == "number", args.seed or 0
    name = args.model or ("linear" if regression else "logistic")
    split = split_rows(data, args, seed)
    auditor = PersonalizationAuditor(
        _make_model(
            name,
            regression=regression,
            numbers=[*data.numbers, *data.bins],
            categories=data.categories,
            attributes=[each for each in data.attributes if each not in data.bins],
            seed=seed,
        ),
        group_features=data.attributes,
        group_bins=data.bins or None,
        blind_to=data.blind_to or None,
        metric=args.metric,
        pos_label=data.pos_label,
        # A curve's thresholds replace this one, but net benefit needs some to fit.
        threshold=args.thresholds[0] if args.thresholds else args.threshold,
        min_group_size=args.min_group_size,
        cv=split.cv,
        random_state=seed,
    )
    weighted = "" if data.weights is None else " Only the audit is weighted."
    console.note(
        f"Training {models.format(name)} on {split.description} (seed {seed})."
        f"{weighted}"
    )
    return split, auditor


def _question(split: Split, args: Namespace) -> dict[str, Any]:
    settings = {"epsilon": args.epsilon, "alpha": args.alpha, "margin": args.margin}
    return settings | {"capacity": args.capacity} | split.audit_params


def _make_model(
    name: str,
    *,
    regression: bool,
    numbers: Sequence[str],
    categories: Sequence[str],
    attributes: Sequence[str],
    seed: int,
) -> Pipeline:
    """Build a model for these columns, any of which may have missing values."""
    fill = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    pooled = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=MAX_CATEGORIES,
        sparse_output=False,
    )
    every = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = ColumnTransformer(
        [
            ("numbers", make_pipeline(fill, StandardScaler()), list(numbers)),
            ("categories", pooled, list(categories)),
            ("attributes", every, list(attributes)),
        ]
    )
    if name == "boosting":
        kind = (
            HistGradientBoostingRegressor
            if regression
            else HistGradientBoostingClassifier
        )
        return make_pipeline(encode, kind(random_state=seed))
    if name == "forest":
        kind = RandomForestRegressor if regression else RandomForestClassifier
        # Leaves of one row would give probabilities of exactly 0 or 1.
        return make_pipeline(encode, kind(min_samples_leaf=5, random_state=seed))
    return make_pipeline(
        encode, Ridge() if regression else LogisticRegression(max_iter=1000)
    )


def _fit_and_audit(
    auditor: PersonalizationAuditor,
    rows: tuple[Any, Any],
    fit_params: dict[str, Any],
    ask: Callable[[], Audited],
    number: int | None,
) -> Audited:
    """Fit an auditor, and audit it by `ask` with `number` placebos.

    If `number` is None, placebos are trained only for a result that calls for them.
    """
    with console.progress("Training"):
        record, training = auditor._prepare(*rows, fit_params)
        assert training is not None
        training = replace(training, only_out_of_fold=auditor.cv is not None)
        twins = training.twins(record.hidden)
        auditor._adopt(twins, rows[0], record, training)
    with console.progress("Auditing"):
        audit = ask()
    audits = audits_in(audit)
    changed = any(each._results.choice.shows_a_change for each in audits)
    if number == 0 or (number is None and not changed):
        return audit
    n_placebos = number or placebos_needed(audits[0].alpha)
    console.note(
        f"Training {count(n_placebos, 'placebo')}, on shuffled attributes, to tell "
        "whether the result is due to them. In an audit, --placebos 0 skips this."
    )
    try:
        with console.progress("Training placebos") as progress:
            auditor.set_params(n_placebos=n_placebos)
            auditor._adopt(twins, rows[0], record, replace(training, progress=progress))
        with console.progress("Auditing the placebos"):
            return ask()
    except (ValueError, MemoryError) as error:
        if number:
            raise
        # A check that nobody asked for must not cost the user the audit.
        reason = one_line(error) or "Out of memory."
        text = f"The placebo check could not be run. {reason}"
        return with_caveats(audit, [Caveat("placebos_not_run", "note", text).warn()])
