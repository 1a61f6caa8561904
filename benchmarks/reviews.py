"""Measure how often `review` answers, agrees with itself, and ships a wrong model.

    python benchmarks/reviews.py real FOLDER [--seeds 3]
    python benchmarks/reviews.py truth [--runs 100]

"real" reviews raw tables with no option but the attributes. FOLDER is as for
real_audits.py. "truth" ships what is advised, and then scores it on 30,000 new people
whose true risks are known. It does the same with the advice of an auditor that has no
option set, on a held-out half of the rows.
"""

import argparse
import warnings
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from real_audits import AGES, MODELS, SUPPORT, row
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    review,
)
from sklearn_bop.datasets import fetch_adult, fetch_compas

ROWS, NEW_ROWS = 6000, 30_000


def real_tasks(folder):
    """Yield a name, X, y, the attributes and their bins."""
    data = pd.read_csv(folder / "nhanes_2009_2012.csv").query("Age >= 18")
    data = data.dropna(subset=["Diabetes"])
    yield "NHANES", data[["Age", "BMI", "Race1"]], data["Diabetes"], ["Race1"], None

    X, y = fetch_adult(data_home=folder, return_X_y=True)
    tables = {"Adult": (X.drop(columns=["fnlwgt", "education"]), y)}
    tables["COMPAS"] = fetch_compas(data_home=folder, return_X_y=True)
    data = pd.read_csv(folder / "support2.csv")
    tables["SUPPORT2"] = data[SUPPORT.split()], data["hospdead"]
    for name, (X, y) in tables.items():
        for attributes in ["race"], ["sex"], ["race", "sex"]:
            yield name, X, y, attributes, None
        if name in AGES:
            yield name, X, y, ["age"], {"age": AGES[name]}


def real(folder, n_seeds):
    row("Data", "Attributes", "Model", "Action for each seed")
    row(*["---"] * 4)
    settings = []
    for name, X, y, attributes, bins in real_tasks(folder):
        models = dict(MODELS)
        if name == "NHANES":
            models["linear, balanced"] = LogisticRegression(class_weight="balanced")
        for kind, model in models.items():
            groups = {"group_features": attributes, "group_bins": bins}
            actions = [
                review(model, X, y, **groups, random_state=seed).recommendation.action
                for seed in range(n_seeds)
            ]
            row(name, ", ".join(attributes), kind, ", ".join(actions))
            settings.append(actions)
    answers = [action != "undecided" for actions in settings for action in actions]
    print(f"\nAn answer in {sum(answers)} of {len(answers)} reviews.")
    # "either" ships the blind model too.
    shipped = [[a.replace("either", "blind") for a in actions] for actions in settings]
    for what, found in ("action", settings), ("model", shipped):
        alike = [len(set(actions)) == 1 for actions in found]
        pairs = [a == b for actions in found for a, b in combinations(actions, 2)]
        print(
            f"The same {what} from all seeds in {sum(alike)} of {len(alike)} settings, "
            f"and from {sum(pairs)} of {len(pairs)} pairs of seeds."
        )


def people(rng, n, shifts, base=-0.5):
    """Draw a table and each row's risk. `shifts` has the log odds of sex by age."""
    sex, old = 1 * (rng.random(n) < 0.5), 1 * (rng.random(n) < 0.2)
    X = pd.DataFrame({"sex": sex, "old": old})
    X[["a", "b", "c"]] = rng.normal(size=(n, 3))
    return X, expit(base + 1.2 * X.a + 0.7 * X.b + np.array(shifts)[sex, old])


