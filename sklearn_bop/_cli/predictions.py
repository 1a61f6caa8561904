"""Audit the predictions in a file."""

from argparse import Namespace

from sklearn_bop import Audit, audit_predictions
from sklearn_bop._cli import console, limits
from sklearn_bop._cli.columns.attributes import read_attributes
from sklearn_bop._cli.errors import library_errors
from sklearn_bop._cli.files.names import check_one_role_each, find
from sklearn_bop._cli.files.table import Column, Table
from sklearn_bop._cli.outcomes import read_outcomes
from sklearn_bop._cli.sampling import Sampling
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
    sampling = Sampling.find(table, args)
    sampling.check_apart(
        target=[target], blind=blind, personalized=personalized, groups=groups
    )
    on_disk = table.on_disk

    with console.progress("Checking the columns"):
        outcomes = [target, *blind, *personalized]
        read = read_outcomes(target, outcomes[1:], args)
        attributes = read_attributes(groups, args.bins)
        weights, ids = sampling.read()
        caveats = [] if on_disk or ids else warn_of_repeated_people(table)
    values = {c.name: value for c, value in zip(outcomes, read.columns, strict=True)}
    # Names of their own, since a part of a cluster may be an attribute too.
    clusters = {f"--clusters {i}": part for i, part in enumerate(ids)}
    values |= attributes.values | clusters
    if weights is not None:
        values["--weights"] = weights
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
            # It is for the total. Every group of one batch may be smaller.
            min_group_size=0 if args.previous else args.min_group_size,
            epsilon=args.epsilon,
            alpha=args.alpha,
            threshold=args.threshold,
            margin=args.margin,
            sample_weight=None if weights is None else "--weights",
            clusters=list(clusters) or None,
            sequential=args.sequential,
        )._adding(*caveats)
