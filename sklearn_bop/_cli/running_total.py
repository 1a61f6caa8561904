"""Load a stored audit, and add a batch of rows to it, one run at a time."""

import json
import os
import stat
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_bop import Audit, _limits
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import console
from sklearn_bop._cli.console import InputError
from sklearn_bop._cli.reports import is_same_file
from sklearn_bop._results.combining import batches, share_a_batch
from sklearn_bop._results.results import Results
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_SECOND_LOOK = Caveat(
    "second_look",
    "note",
    "Rows were added to an audit that is not sequential. Its verdict holds only if the "
    "total number of rows was fixed before anyone read a result. To look after each "
    "batch, start again with --sequential.",
)


def _is_updated_in_place(args: Namespace) -> bool:
    if args.previous is None or args.output is None:
        return False
    return is_same_file(Path(args.output), Path(args.previous))


@contextmanager
def locked(args: Namespace) -> Iterator[None]:
    """Keep other runs from updating the total between its being read and replaced."""
    if not (_is_updated_in_place(args) and os.path.isfile(args.previous)):
        yield
        return
    from filelock import FileLock, Timeout

    # The total is replaced by another file, so it cannot carry the lock itself.
    total = Path(args.previous).resolve()
    path = total.with_name(f".{total.name}.lock")
    try:
        # Whoever may write to the total may take the lock.
        lock = FileLock(path, mode=stat.S_IMODE(total.stat().st_mode))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            console.note(f"Waiting for another run to finish with {args.previous}.")
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise InputError(
            f"Cannot lock {args.previous!r} against other runs: {error}. Keep the "
            "total in a folder that you can write to, on a disk that supports locks."
        ) from error
    try:
        yield
    finally:
        lock.release()


def load_audit(name: str) -> Audit:
    """Read an audit that was saved as JSON."""
    remedy = "Save one with 'sklearn-bop audit ... --output audit.json'."
    try:
        if Path(name).stat().st_size > _limits.TEXT_BYTES:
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
    capped = tally.rule.capacity is not None
    if capped or tally.design.clustered or tally.follow_up or tally.metric.of_ranks:
        raise InputError(
            f"No rows can be added to {name}, because the sums of an audit with "
            "clusters, a capacity or a horizon, or by roc_auc, do not add up. Audit "
            "all the files together."
        )
    if tally.design.weighted != (args.weights is not None):
        raise InputError(
            f"{name} is {'weighted' if tally.design.weighted else 'unweighted'}, and "
            "so must this batch be. Give --weights in every run, or in none."
        )
    bins = sorted((column, list(edges)) for column, edges in tally.bins.items())
    stored = vars(question) | {
        "metric": previous.metric,
        "threshold": previous.threshold,
        "cutoff": previous.cutoff,
    }
    stored |= {"groups": list(tally.attributes), "bins": bins}
    if args.cutoff is not None:
        args.cutoff = "".join(args.cutoff.split())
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
    if previous.cutoff is not None:
        return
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
    if isinstance(value, tuple):
        value = ":".join(map(str, value))
    return f"with {flag} {','.join(value) if isinstance(value, list) else value}"


def add_batch(previous: Audit, batch: Audit, args: Namespace) -> Audit:
    """Add a batch, under the stored audit's question."""
    before = previous._results
    tally = _with_stored_values(batch._results.tally, before.tally)
    added = Results(tally, before.question, batch._results.provenance)
    in_place = _is_updated_in_place(args)
    if share_a_batch(before, added):
        # Written anywhere else, the total is void and says so, and nothing is lost.
        if in_place and "repeated_batch" not in args.overrule:
            raise InputError(
                f"{args.previous!r} seems to hold this batch already, so it is left as "
                "it is. If these rows are new, add --overrule repeated_batch."
            )
    elif batches(before).keys() & batches(added).keys():
        console.warn(
            "This batch has exactly the sums of an earlier one. It is small enough for "
            "that to be chance, but check that it was not added already."
        )
    total = previous + Audit(added)
    if in_place:
        _check_not_voided(previous, total, args)
    after = total._results
    console.note(
        f"Added {count(tally.sums.n.sum(), 'row')} to the "
        f"{before.tally.sums.n.sum():,} of {args.previous}"
        f"{'.' if in_place else ', which stays as it is.'}"
    )
    known = set(before.tally.groups)
    unseen = np.array([key not in known for key in after.tally.groups])
    if unseen.any():
        console.note(
            f"Groups first seen in this batch: {after.groups.name_groups(unseen)}."
        )
    if previous.sequential:
        return total
    return total._adding(_SECOND_LOOK.warn())


def _check_not_voided(previous: Audit, total: Audit, args: Namespace) -> None:
    """Keep a batch with a blocker out of the stored total, which could not shed it."""
    known = {*previous.recommendation.blockers, *args.overrule}
    for caveat in total._results.caveats:
        if caveat.severity == "blocker" and caveat.code not in known:
            remedy = "Mend the batch, and add it again"
            if caveat.is_suspicion:
                remedy += f"; if it is sound, add --overrule {caveat.code}"
            raise InputError(
                f"This batch would make {args.previous!r} void ({caveat.brief}), so "
                f"that file is left as it is. {remedy}."
            )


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
