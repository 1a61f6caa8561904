"""Put the report into the text of a model card, in place of an earlier one."""

import re
from collections.abc import Iterator, Sequence

from sklearn_bop._report.document import SIGNATURE
from sklearn_bop._report.markdown import escape

_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(.*?)(?:[ \t]+#+)?\s*")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_STAMP = re.compile(r"\*\*(CERTIFIED|REFUTED|INCONCLUSIVE|BY ATTRIBUTE)\b")


def _headings(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the position and title of each heading outside a block of code."""
    opened = ""
    for i, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opened:
            if fence and fence[1].startswith(opened):
                opened = ""
        elif fence:
            opened = fence[1]
        elif heading := _HEADING.fullmatch(line):
            yield i, heading[1]


def _earlier_report(lines: Sequence[str], within: range, title: str) -> range | None:
    """Find the lines from a report's verdict to its signature."""
    starts = [i for i in within if _STAMP.match(lines[i])]
    ends = [i for i in within if lines[i].startswith(SIGNATURE)]
    if not starts and not ends:
        return None
    if len(starts) != 1 or len(ends) != 1 or ends < starts:
        raise ValueError(
            f"The card's section {title!r} holds an earlier audit that was edited, so "
            "it is unclear which lines to replace. Delete that audit from the card, "
            "or pass another section."
        )
    return range(starts[0], ends[0] + 1)


def _splice(lines: list[str], within: range, title: str, body: str) -> None:
    if old := _earlier_report(lines, within, title):
        lines[old.start : old.stop] = [body]
    else:
        lines[within.start : within.start] = ["", body, ""]


def place_in_section(content: str, title: str, body: str) -> str:
    """Put `body` into the text of one section, and keep all that the author wrote."""
    lines = content.splitlines()
    _splice(lines, range(len(lines)), title, body)
    return "\n".join(lines).strip("\n")


def place_in_card(text: str, title: str, body: str) -> str:
    """Put `body` under the heading `title`, and keep all that the author wrote."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.replace("\r\n", "\n").split("\n")
    headings = dict(_headings(lines))
    found = [i for i, name in headings.items() if name in (title, escape(title))]
    if len(found) > 1:
        raise ValueError(
            f"The card has {len(found)} sections named {title!r}, so it is unclear "
            "which to replace. Keep one, or pass another section."
        )
    if not found:
        while lines and not lines[-1].strip():
            lines.pop()
        lines += ["", f"## {escape(title)}", "", body, ""]
    else:
        start = found[0] + 1
        stop = min((i for i in headings if i >= start), default=len(lines))
        _splice(lines, range(start, stop), title, body)
    return "\n".join(lines).replace("\n", newline)
