"""Load a stored audit, and add a batch of rows to it."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_bop import Audit
from sklearn_bop._cli import console, limits
from sklearn_bop._cli.console import InputError
from sklearn_bop._cli.reports import is_same_file
from sklearn_bop._results.combining import share_a_batch
from sklearn_bop._results.results import Results
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_SECOND_LOOK = (
    "Rows were added to an audit that is not sequential. Its verdict holds only if the "
    "total number of rows was fixed before anyone read a result. To look after each "
    "batch, start again with --sequential."
)


def load_audit(name: str) -> Audit:
    """Read an audit that was saved as JSON."""
    remedy = "Save one with 'sklearn-bop audit ... --output audit.json'."
    try:
        if Path(name).stat().st_size > limits.TEXT_BYTES:
            raise InputError(f"{name!r} is too large to be a saved audit. {remedy}")
        data = Path(name).read_bytes()
        # PowerShell's ">" writes UTF-16, and some editors add a byte-order mark.
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {name!r}: {error.strerror}. {remedy}") from error
    except UnicodeError:
        text = ""
    if not text.lstrip().startswith("{"):
        raise InputError(f"{name!r} is not an audit saved as JSON. {remedy}")
    try:
        return Audit.from_json(text)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot load {name!r}: {error}") from error


def inherit_settings(args: Namespace, previous: Audit) -> None:
    """Fill in the flags that are not given, and refuse those that differ."""
    tally, question = previous._results.tally, previous._results.question
    name = f"--previous {args.previous!r}"
    if tally.metric.custom:
        raise InputError(
            f"{name} is by a loss of your own, which the command cannot compute. Add "
            "the batch in Python."
        )
    if tally.design.clustered or tally.metric.kind == "ranks":
        raise InputError(
            f"No rows can be added to {name}, because the sums of an audit with "
            "clusters, or by roc_auc, do not add up. Audit all the files together."
        )
    if tally.design.weighted != (args.weights is not None):
        raise InputError(
            f"{name} is {'weighted' if tally.design.weighted else 'unweighted'}, and "
            "so must this batch be. Give --weights in every run, or in none."
        )
    bins = sorted((column, list(edges)) for column, edges in tally.bins.items())
    stored = vars(question) | {
        "metric": previous.metric,
        "threshold": tally.rule.threshold,
    }
    stored |= {"groups": list(tally.attributes), "bins": bins}
    for key, value in stored.items():
        mine = getattr(args, key)
        if isinstance(value, list):
            differs = bool(mine) and sorted(mine) != sorted(value)
        else:
            differs = (key in args.given or mine is True) and mine != value
        if differs:
            flag = f"--{key.replace('_', '-')}"
            raise InputError(
                f"{name} was made {_describe(flag, value)}, and every batch must be "
                f"audited alike. Leave out {flag}, or start a new audit."
            )
        setattr(args, key, value)
    if args.pos_label is None and tally.pos_label is not None:
        args.pos_label = str(tally.pos_label)
    # A small batch may lack a class. Columns of probabilities need their own order.
    classes = tally.classes or (() if tally.multiclass else tally.class_pair or ())
    if not args.labels and len(args.blind) == 1 and len({*classes} - {None}) > 1:
        args.labels = list(map(str, classes))


def _describe(flag: str, value: Any) -> str:
    if value is None or value is False or value == []:
        return f"without {flag}"
    if flag == "--bins":
        cuts = (f"{n}={','.join(f'{e:.12g}' for e in edges)}" for n, edges in value)
        return f"with --bins {' --bins '.join(cuts)}"
    return f"with {flag} {','.join(value) if isinstance(value, list) else value}"


def add_batch(previous: Audit, batch: Audit, args: Namespace) -> Audit:
    """Add a batch, under the stored audit's question."""
    before = previous._results
    tally = _with_stored_values(batch._results.tally, before.tally)
    added = Results(tally, before.question, batch._results.provenance)
    total, repeated = previous + Audit(added), share_a_batch(before, added)
    in_place = is_same_file(Path(args.output or "-"), Path(args.previous))
    if repeated and in_place:
        raise InputError(
            f"{args.previous!r} seems to hold this batch already, so it is left as it "
            "is. If these rows are new, write the total to another --output."
        )
    after = total._results
    console.note(
        f"Added {count(tally.sums.n.sum(), 'row')} to the "
        f"{before.tally.sums.n.sum():,} of {args.previous}"
        f"{'.' if in_place else ', which stays as it is.'}"
    )
    known = set(before.tally.groups)
    unseen = np.array([key not in known for key in after.tally.groups])
    if unseen.any():
        console.note(f"Groups first seen in this batch: {after.name_groups(unseen)}.")
    if previous.sequential:
        return total
    console.warn(_SECOND_LOOK)
    return total.with_caveats(_SECOND_LOOK)


def _with_stored_values(batch: Tally, stored: Tally) -> Tally:
    """Keep a group one group, though 1 is a number in one file and text in another."""

    def spelling(value: object) -> str | None:
        text = None if value is None else str(value)
        return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text

    columns = []
    for old, new in zip(
        zip(*stored.groups, strict=True), zip(*batch.groups, strict=True), strict=True
    ):
        known, kept = {spelling(value): value for value in old}, set(old)
        columns.append([v if v in kept else known.get(spelling(v), v) for v in new])
    return replace(batch, groups=list(zip(*columns, strict=True)))
