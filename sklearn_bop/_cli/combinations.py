"""Refuse flags that do not go together, or would have no effect."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

from sklearn_bop._cli.errors import usage_error
from sklearn_bop._cli.flags import FINDINGS
from sklearn_bop._tally.metrics import METRICS

_TRAINING = (
    *("model", "features", "ignore", "categorical", "test_size", "cv", "seed"),
    *("blind_to", "placebos"),
)


def check_flags(args: Namespace) -> None:
    """Check all that needs no file. With --previous, `check_metric` has to wait."""
    _refuse(_faults(args), args)
    if args.command in ("audit", "attributes") and args.previous is None:
        check_metric(args)


def check_metric(args: Namespace) -> None:
    """Check the flags whose meaning depends on the metric."""
    _refuse(_metric_faults(args), args)


def _refuse(faults: Iterable[str], args: Namespace) -> None:
    for fault in faults:
        raise usage_error(fault, f"sklearn-bop {args.command}")


def _faults(args: Namespace) -> Iterator[str]:
    if args.command == "plan":
        if (args.file is None) == (args.n_groups is None):
            yield "give either a saved audit, or --n-groups, but not both"
        return
    if args.title is not None and not args.title.strip():
        yield "--title is empty; give some text, or remove it"
    if args.command == "demo":
        return
    if not args.groups and args.previous is None:
        yield "the following arguments are required: --groups"
    if args.margin is not None and args.margin < 0:
        yield "--margin is a size, so it cannot be negative; 0.01 is one point"
    if bool(args.blind) != bool(args.personalized):
        yield (
            "give both --blind and --personalized to audit predictions, or neither "
            "to train the models"
        )
    if args.blind:
        yield from _prediction_faults(args)
    elif args.sequential or args.previous is not None:
        yield (
            f"{'--sequential' if args.sequential else '--previous'} is for batches "
            "that one fixed pair of models scored, but each run trains new ones. Save "
            "your models' predictions, and name them in --blind and --personalized"
        )


def _prediction_faults(args: Namespace) -> Iterator[str]:
    for name in _TRAINING:
        if getattr(args, name) not in (None, []):
            yield (
                f"--{name.replace('_', '-')} applies to training, but --blind and "
                "--personalized audit existing predictions; remove it"
            )
    if len(args.blind) != len(args.personalized):
        yield (
            "--blind and --personalized must name as many columns as each other, "
            f"not {len(args.blind)} and {len(args.personalized)}"
        )
    if args.previous is not None and args.clusters:
        yield (
            "--previous cannot go with --clusters, since a cluster may have rows in "
            "both batches. Audit all the files together"
        )


def _metric_faults(args: Namespace) -> Iterator[str]:
    metric, width = METRICS[args.metric], len(args.blind)
    regression = metric.prediction == "number"
    if regression and (args.labels or args.pos_label is not None):
        yield f"{args.metric} has no classes; remove --labels and --pos-label"
    if args.model == ("logistic" if regression else "linear"):
        yield (
            f"--model {args.model} does not suit --metric {args.metric}; use "
            f"--model {'linear' if regression else 'logistic'}, or another metric"
        )
    if args.require in FINDINGS and not metric.mean_over_rows:
        yield (
            f"--require {args.require} needs a finding, which {args.metric} lacks "
            "because it is not a mean over rows. Use another --metric, or --require "
            "certified"
        )
    decided = metric.prediction == "label" and args.threshold is None
    if width > 1 and (regression or decided):
        yield (
            f"{args.metric} takes one column per model, not {width}. For columns of "
            f"probabilities, {'give --threshold, or ' if decided else ''}use --metric "
            "log_loss or brier"
        )
    if width > 1 and width != len(args.labels):
        yield (
            f"with {width} columns per model, --labels must list the {width} classes "
            "in the same order"
        )
