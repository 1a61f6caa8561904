"""Train models with and without the attributes on a file, and audit them."""

from argparse import Namespace
from functools import partial
from typing import Any

from sklearn_bop import (
    AttributeAudits,
    Audit,
    PersonalizationAuditor,
    audit_attributes,
)
from sklearn_bop._cli import console
from sklearn_bop._cli.console import listed, quoted
from sklearn_bop._cli.dataset import Dataset, read_dataset
from sklearn_bop._cli.errors import InputError, library_errors
from sklearn_bop._cli.files.names import is_among
from sklearn_bop._cli.files.table import Table
from sklearn_bop._cli.models import make_model
from sklearn_bop._cli.placebos import fit_and_audit
from sklearn_bop._cli.splits import Split, split_rows
from sklearn_bop._tally.metrics import METRICS


def train_and_audit(table: Table, args: Namespace) -> Audit:
    """Fit a blind and a personalized model, and audit them."""
    data, split, auditor = _prepare(table, args, "two {} models")
    ask = partial(auditor.audit, *split.test, **_question(split, args))
    with library_errors():
        audit = fit_and_audit(
            auditor, split.train, split.fit_params, ask, args.placebos
        )
    return audit._adding(*data.caveats)


def audit_each_attribute(table: Table, args: Namespace) -> AttributeAudits:
    """Fit the full model and one without each attribute, and audit each pair."""
    data, split, auditor = _prepare(
        table, args, "{} models with and without each attribute"
    )
    auditor.set_params(n_placebos=args.placebos or 0)
    with console.progress("Training and auditing"), library_errors():
        audits = audit_attributes(
            auditor,
            *split.train,
            *split.test,
            fit_params=split.fit_params,
            **_question(split, args),
        )
    return audits._changed(lambda audit: audit._adding(*data.caveats))


def _prepare(
    table: Table, args: Namespace, models: str
) -> tuple[Dataset, Split, PersonalizationAuditor]:
    """Read and split the rows, set up the auditor, and announce the `models`."""
    for name in args.blind_to:
        if not is_among(name, args.groups):
            raise InputError(
                f"--blind-to names {quoted(name)}, which is not in --groups "
                f"({listed(args.groups)}). Add it there."
            )
    with console.progress("Checking the columns"):
        data = read_dataset(table, args)
    regression, seed = METRICS[args.metric].prediction == "number", args.seed or 0
    name = args.model or ("linear" if regression else "logistic")
    split = split_rows(data, args, seed)
    auditor = PersonalizationAuditor(
        make_model(
            name,
            regression=regression,
            numbers=[*data.numbers, *data.bins],
            categories=data.categories,
            attributes=[each for each in data.attributes if each not in data.bins],
            seed=seed,
        ),
        group_features=data.attributes,
        group_bins=data.bins or None,
        blind_to=[n for n in data.attributes if is_among(n, args.blind_to)] or None,
        metric=args.metric,
        pos_label=data.pos_label,
        threshold=args.threshold,
        min_group_size=args.min_group_size,
        cv=split.cv,
        random_state=seed,
    )
    weighted = "" if data.weights is None else " Only the audit is weighted."
    console.note(
        f"Training {models.format(name)} on {split.description} (seed {seed})."
        f"{weighted}"
    )
    return data, split, auditor


def _question(split: Split, args: Namespace) -> dict[str, Any]:
    settings = {"epsilon": args.epsilon, "alpha": args.alpha, "margin": args.margin}
    return settings | split.audit_params
