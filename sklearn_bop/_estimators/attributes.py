"""Audit each attribute, by hiding it alone."""

import inspect
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._arguments import argument, check_type
from sklearn_bop._audit import Audit
from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.base import Request
from sklearn_bop._results.question import Question
from sklearn_bop._twins.trainer import Twins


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
    request = _request(auditor, audit_arguments)
    auditor = copy(auditor)
    auditor.random_state = deepcopy(auditor.random_state)
    auditor.cv = auditor.cv if X_test is None else None
    record, training = auditor._prepare(X_train, y_train, fit_params or {})
    assert training is not None
    training = replace(training, only_out_of_fold=X_test is None)
    trainer, names = training.trainer, record.hidden.attributes

    def adopt(twins: Twins) -> PersonalizationAuditor:
        return copy(auditor)._adopt(twins, trainer.X, record, training)

    fitted = adopt(first := training.twins(record.layout.only(names[:1])))
    if X_test is not None:
        # The audits then share their groups' names, which are most of their size.
        request = replace(request, rows=fitted._read(X_test, y_test, request))
    audits = {names[0]: fitted._evaluate(X_test, y_test, request).audit()}

    def audit(sets: Sequence[Sequence[str]]) -> list[Audit]:
        # Workers only train, so that every warning is raised here.
        hidden = [record.layout.only(one) for one in sets]
        # Each twin is let go once it is audited: some models keep their training rows.
        parallel = Parallel(n_jobs=auditor.n_jobs, return_as="generator")
        models = parallel(map(delayed(trainer.train), hidden))
        pairs = zip(hidden, models, strict=True)
        twins = (trainer.pair(one, blind, first.personalized) for one, blind in pairs)
        return [adopt(one)._evaluate(X_test, y_test, request).audit() for one in twins]

    audits |= zip(names[1:], audit([[name] for name in names[1:]]), strict=True)
    result = AttributeAudits(audits)
    if len(negligible := result._negligible()) > 1:
        (result._together,) = audit([negligible])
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


def _request(auditor: PersonalizationAuditor, arguments: Mapping[str, Any]) -> Request:
    """Read the arguments that are meant for the auditor's `audit`."""
    inspect.signature(auditor.audit).bind(None, None, **arguments)
    asked = {k: v for k, v in arguments.items() if k in Question.__annotations__}
    rest = {k: v for k, v in arguments.items() if k not in asked}
    return Request(Question(**asked), placebos=True, **rest)
