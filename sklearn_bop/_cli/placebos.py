"""Check a result against models that are trained on shuffled attributes."""

from collections.abc import Callable
from typing import Any

from sklearn_bop import Audit, PersonalizationAuditor
from sklearn_bop._cli import console
from sklearn_bop._cli.errors import one_line
from sklearn_bop._report.summary import placebos_needed
from sklearn_bop._text import count


def with_placebos(
    ask: Callable[[], Audit],
    auditor: PersonalizationAuditor,
    rows: tuple[Any, Any],
    fit_params: dict[str, Any],
    number: int | None,
) -> Audit:
    """Audit a fitted auditor by `ask`, with `number` placebos; if None, as needed."""
    with console.progress("Auditing"):
        audit = ask()
    if number == 0 or (number is None and not audit._summary.shows_a_change):
        return audit
    n_placebos = number or placebos_needed(audit.alpha)
    console.note(
        f"Training {count(n_placebos, 'placebo')}, on shuffled attributes, to tell "
        "whether the result is due to them. In an audit, --placebos 0 skips this."
    )
    try:
        with console.progress("Training placebos") as progress:
            auditor._add_placebos(n_placebos, *rows, progress=progress, **fit_params)
        with console.progress("Auditing the placebos"):
            return ask()
    except (ValueError, MemoryError) as error:
        if number:
            raise
        # A check that nobody asked for must not cost the user the audit.
        reason = one_line(error) or "Out of memory."
        console.warn(caveat := f"The placebo check could not be run. {reason}")
        return audit.with_caveats(caveat)
