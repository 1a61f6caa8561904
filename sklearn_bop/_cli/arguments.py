"""The command line: its flags, its help, and which flags go together."""

import argparse
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from sklearn_bop._cli import flag_types, limits
from sklearn_bop._cli.errors import InputError
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._version import __version__

AUDIT_FORMATS = ("text", "markdown", "html", "json", "csv")
PLAN_FORMATS = ("text", "json", "csv")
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
    "gain": "--gain",
    "n_groups": "--n-groups",
    "disagreement": "--disagreement",
    "power": "--power",
}
"""The flag for each of the library's arguments, by which its messages call them."""
_TRAINING = ("model", "features", "ignore", "categorical", "test_size", "cv", "seed")

_DEMO_EXAMPLES = """\
  sklearn-bop demo
  sklearn-bop demo --html demo.html
"""
_AUDIT_EXAMPLES = """\
  # Train a blind and a personalized model, and audit them on held-out rows
  sklearn-bop audit patients.csv --target died --groups sex,age --bins age=50,70

  # Audit predictions that you already have, and fail if a group is harmed
  sklearn-bop audit scored.csv --target died --groups sex,race \\
      --blind old --personalized new --require not-refuted --output audit.html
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
  1  --require is not met, or an excluded group is shown to be harmed
  2  bad input
"""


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
        raise InputError(f"{message.rstrip('.')}. See '{self.prog} --help'.")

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
        + "\n".join([_DEMO_EXAMPLES, _AUDIT_EXAMPLES, _PLAN_EXAMPLES])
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
        "audit": _audit(commands),
        "plan": _plan(commands),
    }
    words = _attach_negatives(sys.argv[1:] if argv is None else argv)
    args, unknown = parser.parse_known_args(words)
    chosen = parsers.get(args.command, parser)
    if unknown:
        chosen.refuse(unknown[0])
    if args.command is None:
        parser.error("name a command: demo, audit or plan")
    if args.command == "audit":
        _check_audit(chosen, args)
    elif args.command == "plan" and (args.file is None) == (args.n_groups is None):
        chosen.error("give either a saved audit, or --n-groups, but not both")
    return args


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
        help="audit a small synthetic data set",
        description="Train and audit two models on a small synthetic data set.",
        epilog=f"examples:\n{_DEMO_EXAMPLES}",
    )
    _add_output(parser, AUDIT_FORMATS)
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
    columns: dict[str, Any] = {
        "metavar": "COLS",
        "type": flag_types.names,
        "action": "extend",
        "default": [],
    }
    values: dict[str, Any] = columns | {"metavar": "VALUES"}
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="a CSV, TSV, Parquet, Feather or xlsx file, or a folder or glob of parts",
    )

    add = parser.add_argument_group("what to audit").add_argument
    add("--target", metavar="COL", required=True, help="the true outcome")
    add("--groups", **columns, required=True, help="the group attributes")
    add(
        "--bins",
        metavar="COL=EDGES",
        type=flag_types.bins,
        action="append",
        default=[],
        help="cut a numeric attribute into bands, as in age=30,50; repeatable",
    )
    add(
        "--metric",
        metavar="NAME",
        choices=tuple(METRICS),
        default="accuracy",
        help=f"{', '.join(METRICS)} (default: accuracy)",
    )
    add("--labels", **values, help="every class, in the order of probability columns")
    add(
        "--pos-label",
        metavar="VALUE",
        help="the positive class, unless it is 1 or true",
    )

    add = parser.add_argument_group("the verdict").add_argument
    add(
        "--epsilon",
        metavar="GAIN",
        type=flag_types.number,
        default=0.0,
        help="the gain that every group must exceed; -0.02 asks whether nobody "
        "loses two points (default: 0)",
    )
    add(
        "--alpha",
        metavar="RATE",
        type=flag_types.between(0, 0.5),
        default=0.05,
        help="the accepted chance of a wrong verdict (default: 0.05)",
    )
    add(
        "--min-group-size",
        metavar="ROWS",
        type=flag_types.whole(0),
        default=0,
        help="leave smaller groups out of the claim (default: 0)",
    )
    add(
        "--require",
        choices=("certified", "not-refuted"),
        help="exit with status 1 unless the verdict is this",
    )

    add = parser.add_argument_group("auditing predictions").add_argument
    add(
        "--blind",
        **columns,
        help="predictions made without the attributes: one column, or one column "
        "of probabilities per class",
    )
    add("--personalized", **columns, help="predictions made with them, likewise")

    group = parser.add_argument_group("training both models")
    group.add_argument(
        "--model",
        choices=("logistic", "linear", "boosting", "forest"),
        help="default: logistic, or linear for squared_error and absolute_error",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--features", **columns, help="train on these columns (default: all others)")
    add("--ignore", **columns, help="train on all but these, such as ids and outcomes")
    group.add_argument("--categorical", **columns, help="read these features as codes")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--test-size",
        metavar="SHARE",
        type=flag_types.between(0, 1),
        help="the share of rows held out for the audit (default: 0.5)",
    )
    add(
        "--cv",
        metavar="FOLDS",
        type=flag_types.whole(2),
        help="audit every row out of fold; the error rate can then exceed alpha",
    )
    group.add_argument(
        "--seed",
        metavar="N",
        type=flag_types.whole(0),
        help="seed of the split and the models (default: 0)",
    )

    add = parser.add_argument_group("reading the file").add_argument
    add("--missing", **values, help="cells to read as empty, such as NA,-999")
    add(
        "--decimal",
        choices=("point", "comma"),
        help="the decimal mark, if the file leaves it in doubt",
    )
    add(
        "--encoding",
        metavar="NAME",
        type=flag_types.encoding,
        help="needed unless it is UTF-8, UTF-16 or Windows-1252",
    )
    add("--sheet", metavar="NAME", help="needed if several sheets have the columns")
    _add_output(parser, AUDIT_FORMATS)
    return parser


