"""Bad input, described in the command's own terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAGS = {
    "y_true": "--target",
    "y_blind": "--blind",
    "y_personalized": "--personalized",
    "group_features": "--groups",
    "group_bins": "--bins",
    "pos_label": "--pos-label",
    "min_group_size": "--min-group-size",
    "n_groups": "--n-groups",
    "epsilon": "--epsilon",
    "alpha": "--alpha",
    "plan_sample_size": "'sklearn-bop plan'",
}
# These are ordinary words too, so they are reworded only where they are arguments.
_WORDS = "metric|labels|gain|disagreement|power|cv"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PARTS = re.compile(
    rf"(?<![\w-])(?:(?:{_QUOTED})"
    rf"|metric='(?P<metric>\w+)'"
    rf"|(?P<name>{'|'.join(_FLAGS)})\b(?:(?P<equals>=)|\[(?P<key>{_QUOTED})\])?"
    rf"|(?P<assigned>{_WORDS})="
    rf"|(?P<word>(?:{_WORDS})(?= must\b| \()|(?<= in )labels\b))"
)


class InputError(Exception):
    """A fault in the arguments or the file, which the user can mend."""


def in_flags(message: str) -> str:
    """Reword a message of the library with flags, leaving quoted values alone."""

    def reword(match: re.Match[str]) -> str:
        if match["metric"]:
            return f"--metric {match['metric']}"
        if match["name"]:
            tail = (
                f" for {match['key']}" if match["key"] else " " * bool(match["equals"])
            )
            return _FLAGS[match["name"]] + tail
        if match["assigned"]:
            return f"--{match['assigned']} "
        return f"--{match['word']}" if match["word"] else match[0]

    return _PARTS.sub(reword, re.sub(r"\s*\n\s*", " ", message.strip()))


@contextmanager
def library_errors() -> Iterator[None]:
    """Treat what the library refuses as bad input."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(in_flags(str(error))) from error
