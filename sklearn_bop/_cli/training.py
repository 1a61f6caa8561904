"""Train models on a file, with and without the attributes, and audit them."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge

from sklearn_bop import (
    AttributeAudits,
    Audit,
    AuditCurve,
    PersonalizationAuditor,
    Review,
    audit_attributes,
    make_table_pipeline,
    review,
)
from sklearn_bop._cli import console
from sklearn_bop._cli.arguments import is_curve, is_regression, time_settings
from sklearn_bop._cli.console import library_errors, quoted
from sklearn_bop._cli.reports import with_caveats
from sklearn_bop._cli.splits import Dataset, Split, split_rows
from sklearn_bop.datasets import make_personalization


def train_and_audit(data: Dataset, args: Namespace) -> Audit | AuditCurve:
    """Fit a blind and a personalized model, and audit them."""
    split, auditor = _set_up(data, args, "two {} models")
    audit_rows: Callable[..., Audit | AuditCurve] = auditor.audit
    if is_curve(args):
        audit_rows = partial(
            auditor.audit_curve,
            thresholds=args.thresholds,
            capacities=args.capacities,
            metric=args.metric,
        )
    with library_errors():
        auditor.fit(*split.train, **split.fit_params)
        with console.progress("Auditing"):
            audit = audit_rows(*split.test, **_question(split, args))
    return with_caveats(audit, [*data.caveats, *split.caveats])


def audit_each_attribute(data: Dataset, args: Namespace) -> AttributeAudits:
    """Fit the full model and one without each attribute, and audit each pair."""
    split, auditor = _set_up(data, args, "{} models with and without each attribute")
    with library_errors():
        audits = audit_attributes(
            auditor,
            *split.train,
            *split.test,
            fit_params=split.fit_params,
            **_question(split, args),
        )
    return with_caveats(audits, [*data.caveats, *split.caveats])


def review_rows(data: Dataset, args: Namespace) -> Review:
    """Review a model of these rows, in folds that are shuffled or in time order."""
    name, model = _make_pipeline(data, args)
    seed = args.seed or 0
    split = split_rows(data, args, seed)
    kind = "classes" if is_classifier(model) else "a quantity"
    console.note(f"Training {name} models of {quoted(args.target)}, read as {kind}.")
    with library_errors():
        result = review(
            model,
            data.X,
            data.target(),
            group_features=data.attributes,
            group_bins=data.bins or None,
            threshold=args.threshold,
            capacity=args.capacity,
            cutoff=args.cutoff,
            **time_settings(args),
            pos_label=data.pos_label,
            clusters=split.fit_params["clusters"],
            sample_weight=data.weights,
            margin=args.margin,
            alpha=args.alpha,
            cv=args.cv if data.times is None else split.cv,
            random_state=seed,
            verbose=console.is_terminal(),
        )
    return with_caveats(result, [*data.caveats, *split.caveats])


def review_demo() -> Review:
    """Review a model of a small synthetic data set."""
    X, y = make_personalization(random_state=0)
    console.note(
        f"Training logistic models on {len(y):,} synthetic rows, with and without sex "
        "and age_group."
    )
    return review(
        LogisticRegression(),
        X,
        y,
        group_features=["sex", "age_group"],
        verbose=console.is_terminal(),
    )


def _make_pipeline(data: Dataset, args: Namespace) -> tuple[str, Any]:
    """Return the name of the model that the flags ask for, and the model."""
    regression = is_regression(args)
    name = args.model or ("linear" if regression else "logistic")
    with library_errors():
        return name, make_table_pipeline(
            _make_model(name, regression, args.seed or 0),
            data.X,
            group_features=data.attributes,
            group_bins=data.bins or None,
            # These models are never saved, so they may know the rarest values too.
            min_frequency=1,
        )


def _set_up(
    data: Dataset, args: Namespace, models: str
) -> tuple[Split, PersonalizationAuditor]:
    """Split the rows, set up the auditor, and announce the `models`."""
    name, model = _make_pipeline(data, args)
    seed = args.seed or 0
    split = split_rows(data, args, seed)
    # A curve's thresholds replace this one, but net benefit needs some to fit.
    threshold = args.thresholds[0] if args.thresholds else args.threshold
    metric = args.metric
    if args.cutoff is not None:
        # The twins are regressors, and only the audit makes decisions of their numbers.
        metric = threshold = None
    auditor = PersonalizationAuditor(
        model,
        group_features=data.attributes,
        group_bins=data.bins or None,
        blind_to=data.blind_to or None,
        metric=metric,
        pos_label=data.pos_label,
        threshold=threshold,
        min_group_size=args.min_group_size,
        cv=split.cv,
        n_placebos=args.placebos or 0,
        random_state=seed,
        **time_settings(args),
        verbose=console.is_terminal(),
    )
    weighted = "" if data.weights is None else " Only the audit is weighted."
    console.note(
        f"Training {models.format(name)} on {split.description} (seed {seed})."
        f"{weighted}"
    )
    return split, auditor


def _question(split: Split, args: Namespace) -> dict[str, Any]:
    settings = {"epsilon": args.epsilon, "alpha": args.alpha, "margin": args.margin}
    if args.cutoff is not None:
        settings |= {
            name: getattr(args, name) for name in ("cutoff", "metric", "threshold")
        }
    return settings | {"capacity": args.capacity} | split.audit_params


def _make_model(name: str, regression: bool, seed: int) -> Any:
    """Make the estimator that --model names."""
    if name == "boosting":
        kind = (
            HistGradientBoostingRegressor
            if regression
            else HistGradientBoostingClassifier
        )
        return kind(random_state=seed)
    if name == "forest":
        kind = RandomForestRegressor if regression else RandomForestClassifier
        # Leaves of one row would give probabilities of exactly 0 or 1.
        return kind(min_samples_leaf=5, random_state=seed)
    return Ridge() if regression else LogisticRegression(max_iter=1000)
