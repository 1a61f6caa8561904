"""Read the command line, and refuse flags that clash or would have no effect."""

import argparse
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from sklearn_bop._cli import flags
from sklearn_bop._cli.console import usage_error
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._version import __version__

FLAGS = {
    "y_true": "--target",
    "y_blind": "--blind",
    "y_personalized": "--personalized",
    "group_features": "--groups",
    "group_bins": "--bins",
    "metric": "--metric",
    "labels": "--labels",
    "pos_label": "--pos-label",
    "epsilon": "--epsilon",
    "alpha": "--alpha",
    "min_group_size": "--min-group-size",
    "cv": "--cv",
    "threshold": "--threshold",
    "capacity": "--capacity",
    "cutoff": "--cutoff",
    "duration": "--duration",
    "horizon": "--horizon",
    "censoring": "--censoring",
    "thresholds": "--thresholds",
    "capacities": "--capacities",
    "margin": "--margin",
    "sample_weight": "--weights",
    "clusters": "--clusters",
    "sequential": "--sequential",
    "previous": "--previous",
    "n_placebos": "--placebos",
    "blind_to": "--blind-to",
    "overrule": "--overrule",
    "title": "--title",
    "outcome": "--outcome",
    "decision": "--decision",
    "levels": "--levels",
    "gain": "--gain",
    "n_groups": "--n-groups",
    "disagreement": "--disagreement",
    "power": "--power",
}
"""The flag for each of the library's arguments, by which its messages call them."""

_DEMO_EXAMPLES = """\
  sklearn-bop demo
  sklearn-bop demo --html demo.html
"""
_REVIEW_EXAMPLES = """\
  # Tell whether a model should read sex and race, on one page
  sklearn-bop review patients.csv --target died --groups sex,race --html review.html
"""
_AUDIT_EXAMPLES = """\
  # Train a blind and a personalized model, and audit them on held-out rows
  sklearn-bop audit patients.csv --target died --groups sex,age --bins age=50,70

  # Audit predictions that you already have, and fail unless they should ship
  sklearn-bop audit scored.csv --target died --groups sex,race \\
      --blind old --personalized new --require personalized --output audit.html

  # See whether the answer holds at every threshold from 5% to 30%
  sklearn-bop audit scored.csv --target died --groups sex,race \\
      --blind old --personalized new --thresholds 0.05:0.3:0.05
"""
_ATTRIBUTES_EXAMPLES = """\
  # Tell what each attribute adds to a model that reads the others
  sklearn-bop attributes patients.csv --target died --groups sex,race --metric brier
"""
_PLAN_EXAMPLES = """\
  # Rows needed to certify 4 groups that each gain 5 points
  sklearn-bop plan --gain 0.05 --n-groups 4 --disagreement 0.2

  # The same for the groups of an audit saved with --output audit.json
  sklearn-bop plan audit.json --gain 0.05
"""
_EXIT_STATUS = """
exit status:
  0  the command ran, and --require, if given, is met
  1  --require is not met
  2  bad input
"""

_TRAINING = (
    *("model", "features", "ignore", "categorical", "test_size", "cv", "seed"),
    *("blind_to", "placebos", "time"),
)


