"""What a report says, in the order in which every format says it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from sklearn_bop._arguments import argument
from sklearn_bop._report.chart import Chart, ShiftChart
from sklearn_bop._report.group_table import Table

Form = Literal["text", "markdown", "notebook", "page"]

CAVEATS = "Caveats and conditions"
DETAILS = "The figures behind the advice"
METHOD = "How this was computed"
SIGNATURE = "Made with sklearn-bop"
SCREEN_WORDS = 150
_MOST_NAMED = 4


class Fact(NamedTuple):
    """A statement under a short name. A line of code, or a list, may follow it.

    A first screen that runs too long leaves out an `optional` fact.
    """

    name: str
    text: str
    items: Sequence[str] = ()
    code: str = ""
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class Screen:
    """The start of a report, for a reader who will read nothing else."""

    stamp: str
    headline: str
    warnings: Sequence[str]
    opening: Sequence[Fact] = ()

    @property
    def n_words(self) -> int:
        """The number of words, labels included."""
        texts = [self.stamp, self.headline, *(f"Warning: {w}" for w in self.warnings)]
        for fact in self.opening:
            texts += [fact.name, fact.text, fact.code, *(f"- {i}" for i in fact.items)]
        return len(" ".join(texts).split())


def fit_screen(naming: Callable[[int], Screen]) -> Screen:
    """Return the fullest screen that is within `SCREEN_WORDS`.

    `naming` makes one whose lists name at most so many things. The limit falls to one,
    then the optional facts go, from the last, and only then the last names.
    """
    for limit in range(_MOST_NAMED, 0, -1):
        if (screen := naming(limit)).n_words <= SCREEN_WORDS:
            return screen
    screen = _shortened(screen)
    return screen if screen.n_words <= SCREEN_WORDS else _shortened(naming(0))


def _shortened(screen: Screen) -> Screen:
    for fact in reversed(screen.opening):
        if fact.optional and screen.n_words > SCREEN_WORDS:
            screen = replace(screen, opening=[f for f in screen.opening if f != fact])
    return screen


@dataclass(frozen=True, kw_only=True)
class Document(Screen):
    """An audit, a table of attributes or an audit of envy, in words.

    `tone` is the verdict whose colour the headline takes. The tables of `overview`
    come before any chart. Only HTML shows the charts and `long_tables`, and a terminal
    leaves out `method` and the signature.
    """

    title: str
    tone: str
    overview: Sequence[Table] = ()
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
