"""The audit: from a tally to a verdict, a report and JSON."""

from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.cards import add_to_model_card
from sklearn_bop._audit.findings import ThresholdTestResult
from sklearn_bop._audit.limits import (
    MinimaxBounds,
    max_attributes,
    max_groups,
    minimax_bounds,
)
from sklearn_bop._audit.predictions import audit_predictions, bop_score

__all__ = [
    "Audit",
    "MinimaxBounds",
    "ThresholdTestResult",
    "add_to_model_card",
    "audit_predictions",
    "bop_score",
    "max_attributes",
    "max_groups",
    "minimax_bounds",
]
