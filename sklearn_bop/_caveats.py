"""The caveat: something that a reader must know in order to trust an audit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sklearn_bop._pickles import Stored
from sklearn_bop._warnings import warn

Severity = Literal["blocker", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

# The blockers that rest on a sign and not on knowledge, so that a user may know better.
SUSPICIONS = (
    "repeated_ids",
    "clusters_left_out",
    "clusters_seen",
    "repeated_batch",
    "near_copy",
    "warm_start",
    "cluster_spellings",
    "uncalibrated",
)


@dataclass(frozen=True)
class Caveat(Stored):
    """One caveat, made where its cause is seen.

    Programs go by `code` and `severity`. The other fields are only for readers.

    Attributes
    ----------
    code : str
        Names the cause. Audits are stored with it, so a code never changes.
    severity : {"blocker", "warning", "note"}
        A blocker voids the audit, and nothing may be decided on it. A warning stands
        at the top of the report, which would mislead without it. A note stands at
        the end.
    text : str
        The caveat in whole sentences.
    brief : str
        The same in a few words, for a plot's title or a cell. A note needs none.
    remedy : str
        What to do about it, if anything.
    """

    code: str
    severity: Severity
    text: str
    brief: str = ""
    remedy: str = ""

    def warn(self) -> "Caveat":
        """Raise the caveat as an `AuditWarning` too, and return it."""
        warn(f"{self.text} {self.remedy}".strip())
        return self

    @property
    def is_suspicion(self) -> bool:
        """Whether it rests on a sign, so that the user may overrule it."""
        return self.code in SUSPICIONS

    def overruled(self) -> "Caveat":
        """Turn a blocker into a warning that says that the user set it aside."""
        return replace(
            self,
            severity="warning",
            text=f"{self.text} Whoever ran this audit overruled that as a false alarm, "
            "and the results hold only if they are right.",
            brief=f"overruled by the user: {self.brief}",
            remedy="",
        )


def gravest_first(caveats: Iterable[Caveat]) -> tuple[Caveat, ...]:
    """Sort caveats by severity, and list each of them once."""
    distinct = dict.fromkeys(caveats)
    return tuple(sorted(distinct, key=lambda one: SEVERITIES.index(one.severity)))
