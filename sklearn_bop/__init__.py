"""Audit whether every group benefits when a model reads group attributes."""

from importlib import import_module
from typing import TYPE_CHECKING

from sklearn_bop._pickles import restore_old_modules as _restore_old_modules
from sklearn_bop._version import __version__
from sklearn_bop._warnings import AuditWarning

if TYPE_CHECKING:
    from sklearn_bop._audit import (
        AttributeAudits,
        Audit,
        AuditCurve,
        EnvyAudit,
        ExpectedGain,
        Impact,
        MinimaxBounds,
        PlaceboResult,
        Recommendation,
        Review,
        ThresholdTestResult,
        add_to_model_card,
        audit_counts,
        audit_curve,
        audit_predictions,
        bop_score,
        expected_gain,
        max_attributes,
        max_groups,
        minimax_bounds,
    )
    from sklearn_bop._estimators import (
        PersonalizationAuditor,
        SelectivePersonalizer,
        audit_attributes,
        audit_envy,
        audit_estimator,
        best_without_harm,
        bop_scorer,
        make_bop_scorer,
        make_table_pipeline,
        review,
    )
    from sklearn_bop._planning import (
        SamplePlan,
        SimulationResult,
        plan_sample_size,
        simulate,
    )

__all__ = [
    "AttributeAudits",
    "Audit",
    "AuditCurve",
    "AuditWarning",
    "EnvyAudit",
    "ExpectedGain",
    "Impact",
    "MinimaxBounds",
    "PersonalizationAuditor",
    "PlaceboResult",
    "Recommendation",
    "Review",
    "SamplePlan",
    "SelectivePersonalizer",
    "SimulationResult",
    "ThresholdTestResult",
    "__version__",
    "add_to_model_card",
    "audit_attributes",
    "audit_counts",
    "audit_curve",
    "audit_envy",
    "audit_estimator",
    "audit_predictions",
    "best_without_harm",
    "bop_score",
    "bop_scorer",
    "expected_gain",
    "make_bop_scorer",
    "make_table_pipeline",
    "max_attributes",
    "max_groups",
    "minimax_bounds",
    "plan_sample_size",
    "review",
    "simulate",
]


_restore_old_modules()


def __dir__() -> list[str]:
    return sorted([*__all__, "datasets", "plot"])


if not TYPE_CHECKING:
    # Names load on first use, so `sklearn-bop --help` need not wait for scikit-learn.
    def __getattr__(name: str) -> object:
        if name in ("datasets", "plot"):
            return import_module(f"{__name__}.{name}")
        if name in __all__:
            for layer in ("_audit", "_planning", "_estimators"):
                module = import_module(f"{__name__}.{layer}")
                if name in module.__all__:
                    globals()[name] = getattr(module, name)
                    return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
