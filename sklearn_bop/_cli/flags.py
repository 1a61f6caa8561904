"""Declare the flags, in the sections that --help shows, and read each one's value."""

import codecs
import csv
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from sklearn_bop import _limits
from sklearn_bop._caveats import SUSPICIONS
from sklearn_bop._tally.metrics import METRICS

AUDIT_FORMATS = ("text", "markdown", "html", "json", "csv")
PLAN_FORMATS = ("text", "json", "csv")
MODELS = ("personalized", "blind")
"""The values of --require that ask for a model to be recommended."""


def _names(text: str) -> list[str]:
    """Split a comma list, in which double quotes protect a comma."""
    try:
        items = [
            item.strip() for item in next(csv.reader([text], skipinitialspace=True))
        ]
    except csv.Error:
        items = [item.strip() for item in text.split(",")]
    if not items or not all(items):
        raise ArgumentTypeError(
            f"{text!r} has an empty item. Write a list as a,b,c, without spaces."
        )
    return items


def _number(text: str) -> float:
    """Read a finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"expected a number like 0.02, got {text!r}.")
    return value


def _between(low: float, high: float) -> Callable[[str], float]:
    """Make a reader of numbers strictly between two bounds."""

    def read(text: str) -> float:
        if not low < (value := _number(text)) < high:
            raise ArgumentTypeError(
                f"expected a number above {low} and below {high}, got {text!r}."
            )
        return value

    return read


def _threshold(text: str) -> float | tuple[float, float]:
    """Read ``0.2``, or the span ``0.05:0.3``, whose ends the library checks."""
    if ":" not in text:
        return _between(0, 1)(text)
    if text.count(":") > 1:
        raise ArgumentTypeError(
            f"expected a risk like 0.2 or a span like 0.05:0.3, got {text!r}. For "
            "steps, use --thresholds."
        )
    low, high = map(_number, text.split(":"))
    return low, high


def _shares(text: str) -> list[float]:
    """Read ``0.1,0.25``, or the range ``0.1:0.3:0.05`` with both of its ends."""
    share = _between(0, 1)
    if ":" not in text:
        values = list(map(share, _names(text)))
    elif text.count(":") == 2:
        # In decimals, so that each value is the one that a user would type.
        start, stop, step = (Decimal(repr(share(each))) for each in text.split(":"))
        n_steps = (stop - start) / step
        if n_steps < 0 or n_steps != int(n_steps):
            raise ArgumentTypeError(
                f"steps of {step} do not lead from {start} to {stop}. Write a range as "
                "FROM:TO:STEP, like 0.05:0.3:0.05."
            )
        steps = range(min(int(n_steps), _limits.CURVE_VALUES) + 1)
        values = [float(start + i * step) for i in steps]
    else:
        raise ArgumentTypeError(
            f"expected a list like 0.1,0.2 or a range like 0.05:0.3:0.05, got {text!r}."
        )
    if len(values) > _limits.CURVE_VALUES:
        raise ArgumentTypeError(
            f"a curve has at most {_limits.CURVE_VALUES:,} values. Take larger steps."
        )
    return values


def _whole(low: int, high: int = 2**32 - 1) -> Callable[[str], int]:
    """Make a reader of whole numbers from `low` to `high`."""

    def read(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            value = low - 1
        if not low <= value <= high:
            limit = f"at most {high:,}" if value > high else f"at least {low}"
            raise ArgumentTypeError(
                f"expected a whole number of {limit}, got {text!r}."
            )
        return value

    return read


def _bins(text: str) -> tuple[str, list[float]]:
    """Read ``age=30,50``."""
    name, _, cuts = text.rpartition("=")
    if not name.strip() or re.search(r"=[-\d.]+,", name):
        raise ArgumentTypeError(
            f"expected a column and its edges, like age=30,50, got {text!r}. Give "
            "--bins once for each column."
        )
    edges = [_number(cut) for cut in cuts.split(",")]
    if any(low >= high for low, high in pairwise(edges)):
        raise ArgumentTypeError(f"the edges in {text!r} must increase.")
    return name.strip(), edges


def _date_format(text: str) -> tuple[str, str]:
    """Read ``born=%d/%m/%Y``, or ``born=number``."""
    name, _, form = (part.strip() for part in text.rpartition("="))
    # A time such as 09:30 is read in the same way after every date.
    form = re.sub(r"[ T]%[HI]:.*", "", form)
    codes = re.findall("%(.?)", form)
    is_known = set(codes) <= set("YymbBdjHMS") and len(set(codes)) == len(codes)
    has_year = "Y" in codes or "y" in codes
    if not name or not (form == "number" or (is_known and has_year)):
        raise ArgumentTypeError(
            f"expected a column and its format, like born=%d/%m/%Y, got {text!r}. "
            "Write the year as %Y (2024) or %y (24), the month as %m (01) or %b (Jan), "
            "and the day as %d."
        )
    return name, form


def _encoding(text: str) -> str:
    """Check the name of a text encoding."""
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise ArgumentTypeError(
            f"{text!r} is not an encoding. Examples: utf-8, cp1251, shift_jis."
        ) from None
    return codecs.lookup(text).name


_COLUMNS: dict[str, Any] = {
    "metavar": "COLS",
    "type": _names,
    "action": "extend",
    "default": [],
}
_VALUES: dict[str, Any] = _COLUMNS | {"metavar": "VALUES"}


def add_subject(parser: ArgumentParser, *, review: bool = False) -> None:
    """Add the file, its columns and the metric, which a `review` chooses itself."""
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="a CSV, TSV, Parquet, Feather or xlsx file, or a folder or glob of parts",
    )

    add = parser.add_argument_group("what to audit").add_argument
    add("--target", metavar="COL", required=True, help="the true outcome")
    add("--groups", **_COLUMNS, help="the group attributes")
    add(
        "--bins",
        metavar="COL=EDGES",
        type=_bins,
        action="append",
        default=[],
        help="cut a numeric attribute into bands, as in age=30,50; repeatable",
    )
    if not review:
        add(
            "--metric",
            metavar="NAME",
            choices=tuple(METRICS),
            default="accuracy",
            help=f"{', '.join(METRICS)} (default: accuracy; net_benefit for a "
            "curve or a --threshold other than 0.5; else brier with --horizon)",
        )
        add(
            "--labels",
            **_VALUES,
            help="every class, in the order of probability columns",
        )
    add(
        "--pos-label",
        metavar="VALUE",
        help="the positive class, unless it is 1 or true",
    )
    add(
        "--threshold",
        metavar="RISK",
        type=_threshold,
        help="decide positive from this probability, or average over a span LOW:HIGH",
    )
    add(
        "--cutoff",
        metavar="RULE",
        help='judge a predicted number by the decisions it leads to, as in "<60"',
    )
    add(
        "--capacity",
        metavar="SHARE",
        type=_between(0, 1),
        help="let each model say yes to at most this share of rows, from the top",
    )
    add("--clusters", **_COLUMNS, help="the person or site of each row, if they repeat")
    add("--weights", metavar="COL", help="sampling weights, for the audit alone")
    _add_times(parser)


def _add_times(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("censored times").add_argument
    add(
        "--duration",
        metavar="COL",
        help="the time to each row's event or last contact; --target is then 0 if "
        "censored, 1 (or --pos-label) for the event, and else a competing event",
    )
    add(
        "--horizon",
        metavar="TIME",
        type=_number,
        help="the time by which the models predict the risk of the event",
    )
    add(
        "--censoring",
        choices=("risk", "group"),
        default="risk",
        help="let censored rows be like the others of their group and risk (default), "
        "or of their group",
    )


def add_curve(parser: ArgumentParser) -> None:
    """Add the flags that ask for an audit at each of several values."""
    add = parser.add_argument_group("a curve of audits").add_argument
    add(
        "--thresholds",
        metavar="RISKS",
        type=_shares,
        help="audit at each of these thresholds: a list, or a range FROM:TO:STEP "
        "such as 0.05:0.3:0.05",
    )
    add("--capacities", metavar="SHARES", type=_shares, help="likewise, for --capacity")


def add_verdict(parser: ArgumentParser, *, gate: bool, review: bool = False) -> None:
    """Add the question, and perhaps --require."""
    add = parser.add_argument_group("the verdict").add_argument
    if not review:
        add(
            "--epsilon",
            metavar="GAIN",
            type=_number,
            default=0.0,
            help="the gain that every group must exceed; -0.02 asks whether nobody "
            "loses two points (default: 0)",
        )
        add(
            "--min-group-size",
            metavar="ROWS",
            type=_whole(0),
            default=0,
            help="leave smaller groups out of the claim (default: 0)",
        )
    add(
        "--alpha",
        metavar="RATE",
        type=_between(0, 0.5),
        default=0.05,
        help="the accepted chance of a wrong verdict (default: 0.05)",
    )
    add(
        "--margin",
        metavar="GAIN",
        type=_number,
        help="the largest change that does not matter (default: a tenth of what the "
        "model achieves, and at most a twentieth of the blind model's loss)",
    )
    add(
        "--overrule",
        metavar="CODE",
        choices=SUSPICIONS,
        action="append",
        default=[],
        help="set aside a blocker that you know to be a false alarm, such as "
        "repeated_ids; the report says that you did",
    )
    if gate:
        add(
            "--require",
            metavar="RESULT",
            choices=(*MODELS, "certified", "not-refuted"),
            help="exit with status 1 unless the recommendation allows this model "
            "(personalized, blind), or this is the verdict (certified, not-refuted)",
        )


def _level_names(text: str) -> tuple[str, dict[str, str]]:
    """Read ``sex=1:men,2:women``."""
    attribute, _, listed = text.partition("=")
    pairs = [pair.partition(":") for pair in listed.split(",")]
    if not all(code.strip() and name.strip() for code, _, name in pairs):
        raise ArgumentTypeError(
            f"expected COL=CODE:NAME,..., as in sex=1:men,2:women, but got {text!r}"
        )
    return attribute.strip(), {code.strip(): name for code, _, name in pairs}


def add_names(parser: ArgumentParser) -> None:
    """Add the flags that put a report in its readers' words."""
    add = parser.add_argument_group("your readers' words").add_argument
    add(
        "--outcome",
        metavar="TEXT",
        help="what is predicted, such as diabetes (default: the target's name)",
    )
    add(
        "--decision",
        metavar="TEXT",
        help="what a positive prediction leads to, as a noun: screening, or refusal",
    )
    add(
        "--levels",
        metavar="COL=CODE:NAME,...",
        type=_level_names,
        action="append",
        default=[],
        help="names for the codes of an attribute, as in sex=1:men,2:women; repeatable",
    )


