"""Train the personalized model on shuffled attributes.

If the attributes are noise, the real model must be exchangeable with these. So a
placebo has the same seed and settings, and only the hidden attributes move, together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.clusters import each_way
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import group_rows
from sklearn_bop._estimators.donors import Donors, belongs_to
from sklearn_bop._twins.parameters import change_validation, raw_validation, with_role
from sklearn_bop._twins.probes import borrow_cells
from sklearn_bop._twins.tables import (
    Layout,
)
from sklearn_bop._twins.trainer import Trainer


@contextmanager
def explaining_placebos() -> Iterator[None]:
    """Add to any error that it came from a model that the user never wrote."""
    try:
        yield
    except Exception as error:
        error.add_note(
            "This happened in a placebo, which is trained with the attributes shuffled "
            f"among the rows. {argument('n_placebos', 0)} leaves the check out."
        )
        raise


def shuffle_attributes(
    X: Any, hidden: Layout, clusters: Codes | None, rng: np.random.Generator
) -> Any:
    """Give each row the hidden attributes of another."""
    if clusters is None:
        donors = rng.permutation(X.shape[0])
    else:
        ways = each_way(clusters)
        way = belongs_to(group_rows(hidden.columns(X), {}).codes, ways)
        donors = Donors(ways[way or 0], whole=way is not None).draw(rng)
    return borrow_cells(X, hidden.positions, donors)


def placebo_trainer(
    trainer: Trainer, hidden: Layout, clusters: Codes | None, rng: np.random.Generator
) -> Trainer:
    """Return a trainer whose rows have the `hidden` attributes shuffled.

    The training rows are shuffled also where they serve as a validation set. Other
    validation rows stay as they are, like the audited ones.
    """
    shuffled, y = shuffle_attributes(trainer.X, hidden, clusters, rng), trainer.y
    own = trainer.personalized
    params, raw = own.params, raw_validation(own.model, own.params)

    def follow(name: str, rows: Any, labels: Any) -> tuple[Any, Any]:
        if not np.array_equal(np.ravel(labels), y):
            return rows, labels
        if name not in raw:
            raise ValueError(
                f"{name!r} holds the training rows after transformation, where their "
                "attributes cannot be shuffled. Validate only on other rows."
            )
        return shuffled, labels

    for name in with_role(own.model, params, "validation"):
        params = change_validation(params, name, partial(follow, name))
    return replace(trainer, X=shuffled, personalized=replace(own, params=params))
