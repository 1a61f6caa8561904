"""See which columns each branch of a ColumnTransformer takes, and narrow them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_bop._data.columns import column_names
from sklearn_bop._estimators.plainness import is_plain

_DROPPED = "held_attributes"


@dataclass(frozen=True)
class Branch:
    """A transformer, and the positions of the columns that it gets."""

    name: str
    transformer: Any
    columns: list[int]
    by_position: bool = False


def _positions(spec: Any, X: Any) -> tuple[list[int], bool]:
    """Resolve a selection, and tell whether it was written in positions."""
    everything, names = np.arange(X.shape[1]), column_names(X) or []
    spec = spec(X) if callable(spec) else spec
    if isinstance(spec, slice):
        if not isinstance(spec.start, str) and not isinstance(spec.stop, str):
            return everything[spec].tolist(), True
        start = 0 if spec.start is None else names.index(spec.start)
        stop = None if spec.stop is None else names.index(spec.stop) + 1
        return everything[start:stop].tolist(), False
    items = [spec] if np.isscalar(spec) else list(spec)
    if all(isinstance(item, str) for item in items):
        return [names.index(item) for item in items], False
    return everything[np.array(items)].tolist(), True


def read_branches(
    transformer: Any, X: Any, searched: Collection[str] = ()
) -> list[Branch] | None:
    """List the branches that pass something on, with the remainder last.

    A search may replace the `searched` ones, so they count even if they now drop.
    Return None if a selection does not fit `X`; scikit-learn will say why.
    """
    try:
        branches = [
            Branch(name, part, *_positions(spec, X))
            for name, part, spec in transformer.transformers
        ]
    except (ValueError, IndexError, TypeError):
        return None
    taken = {column for branch in branches for column in branch.columns}
    rest = [i for i in range(X.shape[1]) if i not in taken]
    branches.append(Branch("remainder", transformer.remainder, rest))
    return [
        branch
        for branch in branches
        if branch.name in searched
        or not (isinstance(branch.transformer, str) and branch.transformer == "drop")
    ]


def remove_attributes(
    transformer: Any, branches: list[Branch], attributes: Collection[int]
) -> bool:
    """Take the attributes out of every branch, in place, if that shifts no setting."""
    narrowed = {
        branch.name: [i for i in branch.columns if i not in attributes]
        for branch in branches
    }
    changed = [b for b in branches if len(narrowed[b.name]) < len(b.columns)]
    if not any(narrowed.values()) or _DROPPED in narrowed:
        return False
    if any(narrowed[b.name] and not is_plain(b.transformer) for b in changed):
        return False
    names = {branch.name for branch in changed}
    transformer.transformers = [
        *(
            (name, part, narrowed[name] if name in names else spec)
            for name, part, spec in transformer.transformers
        ),
        # Naming them keeps them out of the remainder.
        (_DROPPED, "drop", list(attributes)),
    ]
    return True
