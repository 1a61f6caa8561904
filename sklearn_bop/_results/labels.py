"""Name groups so that no two look alike, and no character acts on the reader."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any

from sklearn_bop._text import first_few, printable

_LONGEST = 60
_MISSING = "(missing)"


def _quoted(text: str) -> str:
    text = printable(text.replace("\\", "\\\\").replace('"', '\\"'))
    # HTML, Markdown and line wrapping all collapse a run of spaces.
    return '"' + re.sub("(?<= ) ", r"\\x20", text) + '"'


def _spell(value: Any) -> str:
    if not isinstance(value, str):
        return _MISSING if value is None else str(value)
    tidy = value == printable(value) == " ".join(value.split())
    plain = value and tidy and _MISSING not in value and not re.search('^"|[,;]', value)
    return value if plain else _quoted(value)


def _alike(shown: dict[Any, str], look: Callable[[str], str]) -> list[list[Any]]:
    """Return each set of values that have one look."""
    sets = defaultdict(list)
    for value, text in shown.items():
        sets[look(text)].append(value)
    return [values for values in sets.values() if len(values) > 1]


def _shorten(text: str, keep_from: int | None = None) -> str:
    if len(text) <= _LONGEST:
        return text
    half = _LONGEST // 2 - 3
    if keep_from is None or keep_from + half >= len(text):
        return f"{text[:half]}...{text[-half:]}"
    return f"{text[:half]}...{text[keep_from : keep_from + half]}..."


def spell_apart(values: Iterable[Any]) -> dict[Any, str]:
    """Give each distinct value a short spelling of its own."""
    full = {value: _spell(value) for value in dict.fromkeys(values)}
    for alike in _alike(full, lambda text: unicodedata.normalize("NFKC", text)):
        for value in alike:
            if isinstance(value, str):
                full[value] = (
                    _quoted(value).encode("ascii", "backslashreplace").decode()
                )
    shown = {value: _shorten(text) for value, text in full.items()}
    for alike in _alike(shown, str):
        letters = enumerate(zip_longest(*(full[value] for value in alike)))
        shared = next((i for i, column in letters if len(set(column)) > 1), 0)
        shown |= {v: _shorten(full[v], max(shared - 8, 0)) for v in alike}
    # Only numbers can part long values that differ in several far places.
    while sets := _alike(shown, str):
        for alike in sets:
            ranked = enumerate(sorted(alike, key=repr), start=1)
            shown |= {value: f"{shown[value]} #{i}" for i, value in ranked}
    return shown


class Labels:
    """The name of each group, such as ``female, age < 30, smoker=1``.

    A value gets its attribute's name unless it is a word that speaks for itself.
    `names` gives the user's own names for the values of an attribute.
    """

    def __init__(
        self,
        attributes: Sequence[str],
        groups: Sequence[tuple[Any, ...]],
        binned: Sequence[str] = (),
        names: Callable[[str], Mapping[Any, str]] = lambda attribute: {},
    ) -> None:
        self.attributes = list(spell_apart(attributes).values())
        self._groups = groups
        shown = [
            {
                value: names(attribute).get(value, value)
                for value in dict.fromkeys(column)
            }
            for attribute, column in zip(
                attributes, zip(*groups, strict=True), strict=True
            )
        ]
        uses = Counter(v for column in shown for v in column.values() if v is not None)
        self._columns = []
        for attribute, name, column in zip(
            attributes, self.attributes, shown, strict=True
        ):
            spelled = spell_apart(column.values())
            if attribute in binned:
                texts = _name_bands(name, spelled)
                texts |= {
                    own: spelled[own]
                    for own in names(attribute).values()
                    if own in spelled
                }
            else:
                texts = _name_values(name, spelled, uses)
            self._columns.append({value: texts[own] for value, own in column.items()})

    def __getitem__(self, position: Any) -> str:
        pairs = zip(self._columns, self._groups[position], strict=True)
        return ", ".join(column[value] for column, value in pairs)

    def level(self, attribute: int, value: Any) -> str:
        """Name one value of the attribute at this position."""
        return self._columns[attribute][value]

    def few(self, positions: Collection[Any], limit: int = 3) -> str:
        """Name the first of these groups in a sentence, and count the others."""
        names = (self[position] for position in islice(positions, limit))
        return "; ".join(first_few(names, limit, len(positions)))


def _name_bands(name: str, column: dict[Any, str]) -> dict[Any, str]:
    def spell(band: Any) -> str:
        if band is None:
            return f"{name}={_MISSING}"
        band = printable(str(band))
        return f"{name} in {band}" if band.startswith("[") else f"{name} {band}"

    return {band: spell(band) for band in column}


def _name_values(
    name: str, column: dict[Any, str], uses: Counter[Any]
) -> dict[Any, str]:
    present = [value for value in column if value is not None]
    words = all(
        isinstance(value, str)
        and uses[value] == 1
        and value.lower() not in ("yes", "no", "true", "false")
        and not value.isdigit()
        for value in present
    )
    return {
        value: text if words and value is not None else f"{name}={text}"
        for value, text in column.items()
    }
