"""Write a result as a report, to standard output or to a file.

The files of a run are all replaced whole, or none is. An input is never replaced.
"""

import csv
import io
import json
import math
import os
import re
import secrets
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np

from sklearn_bop import AttributeAudits, Audit, AuditCurve, Review
from sklearn_bop._arguments import as_flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import console
from sklearn_bop._cli.arguments import FLAGS
from sklearn_bop._cli.console import InputError
from sklearn_bop._report import curve as curve_report
from sklearn_bop._text import printable

if TYPE_CHECKING:
    from sklearn_bop import SamplePlan

Result: TypeAlias = Review | Audit | AuditCurve | AttributeAudits
AnyResult = TypeVar("AnyResult", bound=Result)

_EXTENSIONS = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".csv": "csv",
}

_MISSING = "(missing)"
# Programs may find these by position, so any others come last, after the notes.
_GROUP_COLUMNS = (
    *("n", "blind", "personalized", "wins", "losses"),
    *("gain", "gain_low", "gain_high", "status"),
)
_PEOPLE_COLUMNS = "observed", "blind_mean", "personalized_mean", "changed"


def audits_in(result: Result) -> list[Audit]:
    """List the one audit, or those of each value or each attribute."""
    if isinstance(result, Review):
        return [result.audit]
    return [result] if isinstance(result, Audit) else list(result.values())


def with_caveats(result: AnyResult, caveats: Sequence[Caveat]) -> AnyResult:
    """Add what the command has noticed to an audit, or to each audit of several."""
    if isinstance(result, Audit):
        return cast(AnyResult, result._adding(*caveats))
    return cast(AnyResult, result._changed(lambda audit: audit._adding(*caveats)))


@dataclass(frozen=True)
class Destination:
    """A format, and the file to write it to, or None for standard output."""

    format: str
    path: Path | None

    @property
    def is_file(self) -> bool:
        """Whether it can be replaced, as standard output, a device or a pipe cannot."""
        return self.path is not None and (self.path.is_file() or not self.path.exists())


def write_reports(reports: Mapping[Destination, str]) -> None:
    """Write every report. If one cannot be written, leave every file as it was."""
    texts = {where: text.removesuffix("\n") + "\n" for where, text in reports.items()}
    files = {
        where.path: _encoded(text)
        for where, text in texts.items()
        if where.path is not None and where.is_file
    }
    streams = {where: text for where, text in texts.items() if where.path not in files}
    with _replacing(files):
        for where, text in streams.items():
            with _writing_to(where.path or "standard output"):
                if where.path is None:
                    _print(text, for_people=where.format == "text")
                else:
                    where.path.write_bytes(_encoded(text))
    for where in reports:
        if where.path is not None:
            console.note(f"Wrote {where.path}")


def _encoded(report: str) -> bytes:
    return report.encode("utf-8", "backslashreplace")


def destinations(
    args: Namespace, formats: Sequence[str], inputs: Sequence[Path]
) -> list[Destination]:
    """Work out where reports go, and refuse a bad path before any work is done."""
    path = None if args.output in (None, "-", "/dev/stdout") else Path(args.output)
    chosen = args.format or (
        "text" if path is None else _EXTENSIONS.get(path.suffix.lower())
    )
    if chosen is None or chosen not in formats:
        known = [suffix for suffix, each in _EXTENSIONS.items() if each in formats]
        raise InputError(
            f"--output {args.output!r} has no extension that names a format. Use one "
            f"of {', '.join(known)}, or give --format."
        )
    wanted = {"--output": Destination(chosen, path)}
    if getattr(args, "html", None) is not None:
        wanted["--html"] = Destination("html", Path(args.html))
    titled = any(each.format in ("html", "markdown") for each in wanted.values())
    if getattr(args, "title", None) is not None and not titled:
        raise InputError(
            f"--title heads an HTML or Markdown report, but the format is {chosen}. "
            "Remove it, or add --html or --format markdown."
        )

    taken = dict.fromkeys(inputs, "the input file")
    stored = {}
    if previous := getattr(args, "previous", None):
        stored[Path(previous)] = "the --previous audit, which only JSON may replace"
    for flag, destination in wanted.items():
        if destination.path is not None:
            kept = taken if destination.format == "json" else taken | stored
            _check(flag, destination.path, kept)
            taken[destination.path] = f"also {flag}"
    # --output comes last, since it may be a running total that nothing can rebuild.
    return list(reversed(wanted.values()))


def is_same_file(path: Path, other: Path) -> bool:
    """Tell whether two paths, which need not exist, lead to one file."""
    return os.path.realpath(path) == os.path.realpath(other) or (
        path.exists() and other.exists() and path.samefile(other)
    )


