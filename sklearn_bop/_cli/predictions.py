"""Audit the predictions in a file."""

from argparse import Namespace

import polars as pl

from sklearn_bop import Audit, audit_predictions
from sklearn_bop._cli import console, limits
from sklearn_bop._cli.columns.attributes import read_attributes
from sklearn_bop._cli.columns.classes import Classes, read_classes
from sklearn_bop._cli.columns.numbers import read_numbers
from sklearn_bop._cli.errors import library_errors
from sklearn_bop._cli.files.names import check_one_role_each, find
from sklearn_bop._cli.files.table import Column, Table
from sklearn_bop._cli.suspects import warn_of_repeated_people
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._text import count


def audit_file(table: Table, args: Namespace) -> Audit:
    """Audit the columns that --blind and --personalized name."""
    roles = {
        "--target": [args.target],
        "--blind": args.blind,
        "--personalized": args.personalized,
        "--groups": args.groups,
    }
    found = {flag: [find(table, n) for n in names] for flag, names in roles.items()}
    check_one_role_each(found)
    (target,), blind, personalized, groups = found.values()
    on_disk = table.on_disk

    with console.progress("Checking the columns"):
        outcomes = [target, *blind, *personalized]
        read = _read_outcomes(outcomes, args)
        attributes = read_attributes(groups, args.bins)
        caveats = [] if on_disk else warn_of_repeated_people(table)
    values = {c.name: value for c, value in zip(outcomes, read.columns, strict=True)}
    values |= attributes.values
    rows = table.frame.select(value.alias(name) for name, value in values.items())

    if on_disk and METRICS[args.metric].kind == "ranks":
        limits.check_cells(table.n_rows, len(values))
        console.note(
            f"{args.metric} ranks the rows, so the {len(values)} columns that it needs "
            "are read into memory."
        )
        on_disk = False

    def names(columns: list[Column]) -> str | list[str]:
        return columns[0].name if len(columns) == 1 else [c.name for c in columns]

    step = f"Auditing {count(table.n_rows, 'row')}"
    with console.progress(step), library_errors():
        return audit_predictions(
            target.name,
            names(blind),
            names(personalized),
            group_features=list(attributes.values),
            data=rows if on_disk else rows.collect(),
            group_bins=attributes.bins or None,
            metric=args.metric,
            labels=read.labels,
            pos_label=read.pos_label,
            min_group_size=args.min_group_size,
            epsilon=args.epsilon,
            alpha=args.alpha,
        ).with_caveats(*caveats)


def _read_outcomes(columns: list[Column], args: Namespace) -> Classes:
    """Read the target and the predictions, as classes or numbers by the metric."""

    def numbers(columns: list[Column]) -> list[pl.Expr]:
        remedy = f"{args.metric} needs one: correct it, or use another --metric."
        return [read_numbers(c, remedy=remedy, required=True) for c in columns]

    target, *predictions = columns
    prediction = METRICS[args.metric].prediction
    if prediction == "number":
        return Classes(numbers(columns), None, None)
    if prediction == "label":
        return read_classes(target, predictions, args.labels, args.pos_label)
    read = read_classes(target, [], args.labels, args.pos_label)
    return Classes(read.columns + numbers(predictions), read.labels, read.pos_label)
