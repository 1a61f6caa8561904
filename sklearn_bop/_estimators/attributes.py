"""Audit each attribute, by hiding it alone."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn_bop._arguments import argument, check_type
from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.base import Request
from sklearn_bop._estimators.family import Family
from sklearn_bop._results.question import Question


def audit_attributes(
    auditor: PersonalizationAuditor,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    fit_params: Mapping[str, Any] | None = None,
    **audit_arguments: Any,
) -> AttributeAudits:
    """Tell what each attribute adds to a model that reads all the others.

    The full model is trained once, and a blind twin for each attribute, `n_jobs` at a
    time. If several attributes are negligible, one more twin lacks them all, since
    they may only stand in for each other. With ``blinding="marginalize"``, nothing is
    retrained: each twin averages the frozen model over one attribute.

    Parameters
    ----------
    auditor : PersonalizationAuditor
        The model and the settings; it is not changed. If it has `blind_to`, only
        those attributes are audited.
    X_train, y_train : array-like
        The rows to train on.
    X_test, y_test : array-like or None
        Held-out rows. If the auditor has `cv`, pass None for both to audit out of
        fold, which trains the folds' models for each attribute.
    fit_params : dict, optional
        For the auditor's `fit`.
    **audit_arguments : dict
        For the auditor's `audit`, such as `alpha`, `margin` or `sample_weight`.

    Returns
    -------
    AttributeAudits
        For each attribute, the audit that ``blind_to=[attribute]`` gives.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_attributes
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(8000, random_state=0)
    >>> X["coin"] = ["heads", "tails"] * 4000
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group", "coin"]
    ... )
    >>> audits = audit_attributes(auditor, X[:4000], y[:4000], X[4000:], y[4000:])
    >>> audits["coin"].impact.finding
    'negligible'
    """
    _check(auditor, X_test, y_test)
    request = read_request(auditor, audit_arguments)
    out_of_fold = X_test is None
    family = auditor._family(
        X_train, y_train, fit_params or {}, out_of_fold=out_of_fold
    )
    return audit_each_attribute(family, X_test, y_test, request)


def audit_each_attribute(
    family: Family, X: Any, y: Any, request: Request
) -> AttributeAudits:
    """Hide each attribute in turn, and audit these rows, or with None the folds."""
    audits, names = {}, family.record.hidden.attributes
    auditors = family.blind_to(*([name] for name in names))
    for name, auditor in zip(names, auditors, strict=True):
        if X is not None and request.rows is None:
            # The audits then share their groups' names, which are most of their size.
            request = replace(request, rows=auditor._read(X, y, request))
        audits[name] = auditor._evaluate(X, y, request).audit()
    result = AttributeAudits(audits)
    if len(negligible := result._negligible()) > 1:
        (auditor,) = family.blind_to(negligible)
        result._together = auditor._evaluate(X, y, request).audit()
    return result


def _check(auditor: Any, X: Any, y: Any) -> None:
    """Refuse what can be refused before any training."""
    remedy = "Wrap the model, and its preprocessing, in one."
    check_type(auditor, "auditor", PersonalizationAuditor, remedy)
    if not auditor._learns():
        raise ValueError(
            "Auditing each attribute needs a model without it, but these models are "
            "frozen. Pass blinding='marginalize' and no blind_estimator to average "
            "over each attribute in turn, or pass the estimator unfitted."
        )
    if auditor.blind_estimator is not None:
        raise ValueError(
            "One blind_estimator cannot be the twin for each attribute. Leave it out, "
            f"or fit an auditor with its own, and {argument('blind_to')}, for each."
        )
    if (X is None) != (y is None) or (X is None and auditor.cv is None):
        raise ValueError(
            "Pass both X_test and y_test, from rows that are held out of training. To "
            "audit out of fold, set the auditor's cv and pass None for both."
        )


def read_request(
    auditor: PersonalizationAuditor, arguments: Mapping[str, Any]
) -> Request:
    """Read the arguments that are meant for the auditor's `audit`."""
    inspect.signature(auditor.audit).bind(None, None, **arguments)
    asked = {k: v for k, v in arguments.items() if k in Question.__annotations__}
    rest = {k: v for k, v in arguments.items() if k not in asked}
    return Request(Question(**asked), placebos=True, **rest)
