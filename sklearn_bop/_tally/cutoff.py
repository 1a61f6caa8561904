"""A cut-off on a number, which turns a regression into the decisions it leads to."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.classes import missing_values
from sklearn_bop._data.codes import precision, rounded, to_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.lazy.query import is_missing, rounded_like
from sklearn_bop._tally.lazy.survey import read_numbers
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.scoring import Scoring

_SIGNS = {
    "<": (operator.lt, "under"),
    "<=": (operator.le, "of at most"),
    ">": (operator.gt, "over"),
    ">=": (operator.ge, "of at least"),
}
_FORM = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class CutOff(Outcome):
    """A true value that meets the cut-off is a case, and a predicted one is a yes."""

    sign: str
    value: float

    classes = (0, 1)

    @classmethod
    def parse(cls, text: Any) -> Self:
        """Check the argument `cutoff`."""
        found = _FORM.fullmatch(text) if isinstance(text, str) else None
        if found is None or not math.isfinite(float(found[2])):
            problem = ValueError if isinstance(text, str) else TypeError
            raise problem(
                f"{argument('cutoff')} must say which side of a number is a case, but "
                f"got {text!r}. Write <, <=, > or >= and then the number, in quotes, "
                'as in "<60".'
            )
        return cls(found[1], float(found[2]) + 0.0)

    @property
    def _number(self) -> str:
        return repr(self.value).removesuffix(".0")

    def case(self, name: str | None = None) -> str:
        """Say what a case is."""
        return f"{name or 'a value'} {_SIGNS[self.sign][1]} {self._number}"

    def check(self, scoring: Scoring) -> None:
        """Refuse what needs risks or classes, which a regression does not have."""
        cutoff = argument("cutoff")
        if scoring.rule.capacity is not None or scoring.rule.span is not None:
            what = argument("capacity")
            if scoring.rule.capacity is None:
                what = f"a span for {argument('threshold')}"
            raise ValueError(
                f"{cutoff} makes the decisions, so it cannot go with {what}, which "
                "would make them from probabilities. Leave one of them out."
            )
        if not scoring.metric.of_decisions:
            raise ValueError(
                f"{cutoff} turns numbers into decisions, but "
                f"{argument('metric', scoring.metric.name)} does not judge decisions. "
                f"Leave {cutoff} out, or use a metric such as 'accuracy' or "
                "'false_negative_rate'."
            )
        if scoring.pos_label is not None or scoring.labels is not self.classes:
            raise ValueError(
                f"With {cutoff}, a case is {self.case()}, and there are no other "
                f"classes. Leave {argument('pos_label')} and {argument('labels')} out."
            )

    def settle(self, rows: Rows) -> Rows:
        """Compare the truth and both predictions with the cut-off."""
        blind, personalized = (
            Prediction(model.argument, [self._meets(model.single(), model.argument)])
            for model in rows.models
        )
        truth = self._meets(rows.truth, "y_true")
        return replace(rows, truth=truth, blind=blind, personalized=personalized)

    def _meets(self, column: Column, source: str) -> Column:
        numbers = to_numbers(column, source)
        if np.isnan(numbers).any():
            raise missing_values(source)
        (value,) = rounded([self.value], precision(column))
        return np.asarray(_SIGNS[self.sign][0](numbers, value), dtype=np.int8)

    def settle_frame(self, frame: Frame) -> Frame:
        """Do the same in an engine. A missing number stays missing."""
        columns = {}
        for name in ("y_true", "y_blind", "y_personalized"):
            number = read_numbers(frame, name, name)
            (value,) = rounded_like([self.value], frame, name)
            meets = _SIGNS[self.sign][0](number, value).fill_null(False)
            columns[name] = nw.when(~is_missing(number)).then(meets.cast(nw.Float64))
        return frame.with_columns(columns)

    def settings(self) -> dict[str, Any]:
        """Return the argument."""
        return {"cutoff": self.sign + self._number}

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self | None:
        """Rebuild the cut-off, if the tally has one."""
        stored = document.get("cutoff")
        return None if stored is None else cls.parse(stored)
