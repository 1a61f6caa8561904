"""Look for signs that the twins are not what the audit takes them for."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_bop._arguments import advice
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import attribute_name
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import is_search, walk
from sklearn_bop._twins.pipelines import leading_branches
from sklearn_bop._twins.probes import ignores
from sklearn_bop._twins.proxies import Proxies
from sklearn_bop._twins.responses import finest_response, same_response
from sklearn_bop._twins.tables import (
    Layout,
    take_rows,
)
from sklearn_bop._twins.trainer import Twins
from sklearn_bop._twins.views import AllColumns, HoldConstant, SelectColumns

_SEPARATE = Caveat(
    "separate_blind",
    "note",
    "The blind model was supplied separately, so the gains include every difference "
    "between the two models, not only the attributes.",
)


def diagnose(
    twins: Twins, X: Any, separate: bool, attributes: Collection[int] = ()
) -> tuple[tuple[Caveat, ...], dict[str, float]]:
    """Check fitted twins on their rows, and warn of what would mislead an audit.

    Parameters
    ----------
    separate : bool
        Whether the user supplied the blind model.
    attributes : collection of int
        The positions of all the attributes, hidden or not.

    Returns
    -------
    caveats : tuple of Caveat
        Every caveat about the twins.
    predictability : dict
        For each hidden attribute, the AUC with which the blind twin's columns predict
        it. An attribute is left out if there are too few rows to tell.
    """
    hidden, caveats = twins.hidden, []
    if text := _ignored_attributes(twins, X, hidden):
        brief = "the personalized model ignores the attributes"
        caveats.append(Caveat("ignored_attributes", "warning", text, brief).warn())
    if twins.blinding == "marginalize":
        averaged = twins.blind[-1]
        columns = [i for i in averaged.reads if i not in averaged.unused]
    else:
        columns = columns_read(twins.blind, X, hidden)
    proxies = Proxies(X, hidden, columns)
    copies = proxies.near_copies()
    unread = [i for i in copies if ignores(twins.blind, X, i)]
    read = {i: names for i, names in copies.items() if i not in unread}
    if read:
        caveats.append(_near_copy(read, X, attributes).warn())
    caveats += [*twins.caveats, *([_SEPARATE] if separate else [])]
    scores = proxies.predictability(without=unread)
    for name, auc in twins.inferred.items():
        scores[name] = max(auc, scores.get(name, auc))
    return tuple(caveats), scores


def _ignored_attributes(twins: Twins, X: Any, hidden: Layout) -> str | None:
    """Describe a personalized model that ignores the attributes, if this is one."""
    models, names = (twins.blind, twins.personalized), quote(hidden.attributes)
    if not all(ignores(twins.personalized, X, i) for i in hidden.positions):
        return None
    if same_response(*(finest_response(model, X) for model in models)):
        return (
            "Both models gave identical scores on every row in fit: the estimator is "
            f"ignoring the attributes {names}. Check that its preprocessing passes "
            "them on."
        )
    return (
        f"The personalized model is ignoring the attributes {names}, so any gain comes "
        "from other differences between the two models, and is no benefit of "
        "personalization."
    )


def columns_read(twin: Any, X: Any, hidden: Layout) -> list[int]:
    """List the other columns that can reach a twin's model, as its settings show."""
    view, model, columns = twin[0], twin[-1], list(range(X.shape[1]))
    if isinstance(view, SelectColumns):
        columns, X = list(view.positions), view.transform(take_rows(X, np.arange(1)))
    elif type(view) not in (AllColumns, HoldConstant):
        return hidden.others(X)
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    model = getattr(model, "best_estimator_", model)
    # A search may switch any branch on.
    searched = any(map(is_search, walk(model)))
    if not searched and (branches := leading_branches(model, X)):
        columns = [columns[i] for branch in branches for i in branch.columns]
    return sorted(set(columns).difference(hidden.positions))


def _near_copy(copies: dict[int, list[str]], X: Any, known: Collection[int]) -> Caveat:
    """Void the audit, unless all the copies are among the `known` attributes."""
    names = column_names(X)
    columns = [attribute_name(names and names[i], i) for i in copies]
    attributes = dict.fromkeys(name for found in copies.values() for name in found)
    text = (
        f"The blind model is not fully blind: it reads {quote(columns)}, which "
        f"duplicates or nearly gives away some or all of {quote(attributes)}, so the "
        "gains can understate what the attributes add."
    )
    if all(position in known for position in copies):
        # The user has asked what these attributes add to the others, and is told that.
        remedy = "Attributes that stand in for each other must be hidden together."
        return Caveat("near_copy", "note", f"{text} {remedy}")
    remedy = advice(
        python="Remove such a column, or hide it too as one of group_features, and "
        "keep preprocessing inside the auditor.",
        command="Leave such a column out with --ignore.",
    )
    brief = "the blind model reads a copy of an attribute"
    return Caveat("near_copy", "blocker", text, brief, remedy)
