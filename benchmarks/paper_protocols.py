"""The paper's three experiments, each from a data file to an audit."""

import runpy
from pathlib import Path

from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from sklearn_bop import PersonalizationAuditor
from sklearn_bop.datasets import fetch_compas, load_hsls

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
ADULT = runpy.run_path(str(EXAMPLES / "adult.py"))
audit_adult, logistic_regression = ADULT["audit_adult"], ADULT["logistic_regression"]


def audit_compas(data_home=None):
    compas = fetch_compas(data_home=data_home)
    attributes, rows = compas.group_features, compas.data
    rows = rows[rows["days_b_screening_arrest"].between(-30, 30)]
    rows = rows[rows["c_charge_degree"] != "O"]

    numeric = ["age", "priors_count", "length_of_stay"]
    X = rows[attributes].copy()
    X[numeric] = minmax_scale(rows[numeric])
    X["c_charge_degree"] = 2 * (rows["c_charge_degree"] == "F") - 1
    model = logistic_regression()
    return _audit(model, X, compas.target, attributes, more_than=20)


def audit_hsls(path):
    hsls = load_hsls(path)
    attributes = hsls.group_features
    rows = hsls.frame.dropna(subset=attributes).dropna(axis="columns", how="all")
    rows = rows.fillna(rows.median())

    # The paper imputes the score too, and takes the median of the rows that it keeps.
    y = (rows["X1TXMSCR"] > rows["X1TXMSCR"].median()).astype(int)
    X = rows.filter(hsls.feature_names).copy()
    features = X.columns.difference(attributes)
    X[features] = minmax_scale(X[features])
    model = RandomForestClassifier(random_state=0)
    return _audit(model, X, y, attributes, more_than=50)


def _audit(model, X, y, attributes, *, more_than):
    X = X[X.groupby(attributes).transform("size") > more_than]
    X_train, X_test, y_train, y_test = train_test_split(
        X, y[X.index], test_size=0.5, random_state=0
    )
    auditor = PersonalizationAuditor(model, group_features=attributes, random_state=0)
    return auditor.fit(X_train, y_train).audit(X_test, y_test)
