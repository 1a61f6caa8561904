"""Audit the predictions in a file.

The metric and the flags that make decisions, such as --threshold, settle whether the
models' columns are read as classes, as probabilities or as numbers.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import polars as pl

from sklearn_bop import Audit, AuditCurve, audit_curve, audit_predictions
from sklearn_bop._cli import console, limits
from sklearn_bop._cli.arguments import (
    deciding_flag,
    is_curve,
    is_regression,
    time_settings,
)
from sklearn_bop._cli.console import InputError, library_errors, listed, quoted
from sklearn_bop._cli.reading.categories import Classes, read_classes
from sklearn_bop._cli.reading.dates import check_date_formats
from sklearn_bop._cli.reading.groups import (
    SamplingColumns,
    read_attributes,
    warn_of_repeated_people,
)
from sklearn_bop._cli.reading.numbers import read_durations, read_numbers, text_of
from sklearn_bop._cli.reading.table import (
    FileColumn,
    FileTable,
    check_one_role_each,
    find,
)
from sklearn_bop._cli.reports import with_caveats
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._text import count


def audit_file(table: FileTable, args: Namespace) -> Audit | AuditCurve:
    """Audit the columns that --blind and --personalized name."""
    roles = {
        "--target": [args.target],
        "--blind": args.blind,
        "--personalized": args.personalized,
        "--groups": args.groups,
        "--duration": [] if args.duration is None else [args.duration],
    }
    found = {flag: [find(table, n) for n in names] for flag, names in roles.items()}
    check_one_role_each(found)
    (target,), blind, personalized, groups, duration = found.values()
    sampling = SamplingColumns.find(table, args)
    sampling.check_apart(
        target=[target],
        blind=blind,
        personalized=personalized,
        groups=groups,
        duration=duration,
    )
    check_date_formats(table, [], [name for name, _ in args.bins])
    on_disk = table.on_disk

    with console.progress("Checking the columns"):
        outcomes = [target, *blind, *personalized]
        read = _read_outcomes(target, outcomes[1:], args)
        attributes = read_attributes(groups, args.bins)
        durations = {column.name: read_durations(column) for column in duration}
        weights, ids, caveats = sampling.read()
        caveats += [] if ids else warn_of_repeated_people(table)
    values = {c.name: value for c, value in zip(outcomes, read.columns, strict=True)}
    # Names of their own, since a part of a cluster may be an attribute too.
    clusters = {f"--clusters {i}": part for i, part in enumerate(ids)}
    values |= attributes.values | clusters | durations
    if weights is not None:
        values["--weights"] = weights
    rows = table.frame.select(value.alias(name) for name, value in values.items())

    ranker = args.metric if METRICS[args.metric].of_ranks else None
    if args.capacity or args.capacities:
        ranker = "A capacity"
    if duration:
        ranker = "--duration"
    if on_disk and ranker:
        limits.check_cells(table.n_rows, len(values))
        console.note(
            f"{ranker} ranks the rows, so the {len(values)} columns that it needs are "
            "read into memory."
        )
        on_disk = False

    def names(columns: list[FileColumn]) -> str | list[str]:
        return columns[0].name if len(columns) == 1 else [c.name for c in columns]

    audit: Callable[..., Audit | AuditCurve]
    if is_curve(args):
        audit = partial(
            audit_curve, thresholds=args.thresholds, capacities=args.capacities
        )
    else:
        audit = partial(audit_predictions, cutoff=args.cutoff)
    step = f"Auditing {count(table.n_rows, 'row')}"
    with console.progress(step), library_errors():
        result = audit(
            target.name,
            names(blind),
            names(personalized),
            group_features=list(attributes.values),
            data=rows if on_disk else rows.collect(),
            group_bins=attributes.bins or None,
            metric=args.metric,
            labels=read.labels,
            pos_label=read.pos_label,
            # It is for the total. Every group of one batch may be smaller.
            min_group_size=0 if args.previous else args.min_group_size,
            epsilon=args.epsilon,
            alpha=args.alpha,
            threshold=args.threshold,
            capacity=args.capacity,
            margin=args.margin,
            sample_weight=None if weights is None else "--weights",
            clusters=list(clusters) or None,
            sequential=args.sequential,
            duration=next(iter(durations), None),
            **time_settings(args),
        )
    return with_caveats(result, caveats)


def _read_outcomes(
    target: FileColumn, predictions: list[FileColumn], args: Namespace
) -> Classes:
    """Read the target, then the predictions, as the metric and the flags ask."""

    def numbers(columns: list[FileColumn]) -> list[pl.Expr]:
        remedy = f"{args.metric} needs one: correct it, or use another --metric."
        if args.cutoff is not None:
            remedy = "--cutoff needs one: correct it, or remove --cutoff."
        return [read_numbers(c, remedy=remedy, required=True) for c in columns]

    if args.cutoff is not None:
        return Classes(numbers([target, *predictions]), None, None)
    flag = deciding_flag(args)
    if flag == "--threshold" and not isinstance(args.threshold, tuple):
        return _read_at_threshold(target, predictions, args)
    if flag is not None:
        read = read_classes(target, [], args.labels, args.pos_label)
        risks = [_read_risks(column, flag, len(args.blind)) for column in predictions]
        return Classes(read.columns + risks, read.labels, read.pos_label)
    if is_regression(args):
        return Classes(numbers([target, *predictions]), None, None)
    if METRICS[args.metric].of_decisions:
        return read_classes(target, predictions, args.labels, args.pos_label)
    read = read_classes(target, [], args.labels, args.pos_label)
    return Classes(read.columns + numbers(predictions), read.labels, read.pos_label)


def _read_at_threshold(
    target: FileColumn, predictions: list[FileColumn], args: Namespace
) -> Classes:
    """Read each column as probabilities or as decisions, and say which."""
    single = len(args.blind) == 1
    decided = [c for c in predictions if single and not _holds_probabilities(c)]
    read = read_classes(target, decided, args.labels, args.pos_label)
    truth, *decisions = read.columns
    if single and any(isinstance(label, float) for label in read.labels or ()):
        raise InputError(
            "The classes in --labels are fractions, which --threshold cannot tell from "
            "probabilities. Recode them as words, or give a column for each class."
        )
    if len(decided) == 1 and read.pos_label not in (None, 1):
        _check_not_certainties(decided[0], read.pos_label)
    if decided:
        use = "changes none"
        if METRICS[args.metric].needs_threshold:
            use += ", and sets the cost of a false positive"
        console.note(
            f"Read as decisions: {listed(c.name for c in decided)}. --threshold {use}."
        )
    values = {c.key: value for c, value in zip(decided, decisions, strict=True)}
    columns = [
        values[c.key] if c.key in values else _read_probabilities(c, "--threshold")
        for c in predictions
    ]
    return Classes([truth, *columns], read.labels, read.pos_label)


def _as_numbers(column: FileColumn) -> pl.Expr:
    """Read what plainly is a number, and leave the rest null."""
    if column.dtype.is_numeric():
        return column.cells.cast(pl.Float64)
    text = text_of(column).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _holds_probabilities(column: FileColumn) -> bool:
    """Go by fractions; failing those, by 0 and 1 written as decimals."""
    if column.dtype.is_integer():
        return False
    numbers = _as_numbers(column)
    fractions, decimal = numbers % 1 != 0, numbers.is_not_null()
    if not column.dtype.is_numeric():
        fractions |= text_of(column).str.contains(r"^[\d.,]+ ?%$")
        decimal &= text_of(column).str.contains(r"[.,]")
    n_fractions, n_decimals, n_beyond = column.table.compute(
        fractions.sum(), decimal.sum(), (~numbers.is_between(0, 1)).sum()
    )
    return bool(n_fractions or (n_decimals and not n_beyond))


def _check_not_certainties(column: FileColumn, positive: object) -> None:
    """Refuse bare zeros and ones beside probabilities, where 1 is not the positive."""
    certain = _as_numbers(column).is_between(0, 1)
    if column.table.compute(certain.sum())[0] == column.table.n_rows:
        raise InputError(
            f"Column {quoted(column.name)} holds only 0 or 1, which could be classes "
            f"or, as for the other model, probabilities of {quoted(positive)}. Give "
            "decisions for both models, or a column of probabilities for each class."
        )


def _read_risks(column: FileColumn, flag: str, n_per_model: int) -> pl.Expr:
    """Read probabilities for a capacity, a span or a curve, and refuse decisions."""
    if n_per_model == 1 and not _holds_probabilities(column):
        raise InputError(
            f"Column {quoted(column.name)} holds decisions or whole numbers, but "
            f"{flag} needs each model's probabilities. Save those, or remove {flag}."
        )
    return _read_probabilities(column, flag)


def _read_probabilities(column: FileColumn, flag: str) -> pl.Expr:
    classes = ", or only classes" if flag == "--threshold" else ""
    remedy = f"With {flag}, it must hold only probabilities{classes}."
    values = read_numbers(column, remedy=remedy, required=True)
    column.refuse(
        ~values.is_between(0, 1),
        f"but {flag} needs probabilities from 0 to 1. Convert scores or percentages"
        f"{', or save the decisions' if classes else ''}.",
    )
    return values
