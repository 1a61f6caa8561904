"""Compare the gain over an averaged twin with the gain over a retrained one.

    python benchmarks/averaged_twins.py FOLDER

FOLDER holds nhanes_2009_2012.csv and compas-scores-two-years.csv. Half of the rows
train a model and its retrained twin. The other half are all that the averaged twin
gets, and it is audited on them out of fold. README.md quotes the figures.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import AuditWarning, PersonalizationAuditor, audit_predictions

MODELS = {
    "logistic": LogisticRegression(max_iter=1000),
    "boosted": HistGradientBoostingClassifier(
        max_depth=3, learning_rate=0.05, random_state=0
    ),
}


def tasks(folder):
    """Yield a name, the rows, their labels, the attributes and their bands."""
    rows = pd.read_csv(folder / "nhanes_2009_2012.csv")
    rows = rows[rows.Age >= 18].dropna(subset=["Diabetes", "BMI"])
    X, y = rows[["Age", "BMI", "Race1"]], rows.Diabetes == "Yes"
    yield "NHANES diabetes: race", X, y, ["Race1"], None

    rows = pd.read_csv(folder / "compas-scores-two-years.csv")
    attributes = ["race", "sex", "age"]
    counts = ["priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]
    X, y = rows[[*attributes, *counts, "c_charge_degree"]], rows.two_year_recid
    yield "COMPAS: race, sex and age", X, y, attributes, {"age": [25, 45]}


def train(model, X, y):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_column_selector(dtype_include="number")
    columns = make_column_transformer((StandardScaler(), numbers), remainder=encoder)
    return make_pipeline(columns, model).fit(X, y)


def gains(model, X, y, attributes, bins, seed):
    """Return the Brier score's gain over a retrained twin, and over an averaged one."""
    X_old, X_new, y_old, y_new = train_test_split(
        X, y, test_size=0.5, random_state=seed
    )
    blind = train(model, X_old.drop(columns=attributes), y_old).predict_proba(X_new)
    own = train(model, X_old, y_old)
    settings = {"group_bins": bins, "metric": "brier"}
    retrained = audit_predictions(
        y_new,
        blind,
        own.predict_proba(X_new),
        group_features=X_new[attributes],
        **settings,
    )
    auditor = PersonalizationAuditor(
        FrozenEstimator(own),
        group_features=attributes,
        blinding="marginalize",
        cv=5,
        **settings,
    )
    return retrained.impact.gain, auditor.fit(X_new, y_new).audit().impact.gain


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", AuditWarning)  # some groups are tiny
    print("| Task | Model | Retrained | Averaged | Ratio | In single splits |")
    print("|---|---|--:|--:|--:|---|")
    for task, *data in tasks(arguments.folder):
        for name, model in MODELS.items():
            found = np.array([gains(model, *data, s) for s in range(arguments.splits)])
            (retrained, averaged), each = found.mean(axis=0), found[:, 1] / found[:, 0]
            print(
                f"| {task} | {name} | {retrained:.5f} | {averaged:.5f} | "
                f"{averaged / retrained:.2f} | {each.min():.2f} to {each.max():.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
