"""The audit: from a tally to a verdict, a report and JSON."""

from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._audit.audit import Audit
from sklearn_bop._audit.cards import add_to_model_card
from sklearn_bop._audit.counts import audit_counts
from sklearn_bop._audit.curve import AuditCurve, audit_curve
from sklearn_bop._audit.envy import EnvyAudit
from sklearn_bop._audit.expected import ExpectedGain, expected_gain
from sklearn_bop._audit.limits import (
    MinimaxBounds,
    max_attributes,
    max_groups,
    minimax_bounds,
)
from sklearn_bop._audit.predictions import audit_predictions, bop_score
from sklearn_bop._audit.review import Review
from sklearn_bop._report.advice import Recommendation
from sklearn_bop._results.impact import Impact
from sklearn_bop._results.placebo import PlaceboResult
from sklearn_bop._results.results import ThresholdTestResult

__all__ = [
    "AttributeAudits",
    "Audit",
    "AuditCurve",
    "EnvyAudit",
    "ExpectedGain",
    "Impact",
    "MinimaxBounds",
    "PlaceboResult",
    "Recommendation",
    "Review",
    "ThresholdTestResult",
    "add_to_model_card",
    "audit_counts",
    "audit_curve",
    "audit_predictions",
    "bop_score",
    "expected_gain",
    "max_attributes",
    "max_groups",
    "minimax_bounds",
]