class _Once(argparse.Action):
    """Store a value. By default argparse would drop all but the last of several."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("given", set())
        if self.dest in given:
            parser.error(f"{option_string} is given twice; keep one.")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **kwargs,
        )
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise usage_error(message, self.prog)

    def refuse(self, word: str) -> NoReturn:
        """Stop at a word that is no flag of this subcommand."""
        if not word.startswith("-"):
            self.error(
                f"unexpected argument {word!r}. Write a list as a,b,c, and put "
                "quotes around a name that has spaces"
            )
        flag = word.partition("=")[0]
        known = re.findall(r"--[a-z-]+", self.format_help())
        near = get_close_matches(flag, known, n=1, cutoff=0.7)
        self.error(
            f"unknown flag {flag}" + (f"; the nearest is {near[0]}" if near else "")
        )


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line, and refuse flags that would have no effect."""
    parser = _Parser(
        prog="sklearn-bop",
        description="Audit whether every group benefits when a model reads group "
        "attributes.",
        epilog="examples:\n"
        + "\n".join(
            [
                _DEMO_EXAMPLES,
                _REVIEW_EXAMPLES,
                _AUDIT_EXAMPLES,
                _ATTRIBUTES_EXAMPLES,
                _PLAN_EXAMPLES,
            ]
        )
        + _EXIT_STATUS,
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {__version__}"
    )
    commands = parser.add_subparsers(
        dest="command", title="commands", metavar="COMMAND"
    )
    parsers = {
        "demo": _demo(commands),
        "review": _review(commands),
        "audit": _audit(commands),
        "attributes": _attributes(commands),
        "plan": _plan(commands),
    }
    words = _attach_negatives(sys.argv[1:] if argv is None else argv)
    args, unknown = parser.parse_known_args(words)
    chosen = parsers.get(args.command, parser)
    if unknown:
        chosen.refuse(unknown[0])
    if args.command is None:
        parser.error("name a command: demo, review, audit, attributes or plan")
    unnamed = args.command in ("audit", "attributes") and "metric" not in args.given
    if unnamed and (is_curve(args) or args.threshold not in (None, 0.5)):
        args.metric = "net_benefit"
    elif unnamed and args.horizon is not None and deciding_flag(args) is None:
        args.metric = "brier"
    check_flags(args)
    return args


def is_curve(args: Namespace) -> bool:
    """Tell whether the flags ask for an audit at each of several values."""
    return args.thresholds is not None or args.capacities is not None


def is_regression(args: Namespace) -> bool:
    """Tell whether the target and the predictions are quantities."""
    return args.cutoff is not None or METRICS[args.metric].of_numbers


def time_settings(args: Namespace) -> dict[str, Any]:
    """Return the library's arguments for censored times, but for the durations."""
    return {"horizon": args.horizon, "censoring": args.censoring}


def deciding_flag(args: Namespace) -> str | None:
    """Name the flag that turns probabilities into decisions, if one does."""
    names = "thresholds", "capacities", "capacity", "threshold"
    return next((FLAGS[n] for n in names if getattr(args, n) is not None), None)


def _attach_negatives(words: Sequence[str]) -> list[str]:
    """Rewrite ``--labels -1,1`` with "=", or argparse takes the value for a flag."""
    joined: list[str] = []
    for word in words:
        if (
            joined
            and re.match(r"-[\d.]", word)
            and re.fullmatch(r"--[a-z-]+", joined[-1])
        ):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _demo(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "demo",
        help="review a small synthetic data set",
        description="Review a model of a small synthetic data set.",
        epilog=f"examples:\n{_DEMO_EXAMPLES}",
    )
    flags.add_output(parser, flags.AUDIT_FORMATS)
    return parser


def _review(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "review",
        help="tell which model to ship, with the choices made for you",
        usage="%(prog)s FILE --target COL --groups COLS [options]",
        description="Train a model on FILE with and without the group attributes, and "
        "tell which to\nship. It chooses the metric and the folds, and says what it "
        "chose. COLS is a\ncomma list of column names.",
        epilog=f"examples:\n{_REVIEW_EXAMPLES}{_EXIT_STATUS}",
    )
    flags.add_subject(parser, review=True)
    flags.add_verdict(parser, gate=True, review=True)
    flags.add_training(parser, review=True)
    flags.add_reading(parser)
    flags.add_names(parser)
    flags.add_output(parser, flags.AUDIT_FORMATS)
    parser.set_defaults(cv=5, blind=[], personalized=[], labels=[], blind_to=[])
    parser.set_defaults(
        sequential=False, previous=None, thresholds=None, capacities=None
    )
    return parser


def _audit(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "audit",
        help="audit a file of predictions, or train two models on a file",
        usage="%(prog)s FILE --target COL --groups COLS [options]",
        description="Test whether every group gains from a model that reads the "
        "group attributes.\nWith --blind and --personalized, audit the predictions "
        "in FILE. Without them,\ntrain both models on FILE. COLS is a comma list of "
        "column names.",
        epilog=f"examples:\n{_AUDIT_EXAMPLES}{_EXIT_STATUS}",
    )
    flags.add_subject(parser)
    flags.add_verdict(parser, gate=True)
    flags.add_curve(parser)
    flags.add_predictions(parser)
    flags.add_training(parser)
    flags.add_reading(parser)
    flags.add_names(parser)
    flags.add_output(parser, flags.AUDIT_FORMATS)
    return parser