def _check(flag: str, path: Path, taken: dict[Path, str]) -> None:
    with _writing_to(path):
        for other, role in taken.items():
            if is_same_file(path, other):
                raise InputError(
                    f"{flag} {str(path)!r} is {role}. Choose another path."
                )
        if path.is_dir():
            raise InputError(f"{flag} {str(path)!r} is a folder. Name a file.")
        nearest = next(
            each for each in [path, *path.absolute().parents] if each.exists()
        )
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise InputError(
            f"{flag} {str(path)!r} cannot be written, because {str(nearest)!r} is "
            "read-only or is not a folder. Choose another path."
        )


@contextmanager
def _writing_to(where: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {where}: {error.strerror or error}. Choose another path."
        ) from error


def _print(report: str, *, for_people: bool) -> None:
    """Text follows the terminal's encoding; the other formats are always UTF-8."""
    if sys.stdout is None:
        raise OSError("it is closed")
    encoding = (sys.stdout.encoding or "utf-8") if for_people else "utf-8"
    data = report.encode(encoding, "backslashreplace")
    try:
        if for_people or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(data.decode(encoding))
        else:
            sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        # Otherwise Python fails again at exit, and changes the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            raise


@contextmanager
def _replacing(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Replace files, and put the old ones back if that or the block fails."""
    before: dict[Path, bytes | None] = {}
    try:
        with _termination_deferred(), ExitStack() as cleanup:
            # A full disk shows here, before any file is touched.
            drafts = {
                path: cleanup.enter_context(_draft(path, data))
                for path, data in files.items()
            }
            for path, draft in drafts.items():
                with _writing_to(path):
                    old = path.read_bytes() if path.exists() else None
                    os.replace(draft, os.path.realpath(path))
                before[path] = old
        yield
    except InputError:
        for path, old in before.items():
            _restore(path, old)
        raise


def _restore(path: Path, old: bytes | None) -> None:
    with _termination_deferred(), _writing_to(path):
        if old is None:
            os.unlink(os.path.realpath(path))
            return
        with _draft(path, old) as draft:
            os.replace(draft, os.path.realpath(path))


@contextmanager
def _draft(path: Path, data: bytes) -> Iterator[Path]:
    """Write a hidden file beside `path`, and remove it unless it has been moved."""
    folder = Path(os.path.realpath(path)).parent
    draft = folder / f".sklearn-bop-{secrets.token_hex(8)}.tmp"
    try:
        with _writing_to(path):
            folder.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Hold back the signals that end the process, so that no draft outlives it."""
    received: list[int] = []
    # Only the main thread may handle signals, and Windows has no SIGHUP.
    names = ("SIGTERM", "SIGHUP") if current_thread() is main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = [signal.signal(n, lambda each, _: received.append(each)) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)


def render_audit(audit: Result, form: str, title: str | None) -> str:
    """Write any kind of result, in any of the formats."""
    if form == "json":  # Read by programs, so the same as the library's.
        return audit.to_json()
    with as_flags(FLAGS):
        if form == "markdown":
            return audit.to_markdown(title)
        if form == "html":
            return audit.to_html(title)
        if form == "text":
            return str(audit)
        if isinstance(audit, Review):
            return _audit_csv(audit.audit)
        if isinstance(audit, AuditCurve):
            return _curve_csv(audit)
        return _audit_csv(audit) if isinstance(audit, Audit) else _attributes_csv(audit)


def _audit_csv(audit: Audit) -> str:
    table = {name: list(values) for name, values in audit.by_group.items()}
    groups = table.pop("group")
    columns = {name: table.pop(name) for name in _GROUP_COLUMNS if name in table}
    # On every row, so that a filtered copy still says what its statuses mean.
    names = "verdict", "approximate", "metric", "epsilon", "alpha"
    columns |= _repeated({name: getattr(audit, name) for name in names}, len(groups))
    conditions = (
        f"The verdict holds only if {audit._results.groups.method.conditions}. "
        "It is about the average gain of each listed group."
    )
    columns["notes"] = _once(" ".join([*audit.caveats, conditions]), len(groups))
    people = {name: table.pop(name) for name in _PEOPLE_COLUMNS}
    further = table | _repeated(_overall(audit), len(groups)) | people
    advice = {"action": audit._results.choice.action} | _given(audit, "capacity")
    further |= _repeated(advice, len(groups))
    return _csv(audit.attributes, groups, columns, further)


def _overall(audit: Audit) -> dict[str, Any]:
    """List the impact, and whichever other results and settings the audit has."""
    found: dict[str, Any] = {}
    if impact := audit.impact:
        low, high = impact.gain_interval
        found |= {"finding": impact.finding, "overall_gain": impact.gain}
        found |= {"overall_gain_low": low, "overall_gain_high": high}
        names = "max_harm", "max_benefit", "certified_share", "refuted_share", "margin"
        found |= {name: getattr(impact, name) for name in names}
    if placebo := audit.placebo:
        found |= {"n_placebos": placebo.n_placebos, "placebo_pvalue": placebo.pvalue}
        found["placebo_refutation_pvalue"] = placebo.refutation_pvalue
    return found | _given(audit, "threshold", "sequential", "cutoff")


def _given(audit: Audit, *names: str) -> dict[str, Any]:
    """Return those of some settings that the audit was made with."""
    return {name: value for name in names if (value := getattr(audit, name))}


def _curve_csv(curve: AuditCurve) -> str:
    columns = {name: list(values) for name, values in curve._columns().items()}
    first, n_rows = next(iter(curve.values())), len(curve)
    names = "approximate", "metric", "epsilon", "alpha"
    columns |= _repeated({name: getattr(first, name) for name in names}, n_rows)
    caveats = curve_report.caveats(curve._results)
    columns["notes"] = _once(" ".join(caveat.text for caveat in caveats), n_rows)
    fixed = {"threshold", "capacity"} - {curve._results.axis}
    further = _repeated(_given(first, *fixed, "sequential"), n_rows)
    return _csv((), [()] * n_rows, columns, further)


def _attributes_csv(audits: AttributeAudits) -> str:
    table = audits.by_attribute.items()
    columns = {name: ["" if v is None else v for v in values] for name, values in table}
    first, n_rows = next(iter(audits.values())), len(columns["attribute"])
    settings = {"metric": first.metric, "epsilon": first.epsilon}
    further = {"action": columns.pop("action")}
    further |= _repeated(_given(first, "capacity"), n_rows)
    columns |= _repeated(settings | _given(first, "threshold", "cutoff"), n_rows)
    columns["notes"] = _once(" ".join(audits._document("text").caveats), n_rows)
    return _csv((), [()] * n_rows, columns, further)


def render_plan(plan: "SamplePlan", form: str, audit: Audit | None) -> str:
    """Write a plan as text, JSON or CSV."""
    if form == "text":
        with as_flags(FLAGS):
            return str(plan)
    attributes = audit.attributes if audit is not None else ("group",)
    groups = [g if isinstance(g, tuple) else (g,) for g in plan.group]
    columns = _plan_columns(plan, "n", "disagreement", "n_required")
    further = _plan_columns(plan, "n_expected", "spread", "design_effect")
    whole = {"sequential": plan.sequential, "n_arrivals": plan.n_arrivals}
    settings = {n: getattr(plan, n) for n in ("gain", "epsilon", "alpha", "power")}
    if form == "csv":
        columns |= _repeated(settings, len(groups))
        columns["notes"] = _once(" ".join(plan.caveats), len(groups))
        further |= _repeated(whole, len(groups))
        return _csv(attributes, groups, columns, further)
    # Strict JSON has no infinity.
    keys = [[str(v) if v in (math.inf, -math.inf) else v for v in g] for g in groups]
    content = {**settings, "caveats": plan.caveats, "attributes": attributes}
    content |= {"group": keys} | columns | further | whole
    return json.dumps(content, indent=2, allow_nan=False)


def _plan_columns(plan: "SamplePlan", *names: str) -> dict[str, list[Any]]:
    arrays = {name: getattr(plan, name) for name in names}
    return {name: each.tolist() for name, each in arrays.items() if each is not None}


def _repeated(values: dict[str, Any], n_rows: int) -> dict[str, list[Any]]:
    return {name: [value] * n_rows for name, value in values.items()}


def _once(text: str, n_rows: int) -> list[str]:
    return [text] + [""] * (n_rows - 1)


def _csv(
    attributes: Sequence[str],
    groups: Iterable[Sequence[object]],
    columns: dict[str, list[Any]],
    further: dict[str, list[Any]],
) -> str:
    """Write a table. In a clash of names, `columns` win, and then the attributes."""
    header = [f"{name} (attribute)" if name in columns else name for name in attributes]
    columns = columns | {
        f"{name} (audit)" if name in attributes else name: values
        for name, values in further.items()
    }
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, [*header, *columns]))
    for group, *row in zip(groups, *columns.values(), strict=True):
        writer.writerow(map(_cell, [*group, *row]))
    return text.getvalue()


def _cell(value: object) -> str:
    """Write a value so that a spreadsheet or a terminal takes text for text."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return _MISSING
    if isinstance(value, tuple):
        return " to ".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return "" if isinstance(value, float) and math.isnan(value) else str(value)
    text = printable(value, keep_invisible=True)
    # Guarding the guard keeps "=a" and "'=a" distinct.
    risky = text.lstrip().startswith(("=", "+", "-", "@", "'")) or text == _MISSING
    text = f"'{text}" if risky else text
    # Where Excel splits at semicolons, what follows one starts a cell.
    return re.sub(r";(?= *[=+\-@'\"])", ";'", text)