def add_predictions(parser: ArgumentParser) -> None:
    """Add the flags that apply only to supplied predictions."""
    add = parser.add_argument_group("auditing predictions").add_argument
    add(
        "--blind",
        **_COLUMNS,
        help="predictions made without the attributes: one column, or one column "
        "of probabilities per class",
    )
    add("--personalized", **_COLUMNS, help="predictions made with them, likewise")
    add(
        "--sequential",
        action="store_true",
        help="make the verdict hold at every look, so that batches may be added",
    )
    add(
        "--previous",
        metavar="AUDIT",
        help="add FILE to this audit, saved as JSON, and take its settings",
    )


def add_training(parser: ArgumentParser, *, review: bool = False) -> None:
    """Add the flags that apply only to training. A `review` always uses folds."""
    group = parser.add_argument_group("training both models")
    group.add_argument(
        "--model",
        choices=("logistic", "linear", "boosting", "forest"),
        help="default: logistic, or linear if the target is a quantity",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--features", **_COLUMNS, help="train on these columns (default: all others)")
    add("--ignore", **_COLUMNS, help="train on all but these, such as ids and outcomes")
    group.add_argument("--categorical", **_COLUMNS, help="read these features as codes")
    add = group.add_mutually_exclusive_group().add_argument
    if not review:
        add(
            "--test-size",
            metavar="SHARE",
            type=_between(0, 1),
            help="the share of rows held out for the audit (default: 0.5)",
        )
    add(
        "--cv",
        metavar="FOLDS",
        type=_whole(2, _limits.FOLDS),
        help="the number of folds (default: 5)"
        if review
        else "audit every row out of fold; the error rate can then exceed alpha",
    )
    group.add_argument(
        "--time",
        metavar="COL",
        help="train on the earlier rows by this date or number, and audit later ones",
    )
    group.add_argument(
        "--seed",
        metavar="N",
        type=_whole(0),
        help="seed of the split and the models (default: 0)",
    )
    if review:
        return
    group.add_argument(
        "--blind-to", **_COLUMNS, help="hide only these of --groups (default: all)"
    )
    group.add_argument(
        "--placebos",
        metavar="N",
        type=_whole(0, _limits.PLACEBOS),
        help="also train so many models on shuffled attributes (default: 0)",
    )


def add_reading(parser: ArgumentParser) -> None:
    """Add what a file may leave in doubt."""
    add = parser.add_argument_group("reading the file").add_argument
    add("--missing", **_VALUES, help="cells to read as empty, such as NA,-999")
    add(
        "--decimal",
        choices=("point", "comma"),
        help="the decimal mark, if the file leaves it in doubt",
    )
    add(
        "--date-format",
        metavar="COL=FORMAT",
        type=_date_format,
        action="append",
        default=[],
        help="how a column writes dates, as in born=%%d/%%m/%%Y, if the file leaves it "
        "in doubt; COL=number says that it holds none; repeatable",
    )
    add(
        "--earliest-year",
        metavar="YEAR",
        type=_whole(1000, 9900),
        help="read years of two digits (%%y) as this year or one of the next 99",
    )
    add(
        "--encoding",
        metavar="NAME",
        type=_encoding,
        help="needed unless it is UTF-8, UTF-16 or Windows-1252",
    )
    add("--sheet", metavar="NAME", help="needed if several sheets have the columns")


def add_plan(parser: ArgumentParser) -> None:
    """Add the settings of a plan."""
    add = parser.add_argument
    add("file", metavar="AUDIT", nargs="?", help="an audit saved as JSON")
    add(
        "--gain",
        type=_number,
        required=True,
        help="what you expect every group to gain; 0.05 is five points",
    )
    add(
        "--n-groups",
        metavar="N",
        type=_whole(1, _limits.GROUPS),
        help="the number of groups, if there is no audit yet",
    )
    add(
        "--disagreement",
        metavar="SHARE",
        type=_number,
        help="the share of rows that only one of the two models gets right",
    )
    add(
        "--epsilon",
        metavar="GAIN",
        type=_number,
        help="the gain to certify (default: the audit's, or 0)",
    )
    add(
        "--alpha",
        metavar="RATE",
        type=_between(0, 0.5),
        help="the accepted chance of a wrong verdict (default: the audit's, or 0.05)",
    )
    add(
        "--power",
        metavar="RATE",
        type=_between(0, 1),
        default=0.8,
        help="the wanted chance of a certificate (default: 0.8)",
    )
    add(
        "--sequential",
        action=BooleanOptionalAction,
        help="plan for an audit that looks after each batch (default: as the audit)",
    )


def add_output(parser: ArgumentParser, formats: Sequence[str]) -> None:
    """Add where reports go."""
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=formats, help="default: by --output's extension, or text")
    add("--output", metavar="PATH", help="write here instead of to standard output")
    if "html" in formats:
        add("--html", metavar="PATH", help="also write the HTML report here")
        add("--title", metavar="TEXT", help="the heading of HTML and Markdown reports")
