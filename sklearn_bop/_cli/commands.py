"""The subcommands. Each imports only what it uses, to start sooner."""

from argparse import Namespace
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from sklearn_bop import Audit, AuditCurve, Review
from sklearn_bop._arguments import as_flags
from sklearn_bop._cli import console, gate, running_total
from sklearn_bop._cli.arguments import FLAGS, check_metric, is_curve, time_settings
from sklearn_bop._cli.console import InputError, library_errors
from sklearn_bop._cli.flags import AUDIT_FORMATS, PLAN_FORMATS
from sklearn_bop._cli.reports import (
    Destination,
    Result,
    audits_in,
    destinations,
    render_audit,
    render_plan,
    write_reports,
)
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._extras import require
from sklearn_bop._results.names import Names
from sklearn_bop._results.question import Question
from sklearn_bop._tally.curves import Grid
from sklearn_bop._tally.inputs import read_outcome
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.scoring import Scoring

if TYPE_CHECKING:
    from sklearn_bop._cli.reading.table import FileTable


def run(args: Namespace) -> int:
    """Run the chosen subcommand, write its reports, and return the exit status."""
    if args.command == "plan":
        _plan(args)
        return 0
    if args.command == "demo":
        _demo(args)
        return 0
    _require(args.command, "charset_normalizer", "polars", "pyarrow", "python_calamine")
    if args.previous is not None:
        _require(args.command, "filelock")
    from sklearn_bop._cli.reading.parts import find_files

    files = find_files(args.files)
    wanted = destinations(args, AUDIT_FORMATS, files)
    with running_total.locked(args):
        with as_flags(FLAGS):
            make = _review if args.command == "review" else _audit
            result = _overrule(_named(make(files, args), args), args.overrule)
        _write(result, wanted, args.title)
    if args.require is None:
        return 0
    assert isinstance(result, Review | Audit | AuditCurve)
    with as_flags(FLAGS):
        return 0 if gate.meets(result, args.require) else 1


def _named(result: Result, args: Namespace) -> Result:
    """Put a result in the words that the flags give. A total keeps those it has."""
    outcome, levels = args.outcome, defaultdict[str, dict[str, str]](dict)
    if outcome is None and args.previous is None:
        outcome = Names.of_target(args.target).outcome
    for attribute, names in args.levels:
        levels[attribute] |= names
    return result.with_names(outcome, args.decision, levels)


def _overrule(result: Result, codes: list[str]) -> Result:
    """Set aside the suspicions that --overrule names, and say if one did not arise."""
    if not codes:
        return result
    raised = {
        code for audit in audits_in(result) for code in audit.recommendation.blockers
    }
    for code in sorted(set(codes) - raised):
        console.note(f"--overrule {code} changes nothing: there is no such blocker.")
    return result.overrule(*codes)


def _write(result: Result, wanted: list[Destination], title: str | None) -> None:
    """Make every report before writing any, so that an error leaves none behind."""
    with console.progress("Writing the report"):
        reports = {each: render_audit(result, each.format, title) for each in wanted}
    write_reports(reports)


def _demo(args: Namespace) -> None:
    wanted = destinations(args, AUDIT_FORMATS, [])
    _require("demo", "pandas")
    from sklearn_bop._cli.training import review_demo

    with as_flags(FLAGS):
        result = review_demo()
    _write(result, wanted, args.title)


def _require(command: str, *modules: str) -> None:
    try:
        for module in modules:
            require(module, extra="cli", purpose=f"'sklearn-bop {command}'")
    except ImportError as error:
        raise InputError(str(error)) from error


def _review(files: list[Path], args: Namespace) -> Result:
    _require(args.command, "pandas")
    from sklearn_bop._cli.features import read_dataset, target_is_quantity
    from sklearn_bop._cli.training import review_rows

    with _open(files, args) as table, console.progress("Checking the columns"):
        # This only says how to read the target. The review chooses what it judges by.
        quantity = args.cutoff is not None or target_is_quantity(table, args)
        args.metric = "squared_error" if quantity else "brier"
        data = read_dataset(table, args)
    return review_rows(data, args)


def _audit(files: list[Path], args: Namespace) -> Result:
    previous = (
        None if args.previous is None else running_total.load_audit(args.previous)
    )
    if previous is not None:
        running_total.inherit_settings(args, previous)
        check_metric(args)
    _check_question(args)
    if not args.blind:
        _require(args.command, "pandas")
        from sklearn_bop._cli.features import read_dataset
        from sklearn_bop._cli.training import audit_each_attribute, train_and_audit

        with _open(files, args) as table, console.progress("Checking the columns"):
            data = read_dataset(table, args)
        if args.command == "attributes":
            return audit_each_attribute(data, args)
        return train_and_audit(data, args)
    from sklearn_bop._cli.predictions import audit_file

    with _open(files, args) as table:
        audit = audit_file(table, args)
    if previous is None:
        return audit
    assert isinstance(audit, Audit)
    with library_errors():
        return running_total.add_batch(previous, audit, args)


def _check_question(args: Namespace) -> None:
    """Have the library refuse what it would, before any row is read."""
    metric = METRICS[args.metric]
    sampled = bool(args.clusters) or args.weights is not None
    with library_errors():
        outcome = read_outcome(args.cutoff, **time_settings(args))
        fixed = {"threshold": args.threshold, "capacity": args.capacity}
        if is_curve(args):
            grid = Grid.read(args.thresholds, args.capacities, **fixed)
            scoring, *_ = grid.scorings(metric, None, None)
        else:
            scoring = Scoring(metric, rule=DecisionRule.of(**fixed), outcome=outcome)
        scoring.check_sampling(sampled)
        question = Question(margin=args.margin, sequential=args.sequential)
        question.check_outcome(outcome)
        question.check_applies(metric, sampled)
        question.check_rule(scoring.rule)


def _open(files: list[Path], args: Namespace) -> "AbstractContextManager[FileTable]":
    from sklearn_bop._cli.reading.files import open_table
    from sklearn_bop._cli.reading.table import ReadRequest

    names = [args.target, *args.groups, *args.blind, *args.personalized, *args.clusters]
    names += [
        name for name in (args.weights, args.time, args.duration) if name is not None
    ]
    request = ReadRequest(
        names=names,
        training=not args.blind,
        features=args.features,
        ignored=args.ignore,
        missing=args.missing,
        decimal=args.decimal,
        date_formats=args.date_format,
        earliest_year=args.earliest_year,
        encoding=args.encoding,
        sheet=args.sheet,
    )
    in_parts = len(files) > 1 or files[0] != Path(args.files[0])
    return open_table(files, in_parts, request)


def _plan(args: Namespace) -> None:
    from sklearn_bop import plan_sample_size

    inputs = [] if args.file is None else [Path(args.file)]
    (destination,) = destinations(args, PLAN_FORMATS, inputs)
    audit = None if args.file is None else running_total.load_audit(args.file)
    with console.progress("Planning"), library_errors(), as_flags(FLAGS):
        plan = plan_sample_size(
            audit,
            gain=args.gain,
            n_groups=args.n_groups,
            disagreement=args.disagreement,
            epsilon=args.epsilon,
            alpha=args.alpha,
            power=args.power,
            sequential=args.sequential,
        )
    write_reports({destination: render_plan(plan, destination.format, audit)})
