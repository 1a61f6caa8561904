from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_bop import PersonalizationAuditor, SelectivePersonalizer

# The checks' data are continuous and tiny, and are scored on their training rows.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_bop.AuditWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:invalid value encountered in cast",
    "ignore:The least populated class",
)


def auditor(model, **settings):
    return PersonalizationAuditor(model, group_features=[0], **settings)


class LastClassIsPositive(PersonalizationAuditor):
    """A threshold needs `pos_label`, which the checks' various labels leave open."""

    def fit(self, X, y, **params):
        labels = np.unique(np.asarray(y)) if y is not None else []
        self._last = labels[-1] if len(labels) in (1, 2) else None
        with mock.patch.object(self, "pos_label", self._last):
            return super().fit(X, y, **params)

    def _decider(self):
        return replace(super()._decider(), pos_label=self._last)


@parametrize_with_checks(
    [
        auditor(LogisticRegression()),
        auditor(RandomForestClassifier(n_estimators=5)),
        auditor(HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5)),
        auditor(make_pipeline(StandardScaler(), LogisticRegression())),
        auditor(LogisticRegression(), blinding="constant"),
        auditor(Ridge()),
        auditor(LogisticRegression(), n_placebos=2),
        LastClassIsPositive(LogisticRegression(), group_features=[0], threshold=0.5),
        SelectivePersonalizer(auditor(LogisticRegression())),
        SelectivePersonalizer(auditor(Ridge())),
        *(
            SelectivePersonalizer(auditor(model, metric=metric), rule=rule, cv=2)
            for rule in ("blend", "estimated", "not_refuted")
            for model, metric in [(LogisticRegression(), "brier"), (Ridge(), None)]
        ),
        SelectivePersonalizer(auditor(Ridge(), n_placebos=2), alpha=0.4, cv=2),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
