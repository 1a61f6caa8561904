"""Compare today's results with a release's. Only the corrections here may differ."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from .releases import FIRST, RELEASES

GONE = "<gone>"


class Fresh(IntEnum):
    """How much of a result today's code made. The rest was stored by the release."""

    NOTHING = 0
    AUDIT = 1
    MODEL_AND_AUDIT = 2


@dataclass(frozen=True)
class Difference:
    """A value that changed. `around` has the old and new dicts that hold it."""

    place: str
    old: object
    new: object
    around: tuple[tuple[dict, dict], ...]

    def nearest(self, key):
        """Return the old and new value of `key` in the innermost dict that has it."""
        for old, new in reversed(self.around):
            if key in old:
                return old[key], new.get(key, GONE)
        return GONE, GONE

    def changed(self, key):
        return any(differences(*self.nearest(key)))

    def __str__(self):
        return f"{self.place} was {self.old!r:.200}, and is {self.new!r:.200}"


def differences(old, new, place="", around=()):
    """Yield each part of `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        inside = (*around, (old, new))
        for key, value in old.items():
            yield from differences(value, new.get(key, GONE), f"{place}/{key}", inside)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{i}]", around)
    elif not same_value(old, new):
        yield Difference(place, old, new, around)


def same_value(old, new):
    if isinstance(old, float) and isinstance(new, float):
        close = math.isclose(old, new, rel_tol=1e-7, abs_tol=1e-10)
        return close or (math.isnan(old) and math.isnan(new))
    return old == new and isinstance(old, bool) == isinstance(new, bool)


@dataclass(frozen=True)
class Correction:
    """The `places` that may differ, where so much is `fresh` and `holds` is true.

    A place is a path such as ``audit/by_group/gain_low``, without positions in lists.
    The pattern must match its end. `cases` and `releases` narrow it further.
    """

    fresh: Fresh
    places: str
    holds: Callable[[Difference], bool]
    cases: str = ".*"
    releases: tuple[str, ...] = RELEASES

    def allows(self, difference, release, case, fresh):
        place = re.sub(r"\[\d+\]", "", difference.place)
        # A pickled selective model holds a stored audit.
        if fresh == Fresh.AUDIT and "/audit_/" in place:
            fresh = Fresh.NOTHING
        return bool(
            # A warning may be lifted, but no field may go.
            (difference.new != GONE or place.endswith("/warns"))
            and fresh >= self.fresh
            and release in self.releases
            and re.fullmatch(self.cases, case)
            and re.search(f"/({self.places})$", place)
            and self.holds(difference)
        )


def smaller(difference):
    return 0 <= difference.new < difference.old


def smaller_default_margin(difference):
    return difference.nearest("margin asked")[0] is None and smaller(difference)


def follows_the_margin(difference):
    return difference.changed("margin")


def is_gone(difference):
    return difference.new == GONE


def gate_closes(difference):
    return (difference.old, difference.new) == (0, 1)


def nobody_is_personalized(difference):
    old, new = difference.nearest("selection")
    return old != new == []


def out_of_fold(difference):
    return difference.nearest("source")[0] == "out_of_fold"


def wider_out_of_fold(difference):
    place, old, new = difference.place, difference.old, difference.new
    lower = re.search(r"_low(\[\d+\])?$|_interval\[0\]$", place)
    # JSON writes null for a bound that is infinite.
    wider = new is None or (old is not None and (new < old if lower else new > old))
    return out_of_fold(difference) and wider


def weaker_out_of_fold(difference):
    # A larger standard error moves a one-sided p-value toward a half, from either side.
    return out_of_fold(difference) and difference.new > min(difference.old, 0.5)


def less_is_shown_out_of_fold(difference):
    old, new = difference.old, difference.new
    less = new == "inconclusive" if isinstance(old, str) else new < old
    return out_of_fold(difference) and less


def follows_out_of_fold_bounds(difference):
    bounds = "max_harm", "max_benefit"
    return out_of_fold(difference) and any(map(difference.changed, bounds))


def follows_an_out_of_fold_selection(difference):
    old, new = difference.nearest("grounds")
    regraded = old != new and old["source"] == "out_of_fold"
    return regraded and difference.changed("selection")


BOUNDS = "(bop|gain)_(interval|low|high)|max_harm|max_benefit"
PVALUES = "(?<!placebo/)(refutation_)?pvalue"
CONCLUSIONS = (
    "(groups|by_group|frame|disclosure|grounds)/status"
    "|verdict|(certified|refuted)_share"
)
SELECTION = (
    "selection|personalized_groups_.*|predictions/.*|disclosure/served"
    "|audits/(warns|held out(/.*)?)|training rows|score|bop_scorer"
)

CORRECTIONS = [
    # The default margin was too wide.
    Correction(Fresh.AUDIT, "(impact|by_attribute)/margin", smaller_default_margin),
    Correction(Fresh.AUDIT, "csv/margin", smaller, "(?!.*--margin).*"),
    Correction(Fresh.AUDIT, "(impact|by_attribute|csv)/finding", follows_the_margin),
    # Gates and selective models passed on a void or contradicted audit.
    Correction(
        Fresh.AUDIT,
        "exit status",
        gate_closes,
        "audit (stacked|rare).csv .*--require.*",
    ),
    Correction(
        Fresh.MODEL_AND_AUDIT, SELECTION, nobody_is_personalized, "selective, void: .*"
    ),
    # Out-of-fold bounds were too narrow.
    Correction(Fresh.AUDIT, BOUNDS, wider_out_of_fold),
    Correction(Fresh.AUDIT, PVALUES, weaker_out_of_fold),
    Correction(Fresh.AUDIT, CONCLUSIONS, less_is_shown_out_of_fold),
    Correction(Fresh.AUDIT, "finding", follows_out_of_fold_bounds),
    Correction(Fresh.MODEL_AND_AUDIT, SELECTION, follows_an_out_of_fold_selection),
    # The first release took the rows of one of the splitter's groups for independent,
    # and warned of it. The second already corrected both, so no code can match each.
    Correction(
        Fresh.MODEL_AND_AUDIT,
        "bop_interval|gain_low|gain_high",
        out_of_fold,
        "cv by groups",
        (FIRST,),
    ),
    Correction(Fresh.MODEL_AND_AUDIT, "warns", is_gone, "cv by groups", (FIRST,)),
]


def unexplained(old, new, release, case, fresh):
    return [
        difference
        for difference in differences(old, new)
        if not any(row.allows(difference, release, case, fresh) for row in CORRECTIONS)
    ]


def assert_kept(old, new, release=None, case="", fresh=Fresh.NOTHING):
    """Fail on any difference that no correction allows."""
    __tracebackhide__ = True
    if found := unexplained(old, new, release, case, fresh):
        lines = [f"{len(found)} differences from the release:", *map(str, found[:15])]
        raise AssertionError("\n".join(lines))
