"""The three subcommands. Each imports only what it uses, to start sooner."""

import json
from argparse import Namespace
from pathlib import Path

from sklearn_bop import Audit
from sklearn_bop._arguments import as_flags
from sklearn_bop._cli import console, gate, limits
from sklearn_bop._cli.arguments import AUDIT_FORMATS, FLAGS, PLAN_FORMATS
from sklearn_bop._cli.errors import InputError, library_errors
from sklearn_bop._cli.output import destinations
from sklearn_bop._cli.paths import find_files
from sklearn_bop._cli.render import render_audit, render_plan
from sklearn_bop._extras import require


def run(args: Namespace) -> int:
    """Run the chosen subcommand, write its reports, and return the exit status."""
    if args.command == "plan":
        _plan(args)
        return 0
    files = find_files(getattr(args, "files", ()))
    wanted = destinations(args, AUDIT_FORMATS, files)
    with as_flags(FLAGS):
        audit = _demo() if args.command == "demo" else _audit(files, args)
    with console.progress("Writing the report"):
        reports = [render_audit(audit, each.format) for each in wanted]
    for destination, report in zip(wanted, reports, strict=True):
        destination.write(report)
    requirement = getattr(args, "require", None)
    return 0 if requirement is None or gate.meets(audit, requirement) else 1


def _require(command: str, *modules: str) -> None:
    try:
        for module in modules:
            require(module, extra="cli", purpose=f"'sklearn-bop {command}'")
    except ImportError as error:
        raise InputError(str(error)) from error


def _demo() -> Audit:
    _require("demo", "pandas")
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    from sklearn_bop import PersonalizationAuditor
    from sklearn_bop.datasets import make_personalization

    X, y = make_personalization(random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.5, random_state=0
    )
    console.note(
        f"Training two logistic models on {len(y_train):,} synthetic rows, with and "
        f"without sex and age_group, and auditing {len(y_test):,} others."
    )
    auditor = PersonalizationAuditor(
        LogisticRegression(), group_features=["sex", "age_group"], random_state=0
    )
    with console.progress("Training"):
        return auditor.fit(X_train, y_train).audit(X_test, y_test)


def _audit(files: list[Path], args: Namespace) -> Audit:
    _require("audit", "charset_normalizer", "polars", "pyarrow", "python_calamine")
    from sklearn_bop._cli.files.parts import open_table
    from sklearn_bop._cli.files.table import Request

    if args.blind:
        from sklearn_bop._cli.predictions import audit_file as audit_table
    else:
        _require("audit", "pandas")
        from sklearn_bop._cli.training import train_and_audit as audit_table

    request = Request(
        names=[args.target, *args.groups, *args.blind, *args.personalized],
        training=not args.blind,
        features=args.features,
        ignored=args.ignore,
        missing=args.missing,
        decimal=args.decimal,
        encoding=args.encoding,
        sheet=args.sheet,
    )
    in_parts = len(files) > 1 or files[0] != Path(args.files[0])
    with open_table(files, in_parts, request) as table:
        return audit_table(table, args)


def _plan(args: Namespace) -> None:
    from sklearn_bop import plan_sample_size

    inputs = [] if args.file is None else [Path(args.file)]
    (destination,) = destinations(args, PLAN_FORMATS, inputs)
    audit = None if args.file is None else _load_audit(args.file)
    with console.progress("Planning"), library_errors(), as_flags(FLAGS):
        plan = plan_sample_size(
            audit,
            gain=args.gain,
            n_groups=args.n_groups,
            disagreement=args.disagreement,
            epsilon=args.epsilon,
            alpha=args.alpha,
            power=args.power,
        )
    destination.write(render_plan(plan, destination.format, audit))


def _load_audit(name: str) -> Audit:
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