def _attributes(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "attributes",
        help="tell what each attribute adds to a model trained on a file",
        usage="%(prog)s FILE --target COL --groups COLS [options]",
        description="Train a model on FILE with all the group attributes, and one "
        "without each of\nthem, and tell what each adds. COLS is a comma list of "
        "column names.",
        epilog=f"examples:\n{_ATTRIBUTES_EXAMPLES}",
    )
    flags.add_subject(parser)
    flags.add_verdict(parser, gate=False)
    flags.add_training(parser)
    flags.add_reading(parser)
    flags.add_names(parser)
    flags.add_output(parser, flags.AUDIT_FORMATS)
    parser.set_defaults(
        blind=[], personalized=[], require=None, sequential=False, previous=None
    )
    for flag in "--thresholds", "--capacities":  # Known only to be refused.
        parser.add_argument(flag, help=argparse.SUPPRESS)
    return parser


def _plan(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "plan",
        help="find how many rows each group needs",
        description="Find how many fresh rows each group needs for an audit to be "
        "certified.",
        epilog=f"examples:\n{_PLAN_EXAMPLES}",
    )
    flags.add_plan(parser)
    flags.add_output(parser, flags.PLAN_FORMATS)
    return parser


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
    short_years = any("%y" in form for _, form in args.date_format)
    if args.earliest_year is not None and not short_years:
        yield "--earliest-year needs a --date-format with %y, such as born=%m/%d/%y"
    if args.command == "review" and args.model == "linear" and args.pos_label:
        yield "--model linear predicts a quantity, and no class; remove --pos-label"
    if args.command == "attributes" and is_curve(args):
        yield (
            "the table of attributes is for one --threshold or --capacity. For one "
            "attribute's curve, run 'sklearn-bop audit' with --blind-to"
        )
    if args.cutoff is not None and is_curve(args):
        yield (
            f"{deciding_flag(args)} needs probabilities, but --cutoff makes decisions "
            "from numbers; remove one of them"
        )
    if args.cutoff is not None and (args.labels or args.pos_label is not None):
        yield "--cutoff says which rows are cases; remove --labels and --pos-label"
    if args.cutoff is not None and (args.model == "logistic" or len(args.blind) > 1):
        yield "--cutoff needs one predicted number from each model, and not classes"
    yield from _time_faults(args)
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


def _time_faults(args: Namespace) -> Iterator[str]:
    if (args.duration is None) != (args.horizon is None):
        yield (
            "censored times need both --duration, the column of times, and --horizon, "
            "the time by which the risks apply"
        )
    if args.horizon is None:
        if "censoring" in args.given:
            yield "--censoring needs --duration and --horizon; add them, or remove it"
        return
    if args.labels or len(args.blind) > 1:
        yield (
            "with --horizon, each model gives one column, the risk of the event; "
            "remove --labels, and name the event in --pos-label"
        )
    if args.model == "linear":
        yield "--model linear gives no risk by --horizon; use another model"
    if args.previous is not None:
        yield (
            "--previous cannot go with --horizon, since the censoring weights depend "
            "on all the rows. Audit all the files together"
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
    if args.previous is not None and is_curve(args):
        yield (
            f"--previous cannot go with {deciding_flag(args)}, since a running total "
            "is for one threshold. Audit all the files together"
        )
    if args.previous is not None and args.capacity is not None:
        yield (
            "--previous cannot go with --capacity, since the cut-offs depend on all "
            "the rows. Audit all the files together"
        )


def _metric_faults(args: Namespace) -> Iterator[str]:
    metric, width = METRICS[args.metric], len(args.blind)
    regression = is_regression(args)
    if regression and (args.labels or args.pos_label is not None):
        yield f"{args.metric} has no classes; remove --labels and --pos-label"
    if args.model == ("logistic" if regression else "linear"):
        yield (
            f"--model {args.model} does not suit --metric {args.metric}; use "
            f"--model {'linear' if regression else 'logistic'}, or another metric"
        )
    decided = metric.of_decisions and deciding_flag(args) is None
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