def _plan(commands: "argparse._SubParsersAction[_Parser]") -> _Parser:
    parser = commands.add_parser(
        "plan",
        help="find how many rows each group needs",
        description="Find how many fresh rows each group needs for an audit to be "
        "certified.",
        epilog=f"examples:\n{_PLAN_EXAMPLES}",
    )
    add = parser.add_argument
    add("file", metavar="AUDIT", nargs="?", help="an audit saved as JSON")
    add(
        "--gain",
        type=flag_types.number,
        required=True,
        help="what you expect every group to gain; 0.05 is five points",
    )
    add(
        "--n-groups",
        metavar="N",
        type=flag_types.whole(1, limits.GROUPS),
        help="the number of groups, if there is no audit yet",
    )
    add(
        "--disagreement",
        metavar="SHARE",
        type=flag_types.number,
        help="the share of rows that only one of the two models gets right",
    )
    add(
        "--epsilon",
        metavar="GAIN",
        type=flag_types.number,
        help="the gain to certify (default: the audit's, or 0)",
    )
    add(
        "--alpha",
        metavar="RATE",
        type=flag_types.between(0, 0.5),
        help="the accepted chance of a wrong verdict (default: the audit's, or 0.05)",
    )
    add(
        "--power",
        metavar="RATE",
        type=flag_types.between(0, 1),
        default=0.8,
        help="the wanted chance of a certificate (default: 0.8)",
    )
    _add_output(parser, PLAN_FORMATS)
    return parser


def _add_output(parser: _Parser, formats: Sequence[str]) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=formats, help="default: by --output's extension, or text")
    add("--output", metavar="PATH", help="write here instead of to standard output")
    if "html" in formats:
        add("--html", metavar="PATH", help="also write the HTML report here")


def _check_audit(parser: _Parser, args: argparse.Namespace) -> None:
    regression = METRICS[args.metric].prediction == "number"
    if bool(args.blind) != bool(args.personalized):
        parser.error(
            "give both --blind and --personalized to audit predictions, or neither "
            "to train the models"
        )
    if regression and (args.labels or args.pos_label is not None):
        parser.error(f"{args.metric} has no classes; remove --labels and --pos-label")
    if args.blind:
        _check_predictions(parser, args)
    elif args.model == ("logistic" if regression else "linear"):
        other = "linear" if regression else "logistic"
        parser.error(
            f"--model {args.model} does not suit --metric {args.metric}; use "
            f"--model {other}, or another metric"
        )


def _check_predictions(parser: _Parser, args: argparse.Namespace) -> None:
    for name in _TRAINING:
        if getattr(args, name) not in (None, []):
            parser.error(
                f"--{name.replace('_', '-')} applies to training, but --blind and "
                "--personalized audit existing predictions; remove it"
            )
    width = len(args.blind)
    if width != len(args.personalized):
        parser.error(
            "--blind and --personalized must name as many columns as each other, "
            f"not {width} and {len(args.personalized)}"
        )
    if width > 1 and METRICS[args.metric].prediction in ("label", "number"):
        parser.error(
            f"{args.metric} takes one column per model, not {width}. For columns of "
            "probabilities, use --metric log_loss or brier"
        )
    if width > 1 and width != len(args.labels):
        parser.error(
            f"with {width} columns per model, --labels must list the {width} classes "
            "in the same order"
        )
