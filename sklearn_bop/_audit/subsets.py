"""A table of audits over subsets of the attributes."""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from sklearn_bop import _limits
from sklearn_bop._arguments import check_count
from sklearn_bop._results.combining import coarsen
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN
from sklearn_bop._text import align, bullets, printable, quote
from sklearn_bop._warnings import warn

_DEFAULT_SUBSETS = 255
_EXPLORATORY = (
    "This table is exploratory: choosing a subset after seeing it spends alpha, so "
    "confirm your choice on fresh rows. A coarse group can gain while a part of it is "
    "harmed."
)


class SubsetTable(dict[str, Any]):
    """A dict of equal-length columns that prints as a table."""

    notes: Sequence[str] = ()
    # The subsets whose BoP is that of a few people, and so is not printed.
    _private: Sequence[tuple[str, ...]] = ()

    def __repr__(self) -> str:
        rows = [("grouped by", "groups", "smallest", "BoP", "interval", "verdict")]
        for names, groups, smallest, bop, low, high, verdict in zip(
            *self.values(), strict=True
        ):
            label = printable(", ".join(names))
            counts = f"{groups:,}", f"{smallest:,}"
            figures = f"{bop:+.3g}", f"{low:+.3g} to {high:+.3g}"
            if names in self._private:
                figures = UNKNOWN, UNKNOWN
            rows.append((label, *counts, *figures, verdict))
        return "\n".join([align(rows, "<>>>><"), "", bullets(self.notes)])


def _n_subsets(k: int, max_size: int) -> int:
    return sum(comb(k, size) for size in range(1, max_size + 1))


def tabulate_subsets(results: Results, max_size: int | None) -> SubsetTable:
    """Audit the subsets of up to `max_size` attributes, and the full set."""
    attributes = results.tally.attributes
    k = len(attributes)
    if max_size is None:
        size = 1
        while size < k and _n_subsets(k, size + 1) <= _DEFAULT_SUBSETS:
            size += 1
    else:
        size = min(check_count(max_size, "max_size", 1), k)
        if _n_subsets(k, size) > _limits.SUBSETS:
            raise ValueError(
                f"max_size={max_size} gives {_n_subsets(k, size):,} subsets of {k} "
                f"attributes, over the limit of {_limits.SUBSETS:,}. Lower max_size, "
                "or narrow the attributes first with by()."
            )
    notes = [
        "Every line is about the same personalized model, which reads "
        f"{quote(results.groups.hidden, 20)}; only the grouping differs. "
        "To learn which attributes it needs, use audit_attributes.",
        _EXPLORATORY,
    ]
    if results.groups.approximate:
        notes.append("The verdicts are approximate.")
    for caveat in results.caveats:
        if caveat.severity == "blocker":
            notes.insert(0, f"This audit is void. {caveat.text}")
    if size < k - 1:
        notes.append(
            f"Of the {k} attributes, only the subsets of at most {size} and the full "
            "set are listed. Raise max_size for more."
        )
        if max_size is None:
            warn(notes[-1])
    sizes = sorted({*range(1, size + 1), k})
    subsets = [subset for s in sizes for subset in combinations(range(k), s)]
    rows, excluding, hiding, private = [], False, [], []
    for subset in subsets:
        found = coarsen(results, subset)
        keep = found.groups.included
        excluding |= not keep.all()
        grouped_by = tuple(attributes[i] for i in subset)
        if found.groups.harmed_excluded.any():
            hiding.append(grouped_by)
        if found.groups.bop_is_private:
            private.append(grouped_by)
        smallest, bounds = found.tally.sums.n[keep].min(), found.groups.bop_interval
        rows.append(
            (
                found.groups.n_groups,
                smallest,
                found.groups.bop,
                *bounds,
                found.groups.verdict,
            )
        )
    if excluding:
        notes.append("Excluded groups are left out of these counts and verdicts.")
    if hiding:
        notes.append(f"An excluded group would be refuted under: {hiding}.")
    if private:
        notes.append(f"No figures are printed for a group of under {PRIVATE} rows.")
    names = "n_groups", "smallest_group", "bop", "bop_low", "bop_high", "verdict"
    table = SubsetTable(attributes=[tuple(attributes[i] for i in s) for s in subsets])
    table.update(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    table.notes, table._private = notes, private
    return table
