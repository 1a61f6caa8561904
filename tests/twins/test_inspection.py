from inspect import signature

from sklearn.linear_model import LogisticRegression
from sklearn.utils import all_estimators

from sklearn_bop._twins import inspection


def test_known_classes_are_plain_with_their_defaults():
    # A new default in scikit-learn must not turn one column-aware unnoticed.
    parts = [("a", LogisticRegression())]
    required = {"estimator": parts[0][1], "param_grid": {}, "param_distributions": {}}
    known = [kind for name, kind in all_estimators() if name in inspection._KNOWN]
    assert len(known) > 100
    for kind in known:
        arguments = {
            name: required.get(name, parts)
            for name, parameter in signature(kind).parameters.items()
            if parameter.default is parameter.empty
        }
        assert inspection.is_plain(kind(**arguments)), kind
