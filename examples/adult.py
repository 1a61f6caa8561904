"""Audit a logistic regression on the Adult census data, as the paper does.

Usage: python examples/adult.py [FOLDER]

FOLDER holds adult.data and adult.test. Missing files are downloaded into it.
"""

import argparse

from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, minmax_scale

from sklearn_bop import PersonalizationAuditor
from sklearn_bop.datasets import fetch_adult

BLIND_FEATURES = ["age", "capital-gain", "capital-loss", "hours-per-week"]


def logistic_regression():
    """Return the paper's model, which penalizes its intercept like any coefficient."""
    return make_pipeline(
        PolynomialFeatures(degree=1),  # adds a column of ones
        LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-8),
    )


def audit_adult(data_home=None):
    """Fit both models on half of the rows, and audit them on the other half."""
    adult = fetch_adult(data_home=data_home)
    attributes = adult.group_features

    # The paper scales before it splits. In your own work, scale inside the estimator.
    X = adult.data.dropna().copy()
    numeric = X.columns.difference(attributes)
    X[numeric] = minmax_scale(X[numeric])
    X = X[X.groupby(attributes).transform("size") > 50]
    X_train, X_test, y_train, y_test = train_test_split(
        X, adult.target[X.index], test_size=0.5, random_state=0
    )

    # The paper's blind model also leaves out fnlwgt and education-num, which spells
    # out education. So it is not the default twin, and has to be given.
    model = logistic_regression()
    blind = make_pipeline(
        make_column_transformer(("passthrough", BLIND_FEATURES)), model
    )
    auditor = PersonalizationAuditor(
        model, group_features=attributes, blind_estimator=blind, random_state=0
    )
    return auditor.fit(X_train, y_train).audit(X_test, y_test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", nargs="?", help="the data folder (default: ~/scikit_learn_data)"
    )
    print(audit_adult(parser.parse_args().folder))
