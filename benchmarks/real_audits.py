"""Audit five real data sets, and print each recommendation beside its grounds.

Usage: python benchmarks/real_audits.py FOLDER

FOLDER holds adult.data, adult.test, compas-scores-two-years.csv, support2.csv,
diabetic_data.csv.xz and nhanes_2009_2012.csv. The tables are those of README.md.
"""

import argparse
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import PersonalizationAuditor
from sklearn_bop.datasets import fetch_adult, fetch_compas

MODELS = {
    "linear": LogisticRegression(max_iter=1000),
    "boosted": HistGradientBoostingClassifier(),
}
AGES = {"COMPAS": [25, 45], "SUPPORT2": [55, 75]}
SUPPORT = """
    sex race age dzgroup ca num.co scoma adlsc meanbp hrt resp temp wblc pafi alb bili
    crea sod ph
"""
DIABETES = """
    race gender age admission_type_id discharge_disposition_id time_in_hospital
    num_lab_procedures num_procedures num_medications number_outpatient number_emergency
    number_inpatient number_diagnoses insulin diabetesMed
"""


def tasks(folder):
    """Yield a name, X, y, each row's person if some repeat, and sets of attributes."""
    X, y = fetch_adult(data_home=folder, return_X_y=True)
    sets = ["race", "sex"], ["marital-status", "relationship", "race", "sex"]
    yield "Adult", X.drop(columns=["fnlwgt", "education"]), y, None, sets

    X, y = fetch_compas(data_home=folder, return_X_y=True)
    yield "COMPAS", X, y, None, (["race", "sex"], ["race", "sex", "age"])

    data = pd.read_csv(folder / "support2.csv")
    sets = ["race", "sex"], ["race", "sex", "age"]
    yield "SUPPORT2", data[SUPPORT.split()], data["hospdead"], None, sets

    data = pd.read_csv(folder / "diabetic_data.csv.xz", low_memory=False)
    X = data[DIABETES.split()].astype(
        {"admission_type_id": str, "discharge_disposition_id": str}
    )
    sets = ["race", "gender"], ["race", "gender", "age"]
    yield "Diabetes", X, 1 * (data["readmitted"] == "<30"), data["patient_nbr"], sets


def pipeline(model):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, model)


def audits(name, X, y, people, attributes, model):
    """Audit a held-out half of the people, by accuracy and by the Brier score."""
    halves = GroupShuffleSplit(1, test_size=0.5, random_state=0)
    train, test = next(halves.split(X, groups=X.index if people is None else people))
    auditor = PersonalizationAuditor(
        pipeline(model),
        group_features=attributes,
        group_bins={"age": AGES[name]}
        if name in AGES and "age" in attributes
        else None,
        random_state=0,
    ).fit(X.iloc[train], y.iloc[train])
    clusters = None if people is None else people.iloc[test]
    return [
        auditor.audit(X.iloc[test], y.iloc[test], metric=metric, clusters=clusters)
        for metric in ("accuracy", "brier")
    ]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def four_tasks(folder):
    row("Data", "Attributes", "Groups", "Model", "By accuracy", "By the Brier score")
    row("---", "---", "--:", "---", "---", "---")
    totals = Counter()
    for name, X, y, people, sets in tasks(folder):
        for attributes, (kind, model) in product(sets, MODELS.items()):
            both = audits(name, X, y, people, attributes, model)
            cells = (
                f"**{a.recommendation.action}** ({a.verdict}, {a.impact.finding})"
                for a in both
            )
            row(name, ", ".join(attributes), len(both[0].group_labels), kind, *cells)
            for each in both:
                totals["audits"] += 1
                totals["a verdict"] += each.verdict != "inconclusive"
                totals["an action"] += each.recommendation.action != "undecided"
    print(dict(totals))


def nhanes(folder, repeats=10):
    """Predict adults' diabetes from age and BMI, with and without race."""
    data = pd.read_csv(folder / "nhanes_2009_2012.csv").query("Age >= 18")
    data = data.dropna(subset=["Diabetes", "BMI"])
    X, y = data[["Age", "BMI", "Race1"]], data["Diabetes"]
    weights, clusters = data["WTMEC2YR"], data[["SDMVSTRA", "SDMVPSU"]]
    row("Model", "Audited", "Survey design", f"Actions in {repeats} random splits")
    row(*["---"] * 4)
    for kind, model in MODELS.items():
        found = defaultdict(Counter)
        for seed in range(repeats):
            auditor = PersonalizationAuditor(
                pipeline(model),
                group_features=["Race1"],
                metric="brier",
                random_state=seed,
            )
            train, test = train_test_split(X.index, test_size=0.5, random_state=seed)
            auditor.fit(X.loc[train], y[train])
            survey = {"sample_weight": weights[test], "clusters": clusters.loc[test]}
            for design, given in ("ignored", {}), ("used", survey):
                audit = auditor.audit(X.loc[test], y[test], **given)
                found["a held-out half", design][audit.recommendation.action] += 1
            audit = (
                auditor.set_params(cv=KFold(shuffle=True, random_state=seed))
                .fit(X, y)
                .audit()
            )
            found["out of fold", "ignored"][audit.recommendation.action] += 1
            auditor.set_params(cv=GroupKFold(shuffle=True, random_state=seed))
            units = clusters.groupby(list(clusters)).ngroup()
            audit = auditor.fit(X, y, clusters=units, audit_weight=weights).audit()
            found["out of fold", "used"][audit.recommendation.action] += 1
        for key, actions in found.items():
            row(kind, *key, ", ".join(f"{a} {n}" for a, n in actions.most_common()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    nhanes(folder)
    print()
    four_tasks(folder)


if __name__ == "__main__":
    main()
