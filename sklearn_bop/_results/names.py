"""The user's words for the outcome, the decision and the levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn_bop import _limits
from sklearn_bop._arguments import argument
from sklearn_bop._data.columns import find_column
from sklearn_bop._data.values import Key, Value
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import printable, quote

# Names of a target that tell a reader nothing.
_UNTELLING = {
    "y",
    "y_true",
    "y_test",
    "y_train",
    "target",
    "label",
    "class",
    "event",
    "outcome",
}
# Labels that only say that the outcome occurred.
_OCCURRED = {"1", "1.0", "true", "yes"}


@dataclass(frozen=True)
class Names:
    """What the reports call things. No result depends on it.

    Attributes
    ----------
    outcome, decision : str or None
        What is predicted, and what a positive prediction leads to.
    levels : tuple of tuple
        An attribute, one of its values, and the name of that value.
    """

    outcome: str | None = None
    decision: str | None = None
    levels: tuple[tuple[str, Value, str], ...] = ()

    @classmethod
    def of_target(cls, y: Any) -> Self:
        """Name the outcome after the target, which is a column or a column's name."""
        name = y if isinstance(y, str) else getattr(y, "name", None)
        if not isinstance(name, str) or name.lower() in _UNTELLING:
            return cls()
        name = " ".join(name.split())
        return cls(name if 0 < len(name) <= _limits.NAME_LENGTH else None)

    @classmethod
    def read(
        cls,
        attributes: Sequence[str],
        groups: Sequence[Key],
        outcome: Any,
        decision: Any,
        levels: Any,
    ) -> Self:
        """Check the arguments of `with_names` against an audit's groups."""
        return cls(
            None if outcome is None else _checked(outcome, "outcome"),
            None if decision is None else _checked(decision, "decision"),
            () if levels is None else tuple(_read_levels(attributes, groups, levels)),
        )

    def updated(self, other: "Names") -> "Names":
        """Take over the names that `other` gives, and keep the rest."""
        levels = {(a, value): name for a, value, name in (*self.levels, *other.levels)}
        return Names(
            other.outcome or self.outcome,
            other.decision or self.decision,
            tuple((*level, name) for level, name in levels.items()),
        )

    def of_levels(self, attribute: str) -> dict[Value, str]:
        """Return the names of one attribute's values."""
        return {value: name for own, value, name in self.levels if own == attribute}

    def predicted(self, tally: Tally) -> str:
        """Name what the models predict, such as "diabetes" or "death by time 10"."""
        return printable(
            tally.outcome.case(self.outcome) or self.outcome or "the outcome"
        )

    def case(self, tally: Tally, side: int = 1) -> str:
        """Name the positive class, or with `side=0` the negative one."""
        pair, label = tally.class_pair, tally.positive
        if not tally.outcome.plain:
            return self.predicted(tally) if side else f"no {self.predicted(tally)}"
        if side and (label is None or str(label).lower() in _OCCURRED):
            return self.predicted(tally)
        if not side:
            if pair is None or pair.negative is None:
                return f"any class but {quote([label])}"
            label = pair.negative
        return self.of_class(label)

    def of_class(self, label: Value) -> str:
        """Name a class by its label."""
        name = f"{self.outcome} =" if self.outcome else "class"
        return printable(f"{name} {quote([label])}")


def _checked(name: Any, source: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"{argument(source)} must give some text, but got {name!r}.")
    tidy = " ".join(name.split())
    if len(tidy) > _limits.NAME_LENGTH:
        raise ValueError(
            f"{argument(source)} has a name of {len(tidy):,} characters, over the "
            f"limit of {_limits.NAME_LENGTH}. Give a word or a short phrase."
        )
    return tidy


def _read_levels(
    attributes: Sequence[str], groups: Sequence[Key], levels: Any
) -> Iterator[tuple[str, Value, str]]:
    source = argument("levels")
    if not isinstance(levels, Mapping) or not all(
        isinstance(names, Mapping) for names in levels.values()
    ):
        raise TypeError(
            f"{source} must map each attribute to the names of its values, as in "
            f"{{'sex': {{1: 'men', 2: 'women'}}}}, but got {levels!r:.200}."
        )
    for attribute, names in levels.items():
        position = find_column(attributes, attribute, source, "this audit")
        values = list(dict.fromkeys(key[position] for key in groups))
        # A code book may list values that these rows lack, and may hold codes as text.
        by_text = {str(code): name for code, name in names.items()}
        named = {
            value: _checked(names.get(value, by_text.get(str(value))), "levels")
            for value in values
            if value in names or str(value) in by_text
        }
        if not named:
            raise ValueError(
                f"{source} names {quote(names)} of {attribute!r}, but its values are "
                f"{quote(values)}. Name those."
            )
        shown = [named.get(value, value) for value in values]
        if len(set(shown)) < len(shown):
            raise ValueError(
                f"{source} gives two values of {attribute!r} the same name. To pool "
                "them, recode the column before the audit."
            )
        for value, name in named.items():
            yield attributes[position], value, name
