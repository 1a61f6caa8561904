"""The outcome: what the models predict, and how the target records it.

Every audit passes its target and its rows through an `Outcome`. The plain
one changes nothing. Any other kind is a subclass in a file of its own, which reduces
its rows to plain ones, so that the metrics and the sums need know nothing of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.columns import Column, as_column, column_names
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.rows import Rows
from sklearn_bop._data.values import Value

if TYPE_CHECKING:
    from sklearn_bop._tally.lazy.engines import Frame
    from sklearn_bop._tally.losses import Errors, Losses
    from sklearn_bop._tally.parts import Part
    from sklearn_bop._tally.scoring import Scoring


@dataclass(frozen=True)
class Outcome:
    """A target of one column, which is compared with the predictions as it is.

    An outcome holds settings and no rows, since a tally keeps it. Audits can be added
    only if their outcomes are equal.
    """

    # The classes of the settled rows, if they are not the target's own.
    classes: ClassVar[tuple[Value, ...] | None] = None
    # Whether `settle` must see the models' risks, also where decisions are judged.
    needs_risks: ClassVar[bool] = False

    @property
    def plain(self) -> bool:
        """Whether the rows are judged as they come."""
        return type(self) is Outcome

    def case(self, name: str | None = None) -> str | None:
        """Complete "A case is ...", unless a case is simply a row of some class.

        `name` is what the user calls the target.
        """
        return None

    def default_metric(self, rule: DecisionRule) -> str:
        """Name the metric for a user who names none, unless the model is a regressor.

        A threshold says what each error costs, and only one half makes them equal.
        """
        equal_costs = rule.threshold in (None, 0.5) and rule.span is None
        return "accuracy" if equal_costs else "net_benefit"

    def check(self, scoring: "Scoring") -> None:
        """Refuse a metric or a setting that does not suit this outcome."""

    def check_sequential(self) -> None:
        """Refuse repeated looks, if new rows would change how earlier ones count."""

    def join_target(self, columns: Mapping[str, Column]) -> Column:
        """Check the columns "y_true" and `Inputs.further`, and make them one target.

        A target of several columns is a structured array. So it has a length and can be
        indexed by rows, which is all that code outside its outcome may do with it.
        """
        return columns["y_true"]

    def read_target(self, y: Any) -> Column:
        """Do as `join_target` does, for the `y` that an estimator is given."""
        if time_columns(y) is not None:
            raise needs_horizon("y")
        return as_column(y, "y")

    def settle(self, rows: Rows) -> Rows:
        """Return rows with one true value each, and predictions of that value.

        They may have `Rows.loss_factors`.
        """
        return rows

    def settle_frame(self, frame: "Frame") -> "Frame":
        """Do as `settle` does inside a lazy engine, or refuse.

        The frame's columns include "y_true", "y_blind" and "y_personalized".
        """
        return frame

    def further_parts(
        self, rows: Rows, scoring: "Scoring", judged: "Errors | Losses"
    ) -> "list[Part]":
        """Return any sums of this outcome's own, given the settled rows."""
        return []

    def settings(self) -> dict[str, Any]:
        """Return the arguments that ask for this outcome, as plain data to store."""
        return {}

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self | None:
        """Rebuild the outcome from its `settings` in a stored tally, if it has them."""
        return cls()


def time_columns(y: Any) -> tuple[Any, Any] | None:
    """Return the events and the durations, if a target holds censored times.

    hazardous names the two columns. In scikit-survival they are the first and the
    second field of a structured array, whatever their names.
    """
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    names = list(y) if isinstance(y, Mapping) else fields or column_names(y) or []
    if len(names) != 2:
        return None
    if set(names) == {"event", "duration"}:
        return y["event"], y["duration"]
    return (y[fields[0]], y[fields[1]]) if fields else None


def needs_horizon(source: str) -> ValueError:
    """Build the error for censored times that come without a horizon."""
    return ValueError(
        f"{argument(source)} holds censored times, which are judged by the risk of the "
        f"event by some time. Pass {argument('horizon')}, in the durations' units."
    )
