"""Audit four real data sets, and print each verdict beside its finding.

Usage: python benchmarks/real_audits.py FOLDER

FOLDER holds adult.data, adult.test, compas-scores-two-years.csv, support2.csv and
diabetic_data.csv.xz. The table is that of docs/findings.md.
"""

import argparse
from collections import Counter
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupShuffleSplit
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


def audits(name, X, y, people, attributes, model):
    """Audit a held-out half of the people, by accuracy and by the Brier score."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    halves = GroupShuffleSplit(1, test_size=0.5, random_state=0)
    train, test = next(halves.split(X, groups=X.index if people is None else people))
    auditor = PersonalizationAuditor(
        make_pipeline(columns, model),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    print(
        "| Data | Attributes | Groups | Model | Verdict | Finding | Harm | Benefit | "
        "By Brier score |"
    )
    print("|---|---|--:|---|---|---|--:|--:|---|")
    totals = Counter()
    for name, X, y, people, sets in tasks(parser.parse_args().folder):
        for attributes in sets:
            for kind, model in MODELS.items():
                audit, brier = audits(name, X, y, people, attributes, model)
                impact = audit.impact
                cells = [name, ", ".join(attributes), len(audit.group_labels), kind]
                cells += [audit.verdict, impact.finding]
                cells += [
                    f"{100 * x:.2f}" for x in (impact.max_harm, impact.max_benefit)
                ]
                cells.append(f"{brier.verdict}, {brier.impact.finding}")
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                for each in (audit, brier):
                    totals[each.metric, "audits"] += 1
                    totals[each.metric, "a verdict"] += each.verdict != "inconclusive"
                    totals[each.metric, "a finding"] += (
                        each.impact.finding != "undecided"
                    )
    for (metric, what), number in totals.items():
        print(f"{metric}, {what}: {number}")


if __name__ == "__main__":
    main()
