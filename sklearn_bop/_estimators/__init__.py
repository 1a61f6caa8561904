"""The auditor, the selective model and the scorers."""

from sklearn_bop._estimators.attributes import audit_attributes
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.envy import audit_envy
from sklearn_bop._estimators.raw_tables import make_table_pipeline
from sklearn_bop._estimators.reviewing import review
from sklearn_bop._estimators.scorers import (
    audit_estimator,
    best_without_harm,
    bop_scorer,
    make_bop_scorer,
)
from sklearn_bop._estimators.selective import SelectivePersonalizer

__all__ = [
    "PersonalizationAuditor",
    "SelectivePersonalizer",
    "audit_attributes",
    "audit_envy",
    "audit_estimator",
    "best_without_harm",
    "bop_scorer",
    "make_bop_scorer",
    "make_table_pipeline",
    "review",
]
