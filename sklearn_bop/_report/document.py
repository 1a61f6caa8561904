"""What a report says, in the order in which every format says it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sklearn_bop._arguments import argument
from sklearn_bop._report.chart import Chart, ShiftChart
from sklearn_bop._report.group_table import Table

Form = Literal["text", "markdown", "notebook", "page"]

CAVEATS = "Caveats and conditions"
DETAILS = "The figures behind the advice"
METHOD = "How this was computed"
SIGNATURE = "Made with sklearn-bop"


class Fact(NamedTuple):
    """A statement under a short name. A line of code, or a list, may follow it."""

    name: str
    text: str
    items: Sequence[str] = ()
    code: str = ""


@dataclass(frozen=True, kw_only=True)
class Document:
    """An audit, a table of attributes or an audit of envy, in words.

    `tone` is the verdict whose colour the headline takes. Only HTML shows the charts
    and `long_tables`, and a terminal leaves out `method` and the signature.
    """

    title: str
    stamp: str
    headline: str
    tone: str
    warnings: Sequence[str]
    opening: Sequence[Fact] = ()
    chart: Chart | None = None
    shifts: ShiftChart | None = None
    curve: Any = None
    tables: Sequence[Table]
    long_tables: Sequence[Table] = ()
    details: Sequence[Fact] = ()
    caveats: Sequence[str]
    method: Sequence[Fact]
    version: str

    @property
    def signature(self) -> str:
        """The last line."""
        return f"{SIGNATURE} {self.version}."

    @property
    def all_caveats(self) -> tuple[str, ...]:
        """The warnings, and then the other caveats."""
        return (*self.warnings, *self.caveats)

    def heading(self, title: str | None) -> str:
        """Return the user's title, or else the usual one."""
        if title is None:
            return self.title
        if not isinstance(title, str) or not title.strip():
            raise ValueError(
                f"{argument('title')} must be some text, but got {title!r}."
            )
        return title.strip()