LINEAR = LogisticRegression()
FOREST = RandomForestClassifier(20, min_samples_leaf=5)
BALANCED = LogisticRegression(class_weight="balanced")
NONE, PLAIN = [[0, 0], [0, 0]], [[-0.9, 0.3], [0.3, 1.5]]
# An additive model must get the old men wrong, since their shift runs the other way.
CROSSING = [[1.2, -1.2], [-1.2, 0.6]]
DESIGNS = {
    "Useless attributes; logistic": (LINEAR, NONE, -0.5),
    "Useless attributes; forest": (FOREST, NONE, -0.5),
    "A plain gain; logistic": (LINEAR, PLAIN, -0.5),
    "A plain gain; forest": (FOREST, PLAIN, -0.5),
    "A gain near the margin": (LINEAR, [[-0.3, -0.3], [0.3, 0.3]], -0.5),
    "10% need it": (LINEAR, [[0, 0], [0, 1.5]], -0.5),
    "10% are harmed behind a gain": (LINEAR, CROSSING, -0.5),
    "A rare outcome, with class weights": (BALANCED, PLAIN, -2.8),
}


def follow_review(model, X, y):
    result = review(model, X, y, group_features=["sex", "old"])
    action = result.recommendation.action
    return action, None if action == "undecided" else result.model


def follow_auditor(model, X, y):
    auditor = PersonalizationAuditor(
        model, group_features=["sex", "old"], random_state=0
    )
    half = len(X) // 2
    audit = auditor.fit(X[:half], y[:half]).audit(X[half:], y[half:])
    action = audit.recommendation.action
    if action == "undecided":
        return action, None
    if action == "selective":
        return action, SelectivePersonalizer(auditor).fit(X, y)
    twin = "personalized" if action == "personalized" else "blind"
    return action, getattr(auditor.fit(X, y), f"{twin}_estimator_")


def group_losses(model, X, risk):
    """Return each group's true Brier score."""
    loss = (model.predict_proba(X)[:, 1] - risk) ** 2 + risk * (1 - risk)
    return loss.groupby([X.sex, X.old]).mean().to_numpy()


def one_run(rng, model, shifts, base, new):
    """Tell for each way to get advice whether it answers, is wrong, and its regret."""
    X, risk = people(rng, ROWS, shifts, base)
    y = 1 * (rng.random(ROWS) < risk)
    # The truth is about risks, so its twins have no class weights.
    plain = clone(model).set_params(class_weight=None)
    twins = PersonalizationAuditor(plain, group_features=["sex", "old"], random_state=0)
    twins.fit(X, y)
    blind = group_losses(twins.blind_estimator_, *new)
    personalized = group_losses(twins.personalized_estimator_, *new)
    shares = new[0].groupby(["sex", "old"]).size().to_numpy() / NEW_ROWS
    best = min(shares @ blind, shares @ personalized)
    skill = new[1].mean() * (1 - new[1].mean()) - best
    margin = min(skill / 10, shares @ blind / 20)
    for name, follow in ("review", follow_review), ("auditor", follow_auditor):
        action, shipped = follow(model, X, y)
        losses = blind if shipped is None else group_losses(shipped, *new)
        harms = (losses - blind).max() > margin
        denies = action in ("blind", "either") and (blind - personalized).max() > margin
        regret = shares @ (losses - np.minimum(blind, personalized)) / margin
        yield name, Counter(answers=shipped is not None, wrong=harms or denies), regret


def truth(runs):
    measures = "answers", "wrong", "regret in margins"
    row("Truth", *(f"{who}: {m}" for who in ("Review", "Auditor") for m in measures))
    row("---", *["--:"] * 6)
    for name, (model, shifts, base) in DESIGNS.items():
        rng = np.random.default_rng(1)
        new = people(rng, NEW_ROWS, shifts, base)
        totals = {"review": Counter(), "auditor": Counter()}
        for _ in range(runs):
            for who, counts, regret in one_run(rng, model, shifts, base, new):
                totals[who].update(counts, regret=regret)
        cells = [
            f"{total[key] / runs:{form}}"
            for total in totals.values()
            for key, form in [("answers", ".0%"), ("wrong", ".0%"), ("regret", ".2f")]
        ]
        row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    tables = parser.add_subparsers(dest="table", required=True)
    on_data = tables.add_parser("real")
    on_data.add_argument("folder", type=Path)
    on_data.add_argument("--seeds", type=int, default=3)
    tables.add_parser("truth").add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    warnings.simplefilter("ignore", AuditWarning)
    if args.table == "real":
        real(args.folder, args.seeds)
    else:
        truth(args.runs)


if __name__ == "__main__":
    main()
