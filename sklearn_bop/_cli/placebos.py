"""Check a result against models that are trained on shuffled attributes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn_bop import Audit, PersonalizationAuditor
from sklearn_bop._cli import console
from sklearn_bop._cli.errors import one_line
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._text import count


def fit_and_audit(
    auditor: PersonalizationAuditor,
    rows: tuple[Any, Any],
    fit_params: dict[str, Any],
    ask: Callable[[], Audit],
    number: int | None,
) -> Audit:
    """Fit an auditor, and audit it by `ask` with `number` placebos.

    If `number` is None, placebos are trained only for a result that calls for them.
    """
    with console.progress("Training"):
        record, training = auditor._prepare(*rows, fit_params)
        assert training is not None
        training = replace(training, only_out_of_fold=auditor.cv is not None)
        twins = training.twins(record.hidden)
        auditor._adopt(twins, rows[0], record, training)
    with console.progress("Auditing"):
        audit = ask()
    if number == 0 or (number is None and not audit._results.shows_a_change):
        return audit
    n_placebos = number or placebos_needed(audit.alpha)
    console.note(
        f"Training {count(n_placebos, 'placebo')}, on shuffled attributes, to tell "
        "whether the result is due to them. In an audit, --placebos 0 skips this."
    )
    try:
        with console.progress("Training placebos") as progress:
            auditor.set_params(n_placebos=n_placebos)
            auditor._adopt(twins, rows[0], record, replace(training, progress=progress))
        with console.progress("Auditing the placebos"):
            return ask()
    except (ValueError, MemoryError) as error:
        if number:
            raise
        # A check that nobody asked for must not cost the user the audit.
        reason = one_line(error) or "Out of memory."
        console.warn(caveat := f"The placebo check could not be run. {reason}")
        return audit.with_caveats(caveat)
